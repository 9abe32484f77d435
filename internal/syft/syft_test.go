package syft

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"go.uber.org/goleak"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/lab"
	"github.com/sightline-runtime/sightline/internal/lab/image"
	"github.com/sightline-runtime/sightline/internal/oci"
	"github.com/sightline-runtime/sightline/internal/sbom"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func blobs(contents ...[]byte) Layers {
	return func(each func(io.Reader) error) error {
		for _, content := range contents {
			if err := each(bytes.NewReader(content)); err != nil {
				return err
			}
		}
		return nil
	}
}

func await(t *testing.T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("waited for %s: %v", what, err)
		}
	}
}

// serve returns a client, and the scratch folder.
func serve(t *testing.T, opts ServerOptions) (Client, string) {
	opts.Scratch, opts.Socket = t.TempDir(), filepath.Join(t.TempDir(), "s")
	opts.Log = slog.New(slog.NewTextHandler(t.Output(), nil))
	image.Must(t, os.Mkdir(filepath.Join(opts.Scratch, scratchPrefix+"left"), 0o700))
	var running sync.WaitGroup
	running.Go(func() {
		if err := Serve(t.Context(), opts); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		if running.Wait(); isEmpty(opts.Scratch) != nil {
			t.Error("the scratch folder is not empty")
		}
	})
	return NewClient(opts.Socket), opts.Scratch
}

func isEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	if err == nil && len(entries) > 0 {
		return errors.New(entries[0].Name())
	}
	return err
}

func TestServer(t *testing.T) {
	program, err := lab.Tool("syft")
	image.Must(t, err)
	client, _ := serve(t, ServerOptions{Program: program})
	await(t, "the canary", func() error { return client.Check(t.Context()) })

	built := image.New(t, image.Layers()...)
	store := oci.Folder(string(image.Layout(t, map[string]v1.Image{"app": built})))
	found, err := store.Image(oci.Choice{})
	image.Must(t, err)
	result, err := client.Scan(t.Context(), Request{Image: found, MaxSize: 1 << 20}, Stored(store, found))
	image.Must(t, err)

	want := v1alpha1.SBOMSummary{Scanner: result.Summary.Scanner, OS: "Debian 13", Packages: 3, Types: []v1alpha1.PackageCount{{Type: "deb", Count: 2}, {Type: "npm", Count: 1}}}
	manifest, _ := image.Manifest(t, built)
	for i, layer := range manifest.Layers {
		want.Layers = append(want.Layers, v1alpha1.ImageLayer{Digest: layer.Digest.String(), Size: layer.Size})
		want.Size += int64(len(image.Layers()[i].Tar(t)))
	}
	if diff := cmp.Diff(want, result.Summary); diff != "" || !strings.HasPrefix(want.Scanner, "syft 1.") {
		t.Errorf("summary by %q (-want +got):\n%s", want.Scanner, diff)
	}
	document, err := sbom.Unpack(result.Packed, sbom.Describe(result.Packed))
	image.Must(t, err)
	files := map[string][]string{}
	for _, p := range document.Packages {
		files[p.Name] = slices.DeleteFunc(p.Files, func(file string) bool { return strings.HasPrefix(file, "/var/lib/dpkg/info/") })
	}
	if diff := cmp.Diff(map[string][]string{
		"hello": {"/usr/bin/hello"}, "idle": {"/usr/bin/idle"}, "left-pad": {"/app/node_modules/left-pad/package.json"},
	}, files); diff != "" {
		t.Errorf("files, resolved (-want +got):\n%s", diff)
	}

	// The answer comes while far more than a socket holds has yet to be sent.
	_, err = client.Scan(t.Context(), Request{MaxSize: 1 << 20}, blobs(make([]byte, 32<<20)))
	if !errors.Is(err, sbom.ErrTooLarge) || !strings.Contains(err.Error(), "limit of 1Mi") {
		t.Errorf("a large image gave %v", err)
	}
	// An image that stops between two layers must not pass for a whole one.
	lost := errors.New("the layer is gone")
	_, err = client.Scan(t.Context(), Request{MaxSize: 1 << 20}, func(each func(io.Reader) error) error {
		return errors.Join(blobs(image.Layers()[0].Tar(t))(each), lost)
	})
	if !errors.Is(err, lost) {
		t.Errorf("a lost layer gave %v", err)
	}
}

func script(t *testing.T, body string) string {
	file := filepath.Join(t.TempDir(), "syft")
	image.Must(t, os.WriteFile(file, []byte("#!/bin/sh\n"+body+"\n"), 0o755))
	return file
}

func TestTheCanaryTellsWhySyftDoesNotWork(t *testing.T) {
	const findsNothing = `echo '{"bomFormat":"CycloneDX"}' >cyclonedx.json; echo '{"descriptor":{"name":"syft"}}' >syft.json`
	for want, opts := range map[string]ServerOptions{
		"Install it from":             {Program: "/no/syft"},
		"exit status 3: no such flag": {Program: script(t, "echo no such flag >&2; exit 3")},
		"want of memory":              {Program: script(t, "kill -9 $$")},
		"read Syft's output":          {Program: script(t, "")},
		"its package was not found":   {Program: script(t, findsNothing)},
		"scratch folder's disk":       {Program: script(t, ""), KeepFree: 101},
	} {
		client, _ := serve(t, opts)
		await(t, want, func() error {
			if err := client.Check(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				return errors.Join(errors.New("another answer"), err)
			}
			return nil
		})
	}
	if err := NewClient(filepath.Join(t.TempDir(), "s")).Check(t.Context()); !errors.Is(err, errUnreachable) {
		t.Errorf("no scanner gave %v", err)
	}
}

