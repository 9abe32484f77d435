package finding

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Redacted stands where a secret was.
const Redacted = "REDACTED"

// The patterns see a command line with a NUL before each argument, so that one pattern serves both
// for arguments and for a script that is given to a shell. Each hides whichever of its groups matched.
const (
	tellingName = `[\w.-]*(?:pass(?:word|wd|phrase)|secret|token|credential|(?:api|access|account|private|license)[_.-]?key|[_.-](?:pass|pwd|auth|sig|signature))s?(?:[_.-](?:key|base|value|string|id))*`
	quoted      = `"((?:[^"\\\x00]|\\[^\x00])+)|'([^'\x00]+)`
	// An argument may hold spaces, where a word in a script ends at one.
	nextWord  = `(?:\x00([^\x00-][^\x00]*)| +(?:` + quoted + `|([^\s\x00-][^\s\x00]*)))`
	restOfArg = `(?:` + quoted + `|([^\s\x00]+))`
	// someFlags lies between a program's name and one of its flags.
	someFlags = `(?:[\s\x00][^;|&\n]*?)??[\s\x00]`
)

type secretPattern struct {
	// hints spare most command lines the pattern, which needs one of them in lower case.
	hints   []string
	pattern *regexp.Regexp
}

func hinted(hints, pattern string) secretPattern {
	return secretPattern{strings.Fields(hints), regexp.MustCompile(pattern)}
}

const nameHints = "pass secret token credential key pwd auth sig"

// secretPatterns are compiled when first needed, which in the helper processes is never.
var secretPatterns = sync.OnceValue(func() []secretPattern {
	return []secretPattern{
		hinted("private", `-----BEGIN [A-Z ]*PRIVATE KEY-----([^\x00]+)`),
		hinted("://", `://[^/\s\x00:]*:([^/\s\x00]+)@`),
		hinted("authorization cookie", `(?i)\b(?:authorization|cookie) *[:=] *([^\x00"'\n]+)`),
		hinted("bearer", `(?i)\bbearer +([\w.~+/=-]{8,})`),
		hinted(nameHints, `(?i)\x00`+tellingName+`=([^\x00]+)`),
		hinted(nameHints, `(?i)`+tellingName+`\\?["']?(?:=|: *)(?:\\?`+quoted+`|([^\s\x00&"']+))`),
		hinted(nameHints, `(?i)[\s\x00]-(?:`+tellingName+`|-?requirepass)`+nextWord),
		hinted("pass:", `[\s\x00]pass:`+restOfArg),
		hinted("mysql mariadb", `\b(?:mysql|mariadb)[\w-]*`+someFlags+`-p`+restOfArg),
		hinted("sshpass", `\bsshpass`+someFlags+`-p[ \x00]?`+restOfArg),
		hinted("login mongo", `\b(?:login|mongo\w*)`+someFlags+`-p`+nextWord),
		hinted("redis", `\bredis-cli`+someFlags+`-a`+nextWord),
		hinted("curl", `\bcurl`+someFlags+`(?:-[a-zA-Z]*[uU][ \x00]?|--(?:proxy-)?user[ \x00=])[^\s\x00:]*:([^\s\x00"']+)`),
		hinted("eyj", `\b(eyJ[\w-]{8,}\.[\w.-]+)`),
		hinted("akia asia gh github_pat_ glpat- xox sk- sk_live_",
			`\b(A[KS]IA[A-Z0-9]{16}|(?:gh[opsur]_|github_pat_|glpat-|xox[abprs]-|sk-|sk_live_)[\w-]{20,})`),
	}
})

// Redact returns a copy of a command line in which whatever looks like a secret is replaced.
func Redact(args []string) []string {
	if len(args) == 0 {
		return []string{}
	}
	line := "\x00" + strings.Join(args, "\x00")
	lower := strings.ToLower(line)
	secret := make([]bool, len(line))
	for _, p := range secretPatterns() {
		if !slices.ContainsFunc(p.hints, func(hint string) bool { return strings.Contains(lower, hint) }) {
			continue
		}
		for _, match := range p.pattern.FindAllStringSubmatchIndex(line, -1) {
			for group := range slices.Chunk(match[2:], 2) {
				for i := group[0]; i < group[1]; i++ {
					secret[i] = true
				}
			}
		}
	}

	var shown strings.Builder
	for i := 1; i < len(line); i++ {
		if !secret[i] {
			shown.WriteByte(line[i])
		} else if !secret[i-1] {
			shown.WriteString(Redacted)
		}
	}
	return strings.Split(shown.String(), "\x00")
}
