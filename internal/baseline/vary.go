package baseline

import (
	"regexp"
	"strings"

	"github.com/sightline-runtime/sightline/internal/finding"
)

var (
	// identifier is a UUID, or the id of a container or a layer.
	identifier = regexp.MustCompile(`[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32,}`)
	// tempName is made by mktemp, Python's tempfile or bash, whose random part may look like a word.
	tempName = regexp.MustCompile(`^(?:tmp\.(\w{6}|\w{10})|tmp([a-z0-9_]{8})(?:\..*)?|sh-thd\.(\w{6}))$`)
	// scratchName is made by sed or a C compiler.
	scratchName = regexp.MustCompile(`^(?:sed(\w{6})|cc(\w{6})\..*)$`)
	// tempSuffix is where mkdtemp and its like put their random part.
	tempSuffix = regexp.MustCompile(`[-.](\w{6}|[a-z0-9_]{8})$`)
	// ownCgroup is the one that `sightline run` makes, whose limits many runtimes read.
	ownCgroup = regexp.MustCompile(`^sightline-\d+-\w{6}$`)
	word      = regexp.MustCompile(`\w+`)
)

const (
	minRandomLen = 6
	// A shorter number is more often a version or an index than a pid, a date or a counter.
	minVaryingDigits = 3
	// Go's temporary names end in at least this many digits.
	minRandomDigits = 7
	// mkstemp has the flags with which a temporary file is made.
	mkstemp = finding.Read | finding.Write | finding.Create
)

// vary returns the pattern of a path that will be different next time, and the path itself otherwise.
// No name is replaced that leads to something stable.
func vary(file string, flags finding.OpenFlags, stable map[string]bool) string {
	if !(place{text: file}).collapsible() {
		return file
	}
	var pattern strings.Builder
	temporary := false
	for rest := file; rest != ""; {
		folder := file[:len(file)-len(rest)]
		var name string
		name, rest = firstName(rest)
		if !stable[file[:len(file)-len(rest)]] {
			temporary = temporary || isTempFolder(folder)
			own := flags
			if rest != "" {
				own = 0
			}
			name = varyName(folder, name, own, temporary)
		}
		pattern.WriteString("/" + name)
	}
	if pattern.String() == file || sensitive(file) || exposes(pattern.String()) {
		return file
	}
	return pattern.String()
}

func isTempFolder(folder string) bool {
	name := base(folder)
	return name == "tmp" || name == "temp" || name == ".tmp" || folder == "/dev/shm"
}

func varyName(folder, name string, flags finding.OpenFlags, temporary bool) string {
	created := flags&finding.Create != 0
	switch {
	case isNumber(name) && isNumbered(folder, name):
		return anyNumber
	case strings.HasPrefix(name, "#") && isNumber(name[1:]): // O_TMPFILE
		return "#" + anyNumber
	case len(name) >= 32 && identifier.MatchString(name):
		return identifier.ReplaceAllStringFunc(name, blank)
	case strings.HasPrefix(folder, "/sys/fs/cgroup"):
		if ownCgroup.MatchString(name) {
			return "sightline-" + anyNumber + "-??????"
		}
		return word.ReplaceAllStringFunc(name, varyNumber)
	}
	if strings.HasPrefix(name, "tmp") || strings.HasPrefix(name, "sh-") { // which spares most names the template
		if varied, ok := blankGroup(tempName, name); ok {
			return varied
		}
	}
	if !temporary && !created {
		return name
	}
	if varied, ok := blankGroup(scratchName, name); ok {
		return varied
	}
	if lower := strings.ToLower(name); temporary || strings.Contains(lower, "tmp") || strings.Contains(lower, "temp") {
		return varyTemporary(name, flags, isTempFolder(folder))
	}
	return varyCreated(name)
}

// isNumbered reports whether the kernel chooses the numbers in a folder. Process 1 is always the same.
func isNumbered(folder, name string) bool {
	if strings.HasPrefix(folder, "/proc/") {
		last := base(folder)
		return last == "task" || last == "fd" || last == "fdinfo"
	}
	return folder == "/proc" && name != "1" || folder == "/dev/pts"
}

// varyTemporary is for a name that is taken to be temporary. Top is set if it is right in a folder for such.
func varyTemporary(name string, flags finding.OpenFlags, top bool) string {
	if top && flags&finding.Create == 0 && !isNumber(name[strings.LastIndexAny(name, "-.")+1:]) {
		if varied, ok := blankGroup(tempSuffix, name); ok {
			return varied
		}
	}
	return word.ReplaceAllStringFunc(name, func(w string) string {
		stem := strings.TrimRight(w, digits)
		switch number := len(w) - len(stem); {
		case stem == "" || number >= minRandomDigits:
			return stem + anyNumber
		case looksRandom(w) || len(w) >= minRandomLen && flags&mkstemp == mkstemp:
			return blank(w)
		case number >= minVaryingDigits:
			return stem + anyNumber
		default:
			return w
		}
	})
}

// varyCreated is for any other file that the subject made, such as a log with the date in its name.
func varyCreated(name string) string {
	words := word.FindAllString(name, -1)
	for i, w := range words {
		if isNumber(w) && len(w) >= minVaryingDigits {
			return word.ReplaceAllStringFunc(name, varyNumber)
		}
		if i > 0 && i == len(words)-1 && len(w) == minRandomLen && looksRandom(w) && strings.HasSuffix(name, w) {
			return strings.TrimSuffix(name, w) + blank(w)
		}
	}
	return name
}

func varyNumber(w string) string {
	if isNumber(w) {
		return anyNumber
	}
	return w
}

func isNumber(s string) bool { return s != "" && strings.TrimLeft(s, digits) == "" }

// looksRandom reports whether a word has a capital inside it, or a letter after a digit.
func looksRandom(w string) bool {
	if len(w) < minRandomLen {
		return false
	}
	for i := 1; i < len(w); i++ {
		if isUpper(w[i]) && strings.ToUpper(w) != w || isDigit(w[i-1]) && (isLower(w[i]) || isUpper(w[i])) {
			return true
		}
	}
	return false
}

// blank replaces each letter, digit and underscore by a wildcard.
func blank(s string) string {
	blanked := []byte(s)
	for i, c := range blanked {
		if isWord(c) {
			blanked[i] = anyLetter
		}
	}
	return string(blanked)
}

// blankGroup blanks whichever group of a template matched.
func blankGroup(template *regexp.Regexp, name string) (string, bool) {
	match := template.FindStringSubmatchIndex(name)
	for i := 2; i < len(match); i += 2 {
		if from, to := match[i], match[i+1]; from >= 0 {
			return name[:from] + blank(name[from:to]) + name[to:], true
		}
	}
	return "", false
}
