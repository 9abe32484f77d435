package flows

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/sightline-runtime/sightline/coverage"
	"github.com/sightline-runtime/sightline/internal/finding"
	"github.com/sightline-runtime/sightline/internal/sensor"
	"github.com/sightline-runtime/sightline/internal/watch"
)

func TestMain(m *testing.M) {
	// The API client keeps its idle connections.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("golang.org/x/net/http2.(*ClientConn).readLoop"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bench runs a sensor, and plays the engine and the bus.
type bench struct {
	*Sensor
	ledger *coverage.Ledger
	stop   func()
	full   atomic.Bool

	busMu sync.Mutex
	bus   []finding.Violation
}

func newBench(t *testing.T, reverse Reverse) *bench {
	b := &bench{ledger: coverage.New(coverage.Options{})}
	maker, err := Maker(Options{Interval: time.Minute, Reverse: reverse})
	must(t, err)
	made, err := maker(sensor.Setting{Ledger: b.ledger, Deliver: func(v finding.Violation) bool {
		b.busMu.Lock()
		defer b.busMu.Unlock()
		if !b.full.Load() {
			b.bus = append(b.bus, v)
		}
		return !b.full.Load()
	}})
	must(t, err)
	b.Sensor, _ = made.(*Sensor)

	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { b.Run(ctx) })
	b.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(b.stop)
	synctest.Wait()
	return b
}

func (b *bench) cover(subject string) watch.Meter {
	b.ledger.Expect(sensor.Key(subject, coverage.Flow))
	b.ledger.Confirm(sensor.Key(subject, coverage.Flow), time.Now())
	b.ledger.Start(subject, time.Now())
	return b.Cover(sensor.Subject{Name: subject})[0].Meter
}

// after lets time pass, and returns what has been reported since the last call.
func (b *bench) after(d time.Duration) (taken []finding.Violation) {
	time.Sleep(d)
	synctest.Wait()
	b.busMu.Lock()
	defer b.busMu.Unlock()
	taken, b.bus = b.bus, nil
	return taken
}

func (b *bench) subjectsWith(reason coverage.Reason) (subjects []string) {
	for _, gap := range b.ledger.Gaps() {
		if gap.Cause.Reason == reason {
			subjects = append(subjects, gap.Key.Subject)
		}
	}
	slices.Sort(subjects)
	return slices.Compact(subjects)
}

func sent(peer string, pid uint32, args ...string) watch.Usage {
	return watch.Usage{
		Route:   watch.Route{Direction: finding.Outbound, Transport: "tcp", Peer: netip.MustParseAddrPort(peer)},
		Process: &finding.Process{PID: pid, Comm: "curl", Args: args}, First: time.Now(), Last: time.Now(),
		Volume: finding.Volume{Connections: 1, BytesSent: 10, BytesReceived: 20, PacketsSent: 1},
	}
}

func scan(n int) (usage []watch.Usage) {
	for i := range n {
		usage = append(usage, sent(fmt.Sprintf("10.0.%d.%d:80", i/250, 1+i%250), 1))
	}
	return usage
}

func hang(ctx context.Context, _ netip.Addr) (string, error) {
	<-ctx.Done()
	return "", errors.New("no answer")
}

func TestACommandsFlowsAreSummedOverAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, nil)
		meter, began := b.cover("pod"), time.Now()
		meter.Count([]watch.Usage{sent("192.0.2.1:443", 1, "probe")})
		if early := b.after(30 * time.Second); len(early) > 0 || !b.Behind().Equal(began) || b.Work().Queued != 1 {
			t.Errorf("half way it has reported %v, is behind since %v and has %+v", early, b.Behind(), b.Work())
		}
		inbound := sent("[2001:db8::1]:8080", 3, "serve")
		inbound.Direction = finding.Inbound
		meter.Count([]watch.Usage{sent("192.0.2.1:443", 2, "probe"), inbound})

		got := b.after(30 * time.Second)
		if len(got) != 2 || !b.Behind().IsZero() {
			t.Fatalf("got %+v, and it is behind since %v", got, b.Behind())
		}
		out, in := got[0], got[1]
		if out.Target != "192.0.2.1:443" || out.Process.PID != 1 || !out.Reading.First.Equal(began) || out.Time.Sub(began) != 30*time.Second ||
			out.Reading.Message != "outbound tcp/443 to 192.0.2.1: curl sent 20 bytes and received 40" || out.Reading.Traffic.Connections != 2 {
			t.Errorf("got %+v with %+v", out, out.Reading)
		}
		if traffic := in.Reading.Traffic; in.Target != "tcp/8080" || traffic.Address != "2001:db8::1" || traffic.Port != 8080 || in.Flow.Peer.IsValid() {
			t.Errorf("got %+v with %+v", in, traffic)
		}
		if again := b.after(time.Hour); len(again) > 0 {
			t.Errorf("silence gave %+v", again)
		}
	})
}

func TestEveryByteIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, random := newBench(t, hang), rand.New(rand.NewPCG(7, 7))
		want, got := map[string]uint64{}, map[string]uint64{}
		add := func(reported []finding.Violation) {
			for _, v := range reported {
				got[v.Subject] += v.Reading.Traffic.BytesSent
			}
		}
		for range 2000 {
			subject, u := fmt.Sprint("pod", random.IntN(5)), sent(fmt.Sprintf("10.0.0.%d:80", 1+random.IntN(40)), 1, fmt.Sprint(random.IntN(3)))
			u.BytesSent = random.Uint64N(1000)
			want[subject] += u.BytesSent
			meter := b.cover(subject)
			if random.IntN(50) == 0 {
				b.Release(subject) // so that the count trails it
			}
			meter.Count([]watch.Usage{u})
			add(b.after(time.Duration(random.IntN(2000)) * time.Millisecond))
		}
		b.stop()
		if add(b.after(0)); fmt.Sprint(got) != fmt.Sprint(want) || b.Work().Queued != 0 {
			t.Errorf("got %v, want %v; it has %+v", got, want, b.Work())
		}
	})
}

func TestAResolverThatHangsDelaysOnlyNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var longest atomic.Int64
		b := newBench(t, func(ctx context.Context, address netip.Addr) (string, error) {
			deadline, _ := ctx.Deadline()
			longest.Store(int64(time.Until(deadline)))
			return hang(ctx, address)
		})
		meter := b.cover("pod")
		b.after(59 * time.Second)
		began := time.Now()
		if meter.Count(scan(2000)); time.Since(began) != 0 {
			t.Errorf("counting took %v", time.Since(began))
		}
		got := b.after(time.Second + namePatience + 2*time.Second)
		if len(got) != 2000 || time.Duration(longest.Load()) != 2*time.Second {
			t.Errorf("got %d flows, and a lookup had %v", len(got), time.Duration(longest.Load()))
		}
		for _, v := range got {
			if name := v.Reading.Traffic.PeerName; name.Name != "" || name.NameError == "" {
				t.Fatalf("got %+v, want no name and the cause", name)
			}
		}
	})
}

func TestNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		b := newBench(t, func(_ context.Context, address netip.Addr) (string, error) {
			asked.Add(1)
			if address.Is6() {
				return "", nil
			}
			return "reverse.example.test", nil
		})
		meter, observed := b.cover("pod"), sent("192.0.2.2:443", 1)
		observed.Domain = "api\xff.example.test"
		for interval, wantAsked := range []int64{3, 4, 5} { // the address with no name, once more in each
			meter.Count([]watch.Usage{observed, sent("192.0.2.1:1", 1), sent("192.0.2.1:2", 1), sent("127.0.0.1:1", 1), sent("[2001:db8::1]:1", 1)})
			names := map[string]string{}
			for _, v := range b.after(time.Minute + batchPause) {
				names[v.Reading.Traffic.Address] = strings.TrimSpace(fmt.Sprintln(v.Reading.Traffic.NameSource, v.Reading.Traffic.Name))
			}
			const want = `map[127.0.0.1: 192.0.2.1:reverse reverse.example.test 192.0.2.2:dns "api\xff.example.test" 2001:db8::1:]`
			if fmt.Sprint(names) != want || asked.Load() != wantAsked {
				t.Errorf("interval %d: got %v after %d lookups, want %s after %d", interval, names, asked.Load(), want, wantAsked)
			}
		}
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	d := newDirectory(nil, hang)
	for _, u := range scan(2 * cachedLookups) {
		d.ask(question{address: u.Peer.Addr()})
	}
	if d.cache.Len() != cachedLookups || d.failed.Load() != 2*cachedLookups-queuedLookups {
		t.Errorf("it holds %d lookups, and %d have failed", d.cache.Len(), d.failed.Load())
	}
}

func TestANoisySubjectLosesOnlyItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, noisy := newBench(t, nil), []string{"a", "b", "c", "d", "e"}
		for _, subject := range noisy {
			meter, usage := b.cover(subject), scan(subjectFlows+1)
			b.after(time.Second)
			meter.Count(usage)
		}
		b.cover("quiet").Count(scan(reservedFlows))
		if got := b.subjectsWith(coverage.CapacityExceeded); !slices.Equal(got, noisy) {
			t.Errorf("%v have a gap, want %v", got, noisy)
		}

		first := len(b.after(55 * time.Second))
		all := uint64(first + len(b.after(time.Minute)))
		if done := b.Work().Done; first != batchSize || all != nodeFlows+2*reservedFlows || done["reported"] != all || all+done["dropped"] != 5*(subjectFlows+1)+reservedFlows {
			t.Errorf("it reported %d flows at once and %d in all, and counts %v", first, all, done)
		}
		if packets := b.ledger.Sources()[0].Events; packets.Delivered != all || packets.Observed != all+packets.Dropped[coverage.FindingsFull] || packets.Observed == all {
			t.Errorf("the ledger counts %+v", packets)
		}
	})
}

func TestAFullBusIsAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, nil)
		b.full.Store(true)
		b.cover("pod").Count(scan(3))
		if b.after(time.Minute); b.Work().Done["dropped"] != 3 || len(b.subjectsWith(coverage.EventsDropped)) != 1 {
			t.Errorf("got %+v and %+v", b.Work(), b.ledger.Gaps())
		}
	})
}

func TestNothingOutlivesItsSubject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(t, hang)
		goroutines := runtime.NumGoroutine()
		for i := range 100 {
			b.cover(fmt.Sprint(i)).Count(scan(3))
			if b.Release(fmt.Sprint(i)); len(b.after(0)) != 3 {
				t.Fatal("a subject's flows were not reported at its end")
			}
		}
		if runtime.NumGoroutine() > goroutines || len(b.tables) > 0 || b.Work().Queued > 0 {
			t.Errorf("%d goroutines became %d, with %d tables and %+v", goroutines, runtime.NumGoroutine(), len(b.tables), b.Work())
		}
	})
}

func TestTheIntervalIsChecked(t *testing.T) {
	for interval, valid := range map[time.Duration]bool{-1: false, 0: false, 4 * time.Second: false, 5 * time.Second: true, time.Hour: true, 2 * time.Hour: false} {
		if _, err := Maker(Options{Interval: interval}); (err == nil) != valid {
			t.Errorf("%v gave %v", interval, err)
		}
	}
}
