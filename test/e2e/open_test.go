//go:build kernel

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func openCases() []policyCase {
	return []policyCase{
		{name: "indirect-paths", run: denyLists, plan: indirectPaths},
		{name: "path-forms", run: denyLists, plan: pathForms},
		{name: "rotating-token", run: denyLists, plan: rotatingToken},
		{name: "long-paths", run: denyLists, plan: longPaths},
		{name: "overlong-path", run: denyLists, plan: overlongPath},
		{name: "odd-names", run: denyLists, plan: oddNames},
		{name: "io-uring", run: denyLists, plan: ioUring},
		{name: "32-bit", run: denyLists, plan: compatCalls},
		{name: "proc-self", run: denyLists, plan: procSelf},
		{name: "chroot", run: denyLists, plan: chroot},
		{name: "overlayfs", run: denyLists, plan: overlayfs, guestsOnly: true},
		{name: "hard-link", run: denyLists, plan: hardLink},
		{name: "leaving-the-cgroup", run: denyLists, plan: leavingTheCgroup},
		{name: "opener-is-described", run: denyLists, plan: openerIsDescribed},
		{name: "open-lists-intersect", run: twoAllowLists, plan: openListsIntersect},
	}
}

func indirectPaths(p *plan) {
	secret, beside := p.file("etc/secret"), p.mkdir("home")
	p.policy(opens.deny(secret))
	for _, op := range []openFile{
		{Path: secret},
		{Path: p.symlink("link", secret)},
		{Path: p.symlink("folder-link", "etc") + "/secret"},
		{Path: "etc/secret", Dir: p.dir},
		{Path: "../etc/./secret", Dir: beside},
		{Path: beside + "/../etc//secret"},
		{Path: "/proc/self/root" + secret},
	} {
		p.violates(op, opens, secret)
	}
	p.passes(openFile{Path: p.file("etc/secret2")})
}

func pathForms(p *plan) {
	const name = ".sightline-e2e-env"
	below := p.mkdir("keys")
	p.policy(opens.deny(below+"/**", "**/"+name))
	for _, path := range []string{below, p.file("keys/a"), p.file("keys/b/c/d"), p.file("app/" + name)} {
		p.violates(openFile{Path: path}, opens, path)
	}
	for _, path := range []string{p.file("keys2/a"), p.file("app/x" + name), p.file(name + "/inside")} {
		p.passes(openFile{Path: path})
	}
}

// rotatingToken has the kubelet's layout, and rotates the token as it does.
func rotatingToken(p *plan) {
	const (
		volume        = "run/secrets/kubernetes.io/serviceaccount/"
		before, after = "..2026_01_02_03_04_05.123456789", "..2026_01_02_04_04_05.987654321"
	)
	p.file(volume + before + "/token")
	p.file(volume + before + "/namespace")
	data := p.symlink(volume+"..data", before)
	target := p.symlink(volume+"token", "..data/token")
	p.symlink(volume+"namespace", "..data/namespace")
	mounted := p.symlink("var/run", "../run") + strings.TrimPrefix(volume, "run")

	p.policy(opens.deny(mounted + "token"))
	p.violates(openFile{Path: mounted + "token"}, opens, target)
	p.step(func(s liveRun) error {
		f := folder{s.t, p.dir}
		f.file(volume + after + "/token")
		f.file(volume + after + "/namespace")
		must(s.t, os.Rename(f.symlink(volume+"..data_tmp", after), data))
		return os.RemoveAll(f.path(volume + before))
	})
	p.violates(openFile{Path: mounted + "token"}, opens, target)
	p.violates(openFile{Path: mounted + after + "/token"}, opens, target)
	p.passes(openFile{Path: mounted + "namespace"})
}

func longPaths(p *plan) {
	ofLength := func(name string, length int) string {
		room := func() int { return length - len(p.dir+"/"+name+"/") }
		for room() > 250 {
			name += "/" + strings.Repeat("d", 200)
		}
		return p.file(name + "/" + strings.Repeat("f", room()))
	}
	exact := ofLength("exact", 4095)
	p.policy(opens.deny(p.mkdir("denied")+"/**", exact))
	for _, length := range []int{255, 256, 257, 4000, 4095} {
		path := ofLength("denied", length)
		p.violates(openFile{Path: path}, opens, path)
	}
	p.violates(openFile{Path: exact}, opens, exact)
	p.passes(openFile{Path: ofLength("exact", 4094)})
}

func overlongPath(p *plan) {
	p.policy(opens.deny("**/secret"))
	p.passes(openDeep{Dir: p.dir, Folders: slices.Repeat([]string{strings.Repeat("d", 255)}, 16), Name: "secret"})
	p.unobserved(opens)
}

func oddNames(p *plan) {
	// Each denied name has a twin, which a lossy comparison would take for it.
	twins := map[string]string{
		"two  spaces ":       "two spaces",
		"new\nline":          `new\nline`,
		"\x1b[31mred\x1b[0m": "red",
		"csi\u009b2J":        "csi2J",
		"caf\xe9":            "caf\ufffd",
		"kept (deleted)":     "kept",
	}
	var paths []string
	for name, twin := range twins {
		paths = append(paths, p.file(name))
		p.passes(openFile{Path: p.file(twin)})
	}
	p.policy(opens.deny(paths...))
	for _, path := range paths {
		target := path
		if !utf8.ValidString(path) {
			target = strconv.Quote(path)
		}
		p.violates(openFile{Path: path}, opens, target)
	}

	p.check(func(t *testing.T, _ liveRun, r result) {
		isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' }
		for what, output := range map[string]string{"standard error": r.stderr, "the report": r.rawReport} {
			if !utf8.ValidString(output) || strings.ContainsFunc(output, isControl) || strings.Contains(output, "new\nline") {
				t.Errorf("%s has raw bytes of a name: %q", what, output)
			}
		}
		contains(t, "standard error", r.stderr, `/new\nline"`, `/\x1b[31mred\x1b[0m"`, `/csi\u009b2J"`, `/caf\xe9"`)
	})
}

