package bpf

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// ring is the consumer's side of a BPF ring buffer. Unlike the library's, it waits in Go's own poller, which
// costs no thread and no handover at each event, and it maps the records once rather than twice.
type ring struct {
	file     *os.File
	mappings [][]byte
	// The positions only grow. Each record starts at a multiple of 8.
	consumed, produced *atomic.Uint64
	data               []byte
	joined             []byte // a record that wraps around
}

func openRing(m *ebpf.Map) (_ *ring, err error) {
	fd, err := unix.FcntlInt(uintptr(m.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, true)
	r, page := &ring{file: os.NewFile(uintptr(fd), "ring")}, os.Getpagesize()
	mmap := func(offset, size, protection int) (mapping []byte) {
		if err == nil {
			mapping, err = unix.Mmap(fd, int64(offset), size, protection, unix.MAP_SHARED)
		}
		if err == nil {
			r.mappings = append(r.mappings, mapping)
		}
		return mapping
	}
	ours, theirs := mmap(0, page, unix.PROT_READ|unix.PROT_WRITE), mmap(page, page+int(m.MaxEntries()), unix.PROT_READ)
	if err != nil {
		return nil, errors.Join(err, r.close())
	}
	r.consumed, r.produced, r.data = (*atomic.Uint64)(unsafe.Pointer(&ours[0])), (*atomic.Uint64)(unsafe.Pointer(&theirs[0])), theirs[page:]
	return r, nil
}

func (r *ring) close() error {
	errs := []error{r.file.Close()}
	for _, mapping := range r.mappings {
		errs = append(errs, unix.Munmap(mapping))
	}
	return errors.Join(errs...)
}

// peek returns the oldest record, which is valid until next is stored in consumed. It gives a next of 0 if there is
// none, or that one is still being written: the kernel then wakes the poller when it is whole. The programs
// discard no record.
func (r *ring) peek() (record []byte, next uint64, _ error) {
	at, end := r.consumed.Load(), r.produced.Load()
	if at == end {
		return nil, 0, nil
	}
	size := uint64(len(r.data))
	if end-at > size || at%8 != 0 {
		return nil, 0, fmt.Errorf("its positions %d and %d are impossible", at, end)
	}
	length := uint64((*atomic.Uint32)(unsafe.Pointer(&r.data[at%size])).Load())
	if length&unix.BPF_RINGBUF_BUSY_BIT != 0 {
		return nil, 0, nil
	}
	if next = at + (unix.BPF_RINGBUF_HDR_SZ+length+7)&^7; next-at > end-at {
		return nil, 0, fmt.Errorf("a record of %d bytes at %d ends after %d", length, at, end)
	}
	record = r.data[(at+unix.BPF_RINGBUF_HDR_SZ)%size:]
	if rest := uint64(len(record)); rest < length {
		r.joined = append(append(r.joined[:0], record...), r.data[:length-rest]...)
		record = r.joined
	}
	return record[:length], next, nil
}
