package identity

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
)

// machineID is confidential. No error holds it, or any other content of its file.
type machineID [16]byte

func readMachineID(name string) (machineID, error) {
	content, err := readSmall(name)
	if err != nil {
		return machineID{}, fmt.Errorf("read the machine-id: %w", err)
	}
	id, err := parseMachineID(content)
	if err != nil {
		return machineID{}, fmt.Errorf("%s holds no machine-id: %w", name, err)
	}
	return id, nil
}

// readSmall does not wait for a pipe or a device.
func readSmall(name string) (string, error) {
	const limit = 256
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", name)
	}
	content, err := io.ReadAll(io.LimitReader(file, limit))
	return string(content), err
}

// parseMachineID also takes the form of a UUID, which some systems write.
func parseMachineID(text string) (id machineID, _ error) {
	text = strings.TrimSpace(text)
	raw, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	copy(id[:], raw)
	switch {
	case text == "":
		return machineID{}, errors.New("it is empty")
	case text == "uninitialized":
		return machineID{}, errors.New("the first boot has not finished")
	case err != nil || len(raw) != len(id):
		return machineID{}, errors.New("it is not 32 hexadecimal digits")
	case id == machineID{}:
		return machineID{}, errors.New("it is all zeros")
	}
	return id, nil
}

func (m machineID) is(text string) bool {
	other, err := parseMachineID(text)
	return err == nil && other == m
}
