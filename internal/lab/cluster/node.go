package cluster

import (
	"bytes"
	"context"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	"github.com/sightline-runtime/sightline/internal/lab/daemon"
	"github.com/sightline-runtime/sightline/internal/lab/pki"
)

//go:embed root
var nodeFiles embed.FS

// Node is a guest with systemd, containerd, runc and the kubelet. The last logs
// to /var/log/kubelet.log, and containerd beside it. Each restarts when killed.
type Node struct {
	Name    string
	Address string
	Kernel  string
	// LSM is set if BPF is an active security module.
	LSM bool
	// Systemd is set if the cgroup driver is systemd and not cgroupfs.
	Systemd bool

	number  int
	network network
	qemu    daemon.Daemon
}

// Run runs a script as root, with `sh -e`, and returns its standard output and
// error. The input may be nil.
func (n Node) Run(ctx context.Context, input io.Reader, script string) (string, error) {
	reply, err := n.exchange(ctx, input, script)
	if err != nil {
		return "", fmt.Errorf("%s: %w", n.Name, err)
	}
	const trailer = "\nexit "
	end := strings.LastIndex(reply, trailer)
	if end < 0 {
		return "", fmt.Errorf("%s: the connection ended before the script: %s", n.Name, reply)
	}
	output, status := reply[:end], reply[end+len(trailer):]
	if status != "0" {
		return output, fmt.Errorf("%s: exit status %s: %s", n.Name, status, strings.TrimSpace(output))
	}
	return output, nil
}

// KernelTrouble returns the first oops, BUG or WARNING on the node's console, if there is one.
func (n Node) KernelTrouble() error {
	if err := lab.Splat(n.qemu.Tail(math.MaxInt)); err != nil {
		return fmt.Errorf("%s: %w", n.Name, err)
	}
	return nil
}

func (n Node) exchange(ctx context.Context, input io.Reader, script string) (string, error) {
	conn, err := n.network.dial(ctx, "tcp", net.JoinHostPort(n.Address, "2323"))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var request io.Reader = strings.NewReader(base64.StdEncoding.EncodeToString([]byte(script)) + "\n")
	if input != nil {
		request = io.MultiReader(request, input)
	}
	sent := make(chan error, 1)
	go func() {
		_, err := io.Copy(conn, request)
		if tcp, ok := conn.(*net.TCPConn); ok {
			err = errors.Join(err, tcp.CloseWrite())
		}
		sent <- err
	}()
	var reply bytes.Buffer
	if _, err := reply.ReadFrom(conn); err != nil {
		return "", errors.Join(err, context.Cause(ctx), fmt.Errorf("after %q", reply.Bytes()))
	}
	if err := <-sent; err != nil && reply.Len() == 0 {
		return "", err
	}
	return reply.String(), nil
}

// boot builds the node's disk and starts it. It does not wait.
func (n Node) boot(ctx context.Context, authority pki.Pair) error {
	prefix := filepath.Join(n.qemu.Dir, n.Name)
	identity, err := authority.Issue("system:node:"+n.Name, "system:nodes", net.ParseIP(n.Address))
	if err != nil {
		return err
	}
	root, rootErr := lab.Cached("node-root")
	containerd, containerdErr := lab.Cached("containerd")
	kubelet, kubeletErr := lab.Tool("kubelet")
	texts, textsErr := n.configuration()
	configErr := apiserver.WriteKubeconfig(prefix+".conf", &rest.Config{
		Host:            "https://" + apiAddress,
		TLSClientConfig: rest.TLSClientConfig{CAData: authority.Cert, CertData: identity.Cert, KeyData: identity.Key},
	})
	if err := errors.Join(rootErr, containerdErr, kubeletErr, textsErr, configErr); err != nil {
		return err
	}
	texts["/etc/kubernetes/ca.crt"] = string(authority.Cert)
	texts["/etc/kubernetes/node.crt"] = string(identity.Cert)
	texts["/etc/kubernetes/node.key"] = string(identity.Key)

	server := lab.Server{
		Kernel: n.Kernel,
		Tap:    n.Name,
		MAC:    fmt.Sprintf("52:54:00:00:00:%02x", n.number),
		Texts:  texts,
		Files: map[string]string{
			"/": root, "/usr/bin": containerd, "/usr/bin/kubelet": kubelet, "/etc/kubernetes/kubelet.conf": prefix + ".conf",
		},
		Links: map[string]string{
			"/sbin/init":                  "/usr/lib/systemd/systemd",
			"/lib64/ld-linux-x86-64.so.2": "/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2",
		},
	}
	if !n.LSM {
		server.Cmdline = "lsm=landlock,lockdown,yama"
	}
	argv, err := server.Build(ctx, prefix)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Remove(prefix+".conf"), os.WriteFile(prefix+".argv", []byte(strings.Join(argv, "\n")), 0o600)); err != nil {
		return err
	}
	return n.PowerOn()
}

// PowerOff ends the node at once. Its disk has no journal, so that is first made read-only.
func (n Node) PowerOff(ctx context.Context) error {
	_, err := n.Run(ctx, nil, "sync; echo u >/proc/sysrq-trigger; until grep -q '^/dev/vda / ext4 ro' /proc/mounts; do usleep 100000; done")
	return errors.Join(err, n.qemu.Stop())
}

// PowerOn boots the node from its disk. It does not wait.
func (n Node) PowerOn() error {
	argv, err := os.ReadFile(filepath.Join(n.qemu.Dir, n.Name+".argv"))
	if err != nil {
		return err
	}
	return n.qemu.Start(append(n.network.enter(), strings.Split(string(argv), "\n")...)...)
}

// configuration returns the text files of the node, by path.
func (n Node) configuration() (map[string]string, error) {
	texts := map[string]string{
		"/etc/hosts":       "127.0.0.1 localhost " + n.Name + "\n",
		"/etc/machine-id":  fmt.Sprintf("%032x\n", n.number),
		"/etc/resolv.conf": "",
		"/var/log/.keep":   "",
	}
	fill := strings.NewReplacer("@NUMBER@", strconv.Itoa(n.number), "@ADDRESS@", n.Address, "@SYSTEMD@", strconv.FormatBool(n.Systemd))
	return texts, fs.WalkDir(nodeFiles, "root", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := nodeFiles.ReadFile(name)
		texts[strings.TrimPrefix(name, "root")] = fill.Replace(string(content))
		return err
	})
}
