// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// network-flows. It counts what each subject exchanges with each peer, and refuses nothing. Counts go to
// one of two halves. User space turns to the other, waits for running programs, and only then takes them.
#pragma once

#include "ingress.h"
#include "owner.h"

#define METER_RESERVE 64 // how many counts each subject may still begin once the map is nearly full

// label_of gives the hash of the name that a subject was last given an address for, or 0. It copies
// the name, since a flow outlasts the TTL.
__noinline u64 label_of(const struct count_key *count)
{
	if (!count)
		return 0;
	struct lesson_key key = {count->cgroup, .family = count->peer.family};
	__builtin_memcpy(key.address, count->peer.address, sizeof(key.address));
	const struct lesson *latest = NULL;

#pragma nounroll
	for (u32 slot = 0; slot < NAME_SLOTS; slot++) {
		key.slot = slot;
		const struct lesson *lesson = bpf_map_lookup_elem(&lessons, &key);
		if (!lesson)
			break;
		if (!latest || lesson->learned > latest->learned)
			latest = lesson;
	}
	if (!latest)
		return 0;
	struct label_key label = {count->cgroup, latest->name.hash};
	if (!bpf_map_lookup_elem(&labels, &label))
		bpf_map_update_elem(&labels, &label, &latest->name, BPF_NOEXIST);
	return label.name;
}

// follow_stream fills in the key of a TCP segment, and reports whether its connection is new. It goes
// by the socket's peer, which is the same in both directions whatever NAT does to the packets.
static __always_inline bool follow_stream(struct count_key *key, struct talk *talk, struct bpf_sock *sk)
{
	bool fresh = false;
	if (sk->state == TCP_LISTEN) { // what it accepts starts as a copy of this
		talk->inbound = true;
		talk->tag = talk->name = 0;
	} else if (sk->dst_port) {
		u32 *address = key->peer.address;
		address[0] = sk->dst_ip4;
		barrier(); // or the compiler computes which field to read, which the verifier does not allow
		if (key->peer.family == 6) {
			address[0] = sk->dst_ip6[0];
			address[1] = sk->dst_ip6[1];
			address[2] = sk->dst_ip6[2];
			address[3] = sk->dst_ip6[3];
		}
		key->peer.port = bpf_ntohs(sk->dst_port);

		// A socket can be connected a second time.
		u64 tag = (u64)(address[0] ^ address[1] ^ address[2] ^ address[3]) << 32 | key->peer.port;
		if (talk->tag != tag) {
			talk->inbound = sk->state != TCP_SYN_SENT && (talk->inbound || has_backlog(sk));
			talk->name = talk->inbound ? 0 : label_of(key);
			fresh = __sync_lock_test_and_set(&talk->tag, tag) != tag;
		}
	}
	key->inbound = talk->inbound;
	key->name = talk->name;
	return fresh;
}

// follow_exchange does the same for any other packet. The side that sends first starts an exchange, but
// a client's answer may come from another address than it asked, after NAT or a broadcast.
static __always_inline bool follow_exchange(struct count_key *key, struct talk *own, struct __sk_buff *skb,
                                            struct bpf_sock *sk, bool received)
{
	struct origin_key pair = {bpf_get_socket_cookie(skb), key->peer};
	u64 now = bpf_ktime_get_boot_ns();
	struct talk *known = bpf_map_lookup_elem(&talks, &pair);
	if (known && now < known->seen + FLOW_IDLE_NS) {
		known->seen = now;
		key->inbound = known->inbound;
		key->name = known->name;
		return false;
	}

	bool answer = received && ((sk->type == SOCK_DGRAM && sk->state == TCP_ESTABLISHED) || (own->seen && sk->src_port >= FIRST_EPHEMERAL));
	if (!received)
		own->seen = now;
	key->inbound = received && !answer;
	key->name = key->inbound ? 0 : label_of(key);
	struct talk talk = {.seen = now, .name = key->name, .inbound = key->inbound};
	bpf_map_update_elem(&talks, &pair, &talk, BPF_ANY);
	return !answer;
}

