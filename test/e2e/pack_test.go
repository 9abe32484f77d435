//go:build kernel

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

//nolint:gosec // paths, not credentials
const (
	podToken     = "/run/secrets/kubernetes.io/serviceaccount/token"
	kubeletToken = "/var/lib/kubelet/pods/a/volumes/kubernetes.io~projected/access/token"
	preloadList  = "/etc/ld.so.preload"
)

// packCase tells what a rule of the pack, and its twin for hosts, must and must not report.
type packCase struct {
	rule string
	// quiet is as close to loud as it can be without a finding. It is also what the baseline learns.
	quiet, loud operation
	target      string
}

// packCases takes the process id of sightline, which is the other process.
func packCases(other int) []packCase {
	applet := func(name string, args ...string) operation { return runProgram{Path: "/bin/" + name, Args: args} }
	environ := fmt.Sprintf("/proc/%d/environ", other)
	const noFile = ^uintptr(0)
	return []packCase{
		{"unexpected-program", applet("true"), applet("echo", "-n"), "/busybox"},
		{"unexpected-arguments", applet("true", "usual"), applet("true", "unusual"), "/busybox"},
		{"unexpected-file", openFile{Path: "/etc/usual"}, openFile{Path: "/etc/unusual"}, "/etc/unusual"},
		{"unexpected-file-access", openWith{"/var/log/app", unix.O_WRONLY}, openWith{"/etc/usual", unix.O_WRONLY}, "/etc/usual"},
		{"unexpected-syscall", attempt{Number: unix.SYS_GETPRIORITY}, attempt{Number: unix.SYS_SYSINFO}, "sysinfo"},
		{"unexpected-capability", runProgram{Path: "/bin/true", UID: nobody}, giveAway{"/var/log/app"}, "CHOWN"},
		{"unexpected-name", askName{"usual.test"}, askName{"unusual.test"}, "unusual.test"},
		{"unexpected-egress", reach{tcp, "127.9.0.1:" + port}, reach{tcp, "127.9.0.1:" + otherPort}, "127.9.0.1:" + otherPort},
		{"unexpected-ingress", serve{tcp, "127.0.0.1:7011", 1}, serve{tcp, "127.0.0.1:7012", 1}, "tcp/7012"},
		{"service-account-token-read", openFile{Path: podToken}, openFile{Path: kubeletToken}, kubeletToken},
		{"process-environment-read", openFile{Path: "/proc/self/environ"}, openFile{Path: environ}, environ},
		{"program-from-shared-memory", openWith{"/dev/shm/data", unix.O_RDWR | unix.O_CREAT}, dropProgram{"/dev/shm/true"}, "/dev/shm/true"},
		{"program-from-memory", attempt{Number: unix.SYS_MEMFD_CREATE}, runFromMemory{"/busybox", "payload", []string{"true"}}, "memfd:payload"},
		{"program-not-in-image", runProgram{Path: "/opt/true"}, dropProgram{"/opt/true"}, "/opt/true"},
		{"kernel-module-load", attempt{Number: unix.SYS_UNAME}, attempt{unix.SYS_FINIT_MODULE, noFile}, "finit_module"},
		{"bpf-program-load", attempt{unix.SYS_BPF, unix.BPF_MAP_LOOKUP_ELEM}, attempt{unix.SYS_BPF, unix.BPF_PROG_LOAD}, "bpf"},
		{"ptrace-use", attempt{unix.SYS_PRCTL, unix.PR_GET_DUMPABLE}, attempt{unix.SYS_PTRACE, unix.PTRACE_ATTACH}, "ptrace"}, // to process 0, which is none
		{"namespace-unshare", attempt{unix.SYS_UNSHARE, unix.CLONE_SYSVSEM}, attempt{unix.SYS_UNSHARE, unix.CLONE_NEWUTS}, "unshare"},
		{"sensitive-file-link", newName{"hard", "/etc/usual", "/opt/a"}, newName{"hard", "/etc/shadow", "/opt/b"}, "/opt/b"},
		{"sensitive-file-link", newName{"rename", "/etc/gshadow", "/etc/gshadow-"}, newName{"symbolic", "../etc/shadow", "/opt/c"}, "/opt/c"},
		{"preload-list-write", openFile{Path: preloadList}, openWith{preloadList, unix.O_WRONLY | unix.O_APPEND}, preloadList},
		{"preload-list-link", newName{"rename", "/etc/spare", "/etc/ld.so.conf"}, newName{"rename", "/etc/ld.so.conf", preloadList}, preloadList},
		{"io-uring-use", attempt{Number: unix.SYS_IO_SETUP}, openByRing{Path: "/etc/usual"}, "io_uring_setup"},
	}
}

