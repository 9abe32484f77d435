//go:build apiserver

package imagescan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
	images "github.com/sightline-runtime/sightline/internal/lab/image"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/sbom"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/supervisor"
	"github.com/sightline-runtime/sightline/internal/syft"
)

// cluster has a real API server and one real scanner, which its nodes share.
type cluster struct {
	server *apiserver.Server
	socket string
	admin  store
}

func TestCluster(t *testing.T) {
	program, err := lab.Tool("syft")
	images.Must(t, err)
	c := cluster{socket: filepath.Join(t.TempDir(), "s")}
	opts := syft.ServerOptions{Program: program, Socket: c.socket, Scratch: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	var scanner sync.WaitGroup
	t.Cleanup(scanner.Wait)
	scanner.Go(func() {
		if err := syft.Serve(t.Context(), opts); err != nil {
			t.Error(err)
		}
	})
	c.server = apiserver.New(t)
	c.server.Config.QPS = -1
	images.Must(t, c.server.InstallCRDs(t.Context(), "../../charts/sightline/crd-manifests"))
	c.admin, err = newStore(c.server.Config, "admin", 1)
	images.Must(t, err)
	_, err = c.admin.get(t.Context(), oci.DigestOf(nil))
	images.Must(t, err)
	await(t, "the scanner", func() bool { return syft.NewClient(c.socket).Check(t.Context()) == nil })

	ignore := goleak.IgnoreCurrent()
	t.Run("once", c.testOnce)
	t.Run("too large", c.testTooLarge)
	t.Run("failed", c.testFailed)
	t.Run("claims", c.testClaims)
	t.Run("off", c.testOff)
	t.Run("killed", c.testKilled)
	goleak.VerifyNone(t, ignore, goleak.IgnoreAnyFunction("golang.org/x/net/http2.(*ClientConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*http2ClientConn).readLoop"))
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited for", what)
		}
	}
}

type node struct {
	*Sensor
	source   supervisor.Attachment
	findings chan finding.Violation
}

func (c cluster) node(t *testing.T, name, content string, maxSize int64) *node {
	n := &node{findings: make(chan finding.Violation, 10)}
	var err error
	n.Sensor, err = New(Options{Socket: c.socket, MaxSize: maxSize, Timeout: time.Hour, Host: "/proc/self", ContentStore: content}, sensor.Setting{
		Ledger: coverage.New(coverage.Options{}), API: c.server.Config, Node: name, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Deliver: func(v finding.Violation) bool {
			n.findings <- v
			return true
		},
	})
	images.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() { n.Run(t.Context()) })
	t.Cleanup(running.Wait)
	n.attach(t)
	return n
}

func (n *node) attach(t *testing.T) {
	var err error
	n.source, err = n.Source().Attach("")
	images.Must(t, err)
	await(t, "a probe", func() bool { return n.source.Probe(t.Context()) == nil })
}

// hurry makes every image due.
func (n *node) hurry() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, i := range n.images {
		i.due = time.Time{}
	}
	wake(n.lookUp)
}

func (n *node) awaitGaps(t *testing.T, parts ...string) {
	t.Helper()
	await(t, fmt.Sprint(parts), func() bool {
		got := gaps(n.Sensor, "c")
		for _, part := range parts {
			if !strings.Contains(got, part) {
				return false
			}
		}
		return true
	})
}

// contentStore holds an image that no other test has.
func contentStore(t *testing.T) (dir string, subject sensor.Subject) {
	built := images.New(t, append(images.Layers(), images.Files{"test": t.Name()})...)
	_, digest := images.Manifest(t, built)
	return string(images.Layout(t, map[string]v1.Image{"app": built})), sensor.Subject{Name: "c", Image: "app:1", Digest: digest}
}

func (c cluster) get(t *testing.T, digest string) *v1alpha1.ImageSBOM {
	object, err := c.admin.get(t.Context(), oci.Digest(digest))
	images.Must(t, err)
	return object
}

func (c cluster) change(t *testing.T, digest string, change func(*v1alpha1.ImageSBOM)) error {
	object := c.get(t, digest)
	change(object)
	return c.admin.put(t.Context(), object)
}

func (c cluster) packed(t *testing.T, object *v1alpha1.ImageSBOM) (packed []byte) {
	for n := range int(object.Status.Document.Parts) {
		var part v1alpha1.SBOMPart
		images.Must(t, c.admin.api.Get().Resource(sbomParts).Name(object.Status.Document.PartName(n)).Do(t.Context()).Into(&part))
		if packed = append(packed, part.Spec.Data...); part.OwnerReferences[0].UID != object.UID {
			t.Errorf("part %d has the owners %v", n, part.OwnerReferences)
		}
	}
	return packed
}

