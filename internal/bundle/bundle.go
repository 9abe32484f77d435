// Package bundle writes a support archive: Sightline's own objects, pods and logs, without secrets. It
// goes on after any failure to read, since a broken cluster is what it is for.
package bundle

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/apiread"
	"github.com/sightline-runtime/sightline/internal/heartbeat"
	"github.com/sightline-runtime/sightline/internal/text"
)

const (
	maxFileBytes = 16 << 20
	// maxLogged is how many pods have their logs taken.
	maxLogged = 20
	// logsTimeout is for all of them, since the nodes that matter most may be those that do not answer.
	logsTimeout = 3 * time.Minute
)

// Options say what goes into an archive.
type Options struct {
	Client *apiread.Client
	// Home is the namespace that Sightline is installed in. If it is empty, that is where its pods are found.
	Home string
	// Nodes are those whose agents' logs are wanted most, in that order.
	Nodes []string
	// Files are added as they are, but for what looks like a credential.
	Files []File
	// Version is the plugin's.
	Version string
}

// File is one member of an archive.
type File struct {
	Name    string
	Content []byte
}

// Manifest says what an archive holds and lacks. It is the archive's last file.
type Manifest struct {
	Plugin     string    `json:"plugin"`
	Kubernetes string    `json:"kubernetes,omitempty"`
	Time       time.Time `json:"time"`
	Files      []string  `json:"files"`
	Missing    []Missing `json:"missing"`
}

// Missing is something that could not be collected, or not all of it.
type Missing struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

type collector struct {
	Options
	archive  *tar.Writer
	manifest Manifest
	// err is the first failure to write.
	err error
}

// Write writes a gzipped tar archive. What it cannot read is in the manifest, and is no error.
func Write(ctx context.Context, w io.Writer, options Options) (Manifest, error) {
	zipped := gzip.NewWriter(w)
	c := &collector{Options: options, archive: tar.NewWriter(zipped), manifest: Manifest{Plugin: options.Version, Missing: []Missing{}}}
	var err error
	if c.manifest.Kubernetes, err = c.Client.Version(ctx); err != nil {
		c.miss("the version of Kubernetes", err)
	}
	c.manifest.Time = c.Client.Now().Truncate(time.Second)
	for _, file := range c.Files {
		c.add(file.Name, []byte(scrub(string(file.Content))))
	}
	collect(ctx, c, apiread.Own("clustercoverages"), keepAll[v1alpha1.ClusterCoverage])
	collect(ctx, c, apiread.Own("runtimepolicies"), always(keepPolicy))
	collect(ctx, c, apiread.Own("detectionrules"), keepAll[v1alpha1.DetectionRule])
	collect(ctx, c, apiread.Own("baselines"), always(keepBaseline))
	collect(ctx, c, apiread.Own("baselineshares"), always(keepShare))
	collect(ctx, c, apiread.Own("nodecoverages"), keepAll[v1alpha1.NodeCoverage])
	collect(ctx, c, apiread.Own("namespacecoverages"), keepAll[v1alpha1.NamespaceCoverage])
	collect(ctx, c, apiread.Own("coveragegaps"), keepAll[v1alpha1.CoverageGap])
	collect(ctx, c, apiread.Query{APIVersion: "v1", Resource: "nodes"}, always(keepNode))
	c.collectInstallation(ctx)

	manifest, err := json.MarshalIndent(c.manifest, "", "  ")
	c.add("manifest.json", text.JSON(append(manifest, '\n')))
	if err := errors.Join(err, c.err, ctx.Err(), c.archive.Close(), zipped.Close()); err != nil {
		return Manifest{}, fmt.Errorf("write archive: %w", err)
	}
	return c.manifest, nil
}

func (c *collector) collectInstallation(ctx context.Context) {
	own := apiread.OwnPods(c.Home)
	var pods []corev1.Pod
	names := map[string]bool{}
	collect(ctx, c, own, func(pod *corev1.Pod) bool {
		keepPod(pod)
		pods, names[pod.Name] = append(pods, *pod), true
		return true
	})
	own.APIVersion, own.Resource = "apps/v1", "daemonsets"
	home := c.Home
	collect(ctx, c, own, func(d *appsv1.DaemonSet) bool {
		keepMeta(&d.ObjectMeta)
		keepTemplate(&d.Spec.Template)
		home, names[d.Name] = cmp.Or(home, d.Namespace), true
		return true
	})
	if home == "" {
		c.miss("deployments, leases, events and logs", errors.New("no namespace was found with Sightline's DaemonSet"))
		return
	}
	own.Namespace, own.Resource = home, "deployments"
	collect(ctx, c, own, func(d *appsv1.Deployment) bool {
		keepMeta(&d.ObjectMeta)
		keepTemplate(&d.Spec.Template)
		names[d.Name] = true
		return true
	})
	collect(ctx, c, apiread.Leases(home), func(l *coordinationv1.Lease) bool {
		ours := l.Labels[heartbeat.NameLabel] == heartbeat.Name || strings.HasSuffix(l.Name, "."+v1alpha1.Group)
		return ours && keepAll(l)
	})
	collect(ctx, c, apiread.Query{APIVersion: "v1", Resource: "events", Namespace: home}, func(e *corev1.Event) bool {
		// A ReplicaSet, and a pod that is gone, have their owner's name and a suffix.
		name := e.InvolvedObject.Name
		owner := name[:max(0, strings.LastIndex(name, "-"))]
		return (names[name] || names[owner]) && keepAll(e)
	})
	c.collectLogs(ctx, slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Namespace != home }))
}