// begin_count adds an entry if the subject has room for one. The last quarter of the map is kept for
// subjects that have few, so a noisy one loses only its own.
__noinline int begin_count(const struct count_key *given, const struct owner *owner, u32 slot)
{
	if (!given)
		return 0;
	const struct count_key copy = *given, *key = &copy; // Linux 6.1 takes no key from an argument
	struct meter *meter = element(&meters, 2 * slot + key->half);
	u64 *all = element(&turn, TURN_USED + key->half);
	if (!meter || !all || meter->used >= (*all < COUNT_SLOTS / 4 * 3 ? COUNT_BUDGET : METER_RESERVE))
		return 0;

	struct count count = {.first = bpf_ktime_get_boot_ns()};
	if (owner)
		count.owner = *owner;
	if (bpf_map_update_elem(&counts, key, &count, BPF_NOEXIST))
		return 0;
	COUNT(meter->used);
	COUNT(*all);

	// A lookup keeps each from being evicted.
	struct label_key label = {key->cgroup, key->name};
	bpf_map_lookup_elem(&labels, &label);
	bpf_map_lookup_elem(&profiles, &count.owner.image);
	return 0;
}

// owner_of gives NULL if there is none yet. A listener that is older than the programs has no owner, so
// what arrives on its connections goes to the process that last answered one.
static __always_inline const struct owner *owner_of(struct holding *holding, const struct count_key *key, u32 slot, bool by_current)
{
	struct owner *owner = &holding->owner;
	if (owner->image)
		return owner;
	struct port_key port = {key->cgroup, key->peer.port};
	bool accepted = key->inbound && key->protocol == IPPROTO_TCP;
	if (!by_current)
		return accepted ? bpf_map_lookup_elem(&servers, &port) : NULL;
	claim(owner, slot);
	if (accepted)
		bpf_map_update_elem(&servers, &port, owner, BPF_ANY);
	return owner;
}

// read_packet fills in a key's peer and protocol. It returns the size of the payload, or -1.
__noinline int read_packet(struct __sk_buff *skb, struct count_key *key, u32 received)
{
	struct flow_key flow = {};
	struct cursor c = {};
	int transport = read_flow(skb, &flow, received);
	if (!key || transport < 0)
		return -1;
	key->peer = flow.peer;
	key->protocol = flow.protocol;
	return transport && find_payload(skb, &c, transport, flow.protocol) ? c.end - c.begin : skb->len - least(transport, skb->len);
}

static __always_inline void count_packet(struct __sk_buff *skb, bool received)
{
	const struct subject *subject = find_subject(skb, true);
	struct bpf_sock *sk = socket_of(skb);
	const u64 *half = element(&turn, TURN_HALF);
	if (!subject || !sk || !half)
		return;
	struct count_key key = {subject->cgroup, .half = *(const volatile u64 *)half & 1};
	int payload = read_packet(skb, &key, received);
	if (payload < 0)
		return;

	struct count *count = NULL;
	struct holding *holding = holding_of(sk);
	bool fresh = false;
	if (holding) {
		fresh = sk->type == SOCK_STREAM && key.protocol == IPPROTO_TCP ? follow_stream(&key, &holding->talk, sk)
		                                                               : follow_exchange(&key, &holding->talk, skb, sk, received);
		if (key.inbound)
			key.peer.port = key.peer.port && sk->type != SOCK_RAW ? sk->src_port : 0;
		// A listener answers a SYN in any task, whoever has it locked.
		bool by_current = !received && sk->state != TCP_LISTEN && sent_by_current(sk, key.protocol);
		const struct owner *owner = owner_of(holding, &key, subject->slot, by_current);
		key.image = owner ? owner->image : 0;
		if (!(count = bpf_map_lookup_elem(&counts, &key))) {
			begin_count(&key, owner, subject->slot);
			count = bpf_map_lookup_elem(&counts, &key);
		}
	}

	u64 packets = skb->gso_segs ?: 1;
	if (!count) {
		struct meter *meter = element(&meters, 2 * subject->slot + key.half);
		if (meter)
			__sync_fetch_and_add(&meter->lost, packets);
		return;
	}
	if (fresh)
		COUNT(count->connections);
	__sync_fetch_and_add(&count->packets[received], packets);
	__sync_fetch_and_add(&count->bytes[received], payload);
	count->last = bpf_ktime_get_boot_ns();
}

SEC("cgroup_skb/egress")
int count_sent(struct __sk_buff *skb)
{
	count_packet(skb, false);
	return PASS;
}

SEC("cgroup_skb/ingress")
int count_received(struct __sk_buff *skb)
{
	count_packet(skb, true);
	return PASS;
}
