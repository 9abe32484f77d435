// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// egress-observe. connect and sendmsg are judged at the syscall, for an immediate error; packets are
// judged too, for connections that were open before the rules and for sockets that have no such hook.
#pragma once

#include "cleared.h"
#include "names.h"

// may_violate gathers the rules for a peer's address. Only a peer that it is true of needs weighing.
static __always_inline bool may_violate(struct rule *found, const struct subject *subject, const struct table *table,
                                        const struct endpoint *peer, u64 seed)
{
	struct address_key key = {64 + (peer->family == 4 ? 32 : 128), subject->table[STREAM_NETWORK], *peer};
	struct mask violated;
	*found = (struct rule){};
	find_address(found, table, &key);
	if (verdict(&violated, table, found) || learns(table))
		return true;
	clear(seed, table, peer);
	return false;
}

// is_answer reports whether the peer started the flow. Only flows that may violate a rule are tracked.
static __always_inline bool is_answer(const struct flow_key *key, bool expires)
{
	const struct flow *flow = bpf_map_lookup_elem(&flows, key);
	return flow && flow->inbound && (!expires || bpf_ktime_get_boot_ns() - flow->seen < FLOW_IDLE_NS);
}

// track notes a packet of a flow. The side that sent the first one started it, until it falls idle.
static __always_inline void track(const struct flow_key *key, bool inbound)
{
	struct flow now = {bpf_ktime_get_boot_ns(), inbound}, *flow = bpf_map_lookup_elem(&flows, key);
	if (flow && now.seen - flow->seen < FLOW_IDLE_NS)
		flow->seen = now.seen;
	else
		bpf_map_update_elem(&flows, key, &now, BPF_ANY);
}

// first_report marks a socket as reported under a table, and tells whether it was not before.
static __always_inline bool first_report(struct bpf_sock *sk, const struct table *table)
{
	u32 *generation = bpf_sk_storage_get(&reported, sk, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!generation)
		return true;
	bool first = *generation != table->generation;
	*generation = table->generation;
	return first;
}

// weigh reports whether a peer violates a policy, given its names too, and if so prepares its record.
// A flow that starts has none of the names that its socket held before.
static __always_inline bool weigh(struct operation *op, const struct endpoint *peer, struct bpf_sock *sk, u64 socket,
                                  bool starts, bool by_current)
{
	struct scratch *s = op->s;
	aim(s, peer);
	if (learns(op->table))
		add_names(s, op->subject, sk, socket, starts);
	return violates(op, STREAM_NETWORK, by_current);
}

// unweighed is the answer for a peer that there is no scratch to weigh in: that of its address alone.
static __always_inline int unweighed(const struct table *table, const struct rule *found)
{
	struct mask violated;
	return verdict(&violated, table, found) && enforced(&violated, table) ? DROP : PASS;
}

static __always_inline int judge_call(struct bpf_sock_addr *call, struct flow_key *flow)
{
	// What is addressed to nobody goes to loopback. If the socket is bound, it goes to that address
	// instead, and is judged again as a packet.
	u32 *address = flow->peer.address;
	if (!(address[0] | address[1] | address[2] | address[3])) {
		if (flow->peer.family == 4)
			address[0] = bpf_htonl(0x7f000001);
		else
			address[3] = bpf_htonl(1);
	}
	flow->protocol = call->protocol;
	if (has_ports(flow->protocol))
		flow->peer.port = bpf_ntohs(call->user_port);

	u64 seed = seed_of(bpf_get_current_cgroup_id());
	if (flow->peer.family == 4 && is_cleared(seed, address[0], flow->peer.port))
		return PASS;
	const struct subject *subject = find_subject(NULL, false);
	const struct table *table;
	struct rule found;
	if (!subject || !(table = table_of(subject, STREAM_NETWORK)) || !may_violate(&found, subject, table, &flow->peer, seed))
		return PASS;
	struct bpf_sock *sk = call->sk;
	flow->cgroup = subject->cgroup;
	flow->local_port = sk->src_port;
	if (sk->type != SOCK_STREAM && is_answer(flow, true))
		return PASS;

	struct operation op = {subject, table};
	if (!equip(&op, STREAM_NETWORK))
		return unweighed(table, &found);
	op.s->found = found;
	bool refuse = false;
	if (weigh(&op, &flow->peer, sk, with_names ? bpf_get_socket_cookie(call) : 0, true, true)) {
		refuse = op.s->record.flags & FLAG_REFUSED;
		// An IPv6 socket that is connected to an IPv4 peer comes here for every send.
		if (refuse || first_report(sk, table) || sk->state != TCP_ESTABLISHED || flow->peer.family != 4 ||
		    sk->dst_ip4 != address[0] || bpf_ntohs(sk->dst_port) != flow->peer.port)
			report(&network_ring, &op, STREAM_NETWORK, true);
	}
	give_scratch(op.s);
	return refuse ? DROP : PASS;
}

