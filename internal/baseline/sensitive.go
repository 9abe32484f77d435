package baseline

import (
	"slices"
	"strings"
)

// sensitiveNames are those of files that hold secrets in whatever folder they are. It is never changed.
var sensitiveNames = [...]string{
	".env", ".git-credentials", ".htpasswd", ".netrc", ".npmrc", ".pgpass", ".pypirc", ".vault-token", "authorized_keys",
	"credentials", "gshadow", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa", "kubeconfig", "ld.so.preload", "shadow", "sudoers", "tls.key",
}

// sensitivePlaces are sensitive with all that is below them. A name of "*" is any. It is never changed.
var sensitivePlaces = [...]string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/passwd", "/etc/security", "/etc/pam.d",
	"/etc/sudoers", "/etc/sudoers.d", "/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/kubernetes",
	"/etc/ld.so.preload", "/etc/ld.so.conf.d", "/etc/profile.d", "/etc/systemd/system",
	"/etc/crontab", "/etc/cron.d", "/var/spool/cron",
	"/root/.ssh", "/root/.aws", "/root/.azure", "/root/.config/gcloud", "/root/.docker", "/root/.gnupg", "/root/.kube",
	"/home/*/.ssh", "/home/*/.aws", "/home/*/.azure", "/home/*/.config/gcloud", "/home/*/.docker", "/home/*/.gnupg", "/home/*/.kube",
	"/run/secrets", "/var/run/secrets", "/run/credentials",
	"/var/lib/kubelet/pki", "/var/lib/kubelet/pods/*/volumes/*/*/token", "/var/lib/kubelet/pods/*/volumes/kubernetes.io~secret", "/var/lib/etcd",
	"/proc/<n>/environ", "/proc/<n>/mem", "/proc/<n>/task/<n>/environ", "/proc/<n>/task/<n>/mem",
	"/proc/kcore", "/proc/sysrq-trigger", "/proc/sys/kernel/core_pattern", "/proc/sys/kernel/modprobe",
	"/sys/kernel/uevent_helper", "/dev/mem", "/dev/kmem", "/dev/port",
}

// sensitive reports whether a path must be learned by itself.
func sensitive(file string) bool {
	return slices.Contains(sensitiveNames[:], base(file)) || reaches(file, false)
}

// exposes reports whether a pattern could cover a sensitive place. Sensitive names are no part of
// this, since any folder may come to hold one: they are kept out where the pattern is used.
func exposes(pattern string) bool { return reaches(strings.CutSuffix(pattern, allBelow)) }

func reaches(pattern string, below bool) bool {
	return slices.ContainsFunc(sensitivePlaces[:], func(guarded string) bool {
		rest := pattern
		for guarded != "" {
			if rest == "" {
				return below
			}
			var name, guardedName string
			name, rest = firstName(rest)
			guardedName, guarded = firstName(guarded)
			if !namesMeet(name, guardedName) {
				return false
			}
		}
		return true
	})
}

// firstName splits "/a/b" into "a" and "/b".
func firstName(file string) (name, rest string) {
	if end := strings.IndexByte(file[1:], '/'); end >= 0 {
		return file[1 : end+1], file[end+1:]
	}
	return file[1:], ""
}

func namesMeet(pattern, guarded string) bool {
	switch guarded {
	case "*":
		return true
	case anyNumber:
		return strings.Trim(strings.ReplaceAll(pattern, anyNumber, ""), digits+string(anyLetter)) == ""
	default:
		return matches(pattern, guarded)
	}
}

// mayBeSensitive reports whether a name is known to be that of a sensitive file in some folder.
func mayBeSensitive(name string) bool {
	return slices.Contains(sensitiveNames[:], name) || slices.Contains([]string{"config", "config.json", "token"}, name) ||
		slices.ContainsFunc(sensitivePlaces[:], func(guarded string) bool { return base(guarded) == name })
}