func ioUring(p *plan) {
	secret, public := p.file("secret"), p.file("public")
	p.policy(opens.deny(secret))
	for _, async := range []bool{false, true} {
		p.passes(openByRing{public, async})
		if p.machine.backend == tracepoint && p.mode == monitor {
			p.passes(openByRing{secret, async})
		} else {
			p.violates(openByRing{secret, async}, opens, secret)
		}
	}
	if p.machine.backend == tracepoint {
		p.unobserved(opens)
	}
}

func compatCalls(p *plan) {
	compat, secret, program := p.machine.kit.compat(), p.file("secret"), p.program("denied")
	p.policy(opens.deny(secret), execs.deny(program))
	p.violates(viaCompat{compat, opens, secret}, opens, secret)
	p.violates(viaCompat{compat, execs, program}, execs, program)
	p.passes(viaCompat{compat, opens, p.file("public")})
	p.passes(viaCompat{compat, execs, p.program("allowed")})
	p.check(func(t *testing.T, _ liveRun, r result) {
		equal(t, "arguments", r.finding(t, program).Process.Args, []string{program})
	})
}

func procSelf(p *plan) {
	const environ = "/proc/self/environ"
	p.policy(opens.deny(environ))
	p.passes(openFile{Path: fmt.Sprintf("/proc/%d/environ", os.Getpid())})
	if p.machine.backend != tracepoint || p.mode == monitor {
		p.violates(openFile{Path: environ}, opens, environ)
		return
	}

	p.flags = []string{"--allow-gaps"}
	p.slips(openFile{Path: environ}, opens, environ, "procfs")
	unenforceable := gapKey{opens, enforcement, "KernelUnsupported"}
	p.gaps = append(p.gaps, unenforceable)
	p.check(func(t *testing.T, _ liveRun, r result) {
		contains(t, "the gap's message", r.gap(t, unenforceable).Message, "EnforcementUnavailable", environ)
	})
}

func chroot(p *plan) {
	secret, program := p.file("jail/secret"), p.program("jail")
	p.file("jail/public")
	p.policy(opens.deny(secret), execs.deny(program))
	jail := changeRoot{p.path("jail")}
	open, run := inChild{jail, openFile{Path: "/secret"}}, inChild{jail, runProgram{Path: "/true"}}

	p.passes(inChild{jail, openFile{Path: "/public"}})
	if p.machine.name == guestLockdown {
		p.passes(open)
		p.passes(run)
		p.unobserved(opens, execs)
		return
	}
	p.violates(open, opens, secret)
	p.violates(run, execs, program)
}

// overlayfs opens a file of a layer for each one that is opened through it.
func overlayfs(p *plan) {
	const name = "overlaid-secret"
	p.file("lower/a/" + name)
	p.file("upper/b/" + name)
	merged := p.mkdir("merged")
	mount(p.t, "overlay", merged, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", p.path("lower"), p.path("upper"), p.mkdir("work")))

	p.policy(opens.deny("**/" + name))
	for _, path := range []string{merged + "/a/" + name, merged + "/b/" + name} {
		p.violates(repeat{openFile{Path: path}, 3}, opens, path)
	}
}

func hardLink(p *plan) {
	secret, link := p.file("secret"), p.path("link")
	must(p.t, os.Link(secret, link))
	p.policy(opens.deny(secret))
	p.passes(openFile{Path: link})
	p.violates(openFile{Path: secret}, opens, secret)
	p.listsLimit(opens, "hard-link")
}

func leavingTheCgroup(p *plan) {
	secret := p.file("secret")
	p.policy(opens.deny(secret))
	outside := inChild{joinCgroup{string(newCgroup(p.t))}, openFile{Path: secret}}
	if p.machine.backend == tracepoint && p.mode == enforce {
		p.violates(outside, opens, secret) // fanotify follows the mounts, which the process has not left
	} else {
		p.passes(outside)
	}
	p.violates(openFile{Path: secret}, opens, secret)
	p.unobserved(opens)
}

func openerIsDescribed(p *plan) {
	secret := p.file("secret")
	p.policy(opens.deny(secret))
	p.violates(openFile{Path: secret}, opens, secret)
	p.check(func(t *testing.T, s liveRun, r result) {
		process, path := r.finding(t, secret).Process, s.kit.tests()
		equal(t, "pid", process.PID, s.pid)
		equal(t, "arguments", process.Args, []string{path, roleWorkload})
		if p.machine.name == guestLockdown {
			path = ""
		}
		equal(t, "program", process.Path, path)
	})
}

func openListsIntersect(p *plan) {
	both, first, second, neither := p.file("both"), p.file("first"), p.file("second"), p.file("neither")
	// Go's runtime reads /proc and /sys as it starts, and the protobuf library its own program.
	self := p.machine.kit.tests()
	p.namedPolicy("first", opens.allowOnly("/proc/**", "/sys/**", self, both, first))
	p.namedPolicy("second", opens.allowOnly("/proc/**", "/sys/**", self, both, second))
	p.passes(openFile{Path: both})
	p.violatesPolicies(openFile{Path: first}, opens, first, "second")
	p.violatesPolicies(openFile{Path: second}, opens, second, "first")
	p.violatesPolicies(openFile{Path: neither}, opens, neither, "first", "second")
}
