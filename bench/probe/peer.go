package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/sightline-runtime/sightline/bench/internal/scene"
)

// What another agent is given, and must do, is in docs/performance.md.
const (
	peerStart   = "/peer/start"
	peerSubject = "/usr/bin/subject"
	peerOutput  = "/srv/peer.out"
	peerLog     = "/srv/peer.log"
	// peerPatience is in the guest's time.
	peerPatience = 2 * time.Minute
)

func runUnderPeer(ctx context.Context, task string, meanwhile func(agent int) error) (o outcome, err error) {
	if !scene.InGuest() {
		return o, errors.New("a peer runs only in a guest")
	}
	self, readErr := os.ReadFile("/proc/self/exe")
	output, outputErr := os.Create(peerOutput)
	log, logErr := os.Create(peerLog)
	if err := errors.Join(readErr, outputErr, logErr, os.WriteFile(peerSubject, self, 0o755)); err != nil {
		return o, err
	}
	defer output.Close()
	defer log.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	peer := exec.CommandContext(ctx, peerStart)
	peer.Stdout, peer.Stderr = output, log
	peer.Env = append(os.Environ(), "SUBJECT="+peerSubject, "DENIED="+scene.DeniedFile, "REPORTED="+scene.ReportedFolder)
	if err := peer.Start(); err != nil {
		return o, err
	}
	ended := make(chan error, 1)
	go func() {
		ended <- peer.Wait()
		stop()
	}()
	defer func() {
		alive := ctx.Err() == nil
		stop()
		if end := <-ended; !alive {
			err = errors.Join(errors.New("it has ended"), end)
		}
		if err != nil {
			const shown = 2000
			said, _ := os.ReadFile(peerLog) // it only adds to the error
			err = fmt.Errorf("%w\n%s", err, said[max(0, len(said)-shown):])
		}
	}()

	subject := func(task string, meanwhile func() error) (result, error) {
		return attend(exec.CommandContext(ctx, peerSubject, "subject", task, refuseOpen), meanwhile)
	}
	for deadline := time.Now().Add(peerPatience); ; time.Sleep(time.Second) {
		if _, err = subject(noTask, func() error { return nil }); err == nil {
			break
		} else if ctx.Err() != nil || time.Now().After(deadline) {
			return o, err
		}
	}
	var reported int
	o.result, err = subject(task, func() (err error) {
		reported, err = awaitReports(peerOutput)
		return errors.Join(err, meanwhile(peer.Process.Pid))
	})
	if o.lost = max(o.Reported-reported, 0); err == nil && o.Reported > 0 && reported == 0 {
		err = errors.New("the policy is not in force: no open was reported")
	}
	return o, err
}

// awaitReports counts the lines that name the reported folder, once no more come.
func awaitReports(file string) (count int, _ error) {
	const quiet = 3 * time.Second
	for deadline := time.Now().Add(peerPatience); time.Now().Before(deadline); {
		time.Sleep(quiet)
		output, err := os.ReadFile(file)
		if err != nil {
			return 0, err
		}
		before := count
		count = 0
		for line := range bytes.Lines(output) {
			if bytes.Contains(line, []byte(scene.ReportedFolder+"/")) {
				count++
			}
		}
		if count == before {
			return count, nil
		}
	}
	return 0, errors.New("its reports do not end")
}
