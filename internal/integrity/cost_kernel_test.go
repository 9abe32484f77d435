//go:build kernel

package integrity

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func cpuTime(b *testing.B, clock int32) time.Duration {
	var now unix.Timespec
	must(b, unix.ClockGettime(clock, &now))
	return time.Duration(now.Nano())
}

// BenchmarkUnwatchedWrite is the cost to a file that only shares a file system with the folders.
func BenchmarkUnwatchedWrite(b *testing.B) {
	for _, state := range []string{"off", "heard", "muted"} {
		b.Run(state, func(b *testing.B) {
			r := mounted(b)
			if state != "off" {
				r.start()
			}
			if state == "muted" {
				r.quieten("unwatched")
			}
			file, err := os.Create(r.path("unwatched"))
			must(b, err)
			defer file.Close()
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			writer, all := cpuTime(b, unix.CLOCK_THREAD_CPUTIME_ID), cpuTime(b, unix.CLOCK_PROCESS_CPUTIME_ID)
			for block := make([]byte, 512); b.Loop(); {
				if _, err := file.WriteAt(block, 0); err != nil {
					b.Fatal(err)
				}
			}
			writer, all = cpuTime(b, unix.CLOCK_THREAD_CPUTIME_ID)-writer, cpuTime(b, unix.CLOCK_PROCESS_CPUTIME_ID)-all
			b.ReportMetric(float64(writer)/float64(b.N), "writer-cpu-ns/op")
			b.ReportMetric(float64(all-writer)/float64(b.N), "agent-cpu-ns/op")
		})
	}
}

// BenchmarkScan has the default's most files, of 1 KiB each.
func BenchmarkScan(b *testing.B) {
	r := mounted(b)
	for i := range 99_000 {
		r.write(fmt.Sprintf("w/folder-%d/file-%d", i/100, i), strings.Repeat("x", 1024))
	}
	time.Sleep(coarsest)
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	empty, began := heap(), cpuTime(b, unix.CLOCK_PROCESS_CPUTIME_ID)
	r.start()
	first := cpuTime(b, unix.CLOCK_PROCESS_CPUTIME_ID)
	for b.Loop() {
		r.scan()
	}
	b.ReportMetric((cpuTime(b, unix.CLOCK_PROCESS_CPUTIME_ID)-first).Seconds()/float64(b.N), "cpu-s/op")
	b.ReportMetric((first - began).Seconds(), "first-cpu-s")
	b.ReportMetric(heap()-empty, "heap-MiB")
}