func (c cluster) testOnce(t *testing.T) {
	content, subject := contentStore(t)
	nodes := []*node{c.node(t, "node1", content, 1<<20), c.node(t, "node2", content, 1<<20), c.node(t, "node3", content, 1<<20)}
	for _, n := range nodes {
		cover(n.Sensor, sensor.Subject{Name: subject.Name}) // the digest comes later
		cover(n.Sensor, subject)
	}
	done, findings := map[string]uint64{}, []finding.Violation{}
	for _, n := range nodes {
		await(t, "the SBOM", func() bool {
			n.hurry()
			return n.Work().Queued == 0
		})
		for outcome, count := range n.Work().Done {
			done[outcome] += count
		}
		for len(n.findings) > 0 {
			findings = append(findings, <-n.findings)
		}
		if got := gaps(n.Sensor, "c"); got != "" {
			t.Errorf("a node has the gaps %s", got)
		}
	}
	object := c.get(t, subject.Digest)
	if got := fmt.Sprintf("%v %s %d %s %d", done, object.Status.Phase, object.Status.Attempts, object.Spec.Image, len(object.Status.Layers)); got != "map[completed:1 failed:0 shared:2 too_large:0] Completed 1 app:1 4" {
		t.Fatalf("got %s: %s", got, object.Status.Message)
	}
	want := finding.Inventory{Digest: subject.Digest, Name: object.Name, Phase: v1alpha1.SBOMCompleted, Packages: len(images.Packages())}
	if len(findings) != 1 || *findings[0].Reading.SBOM != want || findings[0].Target != "app:1" {
		t.Errorf("the findings are %+v", findings)
	}
	if document, err := sbom.Unpack(c.packed(t, object), *object.Status.Document); err != nil || len(document.Packages) != want.Packages {
		t.Errorf("the document: %v", err)
	}

	if err := c.change(t, subject.Digest, func(o *v1alpha1.ImageSBOM) { o.Status.Packages = 1 }); !apierrors.IsInvalid(err) {
		t.Errorf("a change to a Completed SBOM gave %v", err)
	}
	images.Must(t, c.change(t, subject.Digest, func(o *v1alpha1.ImageSBOM) { o.Spec.LastUsed.Time = time.Now().Add(-2 * touchEvery) }))
	await(t, "a renewal of lastUsed", func() bool {
		nodes[0].hurry()
		return time.Since(c.get(t, subject.Digest).Spec.LastUsed.Time) < touchEvery
	})

	images.Must(t, c.admin.api.Delete().Resource(imageSBOMs).Name(object.Name).Do(t.Context()).Error())
	await(t, "a new scan", func() bool {
		nodes[0].hurry()
		again := c.get(t, subject.Digest)
		return again != nil && again.Status.Phase == v1alpha1.SBOMCompleted
	})
}

func (c cluster) testTooLarge(t *testing.T) {
	content, subject := contentStore(t)
	small := c.node(t, "small", content, 1<<10)
	cover(small.Sensor, subject)
	small.awaitGaps(t, "ScanSkipped open=true", "on node small: too large", "limit of 1Ki")
	if got := c.get(t, subject.Digest).Status.Phase; got != v1alpha1.SBOMTooLarge || small.Work().Done[tooLarge] != 1 {
		t.Errorf("got %s, and %v", got, small.Work())
	}
	large := c.node(t, "large", content, 2<<10)
	cover(large.Sensor, subject)
	large.awaitGaps(t, "on node large", "limit of 2Ki")
}

func (c cluster) testFailed(t *testing.T) {
	content, subject := contentStore(t)
	bare := c.node(t, "bare", t.TempDir(), 1<<20)
	cover(bare.Sensor, subject)
	bare.awaitGaps(t, "ScanFailed open=true", "find the image's layers", "is missing")
	if s := c.get(t, subject.Digest).Status; s.Phase != v1alpha1.SBOMFailed || s.RetryAfter == nil || bare.Work().Done[failed] != 1 {
		t.Errorf("got %+v, and %v", s, bare.Work())
	}

	// The node that failed is covered by one that can scan.
	bare.source.Close()
	images.Must(t, c.change(t, subject.Digest, func(o *v1alpha1.ImageSBOM) { o.Status.RetryAfter = after(-time.Second) }))
	able := c.node(t, "able", content, 1<<20)
	cover(able.Sensor, subject)
	await(t, "the scan", func() bool { return able.Work().Done[completed] == 1 })
	bare.attach(t)
	bare.hurry()
	bare.awaitGaps(t, "ScanFailed open=false")
}

