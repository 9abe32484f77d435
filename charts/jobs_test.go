//go:build apiserver

package charts

import (
	"context"
	"path/filepath"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/internal/lab/apiserver"
)

// helmUntil starts Helm, and returns once it has made a Job. The function waits for Helm to end.
func (c cluster) helmUntil(t *testing.T, name, line string, more ...string) (*batchv1.Job, func() (string, error)) {
	t.Helper()
	var (
		printed string
		failure error
	)
	running, end := context.WithCancel(context.Background())
	go func() {
		defer end()
		printed, failure = c.try(t, "helm "+line, more...)
	}()
	t.Cleanup(func() { <-running.Done() })

	var job *batchv1.Job
	eventually(t, func() (err error) {
		if running.Err() != nil {
			t.Fatalf("Helm ended without waiting for the Job %s: %v", name, failure)
		}
		job, err = c.admin.BatchV1().Jobs(home).Get(t.Context(), name, metav1.GetOptions{})
		return err
	})
	return job, func() (string, error) {
		<-running.Done()
		return printed, failure
	}
}

// runJob runs a Job's program from a folder, with the Job's arguments and account.
func (c cluster) runJob(t *testing.T, bin string, job *batchv1.Job) error {
	t.Helper()
	pod, kubeconfig := job.Spec.Template.Spec, filepath.Join(t.TempDir(), "kubeconfig")
	if err := apiserver.WriteKubeconfig(kubeconfig, must(c.AsServiceAccount(t.Context(), home, pod.ServiceAccountName))); err != nil {
		t.Fatal(err)
	}
	return runContainer(t, bin, pod.Containers[0], "--kubeconfig", kubeconfig, "--namespace", home)
}

// endJob writes the status that the Job controller would.
func (c cluster) endJob(t *testing.T, job *batchv1.Job, succeed bool) {
	t.Helper()
	now := metav1.Now()
	job.Status.StartTime = &now
	ending := []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	if succeed {
		job.Status.CompletionTime, ending = &now, []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	}
	for _, condition := range ending {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: condition, Status: corev1.ConditionTrue})
	}
	if _, err := c.admin.BatchV1().Jobs(home).UpdateStatus(t.Context(), job, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
}
