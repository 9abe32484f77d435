package rootfs

import (
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/sightline-runtime/sightline/policy"
)

const (
	// maxSearchDomains is Kubernetes' limit.
	maxSearchDomains = 32
	maxResolvConf    = 64 << 10
)

// searchList returns the domains that the subject's resolver appends to a name before it asks for
// the name itself. It is empty if they cannot be read, and such questions are then reported.
func (r Root) searchList() (domains []string) {
	resolved, err := r.Resolve("/etc/resolv.conf")
	if err != nil {
		return nil
	}
	// The subject may have put a pipe or a device there.
	if info, err := os.Lstat(r.Host(resolved)); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile(r.Host(resolved), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxResolvConf))
	if err != nil {
		return nil
	}

	for line := range strings.Lines(string(content)) {
		if words := strings.Fields(line); len(words) > 0 && (words[0] == "search" || words[0] == "domain") {
			domains = words[1:] // the last such line counts
		}
	}
	for i, domain := range domains {
		domains[i] = strings.ToLower(strings.Trim(domain, "."))
	}
	domains = slices.DeleteFunc(domains, func(domain string) bool { return domain == "" })
	return domains[:min(len(domains), maxSearchDomains)]
}

// expand makes what is expected of a name expected of its expansions too.
func (a *arming) expand(rules policy.Rules[policy.Domain]) policy.Rules[policy.Domain] {
	rules.Allow, rules.Except = a.expansions(rules.Allow), slices.Clone(rules.Except)
	for i, e := range rules.Except {
		rules.Except[i].Values = a.expansions(e.Values)
	}
	return rules
}

func (a *arming) expansions(values []policy.Domain) []policy.Domain {
	expanded := slices.Clone(values)
	for _, value := range values {
		for _, domain := range a.search() {
			expanded = append(expanded, policy.Domain{Name: value.Name + "." + domain, Below: value.Below})
		}
	}
	return expanded
}