static __always_inline int judge_call4(struct bpf_sock_addr *call)
{
	struct flow_key flow = {.peer = {.family = 4, .address = {call->user_ip4}}};
	return judge_call(call, &flow);
}

static __always_inline int judge_call6(struct bpf_sock_addr *call)
{
	struct flow_key flow = {.peer = {.family = 6, .address = {call->user_ip6[0], call->user_ip6[1], call->user_ip6[2], call->user_ip6[3]}}};
	u32 *address = flow.peer.address;
	if (!address[0] && !address[1] && address[2] == bpf_htonl(0xffff))
		flow.peer = (struct endpoint){.family = 4, .address = {address[3]}};
	return judge_call(call, &flow);
}

SEC("cgroup/connect4") int connect4(struct bpf_sock_addr *call) { return judge_call4(call); }
SEC("cgroup/connect6") int connect6(struct bpf_sock_addr *call) { return judge_call6(call); }
SEC("cgroup/sendmsg4") int sendmsg4(struct bpf_sock_addr *call) { return judge_call4(call); }
SEC("cgroup/sendmsg6") int sendmsg6(struct bpf_sock_addr *call) { return judge_call6(call); }

SEC("cgroup_skb/egress")
int egress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = socket_of(skb);
	if (!sk)
		return PASS;
	u32 type = sk->type;
	if (type == SOCK_STREAM && (sk->state == TCP_LISTEN || has_backlog(sk)))
		return PASS;
	u64 seed = seed_of(bpf_skb_cgroup_id(skb));
	if (is_packet_cleared(skb, seed, false))
		return PASS;

	const struct subject *subject = find_subject(skb, true);
	const struct table *table;
	if (!subject || !(table = table_of(subject, STREAM_NETWORK)))
		return PASS;

	struct flow_key flow = {subject->cgroup};
	struct rule found;
	if (read_flow(skb, &flow, false) < 0 || !may_violate(&found, subject, table, &flow.peer, seed))
		return PASS;
	bool is_flow = type != SOCK_RAW && flow.peer.port;
	if (is_flow && is_answer(&flow, type != SOCK_STREAM))
		return PASS;

	struct operation op = {subject, table};
	if (!equip(&op, STREAM_NETWORK))
		return unweighed(table, &found);
	op.s->found = found;
	bool by_current = sent_by_current(sk, flow.protocol);
	bool violated = weigh(&op, &flow.peer, sk, with_names ? bpf_get_socket_cookie(skb) : 0, false, by_current);
	bool refuse = op.s->record.flags & FLAG_REFUSED;
	if (is_flow && !refuse && type != SOCK_STREAM && (violated || sk->state != TCP_ESTABLISHED))
		track(&flow, false);

	// A flow is one operation; anything else is one a packet.
	if (violated && (!is_flow || first_report(sk, table)))
		report(&network_ring, &op, STREAM_NETWORK, by_current);
	give_scratch(op.s);
	return refuse ? DROP : PASS;
}

// ingress refuses nothing. It learns which peers have started a flow, and so may be answered.
SEC("cgroup_skb/ingress")
int ingress(struct __sk_buff *skb)
{
	struct bpf_sock *sk = socket_of(skb);
	if (!sk)
		return PASS;
	u32 type = sk->type, state = sk->state;
	if (type == SOCK_RAW || (type == SOCK_STREAM && (state != TCP_LISTEN || has_backlog(sk))))
		return PASS;
	u64 seed = seed_of(bpf_skb_cgroup_id(skb));
	if (is_packet_cleared(skb, seed, true))
		return PASS;

	const struct subject *subject = find_subject(skb, true);
	const struct table *table;
	if (!subject || !(table = table_of(subject, STREAM_NETWORK)))
		return PASS;

	struct flow_key flow = {subject->cgroup};
	struct rule found;
	if (read_flow(skb, &flow, true) < 0 || !flow.peer.port)
		return PASS;

	// A connected socket chose its peer, whose datagrams can keep a flow alive but not start one.
	if (state == TCP_ESTABLISHED ? is_answer(&flow, false) : may_violate(&found, subject, table, &flow.peer, seed))
		track(&flow, true);
	return PASS;
}
