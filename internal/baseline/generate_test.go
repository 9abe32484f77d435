package baseline

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/policy"
)

func refuser(t *testing.T, a Allowance) func(finding.Violation) bool {
	compiled, err := policy.Compile(&v1alpha1.RuntimePolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.RuntimePolicySpec{Behaviors: a.Behaviors}})
	must(t, err)
	set := policy.Set{compiled}
	return func(v finding.Violation) bool {
		return v.Behavior == coverage.Open && len(set.Open(v.Target)) > 0 || v.Behavior == coverage.Exec && len(set.Exec(v.Target, "")) > 0 ||
			v.Behavior == coverage.Network && len(set.Network(v.Flow.Peer, v.Flow.Domain)) > 0
	}
}

func TestAPolicyAllowsWhatWasSeenOrSaysThatItDoesNot(t *testing.T) {
	seeded(t, func(t *testing.T, r *rand.Rand) {
		seen := randomOperations(r, 500)
		a := Allow(completed(learn(seen...)))
		refuses := refuser(t, a)
		for _, v := range seen {
			if refuses(v) && !slices.ContainsFunc(a.Notes, func(note string) bool {
				entry, leftOut := strings.CutPrefix(strings.Split(note, " is left out")[0], string(v.Behavior)+" ")
				return leftOut && (matches(unquoted(entry), v.Target) || unquoted(entry) == v.Target)
			}) {
				t.Errorf("%s %q is refused", v.Behavior, v.Target)
			}
		}
		for _, secret := range []string{"/etc/gshadow", "/app/id_rsa", "/proc/1/environ", "/root/.aws/config", "/run/secrets/token"} {
			equal(t, secret+" is refused", refuses(open(secret, read)), true)
		}
	})
}

func TestWhatAPolicyCannotSayIsNoted(t *testing.T) {
	first := completed(learn(exec("/bin/busybox", "ls"), exec("memfd:x", "x"), exec("/tmp/go-build123456789/main", "main"), reach("192.0.2.1:0", "")))
	second := completed(learn(open("/proc/77/stat", read), open("/etc/sedAb12Cd", mkstemp), open("/tmp/tmp.abcdefghij", mkstemp), open("/tmp/a", read), open("/tmp/job.7", read),

		reach("192.0.2.2:443", "a.example"), reach("192.0.2.3:443", "a.example")))
	a := Allow(first, second)
	equal(t, "allowed", [][]string{a.Behaviors[0].Exec.Allow.Values, a.Behaviors[1].Open.Allow.Values, a.Behaviors[2].Network.Allow.Values},
		[][]string{{"**/main", "/bin/busybox"}, {"**/stat", "/tmp/**"}, {"192.0.2.1", "a.example:443"}})
	equal(t, "notes", a.Notes, []string{
		"exec **/main is wider than what it stands for: /tmp/go-build<n>/main",
		"exec /bin/busybox is allowed by every name; to allow some of them, list their links instead",
		"exec memfd:x is left out, and will be refused: a policy cannot name it",
		"network 192.0.2.1 is allowed on every port, since it was reached by a protocol that has none",
		"open **/stat is wider than what it stands for: /proc/<n>/stat",
		"open /etc/sed?????? is left out, and will be refused: /etc/** would cover sensitive files",
		"open /tmp/** is wider than what it stands for: /tmp/job.<n> and 1 more",
	})

	first.Status.NotLearned = []coverage.Behavior{coverage.Network}
	equal(t, "a destination is refused, though none could be learned", refuser(t, Allow(first))(reach("192.0.2.9:1", "")), false)
}

func unquoted(s string) string {
	if inner, err := strconv.Unquote(s); err == nil {
		return inner
	}
	return s
}
