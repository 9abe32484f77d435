package lab

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"io"
	"os/exec"
	"path"
	"regexp"
	"slices"
)

// loadedObject matches a path in the loader's listing: "[name => ]/path (0x…)".
var loadedObject = regexp.MustCompile(`(?m)^\s*(?:\S+ => )?(/.*) \(0x[0-9a-f]+\)$`)

// addProgram mirrors a host program and all that it needs in order to start.
func (t tree) addProgram(ctx context.Context, program string) error {
	if !path.IsAbs(program) {
		return fmt.Errorf("%q is not absolute", program)
	}
	needed, err := SharedObjects(ctx, program)
	if err != nil {
		return err
	}
	for _, name := range append(needed, program) {
		if err := t.mirror(name); err != nil {
			return err
		}
	}
	return nil
}

// SharedObjects lists a program's loader and, as that loader finds them, its
// libraries. A static program has neither.
func SharedObjects(ctx context.Context, program string) ([]string, error) {
	binary, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	defer binary.Close()
	i := slices.IndexFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		return nil, nil
	}
	interp, err := io.ReadAll(binary.Progs[i].Open())
	if err != nil {
		return nil, fmt.Errorf("read loader path: %w", err)
	}
	loader := string(bytes.TrimRight(interp, "\x00"))

	list := exec.CommandContext(ctx, loader, "--list", program)
	list.Env = []string{} // the guest has no LD_LIBRARY_PATH either
	listing, err := list.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("list libraries: %w: %s", err, bytes.TrimSpace(listing))
	}
	objects := []string{loader}
	for _, match := range loadedObject.FindAllSubmatch(listing, -1) {
		objects = append(objects, string(match[1]))
	}
	return objects, nil
}
