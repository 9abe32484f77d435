package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/bench/internal/scene"
)

// The tasks of a subject.
const (
	operationsTask = "operations"
	stormTask      = "storm"
	jobTask        = "job"
	noTask         = "nothing"
)

// The violations that it makes before and after its task. Some have to be refused.
const (
	refuseOpen    = "refuse-open"
	refuseExec    = "refuse-exec"
	refuseConnect = "refuse-connect"
	tryOpen       = "open"
	tryExec       = "exec"
	tryConnect    = "connect"
	tryQuestion   = "question"
)

// result is what a subject tells its driver.
type result struct {
	// Costs are in nanoseconds, by the name of the operation, and Steady has what each takes when nothing else gets in its way.
	Costs, Steady map[string]float64
	// Reported is how many opens it made in scene.ReportedFolder.
	Reported int
}

func beSubject(name string, violations []string) error {
	task, ok := map[string]func() (result, error){
		operationsTask: measureOperations, stormTask: storm, jobTask: compile, noTask: func() (result, error) { return result{}, nil },
	}[name]
	if !ok {
		return fmt.Errorf("there is no task %q", name)
	}
	if err := violate(violations); err != nil {
		return err
	}
	r, err := task()
	if err != nil {
		return err
	}
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		return err
	}
	_, _ = os.Stdin.Read(make([]byte, 1)) // returns when the driver is done
	return violate(violations)
}

func violate(violations []string) error {
	for _, violation := range violations {
		var err error
		switch violation {
		case refuseOpen, tryOpen:
			_, err = os.ReadFile(scene.DeniedFile)
		case refuseExec, tryExec:
			err = spawn(scene.DeniedProgram)
		case refuseConnect, tryConnect:
			var conn net.Conn
			if conn, err = net.Dial("udp", scene.DeniedPeer); err == nil {
				conn.Close()
			}
		case tryQuestion:
			err = once(asking(scene.DeniedDomain))
		default:
			return fmt.Errorf("there is no violation %q", violation)
		}
		if refused := violation == refuseOpen || violation == refuseExec || violation == refuseConnect; !refused && err != nil {
			return fmt.Errorf("%s: %w", violation, err)
		} else if refused && !errors.Is(err, unix.EPERM) {
			return errors.Join(fmt.Errorf("the policy is not in force: %s was not refused", violation), err)
		}
	}
	return nil
}
