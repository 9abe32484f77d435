// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reads the addresses and ports of an IPv4 or IPv6 packet, and finds its payload.
#pragma once

#include "layout.h"

#define PASS 1
#define DROP 0
#define FLOW_IDLE_NS (180 * SECOND) // how long after its last datagram a flow ends
#define MAX_EXTENSIONS 6

enum extension { HOP_BY_HOP = 0, ROUTING = 43, FRAGMENT = 44, AUTHENTICATION = 51, DESTINATION = 60 };

static __always_inline bool has_ports(u32 protocol)
{
	return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP ||
	       protocol == IPPROTO_UDPLITE || protocol == IPPROTO_MPTCP;
}

// skip_extensions returns the offset of the transport header and sets *protocol, or returns 0.
static __always_inline u32 skip_extensions(struct __sk_buff *skb, u16 *protocol)
{
	u32 at = 40;

#pragma nounroll
	for (int i = 0; i < MAX_EXTENSIONS; i++) {
		u16 kind = *protocol;
		if (kind != HOP_BY_HOP && kind != ROUTING && kind != FRAGMENT && kind != AUTHENTICATION && kind != DESTINATION)
			return at;
		struct { u8 next, len; __be16 offset; } header;
		if (bpf_skb_load_bytes(skb, at, &header, sizeof(header)) || (kind == FRAGMENT && bpf_ntohs(header.offset) >> 3))
			return 0;
		*protocol = header.next;
		at += kind == FRAGMENT ? 8 : kind == AUTHENTICATION ? 4 * (header.len + 2) : 8 * (header.len + 1);
	}
	return 0;
}

// Most packets begin like this: IPv4 with no options, and TCP or UDP. Each pair has the source first.
struct plain { u8 version, service; __be16 length, id, fragment; u8 ttl, protocol; u16 sum; u32 addresses[2]; __be16 ports[2]; };

static __always_inline const struct plain *plain_packet(struct __sk_buff *skb)
{
	const struct plain *p = (void *)(u64)skb->data;
	if ((void *)(p + 1) > (void *)(u64)skb->data_end || p->version != 0x45 || p->fragment & bpf_htons(0x1fff))
		return NULL;
	return p->protocol == IPPROTO_TCP || p->protocol == IPPROTO_UDP ? p : NULL;
}

// read_flow fills in the peer, local port and protocol of a zeroed flow. Ports that cannot be found stay 0.
// It returns the offset of the transport header, 0 if there is none, or -1 if this is no IP packet.
// As a global function it is verified once, and not for each way of getting there and back.
__noinline int read_flow(struct __sk_buff *skb, struct flow_key *flow, u32 inbound)
{
	if (!flow)
		return -1;
	const struct plain *p = plain_packet(skb);
	if (p) {
		flow->peer.family = 4;
		flow->protocol = p->protocol;
		// Both of a pair are loaded, since the verifier takes no offset into a packet that it cannot tell.
		u64 addresses = (u64)p->addresses[1] << 32 | p->addresses[0];
		u32 ports = bpf_ntohl(*(const u32 *)p->ports);
		flow->peer.address[0] = inbound ? addresses : addresses >> 32;
		flow->peer.port = inbound ? ports >> 16 : ports;
		flow->local_port = inbound ? ports : ports >> 16;
		return __builtin_offsetof(struct plain, ports);
	}

	union { u8 bytes[20]; u32 words[5]; } header;
	u32 transport;
	if (bpf_skb_load_bytes(skb, 0, &header, sizeof(header)))
		return -1;

	if (header.bytes[0] >> 4 == 6) {
		flow->peer.family = 6;
		flow->protocol = header.bytes[6];
		if (bpf_skb_load_bytes(skb, inbound ? 8 : 24, flow->peer.address, 16))
			return -1;
		transport = skip_extensions(skb, &flow->protocol);
	} else {
		flow->peer.family = 4;
		flow->protocol = header.bytes[9];
		flow->peer.address[0] = inbound ? header.words[3] : header.words[4];
		transport = bpf_ntohl(header.words[1]) & 0x1fff ? 0 : 4 * (header.bytes[0] & 0xf);
	}

	__be16 ports[2];
	if (transport && has_ports(flow->protocol) && !bpf_skb_load_bytes(skb, transport, ports, sizeof(ports))) {
		flow->peer.port = bpf_ntohs(inbound ? ports[0] : ports[1]);
		flow->local_port = bpf_ntohs(inbound ? ports[1] : ports[0]);
	}
	return transport;
}

// find_payload points a cursor at what a TCP segment or a UDP datagram carries, which may be nothing.
static __always_inline bool find_payload(struct __sk_buff *skb, struct cursor *c, u32 transport, u32 protocol)
{
	enum { FIN = 1, SYN = 2, RST = 4, UDP_HEADER = 8 };
	struct { __be32 ports, sequence, acknowledged; u8 words, flags; } __attribute__((packed, aligned(4))) tcp;

	*c = (struct cursor){.begin = transport + UDP_HEADER, .end = skb->len};
	if (protocol == IPPROTO_UDP) {
		c->segment = skb->gso_size; // one packet can stand for several datagrams
	} else if (protocol == IPPROTO_TCP && !bpf_skb_load_bytes(skb, transport, &tcp, sizeof(tcp))) {
		c->begin = transport + 4 * (tcp.words >> 4);
		c->opens = !!(tcp.flags & SYN);
		c->closes = tcp.flags & (FIN | RST);
		c->sequence = bpf_ntohl(tcp.sequence) + c->opens;
	} else {
		return false;
	}
	c->at = c->begin;
	return c->begin <= c->end;
}

static __always_inline void expect(struct field *f, u16 phase, u16 bytes)
{
	f->phase = phase;
	f->need = bytes;
	f->value = 0;
}

// add_byte reports whether the field is whole.
static __always_inline bool add_byte(struct field *f, u8 byte)
{
	f->value = f->value << 8 | byte;
	return !--f->need;
}

static __always_inline struct bpf_sock *socket_of(struct __sk_buff *skb)
{
	struct bpf_sock *sk = skb->sk;
	return sk ? bpf_sk_fullsock(sk) : NULL;
}

// has_backlog is true of a TCP listener and of what it accepted, which inherits the figure. That
// holds for connections older than the rules too, but not for a backlog of zero.
static __always_inline bool has_backlog(struct bpf_sock *sk)
{
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	return tcp && tcp->inet_conn.icsk_inet.sk.sk_max_ack_backlog;
}

// sent_by_current reports whether the current task is the sender. TCP and SCTP also send from
// timers, in any task, but TCP does not while a task has the socket locked.
static __always_inline bool sent_by_current(struct bpf_sock *sk, u32 protocol)
{
	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	return tcp ? tcp->inet_conn.icsk_inet.sk.sk_lock.owned : protocol != IPPROTO_SCTP;
}