// collectLogs takes the controllers' first, and never that of a container that someone has added.
func (c *collector) collectLogs(ctx context.Context, pods []corev1.Pod) {
	rank := func(pod corev1.Pod) int {
		if pod.Labels[heartbeat.ComponentLabel] != heartbeat.AgentComponent {
			return -1
		}
		if i := slices.Index(c.Nodes, pod.Spec.NodeName); i >= 0 {
			return i
		}
		return len(c.Nodes)
	}
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(rank(a), rank(b)) })
	if len(pods) > maxLogged {
		c.miss(fmt.Sprintf("the logs of %d pods", len(pods)-maxLogged), fmt.Errorf("the limit is %d pods; choose them with --node", maxLogged))
		pods = pods[:maxLogged]
	}
	ctx, cancel := context.WithTimeout(ctx, logsTimeout)
	defer cancel()
	for _, pod := range pods {
		component := pod.Labels[heartbeat.ComponentLabel]
		if component != heartbeat.AgentComponent && component != "controller" {
			continue
		}
		// Where one log failed, the next would only wait as long again, unless the first has yet to begin.
		if !c.collectContainer(ctx, &pod, component, pod.Name) && pod.Status.Phase != corev1.PodPending {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if slices.Contains([]string{"clamd", "freshclam", "syft", "syft-setup"}, container.Name) {
				c.collectContainer(ctx, &pod, container.Name, pod.Name+"."+container.Name)
			}
		}
	}
}

// collectContainer takes a log and, after a restart, the one before. It reports whether it got the first.
func (c *collector) collectContainer(ctx context.Context, pod *corev1.Pod, container, name string) bool {
	q := apiread.LogQuery{Namespace: pod.Namespace, Pod: pod.Name, Container: container, Lines: logLines}
	if !c.collectLog(ctx, "logs/"+name+".log", q) {
		return false
	}
	q.Previous = slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(s corev1.ContainerStatus) bool {
		return s.Name == container && s.RestartCount > 0
	})
	if q.Previous {
		c.collectLog(ctx, "logs/"+name+".previous.log", q)
	}
	return true
}

func (c *collector) collectLog(ctx context.Context, name string, q apiread.LogQuery) bool {
	err := c.Client.Log(ctx, q, func(log io.Reader) error {
		kept, err := filterLog(log)
		c.add(name, kept)
		return err
	})
	if err != nil {
		c.miss(name, err)
	}
	return err == nil
}

// collect writes a collection as a JSON array. keep strips an object, and says whether it is wanted.
func collect[T any](ctx context.Context, c *collector, q apiread.Query, keep func(*T) bool) {
	name := q.Resource + ".json"
	var items []string
	var size int
	var cut error
	_, err := apiread.Each(ctx, c.Client, q, func(item *T) bool {
		if !keep(item) {
			return true
		}
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false) // an escape would hide the rest of a URL from scrub
		encoder.SetIndent("", "  ")
		if cut = encoder.Encode(item); cut != nil {
			return false
		}
		if size += encoded.Len(); size > maxFileBytes {
			cut = fmt.Errorf("it is cut after %d objects, at the limit of %d MiB", len(items), maxFileBytes>>20)
			return false
		}
		items = append(items, scrub(strings.TrimSpace(encoded.String())))
		return true
	})
	if err == nil || len(items) > 0 {
		c.add(name, text.JSON([]byte("["+strings.Join(items, ",\n")+"]\n")))
	}
	if err := errors.Join(err, cut); err != nil {
		c.miss(name, err)
	}
}

func always[T any](keep func(*T)) func(*T) bool {
	return func(item *T) bool {
		keep(item)
		return true
	}
}

// keepAll is for the kinds that hold no secret outside their metadata.
func keepAll[T any, P interface {
	*T
	metav1.ObjectMetaAccessor
}](item *T) bool {
	meta, ok := P(item).GetObjectMeta().(*metav1.ObjectMeta)
	if ok {
		keepMeta(meta)
	}
	return ok
}

func (c *collector) miss(what string, why error) {
	c.manifest.Missing = append(c.manifest.Missing, Missing{what, scrub(why.Error())})
}

func (c *collector) add(name string, content []byte) {
	c.manifest.Files = append(c.manifest.Files, name)
	if c.err == nil {
		c.err = c.archive.WriteHeader(&tar.Header{Name: "sightline-bundle/" + name, Mode: 0o644, Size: int64(len(content)), ModTime: c.manifest.Time})
	}
	if c.err == nil {
		_, c.err = c.archive.Write(content)
	}
}
