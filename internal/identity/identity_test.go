package identity

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/coverage"
)

const (
	machineA = "0123456789abcdef0123456789abcdef"
	machineB = "fedcba9876543210fedcba9876543210"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileWith(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "machine-id")
	must(t, os.WriteFile(name, []byte(content), 0o444))
	return name
}

func TestStandaloneGenerationNeverChanges(t *testing.T) {
	// From: printf 'sightline.dev/host-generation\0\0' | openssl mac -digest sha256 -macopt hexkey:MACHINE_A hmac
	const want = "964806a006cab7bbcdd4d3c558f606a5"
	for _, content := range []string{machineA, machineA + "\n", strings.ToUpper(machineA), "01234567-89ab-cdef-0123-456789abcdef\n"} {
		got, err := attempt(t.Context(), Options{MachineID: fileWith(t, content)})
		if err != nil || got != (Generation{ID: want}) || validation.IsValidLabelValue(got.ID) != nil {
			t.Errorf("%q: got %+v, %v; want %s", content, got, err, want)
		}
	}
}

func TestWhatIsNoMachineID(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(pipe, 0o600))
	for name, want := range map[string]string{
		filepath.Join(t.TempDir(), "absent"): "no such file",
		t.TempDir():                          "not a regular file",
		pipe:                                 "not a regular file",
		fileWith(t, "\n"):                    "empty",
		fileWith(t, "uninitialized\n"):       "first boot",
		fileWith(t, strings.Repeat("0", 32)): "all zeros",
		fileWith(t, machineA[:30]):           "32 hexadecimal digits",
		fileWith(t, machineA+"00"):           "32 hexadecimal digits",
		fileWith(t, machineA+"\n"+machineB):  "32 hexadecimal digits",
	} {
		_, err := attempt(t.Context(), Options{MachineID: name})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), machineA[:16]) {
			t.Errorf("got %v, want an error with %q and the file's name, and without its content", err, want)
		}
	}
}

func TestWaitsForTheMachineID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		name, began := filepath.Join(t.TempDir(), "machine-id"), time.Now()
		var written time.Time
		got, err := Resolve(t.Context(), Options{MachineID: name, Pending: func(cause coverage.Cause) {
			if cause.Reason != coverage.IdentityPending || !strings.Contains(cause.Message, name) {
				t.Errorf("got the cause %+v", cause)
			}
			if time.Since(began) > time.Hour {
				must(t, os.WriteFile(name, []byte(machineA), 0o444))
				written = time.Now()
			}
		}})
		if took := time.Since(written); err != nil || got.ID == "" || took > longestPause*5/4 {
			t.Errorf("got %+v, %v, %v after the file was written", got, err, took)
		}
	})
}

func TestLookupsHaveADeadlineAndShutdownEndsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			near, far := net.Pipe()
			t.Cleanup(func() { far.Close() })
			return near, nil
		}}
		const shutdown = 25 * time.Second
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(shutdown, cancel)

		began := time.Now()
		var failures []time.Duration
		_, err := Resolve(ctx, Options{
			MachineID: fileWith(t, machineA), Node: "one", Config: &rest.Config{Host: "http://127.0.0.1:1", Transport: silent},
			Pending: func(coverage.Cause) { failures = append(failures, time.Since(began).Truncate(time.Second)) },
		})
		if !errors.Is(err, context.Canceled) || time.Since(began) != shutdown || !slices.Equal(failures, []time.Duration{10 * time.Second, 20 * time.Second}) {
			t.Errorf("got %v after %v, with failures at %v", err, time.Since(began), failures)
		}
	})
}

func FuzzParseMachineID(f *testing.F) {
	f.Add(machineA + "\n")
	f.Add("uninitialized")
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := parseMachineID(text); (err == nil) == (id == machineID{}) || (err == nil) != id.is(text) {
			t.Errorf("got %x, %v", id, err)
		}
	})
}
