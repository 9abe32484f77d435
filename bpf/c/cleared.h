// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Remembers the IPv4 peers that no rule of a cgroup's subject objects to, so that their packets need
// neither the subject nor the trie.
//
// A slot is one word, so it cannot be torn: the cgroup times the salt, plus the peer. Two peers of one
// cgroup never collide, and those of two do with a chance of about 2^-60. User space draws a new salt
// after every change to the subjects or their rules, and at each audit.
#pragma once

#include "packet.h"

#define ANY_PORT 0x10000

// seed_of must be called before the subject is looked for, so that a change meanwhile voids what is stored.
static __always_inline u64 seed_of(u64 cgroup)
{
	const struct settings *config = element(&settings, 0);
	return config ? cgroup * (*(const volatile u64 *)&config->salt | 1) : 0;
}

static __always_inline u64 tag_of(u64 seed, u32 address, u32 port) { return seed + ((u64)port << 32 | address); }

static __always_inline volatile u64 *slot_of(u64 tag)
{
	return element(&cleared, tag * 0x9e3779b97f4a7c15 >> (64 - CLEARED_BITS));
}

static __always_inline bool has_tag(u64 tag)
{
	volatile u64 *slot = slot_of(tag);
	return slot && *slot == tag;
}

static __always_inline bool is_cleared(u64 seed, u32 address, u16 port)
{
	return has_tag(tag_of(seed, address, ANY_PORT)) || has_tag(tag_of(seed, address, port));
}

static __always_inline bool is_packet_cleared(struct __sk_buff *skb, u64 seed, bool inbound)
{
	const struct plain *p = plain_packet(skb);
	return p && is_cleared(seed, p->addresses[!inbound], bpf_ntohs(p->ports[!inbound]));
}

static __always_inline void clear(u64 seed, const struct table *table, const struct endpoint *peer)
{
	u64 tag = tag_of(seed, peer->address[0], table->has_ports ? peer->port : ANY_PORT);
	volatile u64 *slot = slot_of(tag);
	if (slot && peer->family == 4)
		*slot = tag;
}
