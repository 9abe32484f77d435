// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// ingress-observe. It reports the TCP connections and the exchanges of datagrams that peers start, and refuses nothing.
#pragma once

#include "packet.h"
#include "word.h"

#define FIRST_EPHEMERAL 32768

// is_unconnected is true of a UDP socket that takes datagrams from anyone. A connected one chose its peer.
static __always_inline bool is_unconnected(struct bpf_sock *sk)
{
	return sk->type == SOCK_DGRAM && sk->protocol == IPPROTO_UDP && sk->state != TCP_ESTABLISHED;
}

// contact notes a datagram between a socket and a peer, and reports whether it starts an exchange. A
// client's answer may come from another address than it asked, after NAT or a broadcast, so all that
// goes through one ephemeral port is one exchange.
static __always_inline bool contact(struct __sk_buff *skb, const struct flow_key *flow)
{
	struct origin_key key = {bpf_get_socket_cookie(skb)};
	if (flow->local_port < FIRST_EPHEMERAL)
		key.peer = flow->peer;
	u64 now = bpf_ktime_get_boot_ns(), *seen = bpf_map_lookup_elem(&contacts, &key);
	if (!seen) {
		bpf_map_update_elem(&contacts, &key, &now, BPF_ANY);
		return true;
	}
	bool idle = now > *seen + FLOW_IDLE_NS;
	*seen = now;
	return idle;
}

SEC("cgroup_skb/egress")
int departure(struct __sk_buff *skb)
{
	struct bpf_sock *sk = socket_of(skb);
	struct flow_key flow = {};
	if (sk && is_unconnected(sk) && find_subject(skb, true) && read_flow(skb, &flow, false) > 0)
		contact(skb, &flow);
	return PASS;
}

SEC("cgroup_skb/ingress")
int arrival(struct __sk_buff *skb)
{
	struct bpf_sock *sk = socket_of(skb);
	if (!sk || (sk->state != TCP_LISTEN && !is_unconnected(sk)))
		return PASS;
	struct operation op = {find_subject(skb, true)};
	if (!op.subject || !(op.table = table_of(op.subject, STREAM_INGRESS)))
		return PASS;

	struct flow_key flow = {};
	struct cursor c = {};
	int transport = read_flow(skb, &flow, true);
	if (transport <= 0 || !find_payload(skb, &c, transport, flow.protocol))
		return PASS;
	struct word word = {flow.protocol << 16 | flow.local_port, .peer = flow.peer};
	if (flow.protocol == IPPROTO_TCP ? c.opens : contact(skb, &flow))
		report_word(&ingress_ring, &op, STREAM_INGRESS, &word);
	return PASS;
}