// packImage holds the files of the cases and, in /pack, both files of rules with the scope that run applies.
func packImage(t *testing.T, m machine) (_ folder, rules []string) {
	image := newFolder(t)
	for _, file := range []string{"/etc/usual", "/etc/unusual", "/etc/spare", "/etc/shadow", "/etc/gshadow", "/var/log/app", podToken, kubeletToken, preloadList} {
		image.file(file)
	}
	image.symlink("bin/true", "/busybox")
	image.symlink("bin/echo", "/busybox")
	image.install("opt/true", m.kit.busybox())
	for _, name := range []string{"container.yaml", "host.yaml"} {
		content := readFile(t, m.kit.rules()+"/"+name)
		image.write("pack/"+name, strings.ReplaceAll(content, "scope: Host", "scope: Container"))
		for _, match := range regexp.MustCompile(`(?m)^  name: (.+)$`).FindAllStringSubmatch(content, -1) {
			rules = append(rules, match[1])
		}
	}
	return image, rules
}

// act performs an operation, and is the peer of a server.
func (s liveRun) act(op operation) {
	s.t.Helper()
	s.succeeds(op)
	if server, ok := op.(serve); ok {
		must(s.t, server.call())
	}
}

func testPack(t *testing.T, m machine) {
	listenOutside(t)
	image, rules := packImage(t, m)
	behave := func(t *testing.T, args ...string) liveRun {
		s := m.sightline(t, slices.Concat(args, m.flags, []string{"--"})...).inImage(image).drive()
		for _, c := range packCases(s.Process.Pid) {
			s.act(c.quiet)
		}
		return s
	}
	learning := behave(t, "learn", "-o", "baseline.yaml")
	must(t, learning.input.Close())
	equal(t, "the exit status of learn", learning.wait().status, 0)
	image.write("baseline.yaml", readFile(t, learning.folder.path("baseline.yaml")))
	run := []string{"run", "--policy=/pack", "--report=report.json"}

	t.Run("quiet", func(t *testing.T) {
		r := behave(t, append(run, "--baseline=/baseline.yaml")...).finish()
		equal(t, "findings", r.counts(), nil)
		r.checkGaps(t)
	})
	t.Run("loud", func(t *testing.T) {
		s := behave(t, append(run, "--baseline=/baseline.yaml")...)
		cases := packCases(s.Process.Pid)
		for _, c := range cases {
			s.act(c.loud)
		}
		r := s.finish()
		if m.backend == tracepoint {
			r.checkGaps(t, gapKey{opens, observation, unobservedRoute}) // the open through io_uring
		} else {
			r.checkGaps(t)
		}
		for _, rule := range rules {
			own := slices.DeleteFunc(slices.Clone(cases), func(c packCase) bool { return c.rule != strings.TrimPrefix(rule, "host-") })
			if len(own) == 0 {
				t.Errorf("%s has no case", rule)
			}
			for _, c := range own {
				if !slices.ContainsFunc(r.Findings, func(f finding) bool { return f.Policy == rule && f.Target == c.target && f.Action == "Reported" }) {
					t.Errorf("%s did not report %s", rule, c.target)
				}
			}
		}
		contains(t, "standard error", r.stderr, "/opt/b was made a hard link to /etc/shadow")
	})
	t.Run("no-baseline", func(t *testing.T) {
		r := behave(t, run...).finish()
		equal(t, "findings", r.counts(), map[findingKey]int{{"service-account-token-read", opens, podToken, "Reported"}: 1})
		r.checkGaps(t, gapKey{"baseline", observation, "BaselineLearning"})
	})
}

// testRuleError also has a cooldown hold back repeats, and lose none.
func testRuleError(t *testing.T, m machine) {
	inv := m.run(t, nil, "--require-coverage", "--sinks=sinks.yaml")
	watched := inv.folder.file("watched")
	inv.folder.write("sinks.yaml", "sinks: [{type: json, path: findings}]")
	const document = "---\n{apiVersion: sightline.dev/v1alpha1, kind: DetectionRule, metadata: {name: %s}, spec: {event: open, targets: [%q], %s}}\n"
	inv.folder.write("policies/rules.yaml", fmt.Sprintf(document, "broken", watched, `condition: "event.open.flags[1] == 'write'"`)+
		fmt.Sprintf(document, "sound", watched, "message: event.comm, severity: High, mitre: [T1005], cooldown: 1h"))
	s := inv.drive()
	s.succeeds(repeat{openFile{Path: watched}, 100})
	s.succeeds(inChild{openFile{Path: watched}, openFile{Path: watched}})
	r := s.finish()

	equal(t, "exit status", r.status, statusGap)
	equal(t, "findings", r.counts(), map[findingKey]int{{"sound", opens, watched, "Reported"}: 102})
	failed := gapKey{"rule", observation, "RuleError"}
	r.checkGaps(t, failed)
	contains(t, "the gap's message", r.gap(t, failed).Message, "rule broken: spec.condition", "out of bounds")
	records := strings.Split(strings.TrimSpace(readFile(t, inv.folder.path("findings"))), "\n")
	if len(records) != 2 {
		t.Fatalf("got %q, want the first operation and the sum of the rest", records)
	}
	contains(t, "the sum", records[1], `"kind":"detection"`, `"message":"e2e.test","severity":"High","mitre":["T1005"],"count":101`)
}
