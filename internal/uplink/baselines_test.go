//go:build apiserver

package uplink

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/baseline"
)

func hostOf(generation string) v1alpha1.BaselineSubject {
	return v1alpha1.BaselineSubject{Kind: v1alpha1.SubjectHost, HostGeneration: generation}
}

func (r *rig) checkWatchOfOneBaseline() {
	ctx, stop := context.WithTimeout(r.Context(), time.Minute)
	defer stop()
	learned := v1alpha1.Learned{Start: metav1.Now()}
	mine, other := baseline.New(hostOf("one"), v1alpha1.PhaseLearning, learned), baseline.New(hostOf("two"), v1alpha1.PhaseLearning, learned)
	heard := make(chan *v1alpha1.Baseline, 8)
	go func() {
		defer close(heard)
		if err := r.WatchBaseline(ctx, mine.Name, func(b *v1alpha1.Baseline) { heard <- b }); ctx.Err() == nil {
			r.Errorf("the watch failed: %v", err)
		}
	}()
	want := func(phase v1alpha1.BaselinePhase) {
		r.Helper()
		if b, ok := <-heard; !ok || (b == nil) != (phase == "") || b != nil && (b.Name != mine.Name || b.Status.Phase != phase) {
			r.Errorf("heard of %+v, want the phase %q", b, phase)
		}
	}
	want("")
	r.must(r.reports.Post().Resource(baselines).Body(other).Do(ctx).Error())
	r.must(r.reports.Post().Resource(baselines).Body(mine).Do(ctx).Error())
	want(v1alpha1.PhaseLearning)
	r.must(r.reports.Patch(types.MergePatchType).Resource(baselines).Name(mine.Name).Body([]byte(`{"status":{"phase":"Completed"}}`)).Do(ctx).Error())
	want(v1alpha1.PhaseCompleted)
	r.must(r.reports.Delete().Resource(baselines).Name(mine.Name).Do(ctx).Error())
	want("")
	stop()
	<-heard
}

func (r *rig) checkShareIsReplacedWhole() {
	ctx, name := r.Context(), baseline.Name(hostOf("one"))
	share := &v1alpha1.BaselineShare{
		ObjectMeta: metav1.ObjectMeta{Name: baseline.ShareName(name, "here")},
		Spec:       v1alpha1.BaselineShareSpec{Node: "here", Baseline: name, BaselineUID: "deleted", Subject: hostOf("one")},
		Status:     v1alpha1.BaselineShareStatus{Final: true, Learned: v1alpha1.Learned{Start: metav1.Now()}},
	}
	if created, err := r.ShareCreated(ctx, share.Name); err != nil || !created.IsZero() {
		r.Errorf("a share that is missing gives %v, %v", created, err)
	}
	r.must(r.StoreShare(ctx, share))
	share.Spec.BaselineUID, share.Status.Final, share.Status.Content.Syscalls = "", false, []string{"read"}
	r.must(r.StoreShare(ctx, share))

	var got v1alpha1.BaselineShare
	r.must(r.reports.Get().Resource(shares).Name(share.Name).Do(ctx).Into(&got))
	created, err := r.ShareCreated(ctx, share.Name)
	if err != nil || created.IsZero() || got.Spec.BaselineUID != "" || got.Status.Final || len(got.Status.Content.Syscalls) != 1 {
		r.Errorf("the share is %+v, made at %v, %v", got, created, err)
	}
}

func (r *rig) checkLabelFollowsTheGeneration() {
	for _, generation := range []string{"one", ""} {
		r.must(r.storeReport(r.Context(), &v1alpha1.NodeReport{
			Agent: r.opts.Agent, Changed: metav1.Now(), Host: &v1alpha1.HostReport{Generation: generation},
		}))
		labels := r.report().Labels
		if got, has := labels[v1alpha1.HostGenerationLabel]; got != generation || has != (generation != "") || len(labels) < 2 {
			r.Errorf("with the generation %q, the labels are %v", generation, labels)
		}
	}
	r.must(r.reports.Delete().Resource(reports).Name("here").Do(r.Context()).Error())
}
