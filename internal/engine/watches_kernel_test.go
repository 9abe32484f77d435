//go:build kernel

package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bpf"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/launch"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/watch"
	"github.com/sightline-runtime/sightline/policy"
)

func TestKernelWatches(t *testing.T) {
	asSubject(t, func(group cgroup.Group) {
		for i, backend := range strings.Split(cmp.Or(os.Getenv(backendsVariable), string(bpf.Tracepoint)), ",") {
			t.Run(backend, func(t *testing.T) {
				cases := map[string]func(*testing.T, *post){"opens": watchOpens, "origins": watchOrigins}
				var wanted []coverage.Behavior
				if backend != string(bpf.Tracepoint) {
					cases["refusals"] = watchRefusals
				}
				if i == 0 { // the rest do not depend on the backend
					wanted = append(OptionalBehaviors(), coverage.Network)
					maps.Copy(cases, map[string]func(*testing.T, *post){
						"syscalls": watchSyscalls, "notes": watchNotes, "capabilities": watchCapabilities, "links": watchLinks,
						"ingress": watchIngress, "peers": watchPeers, "room": watchRoom,
					})
				}
				p := newPost(t, group, backend, wanted...)
				for _, name := range slices.Sorted(maps.Keys(cases)) {
					t.Run(name, func(t *testing.T) { cases[name](t, p) })
				}

				p.engine.Want(nil)
				for _, status := range p.ledger.Sources() {
					if events := status.Events; events.Observed != events.Delivered || len(events.Dropped) > 0 {
						t.Errorf("%s has %+v", status.Source, events)
					}
				}
				p.await(t, "the optional sources to go", func() bool {
					return !slices.ContainsFunc(p.ledger.Sources(), func(s coverage.SourceStatus) bool { return isOptional(s.Source) })
				})
			})
		}
	})
}

func at(form policy.Form, text string, flags finding.OpenFlags) watch.Path {
	return watch.Path{Path: policy.Path{Form: form, Text: text}, Flags: flags}
}

func paths(all ...watch.Path) watch.Targets { return watch.Targets{Paths: all} }
func words(all ...string) watch.Targets     { return watch.Targets{Words: all} }

func watchOpens(t *testing.T, p *post) {
	folder := newFolder(t)
	for _, name := range []string{"data/a", "data/.env", "log", "secret"} {
		writeFile(t, folder+"/"+name, nil)
	}
	must(t, os.Symlink("secret", folder+"/alias"))
	all, novel, writes, both := &eye{folder: folder}, &eye{folder: folder}, &eye{}, &eye{}
	known := paths(at(policy.Below, folder+"/data", finding.Read), at(policy.Exact, folder+"/data/a", finding.Write), at(policy.Exact, folder+"/log", finding.Write|finding.Append))
	excepted := known
	excepted.Except = []policy.Path{{Form: policy.Named, Text: ".env"}}
	w := p.add(t, SubjectOptions{},
		watch.Watch{Watcher: all, Behavior: coverage.Open},
		watch.Watch{Watcher: novel, Behavior: coverage.Open, Known: excepted},
		watch.Watch{Watcher: writes, Behavior: coverage.Open, Only: paths(at(policy.Exact, folder+"/alias", finding.Write|finding.Truncate))},
		watch.Watch{Watcher: both, Behavior: coverage.Open, Only: paths(at(policy.Below, folder+"/data", 0)), Known: known},
		watch.Watch{Behavior: coverage.Open},
	).enter()

	open := func(name string, flags int) {
		fd, err := unix.Open(folder+"/"+name, flags, 0o600)
		must(t, errors.Join(err, unix.Close(fd)))
	}
	open("data/a", unix.O_RDWR)
	open("data/a", unix.O_RDWR)
	open("data/a", unix.O_WRONLY|unix.O_TRUNC)
	open("data/.env", unix.O_RDONLY)
	open("log", unix.O_WRONLY|unix.O_APPEND)
	open("log", unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT)
	open("secret", unix.O_RDONLY)
	fd, err := unix.Openat2(unix.AT_FDCWD, folder+"/secret", &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_TRUNC})
	must(t, errors.Join(err, unix.Close(fd)))

	unknown := []string{"data/a write truncate", "data/.env read", "log write create append", "secret read", "secret read truncate"}
	w.shows(all, append(unknown, "data/a read write", "data/a read write", "log write append")...)
	w.shows(novel, unknown...)
	w.shows(writes, folder+"/secret read truncate")
	w.shows(both, folder+"/data/a write truncate")

	// What is known does not leave the kernel.
	w.update(nil, watch.Watch{Watcher: both, Behavior: coverage.Open, Only: paths(at(policy.Below, folder, 0)), Known: known})
	observed := func() uint64 {
		tally, err := w.subject.armed.Tally()
		must(t, err)
		return tally.Observed[bpf.StreamOpen]
	}
	before := observed()
	open("data/a", unix.O_RDWR)
	open("secret", unix.O_RDONLY)
	if got := observed() - before; got != 1 {
		t.Errorf("the kernel observed %d opens, want only the unknown one", got)
	}
}

