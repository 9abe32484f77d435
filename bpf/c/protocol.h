// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The part of egress-observe that judges what the flows that a subject starts speak. A refused
// datagram is an error at once; a refused connection carries no data, and in the end times out.
#pragma once

#include "opening.h"
#include "target.h"

// judge_protocol judges a flow that speaks s->name, and reports whether to refuse. A tentative
// name counts only if it is refused, since the rest of the opening will then never be sent.
__noinline int judge_protocol(struct scratch *s, const struct subject *subject, struct marks *marks, u32 tentative, u32 by_current)
{
	s = retype(s);
	struct operation op = {subject, .s = s};
	if (!s || !subject || !marks || !(op.table = table_of(subject, STREAM_PROTOCOL)) || !(op.tally = tally_at(subject->slot)))
		return false;
	u32 generation = op.table->generation;
	u64 set = BOUND(generation, SETS - 1);

	s->found = (struct rule){};
	find_name(s, s->match.table, 0);
	target_of(s)->name = s->name;
	bool violated = violates(&op, STREAM_PROTOCOL, by_current), refuse = s->record.flags & FLAG_REFUSED;
	if (tentative && !refuse)
		return false;
	if (violated && marks->reported[set] != generation) {
		marks->reported[set] = generation;
		report(&network_ring, &op, STREAM_PROTOCOL, by_current);
	}
	if (!refuse && !(violated && op.table->exception_count)) // an exception can lapse
		marks->passed[set] = generation;
	return refuse;
}

static __always_inline bool has_passed(const struct marks *marks, const struct table *table)
{
	return marks->passed[BOUND(table->generation, SETS - 1)] == table->generation;
}

static __always_inline void name_kind(struct scratch *s, u8 kind)
{
	s->name.key.text[0] = kind;
	s->name.key.text[1] = 0;
	s->name.len = 1;
}

static __always_inline void name_opening(struct scratch *s, const struct opening *o)
{
	u32 len = o->field.phase == OPENING_SETTLED ? o->alpn_len : 0;
	name_kind(s, o->kind);
	for (int at = 0; at < ALPN_BYTES; at += 8)
		*(u64 *)(s->name.key.text + 1 + at) = word_at(o->alpn + at);
	s->name.key.text[1 + BOUND(len, 2 * ALPN_BYTES - 1)] = 0;
	s->name.len += len;
}

struct classifying { struct __sk_buff *skb; struct scratch *s; struct opening *o; };

static long classify_step(u32 i, struct classifying *c) { return BOUND(read_opening(c->skb, c->s, c->o), 1); }

// classify reads what is new in a segment that begins at some offset of a connection's data.
__noinline int classify(struct __sk_buff *skb, struct scratch *s, struct opening *o, u32 offset)
{
	if (!s || !o)
		return 0;
	struct cursor *c = &s->cursor;
	if (offset > o->read) {
		// An accepted socket does not count its SYN as a byte, so its data seems to start early.
		o->field.phase = offset == -1 ? OPENING_ACCEPTED : OPENING_OLDER;
		return 0;
	}
	c->at += o->read - offset;
	struct classifying classifying = {skb, s, o};
	bpf_loop(OPENING_BYTES + 1, classify_step, &classifying, 0);

	if (o->field.phase != OPENING_SETTLED && (c->closes || !is_promising(o))) {
		o->alpn_len = 0;
		settle(o, o->kind == KIND_TLS ? KIND_TLS : KIND_UNCLASSIFIED);
	}
	return 0;
}

static __always_inline bool is_reading(const struct opening *o)
{
	return o->field.phase == OPENING_FIRST || o->field.phase >= TEXT_METHOD;
}

