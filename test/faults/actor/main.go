// Command actor is the workload of the fault tests, and the hand that harms a node. It runs only in
// the lab's guests.
//
//	actor work SUBJECT MODE     make operations for ever; MODE is that of the policy on files
//	actor unprivileged ARGV...  become a program that lacks the capabilities for BPF
//	actor DEED SUBJECT CHOICE   harm or heal the node; the number decides what is left open
package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/sightline-runtime/sightline/test/faults/checker"
	"github.com/sightline-runtime/sightline/test/faults/schedule"
)

func main() {
	if err := run(os.Args[1:]); errors.Is(err, schedule.ErrVoid) {
		fmt.Println(schedule.Void)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "actor:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if cmdline, err := os.ReadFile("/proc/cmdline"); err != nil || !strings.Contains(string(cmdline), " sightline.lab ") {
		return errors.Join(errors.New("this is not one of the lab's guests"), err)
	}
	switch {
	case len(args) > 1 && args[0] == "unprivileged":
		return execUnprivileged(args[1:])
	case len(args) != 3:
		return fmt.Errorf("unknown arguments %q", args)
	case args[0] == "work":
		return work(subject(args[1]), args[2] == "enforce")
	}
	choice, err := strconv.Atoi(args[2])
	if err != nil {
		return err
	}
	deed, ok := deeds(subject(args[1]), choice)[args[0]]
	if !ok {
		return fmt.Errorf("unknown deed %q", args[0])
	}
	return deed()
}

func deeds(s subject, choice int) map[string]func() error {
	return map[string]func() error{
		"pause":  s.pause,
		"resume": s.resume,
		"storm":  s.storm,
		"crash":  s.crash,

		"kill":             kill,
		"freeze":           freeze,
		"thaw":             func() error { return mended(thaw()) },
		"starve":           func() error { return limit("cpu.max", "1000 1000000") },
		"feed":             func() error { return mended(limit("cpu.max", "max")) },
		"exhaust-memory":   exhaustMemory,
		"take-descriptors": func() error { return limitDescriptors(false) },
		"give-descriptors": func() error { return mended(limitDescriptors(true)) },
		"kill-canary":      killCanary,

		"detach-canary":  func() error { return detachCanary(choice) },
		"detach-subject": func() error { return detachSubject(s, choice) },
		"delete-pin":     func() error { return deletePin(choice) },
		"delete-pins":    deletePins,
		"remove-subject": func() error { return removeSubject(s) },
		"fill-subjects":  func() error { return crowdOut(s) },
		"empty-subjects": func() error { return mended(eachMap("subjects", empty)) },
		"remove-rules":   func() error { return removeRules(choice) },
		"fill-repeats":   func() error { return eachMap("repeats", fill) },
		"empty-repeats":  func() error { return mended(eachMap("repeats", empty)) },
		"earlier-layout": func() error { return moveLayout(-1) },
		"later-layout":   func() error { return moveLayout(+1) },

		"fill-disk":        fillDisk,
		"empty-disk":       func() error { return os.Remove(ballast) },
		"truncate-journal": truncateJournal,
		"later-journal":    laterJournal,
		"switch-off":       func() error { return os.WriteFile(offSwitch, nil, 0o600) },
		"switch-on":        func() error { return os.Remove(offSwitch) },
		"clock-forward":    func() error { return stepClock(checker.Step) },
		"clock-back":       func() error { return stepClock(-checker.Step) },
	}
}

// mended takes a fault for healed if what it harmed has gone.
func mended(err error) error {
	if errors.Is(err, schedule.ErrVoid) {
		return nil
	}
	return err
}
