package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/bench/internal/scene"
	"github.com/sightline-runtime/sightline/internal/cgroup"
	"github.com/sightline-runtime/sightline/internal/judge/judgetest"
)

const (
	// workers is how many pods share the load. Each is of a Deployment of its own, whose other pods are idle.
	workers = 10
	podRoot = "/mnt/root"
)

type pod struct {
	name    string
	cgroup  cgroup.Group
	process *exec.Cmd
	// These are a worker's.
	orders  io.Writer
	answers io.Reader
}

func (n *node) startPods(ctx context.Context) error {
	n.undo = append(n.undo, func() error {
		var errs []error
		for _, p := range n.pods {
			errs = append(errs, p.end(context.WithoutCancel(ctx)))
		}
		return errors.Join(errs...)
	})
	// With no NRI a pod is armed late, which would spoil a baseline that is being learned.
	for _, count := range []int{workers, n.subjects} {
		for n.made < count {
			if err := n.startPod(ctx); err != nil {
				return err
			}
		}
		if err := n.awaitCoverage(ctx); err != nil {
			return err
		}
	}
	return nil
}

// mountImage makes the root that all pods share. The default rules tell an image's programs by its being an overlay.
func mountImage(bin string) error {
	probe, err := os.ReadFile(filepath.Join(bin, "probe"))
	return errors.Join(err, os.CopyFS("/mnt/lower/srv", os.DirFS("/srv")), os.WriteFile("/mnt/lower/probe", probe, 0o755),
		os.Mkdir("/mnt/upper", 0o755), os.Mkdir("/mnt/work", 0o755), os.Mkdir(podRoot, 0o755),
		unix.Mount("overlay", podRoot, "overlay", 0, "lowerdir=/mnt/lower,upperdir=/mnt/upper,workdir=/mnt/work"))
}

func (n *node) startPod(ctx context.Context) (err error) {
	const hash = "5d78c9869d"
	app := fmt.Sprint("app-", n.made%workers)
	object := judgetest.Pod("default", fmt.Sprintf("%s-%s-%05d", app, hash, n.made), app, nodeName, time.Now())
	object.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app + "-" + hash, UID: types.UID(app), Controller: new(true)}}
	status := &object.Status.ContainerStatuses[0]
	status.ImageID = fmt.Sprintf("example@sha256:%x", sha256.Sum256([]byte(app)))

	p := &pod{name: object.Name, cgroup: n.root.Child(strings.TrimPrefix(status.ContainerID, "containerd://"))}
	p.process = exec.Command(scene.Busybox, "sleep", "inf")
	if n.made < workers {
		p.process = exec.Command("/probe", "load", fmt.Sprint(float64(n.load)/workers), n.peers)
		p.process.Stderr = os.Stderr
		if p.orders, err = p.process.StdinPipe(); err != nil {
			return err
		}
		if p.answers, err = p.process.StdoutPipe(); err != nil {
			return err
		}
	}
	if err := p.cgroup.Create(); err != nil {
		return err
	}
	folder, err := os.Open(string(p.cgroup))
	if err != nil {
		return err
	}
	defer folder.Close()
	p.process.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(folder.Fd()), Cloneflags: syscall.CLONE_NEWNS, Chroot: podRoot}
	p.process.Dir = "/"
	if err := p.process.Start(); err != nil {
		return err
	}
	n.pods, n.made = append(n.pods, p), n.made+1
	return n.register(ctx, object)
}

func (p *pod) end(ctx context.Context) error {
	err := p.process.Process.Kill()
	_ = p.process.Wait() // it says that it was killed
	return errors.Join(err, p.cgroup.Remove(ctx))
}

// replacePod replaces the oldest that is idle.
func (n *node) replacePod(ctx context.Context) error {
	if len(n.pods) == workers {
		return errors.New("there is no idle pod to replace")
	}
	p := n.pods[workers]
	n.pods = append(n.pods[:workers], n.pods[workers+1:]...)
	return errors.Join(p.end(ctx), n.api.CoreV1().Pods("default").Delete(ctx, p.name, *metav1.NewDeleteOptions(0)), n.startPod(ctx))
}

// pause stops the load, and returns how many reported opens there have been.
func (n *node) pause() (reported int, _ error) {
	if err := n.order(); err != nil {
		return 0, err
	}
	for _, p := range n.pods[:workers] {
		var made int
		if _, err := fmt.Fscanln(p.answers, &made); err != nil {
			return 0, fmt.Errorf("%s: %w", p.name, err)
		}
		reported += made
	}
	return reported, nil
}

// order has the workers pause, or go on.
func (n *node) order() error {
	for _, p := range n.pods[:workers] {
		if _, err := fmt.Fprintln(p.orders); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	return nil
}
