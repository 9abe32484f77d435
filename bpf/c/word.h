// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What syscall, capability and ingress share: an operation that is one number, which is never refused.
#pragma once

#include "target.h"

// report_word reports an operation to the watches that ask for it.
static __always_inline void report_word(void *ring, struct operation *op, enum stream stream, const struct word *word)
{
	if (!equip(op, stream))
		return;
	struct scratch *s = op->s;
	struct record *r = &s->record;
	bool by_current = stream != STREAM_INGRESS;

	s->found = (struct rule){};
	find_rule(s, word->number, 0, FORM_EXACT);
	if (verdict(&r->violated, op->table, &s->found) && narrow(s, 0)) {
		*(struct word *)s->data = *word;
		r->target_len = sizeof(*word);
		r->key = (struct repeat_key){{word->number, word->command}, op->subject->binding, .stream = stream};
		// An arrival has no process, and its peer's address takes that place.
		if (!by_current && overlap(&r->violated, &op->table->by_process)) {
			__builtin_memcpy(r->key.identity, word->peer.address, sizeof(r->key.identity));
			r->key.detail = word->number;
			r->key.family = word->peer.family | (word->number >> 16) << 3;
		}
		if (op->table->refined)
			refine(s, by_current);
		report(ring, op, stream, by_current);
	}
	give_scratch(s);
}