func (c cluster) testClaims(t *testing.T) {
	ctx, digest, slow, other := t.Context(), oci.DigestOf([]byte(t.Name())), c.admin, c.admin
	slow.node, other.node = "slow", "other"
	first, err := slow.claim(ctx, digest, "")
	images.Must(t, err)
	if second, err := other.claim(ctx, digest, ""); first == nil || second != nil || err != nil {
		t.Fatalf("the claims are %v and %v (%v)", first, second, err)
	}
	lapse := func() {
		await(t, "a write", func() bool {
			return c.change(t, string(digest), func(o *v1alpha1.ImageSBOM) { o.Status.RetryAfter = after(-time.Second) }) == nil
		})
	}
	lapse()
	renewing, stop := context.WithCancel(ctx)
	kept := make(chan error, 1)
	go func() { kept <- first.keep(renewing, time.Second) }()
	await(t, "a renewal", func() bool { return !other.claimable(c.get(t, string(digest)), time.Now()) })
	stop()
	images.Must(t, <-kept)

	var second *claim
	await(t, "a takeover", func() bool {
		lapse()
		second, err = other.claim(ctx, digest, "")
		images.Must(t, err)
		return second != nil
	})
	if err := first.keep(ctx, time.Millisecond); !errors.Is(err, errClaimLost) {
		t.Errorf("the renewal of a claim that had lapsed gave %v", err)
	}
	if _, err := first.finish(ctx, &syft.Result{Packed: []byte("late")}, nil); !errors.Is(err, errClaimLost) {
		t.Errorf("a claim that had lapsed gave %v", err)
	}

	// The largest document, written twice as after a lost answer.
	result := &syft.Result{Packed: bytes.Repeat([]byte("x"), sbom.MaxPacked)}
	for range 2 {
		object, err := second.finish(ctx, result, nil)
		if images.Must(t, err); object.Status.Node != "other" || object.Status.Document == nil {
			t.Fatalf("got %+v", object.Status)
		}
	}
	if !bytes.Equal(c.packed(t, c.get(t, string(digest))), result.Packed) {
		t.Error("the parts do not add up")
	}

	// A summary beyond its bounds is a failure, and not a claim that is never finished.
	third, err := other.claim(ctx, oci.DigestOf([]byte("bounds")), "")
	images.Must(t, err)
	object, err := third.finish(ctx, &syft.Result{Packed: []byte("x"), Summary: v1alpha1.SBOMSummary{OS: strings.Repeat("x", 200)}}, nil)
	if err != nil || object.Status.Phase != v1alpha1.SBOMFailed {
		t.Errorf("got %+v, %v", object, err)
	}
	misnamed := &v1alpha1.ImageSBOM{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Spec: object.Spec, Status: object.Status}
	if err := c.admin.put(ctx, misnamed); !apierrors.IsInvalid(err) {
		t.Errorf("an SBOM by another name gave %v", err)
	}
}

// testOff has the source go down in the middle of a scan, which must end and blame nothing on the image.
func (c cluster) testOff(t *testing.T) {
	dir, program := t.TempDir(), filepath.Join(t.TempDir(), "syft")
	genuine, err := lab.Tool("syft")
	images.Must(t, err)
	script := fmt.Sprintf("#!/bin/sh\ngrep -rq sightline-canary image && exec %[2]s \"$@\"\n: >%[1]s/hung\nexec sleep 600\n", dir, genuine)
	images.Must(t, os.WriteFile(program, []byte(script), 0o755))
	c.socket = filepath.Join(dir, "s")
	opts := syft.ServerOptions{Program: program, Socket: c.socket, Scratch: t.TempDir(), Log: slog.New(slog.DiscardHandler)}
	var scanner sync.WaitGroup
	t.Cleanup(scanner.Wait)
	scanner.Go(func() {
		if err := syft.Serve(t.Context(), opts); err != nil {
			t.Error(err)
		}
	})

	content, subject := contentStore(t)
	n := c.node(t, "node1", content, 1<<20)
	cover(n.Sensor, subject)
	await(t, "the scan", func() bool {
		_, err := os.Stat(filepath.Join(dir, "hung"))
		return err == nil
	})
	images.Must(t, n.source.Close())
	await(t, "its end", func() bool {
		entries, err := os.ReadDir(opts.Scratch)
		n.mu.Lock()
		defer n.mu.Unlock()
		return err == nil && len(entries) == 0 && n.images[subject.Digest].queued.IsZero()
	})
	if object := c.get(t, subject.Digest); object.Status.Phase != v1alpha1.SBOMScanning || gaps(n.Sensor, "c") != "" {
		t.Errorf("got %+v, and the gaps %q", object, gaps(n.Sensor, "c"))
	}
}

// testKilled has a scanner that dies of the first image, as one does at its memory limit.
func (c cluster) testKilled(t *testing.T) {
	c.socket = filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", c.socket)
	images.Must(t, err)
	scanner := &httptest.Server{Listener: listener, Config: &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			listener.Close()
			panic(http.ErrAbortHandler)
		}
	})}}
	scanner.Start()
	t.Cleanup(scanner.Close)

	content, subject := contentStore(t)
	n := c.node(t, "node1", content, 1<<20)
	cover(n.Sensor, subject)
	n.awaitGaps(t, "ScanFailed open=true", "runs out of memory")

	next := &image{digest: oci.DigestOf([]byte(t.Name())), users: 1}
	if n.scan(t.Context(), next); c.get(t, string(next.digest)) != nil {
		t.Error("the next image was claimed with no scanner to scan it")
	}
}
