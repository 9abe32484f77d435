package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// servePeers starts a resolver and an HTTP server, whose address it returns. That takes any request, so it stands
// for the workloads' peer and for a Collector. If either fails, so do the workloads.
func servePeers(ctx context.Context) (string, error) {
	var config net.ListenConfig
	resolver, err := config.ListenPacket(ctx, "udp", "127.0.0.1:53")
	if err != nil {
		return "", err
	}
	go answer(resolver)
	listener, err := config.Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	})}
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), nil
}

func answer(resolver net.PacketConn) {
	for buffer := make([]byte, 1500); ; {
		n, from, err := resolver.ReadFrom(buffer)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(buffer[:n]) != nil || len(m.Questions) != 1 {
			continue
		}
		m.Response, m.Authoritative, m.Additionals = true, true, nil
		m.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET, TTL: 30},
			Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
		}}
		if reply, err := m.Pack(); err == nil {
			_, _ = resolver.WriteTo(reply, from)
		}
	}
}