func TestSyftHasNothingOfTheUsersAndEndsWithItsContext(t *testing.T) {
	t.Setenv("SYFT_ENRICH", "all")
	seen := filepath.Join(t.TempDir(), "env")
	scanner := Scanner{script(t, "env >"+seen+".new; mv "+seen+".new "+seen+"; exec sleep 600"), t.TempDir()}
	ctx, cancel := context.WithCancelCause(t.Context())
	ended, late := make(chan error), errors.New("late")
	go func() {
		_, _, err := scanner.Scan(ctx, Request{}, blobs())
		ended <- err
	}()
	var env []byte
	await(t, "Syft", func() (err error) {
		env, err = os.ReadFile(seen)
		return err
	})
	cancel(late)
	if err := <-ended; !errors.Is(err, late) || isEmpty(scanner.Scratch) != nil {
		t.Errorf("got %v, and in the scratch folder %v", err, isEmpty(scanner.Scratch))
	}
	if bytes.Contains(env, []byte("SYFT_ENRICH")) || !bytes.Contains(env, []byte("SYFT_CHECK_FOR_APP_UPDATE=false")) {
		t.Errorf("its environment is:\n%s", env)
	}
}

func TestABadLayerNeverReachesSyft(t *testing.T) {
	plain := image.Files{"a": "b"}.Tar(t)
	packed := image.Gzip(t, plain)
	described := func(blob, unpacked []byte) *oci.Image {
		i := &oci.Image{Digest: oci.DigestOf(nil), Layers: []oci.Descriptor{{Digest: oci.DigestOf(blob)}}}
		i.Config.RootFS.DiffIDs = []oci.Digest{oci.DigestOf(unpacked)}
		return i
	}
	for _, c := range []struct {
		want   string
		image  *oci.Image
		layers Layers
	}{
		{"layer 0: the content does not match its digest", described(nil, plain), blobs(packed)},
		{"layer 0: the content does not match its digest", described(packed, nil), blobs(packed)},
		{"there are 0 layers, and the manifest has 1", described(packed, plain), blobs()},
		{"layer 1: there are too many layers", described(packed, plain), blobs(packed, packed)},
		{"layer 1: unexpected EOF", nil, blobs(packed, packed[:len(packed)/2])},
		{"not a tar archive", nil, blobs(bytes.Repeat([]byte("text"), 500))},
		{"limit of 64Ki", nil, blobs(image.Gzip(t, make([]byte, 1<<20)))},
		{"limit of 64Ki", nil, blobs(image.Files{"a": strings.Repeat("b", 1<<17)}.Tar(t)[:512])},
		{"limit of 64Ki", nil, blobs(slices.Repeat([][]byte{packed}, 40)...)},
	} {
		scanner := Scanner{"/no/syft", t.TempDir()}
		_, _, err := scanner.Scan(t.Context(), Request{Image: c.image, MaxSize: 64 << 10}, c.layers)
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.Is(err, sbom.ErrTooLarge) != strings.HasPrefix(c.want, "limit") || isEmpty(scanner.Scratch) != nil {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzStage(f *testing.F) {
	f.Add(image.Files{"../../a": "b", "c": "-> /"}.Tar(f))
	f.Add(image.Gzip(f, image.Layers()[1].Tar(f)))
	f.Fuzz(func(t *testing.T, layer []byte) {
		dir := t.TempDir()
		size, _ := stage(t.Context(), filepath.Join(dir, "a", "b"), Request{MaxSize: 1 << 16}, blobs(layer))
		if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 || size > 1<<16 {
			t.Errorf("%d bytes, in %v (%v)", size, entries, err)
		}
	})
}

func FuzzOutput(f *testing.F) {
	f.Add(`{"descriptor":{"name":"s"},"distro":{"prettyName":"` + strings.Repeat("é", 200) + `"},"artifacts":[{"id":"a","type":"npm","locations":[{"path":"/a"}]}]}`)
	f.Fuzz(func(t *testing.T, own string) {
		document, s, err := parseOutput([]byte(`{"bomFormat":"CycloneDX"}`), []byte(own))
		if err == nil && (int(s.Packages) != len(document.Packages) || len(s.Types) > maxTypes || len(s.OS) > maxText || len(s.Scanner) > maxText) {
			t.Errorf("got %+v", s)
		}
	})
}

func TestSyftEndsWhenTheAgentHangsUp(t *testing.T) {
	dir := t.TempDir()
	client, scratch := serve(t, ServerOptions{Program: script(t, "grep -rq sightline-canary image && exit 1; : >"+dir+"/hung; exec sleep 600")})
	ctx, cancel := context.WithCancel(t.Context())
	var scanning sync.WaitGroup
	defer scanning.Wait()
	defer cancel()
	scanning.Go(func() {
		for ctx.Err() == nil { // until the scanner listens
			_, _ = client.Scan(ctx, Request{MaxSize: 1 << 20}, blobs(image.Files{"a": "b"}.Tar(t)))
		}
	})
	await(t, "Syft", func() error { return os.Remove(dir + "/hung") })
	cancel()
	await(t, "its end", func() error { return isEmpty(scratch) })
}
