package bpf

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func memoryRing(size int) *ring {
	return &ring{consumed: new(atomic.Uint64), produced: new(atomic.Uint64), data: make([]byte, size)}
}

// write adds a record as the kernel does, and reports whether there was room.
func (r *ring) write(record []byte, flags uint32) bool {
	at, size := r.produced.Load(), uint64(len(r.data))
	next := at + uint64(8+len(record)+7)&^7
	if next-r.consumed.Load() >= size {
		return false
	}
	binary.NativeEndian.PutUint32(r.data[at%size:], uint32(len(record))|flags)
	for i, b := range record {
		r.data[(at+8+uint64(i))%size] = b
	}
	r.produced.Store(next)
	return true
}

func TestRingGivesEveryRecordWholeAndInOrder(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random, r := rand.New(source), memoryRing(512)
	var queued [][]byte
	for range 20_000 {
		if random.IntN(2) == 0 {
			record := make([]byte, random.IntN(300))
			if _, _ = source.Read(record); r.write(record, 0) {
				queued = append(queued, record)
			}
			continue
		}
		got, next, err := r.peek()
		if err != nil || (next == 0) != (len(queued) == 0) || next != 0 && !bytes.Equal(got, queued[0]) {
			t.Fatalf("at %d got %x, %d, %v with %x waiting", r.consumed.Load(), got, next, err, queued)
		}
		if next != 0 {
			r.consumed.Store(next)
			queued = queued[1:]
		}
	}
	if r.joined == nil {
		t.Error("no record has wrapped around")
	}
}

func TestRingWaitsForARecordThatIsBeingWritten(t *testing.T) {
	r := memoryRing(512)
	r.write([]byte("first"), unix.BPF_RINGBUF_BUSY_BIT)
	r.write([]byte("second"), 0)
	if got, next, err := r.peek(); next != 0 || err != nil {
		t.Errorf("got %q, %d, %v", got, next, err)
	}
}

// Any privileged process can map a ring and move its consumer's position.
func FuzzRing(f *testing.F) {
	f.Add(uint64(0), uint64(16), []byte{8})
	f.Add(uint64(24), uint64(16), []byte{})
	f.Add(uint64(3), uint64(16), []byte{})
	f.Add(uint64(0), uint64(16), []byte{200})
	f.Fuzz(func(t *testing.T, consumed, produced uint64, data []byte) {
		r := memoryRing(64)
		r.consumed.Store(consumed)
		r.produced.Store(produced)
		copy(r.data, data)
		if record, next, err := r.peek(); err == nil && next != 0 && (next-consumed > produced-consumed || uint64(len(record))+8 > next-consumed) {
			t.Errorf("a record of %d bytes from %d to %d, though only %d is produced", len(record), consumed, next, produced)
		}
	})
}
