// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The names that an address has: those that the subject was given it for, until their TTLs end, and
// those that an open flow holds. Names are kept, not verdicts, so they outlive a change of rules.
#pragma once

#include "packet.h"
#include "target.h"

// False if no rule will ever have a domain. The verifier then skips all that is here.
const volatile bool with_names = true;

static __always_inline bool learns(const struct table *table) { return with_names && table->learns; }

// consider adds a name's rules. The target gets a name that is denied, or else the one of highest rank.
__noinline int consider(struct scratch *s, const struct name *name, u64 rank)
{
	if (!with_names || !s || !name)
		return 0;
	s->name = *name;
	find_name(s, s->match.table, s->named.port);
	rank |= (u64)s->named.denied << 63;
	if (rank > s->named.rank) {
		s->named.rank = rank;
		target_of(s)->name = s->name;
	}
	return 0;
}

struct naming { struct scratch *s; struct origin *origin; };

static long consider_held(u32 i, struct naming *n)
{
	// The name that a flow was opened by goes before any that its address has gained since.
	consider(n->s, &n->origin->names[BOUND(i, HELD_NAMES - 1)], (1ULL << 62) - i);
	return 0;
}

static long consider_learned(u32 i, struct naming *n)
{
	struct scratch *s = n->s;
	struct origin *origin = n->origin;
	s->lesson.key.slot = i;
	const struct lesson *lesson = bpf_map_lookup_elem(&lessons, &s->lesson.key);
	if (!lesson)
		return 1;
	if (lesson->expires <= s->now)
		return 0;
	for (int held = 0; held < HELD_NAMES; held++)
		if (held < origin->count && origin->names[held].hash == lesson->name.hash)
			return 0;

	consider(s, &lesson->name, lesson->learned);
	u32 count = origin->count;
	if (s->named.adds && count < HELD_NAMES) {
		origin->names[BOUND(count, HELD_NAMES - 1)] = s->name;
		origin->count = count + 1;
	}
	return 0;
}

// consider_all goes through the target's names, and has the flow hold each that matters to a rule.
__noinline int consider_all(struct scratch *s, struct origin *origin, u64 cgroup)
{
	if (!with_names || !(s = retype(s)) || !origin)
		return 0;
	const struct endpoint *peer = &target_of(s)->peer;
	s->lesson.key = (struct lesson_key){cgroup, .family = peer->family};
	__builtin_memcpy(s->lesson.key.address, peer->address, sizeof(peer->address));
	s->named.port = peer->port;
	s->named.rank = 0;
	origin->seen = s->now;
	origin->peer = *peer;

	struct naming naming = {s, origin};
	bpf_loop(least(origin->count, HELD_NAMES), consider_held, &naming, 0);
	bpf_loop(NAME_SLOTS, consider_learned, &naming, 0);
	return 0;
}

static __always_inline bool is_same(const struct endpoint *a, const struct endpoint *b)
{
	return !((a->port ^ b->port) | (a->family ^ b->family) | (a->address[0] ^ b->address[0]) | (a->address[1] ^ b->address[1]) |
	         (a->address[2] ^ b->address[2]) | (a->address[3] ^ b->address[3]));
}

// add_names adds to s->found the rules for all names of the target's peer.
static __always_inline void add_names(struct scratch *s, const struct subject *subject, struct bpf_sock *sk, u64 socket, bool starts)
{
	struct origin_key key = {socket, target_of(s)->peer};
	bool stream = sk->type == SOCK_STREAM;
	struct origin *origin = stream ? bpf_sk_storage_get(&tcp_origins, sk, NULL, 0) : bpf_map_lookup_elem(&udp_origins, &key);

	s->now = bpf_ktime_get_boot_ns();
	if (origin) {
		if (stream ? starts || !is_same(&origin->peer, &key.peer) : s->now > origin->seen + FLOW_IDLE_NS)
			origin->count = 0;
		consider_all(s, origin, subject->cgroup);
		return;
	}

	s->origin.count = 0;
	consider_all(s, &s->origin, subject->cgroup);
	if (s->origin.count && stream)
		bpf_sk_storage_get(&tcp_origins, sk, &s->origin, BPF_LOCAL_STORAGE_GET_F_CREATE);
	else if (s->origin.count && key.peer.port) // a ping is no flow, and so outlives no TTL
		bpf_map_update_elem(&udp_origins, &key, &s->origin, BPF_ANY);
}
