package syft

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/instant"
	"github.com/sightline-runtime/sightline/internal/sbom"
)

const (
	// The canary takes Syft a second of CPU, so it is not run for each probe.
	canaryEvery, canaryTimeout = 10 * time.Minute, 5 * time.Minute
	maxCanaryBackoff           = time.Minute
	maxRequest                 = 8 << 20
)

// ServerOptions configures [Serve].
type ServerOptions struct {
	// Program is a path, or a name on PATH. That it is missing is a state to report, like any other fault of Syft's.
	Program, Scratch, Socket string
	// KeepFree is the percentage of the scratch folder's disk below which a scan is given up.
	KeepFree uint
	Log      *slog.Logger
}

type server struct {
	ServerOptions
	// turn is held during a scan, so that the container's limits are for one at a time.
	turn chan struct{}
	// doubt asks for a canary after a scan has failed: the fault may be Syft's, and not the image's.
	doubt chan struct{}
	// fault is the result of the last canary.
	fault atomic.Pointer[error]
}

// Serve scans what is sent to a socket, until the context ends. It needs no privilege, and reads nothing of the node's.
func Serve(ctx context.Context, opts ServerOptions) error {
	if err := sweep(opts.Scratch); err != nil {
		return fmt.Errorf("clear the scratch folder: %w", err)
	}
	listener, err := listen(opts.Socket)
	if err != nil {
		return err
	}
	s := &server{ServerOptions: opts, turn: make(chan struct{}, 1), doubt: make(chan struct{}, 1)}
	s.fault.Store(new(errors.New("the scanner is starting")))
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+healthPath, s.health)
	routes.HandleFunc("POST "+scanPath, s.scan)

	ctx, cancel := context.WithCancel(ctx)
	web := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	var beside sync.WaitGroup
	beside.Go(func() { s.prove(ctx) })
	beside.Go(func() {
		<-ctx.Done()
		web.Close()
		s.turn <- struct{}{} // Syft has ended, and its files are gone
	})
	err = web.Serve(listener)
	cancel()
	if beside.Wait(); errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// sweep removes what a scanner that was killed has left.
func sweep(scratch string) error {
	entries, err := os.ReadDir(scratch)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), scratchPrefix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(scratch, entry.Name())))
		}
	}
	return err
}

