package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/sightline-runtime/sightline/bench/internal/scene"
)

// stream is one kind of operation of the steady load.
type stream struct {
	perSecond float64
	do        func(n int) error
	done      int
}

// makeLoad makes its share of the steady load, against an HTTP server and the resolver on loopback. Each line of
// input pauses it or lets it go on. At a pause it prints how many reported opens it has made.
func makeLoad(ctx context.Context, args []string) error {
	const tick = 100 * time.Millisecond
	if len(args) != 2 {
		return errors.New("want a share and an address")
	}
	share, err := strconv.ParseFloat(args[0], 64)
	if err != nil {
		return err
	}
	streams := steadyLoad(ctx, args[1])
	orders := make(chan struct{})
	go func() {
		defer close(orders)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			orders <- struct{}{}
		}
	}()

	var worked time.Duration
	for ticks, last := time.Tick(tick), time.Now(); ; {
		select {
		case <-ticks:
		case <-orders:
			fmt.Println(streams[0].done)
			if _, more := <-orders; !more {
				return nil
			}
			last = time.Now()
		}
		now := time.Now()
		worked, last = worked+now.Sub(last), now
		for _, s := range streams {
			for ; float64(s.done) < worked.Seconds()*s.perSecond*share; s.done++ {
				if err := s.do(s.done); err != nil {
					return err
				}
			}
		}
	}
}

// steadyLoad begins with the opens that are reported.
func steadyLoad(ctx context.Context, server string) []*stream {
	open := func(shape string) func(int) error {
		return func(n int) error {
			_, err := os.ReadFile(scene.Variant(shape, n))
			return err
		}
	}
	var dialer net.Dialer
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return dialer.DialContext(ctx, "udp", "127.0.0.1:53")
	}}
	client := &http.Client{Transport: &http.Transport{}}
	return []*stream{
		{perSecond: 100, do: open(scene.ReportedFile)},
		{perSecond: 600, do: open(scene.ShortFile)},
		{perSecond: 300, do: open(scene.LongFile)},
		{perSecond: 100, do: func(int) error {
			response, err := client.Get("http://" + server)
			if err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, response.Body)
			return errors.Join(err, response.Body.Close())
		}},
		{perSecond: 10, do: func(int) error { return spawn(scene.Program) }},
		{perSecond: 10, do: func(int) error {
			conn, err := dialer.DialContext(ctx, "tcp", server)
			if err != nil {
				return err
			}
			return conn.Close()
		}},
		{perSecond: 2, do: func(int) error {
			_, err := resolver.LookupIP(ctx, "ip4", scene.Domain+".")
			return err
		}},
	}
}
