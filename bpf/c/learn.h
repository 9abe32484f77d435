// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Stores a name for an address. The map evicts nothing by itself and each subject has a budget in
// it, so one subject's lookups never cost another a name. User space removes what has expired.
#pragma once

#include "target.h"

#define TTL_GRACE 2 // seconds, so that an answer with a TTL of 0 can still be used
#define MAX_TTL 86400
#define LEARN_TRIES 3

// What a slot is worth to the name that is looking for one. The least is taken.
enum worth { WORTH_OWN, WORTH_EXPIRED, WORTH_FREE, WORTH_NO_RULE, WORTH_SAME_RULE, WORTH_RULE, WORTH_NO_SLOT };

struct learning { struct scratch *s; u64 room; };

static long appraise(u32 i, struct learning *l)
{
	struct scratch *s = l->s;
	const struct lesson *new = &s->lesson.value;
	s->lesson.key.slot = i;
	const struct lesson *old = bpf_map_lookup_elem(&lessons, &s->lesson.key);
	u64 expires = old ? old->expires : 0;
	u32 worth = !old                               ? (l->room ? WORTH_FREE : WORTH_NO_SLOT)
	            : old->name.hash == new->name.hash ? WORTH_OWN
	            : expires <= s->now                ? WORTH_EXPIRED
	            : !old->rule                       ? WORTH_NO_RULE
	            : old->rule == new->rule           ? WORTH_SAME_RULE
	                                               : WORTH_RULE;
	if (worth < s->lesson.worth || (worth == s->lesson.worth && expires < s->lesson.seen)) {
		s->lesson.worth = worth;
		s->lesson.slot = i;
		s->lesson.seen = expires;
	}
	return !old || worth == WORTH_OWN;
}

// take_slot reports whether that is the end of it: otherwise another CPU took the slot first, or the map is full.
__noinline int take_slot(struct scratch *s, struct tally *tally, u64 room)
{
	if (!(s = retype(s)) || !tally)
		return true;
	struct lesson *new = &s->lesson.value;
	struct learning learning = {s, room};
	s->lesson.worth = WORTH_NO_SLOT;
	s->lesson.seen = 0;
	bpf_loop(NAME_SLOTS, appraise, &learning, 0);
	s->lesson.key.slot = s->lesson.slot;

	u32 worth = s->lesson.worth;
	if (worth == WORTH_NO_SLOT || (!new->rule && worth > WORTH_NO_RULE))
		return false;
	if (worth == WORTH_FREE) {
		if (bpf_map_update_elem(&lessons, &s->lesson.key, new, BPF_NOEXIST))
			return false;
		COUNT(tally->learned);
		return true;
	}

	// Some process may still be going by the earlier answer.
	if ((worth == WORTH_OWN || worth == WORTH_SAME_RULE) && s->lesson.seen > new->expires)
		new->expires = s->lesson.seen;
	struct lesson *old = bpf_map_lookup_elem(&lessons, &s->lesson.key);
	if (!old || __sync_val_compare_and_swap(&old->expires, s->lesson.seen, s->lesson.seen + 1) != s->lesson.seen)
		return false;
	if (worth == WORTH_RULE)
		COUNT(tally->unlearned);
	return !bpf_map_update_elem(&lessons, &s->lesson.key, new, BPF_ANY);
}

// learn gives s->name to the address in s->lesson.key.
__noinline int learn(struct scratch *s, const struct subject *subject, u32 ttl)
{
	if (!s || !subject)
		return 0;
	struct tally *tally = tally_at(subject->slot);
	const u64 *gone = element(&forgotten, subject->slot);
	if (!tally || !gone)
		return 0;

	find_name(s, subject->table[STREAM_NETWORK], 0);
	struct lesson *new = &s->lesson.value;
	s->lesson.key.cgroup = subject->cgroup;
	new->learned = s->now = bpf_ktime_get_boot_ns();
	new->expires = s->now + (least(ttl, MAX_TTL) + TTL_GRACE) * SECOND;
	new->rule = s->named.rule;
	new->name = s->name;

	// Every subject may be remembering names, and together they must leave room for those of rules.
	const struct table *table = table_of(subject, STREAM_NETWORK);
	u64 room = tally->learned - *gone < (new->rule ? LEARN_BUDGET : table && table->learns ? LEARN_BUDGET / 2 : LEARN_BUDGET / 8);
#pragma nounroll
	for (int i = 0; i < LEARN_TRIES; i++)
		if (take_slot(s, tally, room))
			return 0;
	if (new->rule)
		COUNT(tally->unlearned);
	return 0;
}
