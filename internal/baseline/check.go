package baseline

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path"
	"strings"

	"github.com/sightline-runtime/sightline/api/v1alpha1"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/text"
)

// Check returns the first thing that is wrong with a baseline. One with no checksum was edited on purpose.
func Check(b *v1alpha1.Baseline) error {
	status := b.Status
	switch {
	case status.Format > v1alpha1.BaselineFormat:
		return fmt.Errorf("status.format: is %d, and this version of Sightline reads %d; use the version that wrote it", status.Format, v1alpha1.BaselineFormat)
	case status.Format != v1alpha1.BaselineFormat:
		return fmt.Errorf("status.format: must be %d", v1alpha1.BaselineFormat)
	case status.Phase != v1alpha1.PhaseLearning && status.Phase != v1alpha1.PhaseCompleted:
		return fmt.Errorf("status.phase: %q is neither Learning nor Completed", status.Phase)
	case status.Completeness != completeness(status.Learned):
		return fmt.Errorf("status.completeness: is %q, but the gaps and bounds make it %s", status.Completeness, completeness(status.Learned))
	}
	if err := checkContent(status.Content); err != nil {
		return fmt.Errorf("status.content.%w", err)
	}
	if status.Checksum != "" && status.Checksum != Checksum(newSet(status.Content).content()) {
		return errors.New("status.checksum: does not match the content, which was cut short or edited; to keep an edit, remove the checksum")
	}
	return nil
}

func checkContent(c v1alpha1.BaselineContent) error {
	for i, exec := range c.Execs {
		if err := checkPath(exec.BaselinePath); err != nil {
			return fmt.Errorf("execs[%d]: %w", i, err)
		}
	}
	for i, open := range c.Opens {
		_, err := finding.ParseOpenFlags(open.Flags)
		if err = errors.Join(checkPath(open.BaselinePath), err); err != nil {
			return fmt.Errorf("opens[%d]: %w", i, err)
		}
	}
	for i, p := range c.Egress {
		if _, err := parsePeer(p); err != nil {
			return fmt.Errorf("egress[%d]: %w", i, err)
		}
	}
	return nil
}

func checkPath(stored v1alpha1.BaselinePath) error {
	p := placeOf(stored)
	switch {
	case (stored.Path == "") == (stored.Pattern == ""):
		return errors.New("needs either a path or a pattern")
	case strings.Contains(p.text, "\x00"):
		return fmt.Errorf("%s holds a NUL byte, which no path can", text.Safe(p.text))
	case !p.pattern:
		return nil
	case !path.IsAbs(p.text) || path.Clean(p.text) != p.text:
		return fmt.Errorf("the pattern %s is not a clean, absolute path", text.Safe(p.text))
	case strings.Contains(strings.TrimSuffix(p.text, allBelow), "*"):
		return fmt.Errorf(`the pattern %s has a wildcard that is not supported; use "<n>", "?" or a last "/**"`, text.Safe(p.text))
	default:
		return nil
	}
}

func parsePeer(p v1alpha1.BaselinePeer) (peer, error) {
	address, err := netip.ParseAddr(p.Address)
	if err != nil || address.Zone() != "" {
		return peer{}, fmt.Errorf("%q is not an IP address", p.Address)
	}
	if p.Port < 0 || p.Port > math.MaxUint16 {
		return peer{}, fmt.Errorf("%d is not a port", p.Port)
	}
	return peer{p.Name, netip.AddrPortFrom(address.Unmap(), uint16(p.Port))}, nil
}
