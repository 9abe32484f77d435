// Package generator is the frame of the commands that go generate runs.
package generator

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Generate returns each file's content by its path in the repository.
type Generate func(root string) (map[string]string, error)

// Main writes the files into the repository that the command line names.
func Main(command string, generate Generate) {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage:", command, "REPOSITORY")
		os.Exit(2)
	}
	err := each(os.Args[1], generate, func(path, content string) error { return os.WriteFile(path, []byte(content), 0o644) })
	if err != nil {
		fmt.Fprintln(os.Stderr, command+":", err)
		os.Exit(1)
	}
}

// Check names each file that Main would change.
func Check(root string, generate Generate) error {
	return each(root, generate, func(path, content string) error {
		committed, err := os.ReadFile(path)
		if err == nil && string(committed) != content {
			return fmt.Errorf("%s is out of date: run make generate", path)
		}
		return err
	})
}

func each(root string, generate Generate, do func(path, content string) error) error {
	files, err := generate(root)
	for name, content := range files {
		err = errors.Join(err, do(filepath.Join(root, name), content))
	}
	return err
}