func watchRefusals(t *testing.T, p *post) {
	folder := newFolder(t)
	denied, allowed, e := writeFile(t, folder+"/denied", nil), writeFile(t, folder+"/allowed", nil), &eye{folder: folder}
	w := p.add(t, SubjectOptions{}).enter()
	w.update(policy.Set{{Mode: enforce, Open: policy.Rules[policy.Path]{Deny: []policy.Path{{Text: denied}}}}}, watch.Watch{Watcher: e, Behavior: coverage.Open})
	if err := openFile(denied); !errors.Is(err, unix.EPERM) {
		t.Errorf("the denied file gave %v", err)
	}
	must(t, openFile(allowed))
	w.shows(e, "allowed read")
}

func watchOrigins(t *testing.T, p *post) {
	folder, program := newFolder(t), narrowProgram(t)
	script, root := []byte("#!/shipped\n"), folder+"/root"
	for name, content := range map[string][]byte{"shipped": program, "changed": program, "script": script} {
		writeFile(t, folder+"/lower/"+name, content)
	}
	must(t, errors.Join(os.Mkdir(folder+"/upper", 0o700), os.Mkdir(folder+"/work", 0o700)))
	mount(t, "overlay", root, fmt.Sprintf("lowerdir=%[1]s/lower,upperdir=%[1]s/upper,workdir=%[1]s/work", folder))
	mount(t, "tmpfs", root+"/volume", "")
	time.Sleep(moment) // file times are coarse
	for name, content := range map[string][]byte{"dropped": program, "changed": program, "volume/mounted": program, "late": script} {
		writeFile(t, root+"/"+name, content)
	}

	e := &eye{}
	w := p.add(t, SubjectOptions{Root: rootfs.Root(root)}, watch.Watch{Watcher: e, Behavior: coverage.Exec})
	for _, name := range []string{"/shipped", "/dropped", "/changed", "/volume/mounted", "/script", "/late"} {
		w.run(root, name)
	}
	w.shows(e, "/shipped image", "/dropped elsewhere", "/changed elsewhere", "/volume/mounted elsewhere",
		"/script image", "/shipped image", "/late elsewhere", "/shipped image")
	if args := e.latest().Process.Args; !slices.Equal(args, []string{"/shipped", "/late"}) {
		t.Errorf("the last exec has the arguments %q", args)
	}

	t.Run("no-overlay", func(t *testing.T) {
		w := p.add(t, SubjectOptions{Root: rootfs.Root(folder)}, watch.Watch{Watcher: e, Behavior: coverage.Exec, Known: paths(at(policy.Below, "/upper", 0))})
		w.run(folder, "/lower/shipped")
		w.run(folder, "/upper/dropped")
		w.shows(e, "/lower/shipped unknown")
	})
}

func watchSyscalls(t *testing.T, p *post) {
	program := writeFile(t, newFolder(t)+"/narrow", narrowProgram(t))
	named, novel := &eye{}, &eye{}
	w := p.add(t, SubjectOptions{},
		watch.Watch{Watcher: named, Behavior: coverage.Syscall, Only: words("ptrace", "getsid", "no-such-call"), ByProcess: true},
		watch.Watch{Watcher: novel, Behavior: coverage.Syscall, Known: words("getsid")},
	).enter()

	for _, request := range []uintptr{unix.PTRACE_DETACH, unix.PTRACE_DETACH, unix.PTRACE_KILL | 1<<32} {
		_, _, _ = unix.Syscall(unix.SYS_PTRACE, request, 0, 0) // there is no process 0
	}
	_, _ = unix.Getsid(0)
	_, _, _ = unix.Syscall(70000, 0, 0, 0)
	w.shows(named, "ptrace 0x11", "ptrace 0x11", "ptrace 0x8", "getsid")
	if got := w.take(novel); got["getsid"] != 0 || got["ptrace 0x11"] != 2 || got["syscall_1023"] != 1 {
		t.Errorf("all but getsid gave %v", got)
	}

	for range 2 {
		before := named.latest().Process.PID
		w.run("", program)
		w.shows(named, "ptrace 0x4206")
		if process := named.latest().Process; process.Path != program || process.PID == before {
			t.Errorf("got the process %+v after %d", process, before)
		}
	}
}

