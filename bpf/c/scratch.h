// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Working memory. A per-CPU buffer would not do: on a preemptible kernel another task can run
// a program on this CPU in the middle of ours, and it would change the path that we are judging.
#pragma once

#include "layout.h"

// One operation of a subject that has rules for it.
struct operation {
	const struct subject *subject;
	const struct table *table;
	struct tally *tally;
	struct scratch *s;
};

static __always_inline struct scratch *find_scratch(bool indexed)
{
	u32 first = 2 * bpf_get_smp_processor_id();

#pragma nounroll
	for (u32 i = 0; i < SCRATCH_TRIES; i++) {
		struct scratch *s = element(&scratches, first + i);
		if (s && !__sync_lock_test_and_set(&s->busy, 1)) {
			s->record.flags = 0;
			if (indexed)
				s->index = first + i;
			return s;
		}
	}
	return NULL;
}

static __always_inline struct scratch *take_scratch(void) { return find_scratch(false); }

// retype looks an indexed scratch up again. Linux 6.1 takes a map's key or value from another map,
// but not from the argument of a global function.
static __always_inline struct scratch *retype(struct scratch *s) { return s ? element(&scratches, s->index) : NULL; }

static __always_inline void give_scratch(struct scratch *s) { __sync_lock_test_and_set(&s->busy, 0); }
