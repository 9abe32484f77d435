// Package facts describes a machine: its kernel, its system and the settings that bear on its security.
package facts

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/rootfs"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	// maxFile bounds what is read of a file, and maxText what is kept of a value or an error.
	maxFile = 16 << 10
	maxText = 256
)

// View is the folder in /proc of a process that has the host's mounts and network.
type View string

// The views.
const (
	Own View = "/proc/self"
	// Init is for a pod that shares the host's pid namespace. It takes CAP_SYS_PTRACE.
	Init View = "/proc/1"
)

// Read returns the facts, with the error of each that cannot be had. It holds one descriptor at a time,
// and a second only if it has to mount securityfs.
func (v View) Read() *v1alpha1.HostFacts {
	f := &v1alpha1.HostFacts{}
	var name unix.Utsname
	note(f, "kernel", unix.Uname(&name))
	f.Kernel, f.Architecture = fit(unix.ByteSliceToString(name.Release[:])), fit(unix.ByteSliceToString(name.Machine[:]))

	var err error
	f.OS, err = v.system()
	note(f, "os", err)
	f.Runtime, err = v.runtimes()
	note(f, "runtime", err)
	f.Cgroups, err = v.cgroups()
	note(f, "cgroups", err)
	v.readSecurity(f)
	v.readVariables(f)
	return f
}

// note records why a fact is missing, if it is.
func note(f *v1alpha1.HostFacts, fact string, err error) {
	if err == nil {
		return
	}
	if f.Unreadable == nil {
		f.Unreadable = map[string]string{}
	}
	f.Unreadable[fact] = fit(err.Error())
}

func fit(value string) string { return text.Exact(text.Head(value, maxText)) }

// readFile does not wait for a pipe.
func readFile(name string) (string, error) {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", name)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFile))
	return strings.TrimSpace(string(content)), err
}

// locate returns where this process finds one of the host's files, whatever links lead to it.
func (v View) locate(name string) (string, error) {
	root := rootfs.Root(v + "/root")
	resolved, err := root.Resolve(name)
	return root.Host(resolved), err
}

func (v View) hostFile(name string) (string, error) {
	found, err := v.locate(name)
	if err != nil {
		return "", err
	}
	return readFile(found)
}

func (v View) system() (string, error) {
	release, err := v.hostFile("/etc/os-release")
	if errors.Is(err, fs.ErrNotExist) {
		release, err = v.hostFile("/usr/lib/os-release")
	}
	if err != nil {
		return "", err
	}
	return fit(prettyName(release)), nil
}

// prettyName reads os-release(5), whose values are quoted as a shell's are.
func prettyName(release string) string {
	name := "Linux"
	for line := range strings.Lines(release) {
		value, ok := strings.CutPrefix(strings.TrimSpace(line), "PRETTY_NAME=")
		switch last := len(value) - 1; {
		case !ok:
		case last > 0 && value[0] == '\'' && value[last] == '\'':
			name = value[1:last]
		case last > 0 && value[0] == '"' && value[last] == '"':
			name = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`").Replace(value[1:last])
		default:
			name = value
		}
	}
	return name
}

// runtimes names those whose sockets are in their usual places. It connects to none.
func (v View) runtimes() (string, error) {
	var names []string
	for _, known := range [][2]string{
		{"containerd", "/run/containerd/containerd.sock"},
		{"k3s", "/run/k3s/containerd/containerd.sock"},
		{"cri-o", "/run/crio/crio.sock"},
		{"docker", "/run/docker.sock"},
		{"podman", "/run/podman/podman.sock"},
	} {
		var info fs.FileInfo
		socket, err := v.locate(known[1])
		if err == nil {
			info, err = os.Stat(socket)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return "", err
		case info.Mode().Type() == fs.ModeSocket:
			names = append(names, known[0])
		}
	}
	if len(names) == 0 {
		return "none", nil
	}
	return strings.Join(names, ", "), nil
}

func (v View) cgroups() (string, error) {
	file, err := os.Open(string(v) + "/mountinfo")
	if err != nil {
		return "", err
	}
	defer file.Close()
	var v1, v2 bool
	if _, err := mountinfo.GetMountsFromReader(file, func(mount *mountinfo.Info) (skip, stop bool) {
		v1, v2 = v1 || mount.FSType == "cgroup", v2 || mount.FSType == "cgroup2"
		return true, v1 && v2
	}); err != nil {
		return "", fmt.Errorf("read %s: %w", file.Name(), err)
	}
	switch {
	case v1 && v2:
		return "hybrid", nil
	case v2:
		return "unified", nil
	case v1:
		return "legacy", nil
	default:
		return "none", nil
	}
}