static __always_inline bool refuse_segment(struct __sk_buff *skb, struct operation *op, struct bpf_sock *sk, struct tcp_sock *tcp,
                                           const struct endpoint *peer, const struct cursor *c)
{
	bool has_data = c->at < c->end;
	struct opening *o = bpf_sk_storage_get(&openings, sk, NULL, has_data ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
	if (!o) {
		if (has_data && (op->tally = tally_at(op->subject->slot)))
			COUNT(op->tally->unjudged[STREAM_PROTOCOL]);
		return false;
	}
	// A socket can be connected again, and a connection can be older than these programs.
	u32 first = tcp->snd_una - tcp->bytes_acked;
	if (has_data && (o->field.phase == OPENING_NEW || o->first != first))
		*o = (struct opening){.field.phase = OPENING_FIRST, .first = first, .kind = KIND_UNCLASSIFIED};
	if (o->first != first || o->field.phase == OPENING_ACCEPTED || has_passed(&o->marks, op->table) ||
	    (!has_data && !is_reading(o)) || !equip(op, STREAM_PROTOCOL))
		return false;

	struct scratch *s = op->s;
	if (is_reading(o)) {
		s->cursor = *c;
		classify(skb, s, o, c->sequence - first - 1);
		if (o->malformed)
			COUNT(op->tally->malformed[STREAM_PROTOCOL]);
	}

	bool refuse = false, tentative = is_reading(o);
	if (o->field.phase == OPENING_OLDER) {
		COUNT(op->tally->older);
	} else if (o->field.phase != OPENING_ACCEPTED &&
	           !(tentative && (o->kind == KIND_UNCLASSIFIED || (o->kind == KIND_TLS && op->table->has_alpn)))) {
		if (o->cut && op->table->has_alpn)
			COUNT(op->tally->unresolved[STREAM_PROTOCOL]);
		aim(s, peer);
		name_opening(s, o);
		o->refused = refuse = judge_protocol(s, op->subject, &o->marks, tentative, sent_by_current(sk, IPPROTO_TCP));
	}
	give_scratch(s);
	return refuse && has_data;
}

// current_exchange returns the exchange that a datagram goes on with, if there is one.
static __always_inline struct exchange *current_exchange(const struct flow_key *flow, u64 socket, u64 now)
{
	struct exchange *e = bpf_map_lookup_elem(&exchanges, flow);
	if (!e || now > e->seen + FLOW_IDLE_NS || (e->kind && e->socket != socket))
		return NULL;
	e->seen = now;
	return e;
}

// refuse_packet takes all but TCP. What has no ports, or comes from a raw socket, is no flow.
static __always_inline bool refuse_packet(struct __sk_buff *skb, struct operation *op, struct bpf_sock *sk,
                                          const struct flow_key *flow, u32 payload)
{
	struct exchange new = {bpf_ktime_get_boot_ns(), bpf_get_socket_cookie(skb), KIND_UNCLASSIFIED};
	bool is_flow = sk->type != SOCK_RAW && flow->peer.port;
	struct exchange *e = is_flow ? current_exchange(flow, new.socket, new.seen) : NULL;
	if ((e && (!e->kind || has_passed(&e->marks, op->table))) || !equip(op, STREAM_PROTOCOL))
		return false;
	if (!e && payload)
		new.kind = classify_datagram(skb, payload);

	aim(op->s, &flow->peer);
	name_kind(op->s, e ? e->kind : new.kind);
	bool refuse = judge_protocol(op->s, op->subject, e ? &e->marks : &new.marks, false, sent_by_current(sk, flow->protocol));
	give_scratch(op->s);
	// A datagram that is refused starts nothing, so the next is a first one too.
	if (!e && is_flow && !refuse)
		bpf_map_update_elem(&exchanges, flow, &new, BPF_ANY);
	return refuse;
}

SEC("cgroup_skb/egress")
int protocol_egress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = socket_of(skb);
	if (!sk || sk->state == TCP_LISTEN || has_backlog(sk))
		return PASS;
	struct operation op = {find_subject(skb, true)};
	if (!op.subject || !(op.table = table_of(op.subject, STREAM_PROTOCOL)))
		return PASS;

	struct flow_key flow = {op.subject->cgroup};
	struct cursor c = {};
	int transport = read_flow(skb, &flow, false);
	if (transport < 0)
		return PASS;
	bool has_payload = transport && find_payload(skb, &c, transport, flow.protocol);

	struct tcp_sock *tcp = bpf_skc_to_tcp_sock(sk);
	if (!tcp)
		return refuse_packet(skb, &op, sk, &flow, has_payload && flow.protocol == IPPROTO_UDP ? c.at : 0) ? DROP : PASS;
	return has_payload && (c.at < c.end || c.closes) && refuse_segment(skb, &op, sk, tcp, &flow.peer, &c) ? DROP : PASS;
}

// protocol_ingress refuses nothing. It learns which exchanges a peer has started.
SEC("cgroup_skb/ingress")
int protocol_ingress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = socket_of(skb);
	if (!sk || sk->type == SOCK_RAW || sk->protocol == IPPROTO_TCP)
		return PASS;
	const struct subject *subject = find_subject(skb, true);
	if (!subject || !subject->table[STREAM_PROTOCOL])
		return PASS;

	struct flow_key flow = {subject->cgroup};
	struct exchange new = {bpf_ktime_get_boot_ns(), bpf_get_socket_cookie(skb)};
	// A connected socket chose its peer, whose datagrams can keep an exchange alive but not start one.
	if (read_flow(skb, &flow, true) > 0 && flow.peer.port && !current_exchange(&flow, new.socket, new.seen) && sk->state != TCP_ESTABLISHED)
		bpf_map_update_elem(&exchanges, &flow, &new, BPF_ANY);
	return PASS;
}

// A closed socket goes on trying to send its data, for longer than its subject and these programs
// may last. protocol_close takes the route away from one that was refused, which holds without them.
SEC("sockops")
int protocol_close(struct bpf_sock_ops *ops)
{
	u32 op = ops->op, state = ops->args[1];
	if (op == BPF_SOCK_OPS_TCP_CONNECT_CB)
		bpf_sock_ops_cb_flags_set(ops, ops->bpf_sock_ops_cb_flags | BPF_SOCK_OPS_STATE_CB_FLAG);
	if (op != BPF_SOCK_OPS_STATE_CB || (state != TCP_FIN_WAIT1 && state != TCP_LAST_ACK))
		return PASS;

	struct bpf_sock *sk = ops->sk;
	const struct opening *o = sk ? bpf_sk_storage_get(&openings, sk, NULL, 0) : NULL;
	int no_interface = 0x7fffffff;
	if (o && o->refused)
		bpf_setsockopt(ops, SOL_SOCKET, SO_BINDTOIFINDEX, &no_interface, sizeof(no_interface));
	return PASS;
}