// watchNotes starts its program as `sightline run` does.
func watchNotes(t *testing.T, p *post) {
	command, err := launch.Prepare(t.Context(), []string{writeFile(t, newFolder(t)+"/narrow", narrowProgram(t))})
	must(t, err)
	defer command.Close()
	pidfd, err := unix.PidfdOpen(command.PID(), 0)
	must(t, err)
	defer unix.Close(pidfd)

	calls, capabilities := &eye{}, &eye{}
	noting := []watch.Watch{{Watcher: calls, Behavior: coverage.Syscall, Bitmap: true}, {Watcher: capabilities, Behavior: coverage.Capability, Bitmap: true}}
	w := p.add(t, SubjectOptions{Mark: func(s *bpf.Subject) error { return s.MarkLauncher(pidfd) }}, noting...)
	must(t, w.opts.Cgroup.Add(command.PID()))
	must(t, command.Start(t.Context()))
	_, err = command.Wait()
	must(t, err)

	// The watchers that leave are shown the last of it, and the next ones start afresh.
	w.update(nil)
	w.shows(calls, "ptrace", "exit")
	if got := w.take(capabilities); got["SYS_ADMIN"] != 0 {
		t.Errorf("mapping memory counted as a use of SYS_ADMIN: %v", got)
	}
	w.update(nil, noting...)
	w.shows(calls)
	w.hasGaps()
}

func watchCapabilities(t *testing.T, p *post) {
	file, named, noted := writeFile(t, newFolder(t)+"/file", nil), &eye{}, &eye{}
	w := p.add(t, SubjectOptions{},
		watch.Watch{Watcher: named, Behavior: coverage.Capability, Only: words("CHOWN", "MKNOD")},
		watch.Watch{Watcher: noted, Behavior: coverage.Capability, Bitmap: true},
	).enter()
	must(t, errors.Join(os.Chown(file, 1, -1), os.Chown(file, 2, -1)))

	denied := make(chan error)
	go func() {
		denied <- withoutCapabilities(func() error { return unix.Mknod(file+"-device", unix.S_IFCHR, 1) })
	}()
	if err := <-denied; !errors.Is(err, unix.EPERM) {
		t.Errorf("a thread with no capability made a device: %v", err)
	}
	w.shows(named, "CHOWN", "CHOWN")
	if got := w.take(noted); got["CHOWN"] != 1 || got["MKNOD"] != 0 {
		t.Errorf("the notes have %v", got)
	}
}

func watchLinks(t *testing.T, p *post) {
	folder, all, guarded := newFolder(t), &eye{}, &eye{}
	all.folder, guarded.folder = folder, folder
	secret := writeFile(t, folder+"/etc/secret", nil)
	writeFile(t, folder+"/tmp/plain", nil)
	must(t, os.Symlink("etc", folder+"/alias"))
	t.Chdir(folder + "/tmp")
	etc, err := unix.Open(folder+"/etc", unix.O_PATH, 0)
	must(t, err)
	defer unix.Close(etc)
	held, err := unix.Open(secret, unix.O_RDONLY, 0)
	must(t, err)
	w := p.add(t, SubjectOptions{},
		watch.Watch{Watcher: all, Behavior: coverage.Link},
		watch.Watch{Watcher: guarded, Behavior: coverage.Link, Only: paths(at(policy.Exact, folder+"/alias/secret", 0))},
	).enter()

	must(t, errors.Join(
		unix.Link("../alias/secret", "hard"),
		unix.Symlink("../alias/secret", folder+"/tmp/soft"),
		unix.Symlinkat("secret", etc, "near"),
		unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", held), unix.AT_FDCWD, "held", unix.AT_SYMLINK_FOLLOW), unix.Close(held),
		unix.Rename("plain", "renamed"),
		unix.Renameat2(unix.AT_FDCWD, "renamed", etc, "secret", 0),
	))
	if unix.Link("missing", "failed") == nil {
		t.Error("a link to nothing was made")
	}
	sensitive := []string{
		"tmp/hard hard etc/secret", "tmp/soft symbolic etc/secret", "etc/near symbolic etc/secret", "tmp/held hard etc/secret", "etc/secret rename tmp/renamed",
	}
	w.shows(guarded, sensitive...)
	w.shows(all, append(sensitive, "tmp/renamed rename tmp/plain")...)
	w.hasGaps()

	must(t, unix.Symlink(strings.Repeat("/a", 2040), "long"))
	w.gaps = []string{"link observation UnobservedRoute"}
}

