//go:build kernel

package facts

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

// The host is played by a process with a network of its own, as it is to a pod.
func TestNetworkIsTheHosts(t *testing.T) {
	const variable = "net.ipv4.ip_unprivileged_port_start"
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "echo 777 >/proc/sys/net/ipv4/ip_unprivileged_port_start && echo ready && read line")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	defer func() {
		input.Close()
		_ = cmd.Wait() // its read has failed
	}()
	_, err = fmt.Fscanln(output, new(string))
	must(t, err)

	before, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	for range 20 {
		equal(t, "the host's value", View(fmt.Sprint("/proc/", cmd.Process.Pid)).Read().Variables[variable], "777")
		if value, err := readVariable(variable); err != nil || value == "777" {
			t.Fatalf("afterwards this process reads %q, %v", value, err)
		}
	}
	after, err := os.Readlink("/proc/self/ns/net")
	must(t, err)
	equal(t, "this process's namespace", after, before)
}

func TestHostWithoutSecurityfs(t *testing.T) {
	view := newView(t, nil)
	must(t, os.RemoveAll(string(view)+"/root/sys"))
	if f := view.Read(); !slices.Contains(f.LSMs, "capability") || f.Lockdown == "" {
		t.Errorf("got the modules %q and lockdown %q, with the errors %q", f.LSMs, f.Lockdown, f.Unreadable)
	}
}
