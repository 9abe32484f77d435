//go:build kernel

// Package e2e drives the static sightline binary as a user would, on this machine's kernel and in
// guests. A static copy of this test binary is carried to each machine, where it runs the tests and
// also plays the command under policy. A subtest is chosen in the usual way:
//
//	make kernel TESTFLAGS='-run TestMachine/^guest-6.12$/enforce'
package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

const (
	// kitVariable holds the kit's folder.
	kitVariable = "SIGHTLINE_E2E_KIT"
	// machineVariable is set in the copy of the tests that runs on a machine, and names it.
	machineVariable = "SIGHTLINE_E2E_MACHINE"
	moduleRoot      = "../.."
)

// The roles that the first argument can give this binary.
const (
	roleIsolate    = "isolate"
	roleImage      = "image"
	roleWorkload   = "workload"
	roleSignals    = "signals"
	roleNoNetAdmin = "without-net-admin"
)

func TestMain(m *testing.M) {
	registerOperations()
	if err := play(m, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func play(m *testing.M, args []string) error {
	roles := map[string]func(args []string) error{
		roleIsolate: isolate, roleImage: enterImage, roleWorkload: serveOperations, roleSignals: printSignals, roleNoNetAdmin: execWithoutNetAdmin,
	}
	if len(args) > 0 && roles[args[0]] != nil {
		if err := roles[args[0]](args[1:]); err != nil {
			return err
		}
		os.Exit(0)
	}

	if os.Getenv(machineVariable) == "" {
		if os.Geteuid() != 0 {
			return errors.New("these tests need root: run them with `make kernel`")
		}
		dir, err := os.MkdirTemp("", "sightline-kit-")
		if err != nil {
			return err
		}
		if err = buildKit(dir); err == nil {
			m.Run()
		}
		return errors.Join(err, os.RemoveAll(dir))
	}
	m.Run()
	return nil
}

// kit is a folder of static programs, which is all that a machine needs besides dash.
type kit string

const (
	dash = "/usr/bin/dash"
	// kitVersion is linked into the kit's sightline.
	kitVersion = "v0.0.0-e2e"
)

func (k kit) sightline() string { return filepath.Join(string(k), "sightline") }
func (k kit) tests() string     { return filepath.Join(string(k), "e2e.test") }
func (k kit) compat() string    { return filepath.Join(string(k), "compat") }
func (k kit) rules() string     { return filepath.Join(string(k), "rules") }
func (k kit) busybox() string   { return filepath.Join(string(k), "busybox") }

func buildKit(dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	k := kit(dir)
	for _, build := range []struct{ env, args []string }{
		{nil, []string{"build", "-trimpath", "-ldflags=-X main.version=" + kitVersion, "-o", k.sightline(), moduleRoot + "/cmd/sightline"}},
		{nil, []string{"test", "-c", "-trimpath", "-tags=kernel,soak", "-o", k.tests(), "."}},
		{[]string{"GOARCH=386"}, []string{"build", "-trimpath", "-o", k.compat(), "./testdata/compat"}},
	} {
		cmd := exec.Command("go", build.args...)
		cmd.Env = append(append(os.Environ(), "CGO_ENABLED=0"), build.env...)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}

	cache := os.Getenv("SIGHTLINE_CACHE")
	if cache == "" {
		if cache, err = os.UserCacheDir(); err != nil {
			return err
		}
		cache = filepath.Join(cache, "sightline")
	}
	if err := copyProgram(k.busybox(), filepath.Join(cache, "busybox")); err != nil {
		return fmt.Errorf("%w (`make guests` installs busybox)", err)
	}
	if err := os.CopyFS(k.rules(), os.DirFS(moduleRoot+"/charts/sightline/rules")); err != nil {
		return err
	}
	// Some tests run these programs as an unprivileged user.
	for _, path := range []string{dir, k.sightline(), k.tests()} {
		if err := os.Chmod(path, 0o755); err != nil {
			return err
		}
	}
	return os.Setenv(kitVariable, dir)
}

func copyProgram(to, from string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, content, 0o755), os.Chmod(to, 0o755))
}