func watchIngress(t *testing.T, p *post) {
	novel, peers := &eye{}, &eye{}
	w := p.add(t, SubjectOptions{},
		watch.Watch{Watcher: novel, Behavior: coverage.Ingress, Known: words("tcp/81", "udp/80")},
		watch.Watch{Watcher: peers, Behavior: coverage.Ingress, Only: words("tcp/81"), ByPeer: true},
	).enter()

	web, other := listen(t, "127.0.2.1:80"), listen(t, ":81")
	client, server := pair(t, web)
	trickle(t, client, server, []byte("more packets"), 1, 1)
	pair(t, web)
	mustDial(t, "tcp", "127.0.0.1:81")
	mustDial(t, "tcp", "[::1]:81")
	accept(t, other)

	// The asker is unconnected, so only its having sent first tells an answer from an arrival.
	resolver, asker := listenUDP(t, "127.0.2.1:5353"), listenUDP(t, "127.0.2.2:5354")
	for range 3 {
		_, err := asker.WriteTo([]byte("q"), resolver.LocalAddr())
		must(t, err)
		_, from, err := resolver.ReadFrom(make([]byte, 1))
		must(t, err)
		_, err = resolver.WriteTo([]byte("a"), from)
		must(t, err)
		_, err = asker.Read(make([]byte, 1))
		must(t, err)
	}
	w.shows(novel, "tcp/80", "tcp/80", "udp/5353")

	// A client on an ephemeral port may be answered by another than it asked, but only once it has asked.
	for port, asks := range map[string]bool{"40000": true, "40001": false} {
		client := listenUDP(t, "127.0.2.2:"+port)
		if asks {
			_, err := client.WriteTo([]byte("q"), &net.UDPAddr{IP: net.IPv4(127, 0, 2, 3), Port: 9})
			must(t, err)
		}
		_, err := resolver.WriteTo([]byte("a"), client.LocalAddr())
		must(t, err)
		_, err = client.Read(make([]byte, 1))
		must(t, err)
	}
	w.shows(novel, "udp/40001")
	w.shows(peers, "tcp/81", "tcp/81")
	if got := peers.latest().Flow.Peer.Addr(); got != netip.IPv6Loopback() {
		t.Errorf("the last peer is %v", got)
	}
}

func watchPeers(t *testing.T, p *post) {
	flows, names := &eye{}, &eye{}
	known := watch.Targets{Peers: []policy.Network{{Prefix: netip.MustParsePrefix("127.0.0.1/32"), Port: 53}, {Domain: policy.Domain{Name: "known.test"}}}}
	w := p.add(t, SubjectOptions{},
		watch.Watch{Watcher: flows, Behavior: coverage.Network, Known: known, Domains: true},
		watch.Watch{Watcher: names, Behavior: coverage.DNS, Known: watch.Targets{Names: []policy.Domain{{Name: "known.test"}}}},
	).enter()

	resolver, client := listenUDP(t, resolver4), mustDial(t, "udp", resolver4)
	for name, address := range map[string]string{"known.test": "127.0.3.1", "novel.test": "127.0.3.2"} {
		exchange(t, client, resolver, pack(t, question(name, dnsmessage.TypeA)), pack(t, answer(name, netip.MustParseAddr(address))))
		mustDial(t, "udp", address+":80")
	}
	w.shows(flows, "127.0.3.2:80 novel.test")
	w.shows(names, "novel.test")
}

// watchRoom asks for more than the kernel can hold.
func watchRoom(t *testing.T, p *post) {
	e := &eye{}
	deny := policy.Set{{Mode: enforce, Network: policy.Rules[policy.Network]{Deny: []policy.Network{{Prefix: netip.MustParsePrefix("127.0.4.1/32")}}}}}
	calls := watch.Watch{Watcher: e, Behavior: coverage.Syscall, Only: words("getsid")}
	w := p.add(t, SubjectOptions{}).enter()

	huge := calls
	huge.Known.Words = slices.Repeat([]string{"getsid"}, 70000)
	w.update(deny, huge)
	_, _ = unix.Getsid(0)
	w.shows(e, "getsid")
	w.hasGaps()

	w.update(deny, slices.Repeat([]watch.Watch{calls}, bpf.MaxPolicies)...)
	if reaches("127.0.4.1:80") {
		t.Error("watches that do not fit have cost a policy its place")
	}
	w.gaps = []string{"syscall observation CapacityExceeded"}

	w.update(deny, calls)
	_, _ = unix.Getsid(0)
	w.shows(e, "getsid")
	for _, status := range w.ledger.StatusOf(w.opts.Name) {
		if slices.ContainsFunc(status.Open, func(gap coverage.Gap) bool { return gap.Cause.Reason == coverage.CapacityExceeded }) {
			t.Errorf("the gap outlasts its cause: %+v", status)
		}
	}
}
