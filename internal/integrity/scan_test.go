package integrity

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
)

func scanning(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, t.TempDir(), backendScan)
}

func TestAScanFindsEveryKindOfChange(t *testing.T) {
	r := scanning(t)
	for _, name := range []string{"edited", "removed", "renamed", "mode", "same", "d/kept", "d/edited", "retyped", "swap1", "swap2"} {
		r.write("w/"+name, name)
	}
	must(t, os.Symlink("old", r.path("w/link")), os.Chmod(r.path("w/mode"), 0o644))
	r.start()
	r.expect()
	r.expectGap(true, coverage.ScanOnly, r.path("w"))

	r.write("w/.hidden/a\n\xff", "new")
	r.write("w/edited", "EDITED")
	r.write("w/same", "same")
	r.write("w/d/edited", "")
	r.remove("w/removed")
	r.remove("w/link")
	r.remove("w/retyped")
	r.rename("w/renamed", "w/elsewhere")
	r.rename("w/d", "w/e")
	r.rename("w/swap1", "w/swap")
	r.rename("w/swap2", "w/swap1")
	r.rename("w/swap", "w/swap2")
	must(t, os.Chmod(r.path("w/mode"), 0o644|os.ModeSetuid), os.Symlink("/", r.path("w/link")), unix.Mkfifo(r.path("w/retyped"), 0o600))
	var severe []string
	r.beforeReport = func(v finding.Violation) {
		if v.Reading.Severity == v1alpha1.SeverityHigh {
			severe = append(severe, v.Target)
		}
	}
	r.scan()
	files := r.expect(
		"Created w/.hidden", "Created w/.hidden/a\n\xff", "Modified w/edited", "Removed w/removed", "Renamed w/elsewhere from w/renamed",
		"ModeChanged w/mode", "Renamed w/e from w/d", "Modified w/e/edited", "Modified w/link", "Removed w/retyped", "Created w/retyped",
		"Renamed w/swap1 from w/swap2", "Renamed w/swap2 from w/swap1")
	for line, want := range map[string][2]string{
		"Created w/.hidden/a\n\xff": {"", sum("new")}, "Modified w/edited": {sum("edited"), sum("EDITED")}, "Removed w/removed": {sum("removed"), ""},
		"Renamed w/elsewhere from w/renamed": {sum("renamed"), sum("renamed")}, "Modified w/link": {sum("old"), sum("/")},
	} {
		equal(t, line, [2]string{files[line].Before, files[line].After}, want)
	}
	mode := files["ModeChanged w/mode"]
	equal(t, "modes", []string{mode.ModeBefore, mode.ModeAfter, mode.FoundBy}, []string{"0644", "4644", "scan"})
	equal(t, "what is severe", severe, []string{r.path("w/mode")})

	r.scan()
	r.expect()
}

func TestScansComeByThemselves(t *testing.T) {
	r := scanning(t)
	r.opts.ScanInterval = 50 * time.Millisecond
	r.start()
	must(t, os.Mkdir(r.path("w/new"), 0o755))
	r.await("the report", func() bool { return r.done("reported") == 1 })
}

func TestTheNextAgentCatchesUp(t *testing.T) {
	r := scanning(t)
	for _, name := range []string{"w/backdated", "w/\xfe", "w/shown.log", "dropped/file", "added/file"} {
		r.write(name, "one")
	}
	r.opts.Folders, r.opts.Exclude = []string{r.path("w"), r.path("dropped")}, []string{"*.log"}
	r.start()
	r.stop()

	r.write("w/backdated", "two")
	must(t, os.Chtimes(r.path("w/backdated"), time.Time{}, time.Unix(1, 0)))
	r.rename("w/\xfe", "w/moved")
	r.opts.Folders, r.opts.Exclude = []string{r.path("w"), r.path("added")}, nil
	r.start()
	equal(t, "the sum before", r.expect("Modified w/backdated", "Renamed w/moved from w/\xfe")["Modified w/backdated"].Before, sum("one"))
	r.stop()
	r.start()
	r.expect()
}

