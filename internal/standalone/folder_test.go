package standalone

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sightline-runtime/sightline/internal/journal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func policyText(name, denied string) string {
	return fmt.Sprintf("apiVersion: sightline.dev/v1alpha1\nkind: RuntimePolicy\nmetadata: {name: %s}\nspec: {behaviors: [{open: {deny: {values: [%s]}}}]}\n---\n", name, denied)
}

func ruleText(name, scope string) string {
	return fmt.Sprintf("apiVersion: sightline.dev/v1alpha1\nkind: DetectionRule\nmetadata: {name: %s}\nspec: {scope: %s, event: exec, condition: 'true', severity: Low}\n---\n", name, scope)
}

type desk struct {
	t *testing.T
	*folder
}

func newDesk(t *testing.T) desk {
	d := desk{t, &folder{path: t.TempDir()}}
	d.open(nil)
	return d
}

// write replaces a file, as editors do, and so gives it another inode whatever the clock's grain.
func (d desk) write(name, content string) {
	draft := filepath.Join(d.path, ".draft")
	must(d.t, os.WriteFile(draft, []byte(content), 0o600))
	must(d.t, os.Rename(draft, filepath.Join(d.path, name)))
}

func (d desk) settle() {
	d.t.Helper()
	if first, second, third := d.poll(), d.poll(), d.poll(); first || !second || third {
		d.t.Fatalf("three polls after a change read the folder: %t, %t, %t; want the second alone", first, second, third)
	}
}

// holds expects policies as "name path", then rules, and a problem with some text or none.
func (d desk) holds(problem string, want ...string) {
	d.t.Helper()
	var got []string
	policies, rules := d.inForce()
	for _, p := range policies {
		got = append(got, p.Name+" "+p.Open.Deny[0].Text)
	}
	for _, r := range rules {
		got = append(got, r.Name)
	}
	if !slices.Equal(got, want) {
		d.t.Errorf("got %q in force, want %q", got, want)
	}
	if problems := strings.Join(d.problems, "\n"); (problems == "") != (problem == "") || !strings.Contains(problems, problem) {
		d.t.Errorf("got the problems %q, want %q", problems, problem)
	}
}

// restart goes through JSON, as the journal does.
func (d desk) restart() desk {
	var stored []journal.File
	encoded, err := json.Marshal(d.stored())
	must(d.t, err)
	must(d.t, json.Unmarshal(encoded, &stored))
	next := desk{d.t, &folder{path: d.path}}
	next.open(stored)
	return next
}

func TestABadFileKeepsItsLastGoodContent(t *testing.T) {
	const odd = "a\xff\n.yaml"
	d := newDesk(t)
	d.holds("")
	d.write(odd, policyText("one", "/1")+policyText("two", "/2")+ruleText("rule", "Host"))
	d.write("b.yaml", policyText("other", "/old"))
	d.settle()
	d.holds("", "one /1", "other /old", "two /2", "rule")

	d.write(odd, policyText("one", "/changed")+policyText("two", "relative"))
	d.write("b.yaml", policyText("other", "/new"))
	d.write("c.yaml", policyText("half", "/good")+"]")
	d.settle()
	d.holds("relative", "one /1", "other /new", "two /2", "rule")
	d = d.restart()
	d.holds("c.yaml", "one /1", "other /new", "two /2", "rule")

	d.write(odd, policyText("one", "/changed"))
	d.write("c.yaml", "# nothing\n")
	must(t, os.Remove(filepath.Join(d.path, "b.yaml")))
	d.settle()
	d.holds("", "one /changed")
}

func TestAFolderThatGoesKeepsEverything(t *testing.T) {
	d := newDesk(t)
	d.write("a.yaml", policyText("one", "/1"))
	d.settle()
	must(t, os.RemoveAll(d.path))
	d.settle()
	d.holds("no such file", "one /1")
	must(t, os.Mkdir(d.path, 0o700))
	d.settle()
	d.holds("")
}

func TestWhatDidNotChangeIsNotCompiledAgain(t *testing.T) {
	d := newDesk(t)
	d.write("a.yaml", policyText("one", "/1")+ruleText("rule", "Host"))
	d.settle()
	policies, rules := d.inForce()
	must(t, os.Rename(filepath.Join(d.path, "a.yaml"), filepath.Join(d.path, "z.yaml")))
	d.write("b.yaml", ruleText("for-pods", "Container"))
	d.settle()
	if nowPolicies, nowRules := d.inForce(); !slices.Equal(policies, nowPolicies) || !slices.Equal(rules, nowRules) {
		t.Errorf("got %v and %v, want the same as before: %v and %v", nowPolicies, nowRules, policies, rules)
	}
	if notes := strings.Join(d.notes, "\n"); !strings.Contains(notes, "rule for-pods does not have the scope Host") {
		t.Errorf("got the notes %q", notes)
	}

	d.write("z.yaml", "]")
	d.settle()
	d.holds("z.yaml", "one /1", "rule")
}

func TestAChangeBehindALinkIsSeen(t *testing.T) {
	d, elsewhere := newDesk(t), newDesk(t)
	elsewhere.write("real", policyText("one", "/1"))
	must(t, os.Symlink(filepath.Join(elsewhere.path, "real"), filepath.Join(d.path, "a.yaml")))
	d.settle()
	elsewhere.write("real", policyText("one", "/2"))
	d.settle()
	d.holds("", "one /2")
}
