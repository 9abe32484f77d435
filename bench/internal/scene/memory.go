package scene

import (
	"errors"
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/prometheus/procfs"
)

const mebibyte = 1 << 20

// Resident returns the MiB that a process has in memory.
func Resident(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	if err == nil && status.VmRSS == 0 {
		err = fmt.Errorf("process %d has ended", pid)
	}
	return float64(status.VmRSS) / mebibyte, err
}

// AllMaps returns the MiB of every BPF map in the kernel, since an agent need not keep its own open. It is for guests.
func AllMaps() (float64, error) {
	var total uint64
	for id, err := ebpf.MapGetNextID(0); !errors.Is(err, os.ErrNotExist); id, err = ebpf.MapGetNextID(id) {
		if err != nil {
			return 0, err
		}
		m, err := ebpf.NewMapFromID(id)
		if errors.Is(err, os.ErrNotExist) {
			continue // it was on its way out
		} else if err != nil {
			return 0, err
		}
		info, err := m.Info()
		if err := errors.Join(err, m.Close()); err != nil {
			return 0, err
		}
		size, _ := info.Memlock()
		total += size
	}
	return float64(total) / mebibyte, nil
}