// listen opens the socket to all who can reach its folder: the agent is another user, and cannot override modes.
func listen(socket string) (net.Listener, error) {
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == fs.ModeSocket {
		if err := os.Remove(socket); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socket, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func (s *server) health(w http.ResponseWriter, _ *http.Request) {
	if err := *s.fault.Load(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

// inTurn returns false if the context ended first.
func (s *server) inTurn(ctx context.Context, work func()) bool {
	if ctx.Err() != nil {
		return false
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		work()
		return true
	case <-ctx.Done():
		return false
	}
}

// prove runs the canary now and then, and more often while it fails.
func (s *server) prove(ctx context.Context) {
	for backoff := time.Second; s.inTurn(ctx, func() { s.canary(ctx) }); {
		if *s.fault.Load() != nil {
			instant.Sleep(ctx, backoff)
			backoff = min(2*backoff, maxCanaryBackoff)
			continue
		}
		backoff = time.Second
		select {
		case <-time.After(canaryEvery):
		case <-s.doubt:
		case <-ctx.Done():
		}
	}
}

// canary scans an image with one package, which must be found.
func (s *server) canary(ctx context.Context) {
	const name, status = "sightline-canary", "Package: sightline-canary\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n"
	bounded, cancel := context.WithTimeoutCause(ctx, canaryTimeout, fmt.Errorf("no result within %s", canaryTimeout))
	defer cancel()
	document, _, err := s.guarded(bounded, Request{MaxSize: 1 << 20}, func(each func(io.Reader) error) error {
		var layer bytes.Buffer
		out := tar.NewWriter(&layer)
		err := out.WriteHeader(&tar.Header{Name: "var/lib/dpkg/status", Mode: 0o644, Size: int64(len(status))})
		_, writeErr := io.WriteString(out, status)
		return errors.Join(err, writeErr, out.Close(), each(&layer))
	})
	if ctx.Err() != nil {
		return
	}
	if err == nil && (len(document.Packages) != 1 || document.Packages[0].Name != name) {
		err = errors.New("its package was not found")
	}
	if err != nil {
		err = fmt.Errorf("scan the canary image: %w", err)
		s.Log.Error("Syft does not work", "error", err)
	}
	if was := *s.fault.Swap(&err); was != nil && err == nil {
		s.Log.Info("Syft works")
	}
}

func (s *server) scan(w http.ResponseWriter, r *http.Request) {
	var (
		result *Result
		err    error
	)
	began := time.Now()
	if !s.inTurn(r.Context(), func() { result, err = s.receive(r) }) {
		return
	}
	if err == nil {
		s.Log.Info("scanned an image", "packages", result.Summary.Packages, "bytes", result.Summary.Size, "took", time.Since(began).Round(time.Millisecond))
		err = json.NewEncoder(w).Encode(result)
	} else {
		s.Log.Warn("a scan failed", "error", err)
		err = s.refuse(w, r, err)
	}
	if err != nil {
		s.Log.Warn("the agent did not take the answer", "error", err)
	}
}

// refuse answers an agent that may still be sending. It reads on until that hangs up, since a write
// that failed would keep the agent from the answer.
func (s *server) refuse(w http.ResponseWriter, r *http.Request, cause error) error {
	status := http.StatusRequestEntityTooLarge
	if !errors.Is(cause, sbom.ErrTooLarge) {
		status = http.StatusUnprocessableEntity
		select {
		case s.doubt <- struct{}{}:
		default:
		}
	}
	control, message := http.NewResponseController(w), cause.Error()
	err := control.EnableFullDuplex()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(message)))
	w.WriteHeader(status)
	_, writeErr := io.WriteString(w, message)
	err = errors.Join(err, writeErr, control.Flush())
	_, _ = io.Copy(io.Discard, r.Body)
	return err
}

// receive reads a request's parts: a [Request], and then each layer.
func (s *server) receive(r *http.Request) (*Result, error) {
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, err
	}
	var request Request
	first, err := parts.NextRawPart()
	if err == nil {
		err = json.NewDecoder(io.LimitReader(first, maxRequest)).Decode(&request)
	}
	if err != nil {
		return nil, fmt.Errorf("read the request: %w", err)
	}
	document, summary, err := s.guarded(r.Context(), request, func(each func(io.Reader) error) error {
		for {
			part, err := parts.NextRawPart()
			if err == io.EOF { //nolint:errorlint // a wrapped one means that the body was cut short
				// Only at the body's very end does the server begin to watch for the agent hanging up.
				_, err = io.Copy(io.Discard, r.Body)
				return err
			} else if err != nil {
				return err
			}
			if err := each(part); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return nil, err
	}
	packed, err := document.Pack()
	return &Result{summary, packed}, err
}

// guarded gives a scan up before it fills the node's disk so far that the kubelet evicts pods.
func (s *server) guarded(ctx context.Context, request Request, layers Layers) (*sbom.Document, v1alpha1.SBOMSummary, error) {
	program, err := Find(s.Program)
	if err == nil {
		err = s.checkRoom()
	}
	if err != nil {
		return nil, v1alpha1.SBOMSummary{}, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel(nil)
	watching.Go(func() {
		for instant.Sleep(ctx, 250*time.Millisecond) {
			if err := s.checkRoom(); err != nil {
				cancel(err)
			}
		}
	})
	return Scanner{program, s.Scratch}.Scan(ctx, request, layers)
}

func (s *server) checkRoom() error {
	var disk unix.Statfs_t
	if err := unix.Statfs(s.Scratch, &disk); err != nil {
		return fmt.Errorf("measure the scratch folder: %w", err)
	}
	if disk.Bavail*100 < disk.Blocks*uint64(s.KeepFree) {
		return fmt.Errorf("less than %d%% of the scratch folder's disk is free", s.KeepFree)
	}
	return nil
}
