// Command probe is the workload of the cluster tests and, on a node, another tool that uses BPF.
//
//	probe try OPERATION          exit 0 if it is allowed, 13 if it is refused, and else 1
//	probe serve PORT [OPERATION] try the operation at once, and others on request
//	probe occupy|vacate CGROUP   attach or detach a program that tolerates no other
//	probe pin CGROUP PATH        attach a harmless program, and pin its link
//	probe inventory              list the kernel's BPF links, programs and maps
//
// An operation is open:PATH, exec:PATH, connect:ADDRESS, or call:NAME for one of two syscalls that only read.
package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	allowed = "allowed"
	refused = "refused"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		if errors.Is(err, syscall.EPERM) {
			os.Exit(13)
		}
		os.Exit(1)
	}
}

func run(args []string) error {
	is := func(role string, operands int) bool { return len(args) == 1+operands && args[0] == role }
	switch {
	case is("try", 1):
		return try(args[1])
	case is("serve", 1):
		return serve(args[1], "")
	case is("serve", 2):
		return serve(args[1], outcome(args[2]))
	case is("occupy", 1), is("vacate", 1):
		return occupy(args[1], args[0] == "occupy")
	case is("pin", 2):
		return pin(args[1], args[2])
	case is("inventory", 0):
		return inventory(os.Stdout)
	}
	return fmt.Errorf("unknown arguments %q", args)
}

// outcome is allowed, refused or the text of another error.
func outcome(operation string) string {
	switch err := try(operation); {
	case err == nil:
		return allowed
	case errors.Is(err, syscall.EPERM):
		return refused
	default:
		return err.Error()
	}
}

func try(operation string) error {
	switch kind, target, _ := strings.Cut(operation, ":"); kind {
	case "open":
		file, err := os.Open(target)
		if err != nil {
			return err
		}
		return file.Close()
	case "exec":
		return exec.Command(target).Run()
	case "call":
		if number, known := map[string]uintptr{"getitimer": syscall.SYS_GETITIMER, "sched_rr_get_interval": syscall.SYS_SCHED_RR_GET_INTERVAL}[target]; known {
			_, _, _ = syscall.Syscall(number, 0, 0, 0) // a call that fails is seen all the same
			return nil
		}
	case "connect":
		conn, err := net.DialTimeout("tcp", target, 30*time.Second) //nolint:gosec // connecting where the test says is the job
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return fmt.Errorf("unknown operation %q", operation)
}