func TestAnIndexThatCannotBeReadIsSetAside(t *testing.T) {
	for cause, content := range map[string]string{
		"a later release": `{"version":2,"folders":{}}`,
		"header gives 1":  `{"version":1,"count":1}`,
		"line 2":          `{"version":1,"count":1}` + "\n" + `{"path":"relative"}`,
		"header":          "\x00",
	} {
		t.Run(cause, func(t *testing.T) {
			r := scanning(t)
			r.write("w/file", "")
			must(t, os.MkdirAll(r.state, 0o700), os.WriteFile(filepath.Join(r.state, indexName), []byte(content), 0o600))
			r.start()
			r.expect()
			r.expectGap(false, coverage.ScanFailed, cause)
			aside, err := filepath.Glob(filepath.Join(r.state, indexName+".2*"))
			if must(t, err); len(aside) != 1 {
				t.Fatalf("set aside: %q", aside)
			}
			kept, err := os.ReadFile(aside[0])
			must(t, err)
			equal(t, "what was set aside", string(kept), content)
		})
	}
}

func TestAnIndexThatCannotBeStoredIsAGap(t *testing.T) {
	r := scanning(t)
	must(t, os.WriteFile(r.state, nil, 0o600))
	r.start()
	r.expectGap(true, coverage.ScanFailed, "cannot be stored")
	r.write("w/file", "")
	r.scan()
	r.expect("Created w/file")
	r.expectGap(true, coverage.ScanFailed, "cannot be stored")
}

func TestFoldersAreResolvedAndNoOtherLinkIsFollowed(t *testing.T) {
	r := scanning(t)
	r.write("outside/file", "")
	r.write("w/d/file", "")
	must(t, os.Symlink(r.path("w"), r.path("alias")), os.Symlink("loop", r.path("loop")))
	r.opts.Folders = []string{r.path("alias"), r.path("w/none") + "/", r.path("w"), r.path("loop/x"), "/proc/sys"}
	r.opts.Exclude = []string{"*.swp", r.path("w/ca*")}
	r.start()
	r.expectGap(true, coverage.FolderMissing, r.path("loop/x"))
	r.expectGap(true, coverage.ScanSkipped, "/proc/sys")

	r.remove("w/d")
	must(t, os.Symlink(r.path("outside"), r.path("w/d")))
	r.write("w/.a.swp", "")
	r.write("w/cache/file", "")
	r.scan()
	r.expect("Removed w/d", "Removed w/d/file", "Created w/d")
}

func TestLimitsAreGaps(t *testing.T) {
	r := scanning(t)
	r.opts.MaxFiles, r.opts.MaxFileSize = 4, 3
	r.write("w/large", "1234")
	r.start()
	r.write("w/large", "12345")
	r.scan()
	equal(t, "the sum", r.expect("Modified w/large")["Modified w/large"].After, "")
	r.expectGap(false, coverage.ScanSkipped, "--integrity-max-file-size")

	for i := range 3 {
		r.write(fmt.Sprint("w/", i), "")
	}
	r.scan()
	r.expect("Created w/0", "Created w/1")
	r.expectGap(true, coverage.ScanSkipped, "--integrity-max-files")

	r.remove("w/0")
	r.scan()
	r.expect("Removed w/0") // w/2 is not new
	equal(t, "open gaps", slices.Collect(maps.Keys(r.gaps(true))), []coverage.Reason{coverage.ScanOnly})
}

func TestAPathTooLongToOpenIsAGap(t *testing.T) {
	r := scanning(t)
	root, err := os.OpenRoot(r.path("w"))
	must(t, err)
	defer root.Close()
	must(t, root.MkdirAll(strings.Repeat(strings.Repeat("d", 250)+"/", 18), 0o755))
	r.start()
	r.expectGap(true, coverage.ScanSkipped, "file name too long")
}
