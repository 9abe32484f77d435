// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What only some tables need done to a violation: watches, exceptions, and a finer notion of a repeat.
#pragma once

#include "match.h"
#include "process.h"

static __always_inline u64 *word_of(struct mask *mask, u32 bit) { return &mask->word[BOUND(bit / 64, MASK_WORDS - 1)]; }

static __always_inline bool overlap(const struct mask *a, const struct mask *b)
{
	u64 any = 0;
	for (int i = 0; i < MASK_WORDS; i++)
		any |= a->word[i] & b->word[i];
	return any;
}

// narrow takes out of a verdict the watches that know the operation, or ask for other flags of an
// open. It reports whether anything is left.
__noinline int narrow(struct scratch *s, u32 access)
{
	const struct table *table = s ? table_at(s->match.table) : NULL;
	if (!table)
		return true;
	u64 any = 0;
	for (int i = 0; i < MASK_WORDS; i++) {
		u64 left = s->record.violated.word[i];
		if (!left)
			continue;
		left &= ~(table->yielding.word[i] & s->found.allow.word[i]);
		for (int bit = 0; bit < ACCESS_BITS; bit++)
			left &= ~table->by_access[bit].word[i] | -BOUND(access >> bit, 1);
		any |= s->record.violated.word[i] = left;
	}
	return !!any;
}

// excuse puts an exception's bit in the place of its policy's, until it expires.
static long excuse(u32 i, struct loop *loop)
{
	struct scratch *s = loop->s;
	const struct table *table = table_at(s->match.table);
	if (!table)
		return 1;
	const struct exception *e = &table->exceptions[BOUND(i, MAX_EXCEPTIONS - 1)];
	u64 *policy = word_of(&s->record.violated, e->policy);
	if (*word_of(&s->found.allow, e->bit) >> e->bit % 64 & *policy >> e->policy % 64 & 1 && s->now < e->expires * SECOND) {
		*policy &= ~(1ULL << e->policy % 64);
		*word_of(&s->record.violated, e->bit) |= 1ULL << e->bit % 64;
	}
	return 0;
}

static __always_inline void mix(struct repeat_key *key, const struct secret *keys, u32 index, u64 word)
{
	key->identity[0] += nh(word, keys->key[PATH_WORDS + NAME_WORDS + index][0]);
	key->identity[1] += nh(word, keys->key[PATH_WORDS + NAME_WORDS + index][1]);
}

// refine applies exceptions to a record. Since its verdict can then change under one binding, that
// becomes part of its key, as does the process if a filter reads it.
__noinline int refine(struct scratch *s, u32 by_current)
{
	const struct settings *config = element(&settings, 0);
	const struct secret *keys = element(&secret, 0);
	const struct table *table = s ? table_at(s->match.table) : NULL;
	if (!config || !keys || !table)
		return 0;
	struct record *r = &s->record;

	struct loop loop = {s};
	s->now = config->booted + bpf_ktime_get_boot_ns();
	bpf_loop(table->exception_count, excuse, &loop, 0);
	for (int i = 0; i < MASK_WORDS; i++)
		mix(&r->key, keys, i, r->violated.word[i]);

	if (table->apart == APART_ALWAYS || overlap(&r->violated, &table->by_time)) {
		r->flags |= FLAG_APART;
	} else if (by_current && (table->apart == APART_BY_PROCESS || overlap(&r->violated, &table->by_process))) {
		struct task_struct *task = bpf_get_current_task_btf();
		copy_comm(r->comm, task);
		mix(&r->key, keys, MASK_WORDS, image_of(task));
		mix(&r->key, keys, MASK_WORDS + 1, r->comm[0]);
		mix(&r->key, keys, MASK_WORDS + 2, r->comm[1]);
		mix(&r->key, keys, MASK_WORDS + 3, task->cred->uid.val);
	}
	return 0;
}
