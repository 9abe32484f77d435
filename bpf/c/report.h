// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reports an operation that violates a policy. Each one is observed, and then is a record in a
// ring, a repeat of one that was, or a drop.
#pragma once

#include "process.h"

#define RING_RESERVE 32768 // what each subject may still send, for each turn of a ring that is nearly full

// count_repeat reports whether the operation has been sent before, and counts it if so.
static __always_inline bool count_repeat(const struct repeat_key *key)
{
	u64 *count = bpf_map_lookup_elem(&repeats, key);
	if (count)
		COUNT(*count);
	return count;
}

// admit keeps the last quarter of a ring for subjects that have sent little, so a noisy one loses only its own.
static __always_inline bool admit(void *ring, struct tally *tally, enum stream stream, u32 size)
{
	if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) < bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 4 * 3)
		return true;
	if (bpf_ringbuf_query(ring, BPF_RB_CONS_POS) >= tally->window_end[stream]) {
		tally->window_end[stream] = bpf_ringbuf_query(ring, BPF_RB_PROD_POS);
		tally->window_bytes[stream] = 0;
	}
	return __sync_add_and_fetch(&tally->window_bytes[stream], size) <= RING_RESERVE;
}

static __always_inline void clear_description(struct record *r)
{
	r->program_len = r->args_len = r->parents = 0;
}

// send puts the record in the ring, or counts a drop.
static __always_inline bool send(void *ring, struct scratch *s, struct tally *tally, enum stream stream)
{
	struct record *r = &s->record;
	u32 size = sizeof(*r) + text_len(r) + r->parents * sizeof(struct parent);
	r->time = bpf_ktime_get_boot_ns();
	if (admit(ring, tally, stream, size) && !bpf_ringbuf_output(ring, r, BOUND(size, 16383), 0))
		return true;
	COUNT(tally->dropped[stream]);
	return false;
}

// send_first sends an operation that has not been seen before, and arranges for its repeats to be counted.
// It reports whether the ring had room.
static __always_inline bool send_first(void *ring, struct scratch *s, const struct subject *subject,
                                       struct tally *tally, enum stream stream, bool by_current)
{
	struct record *r = &s->record;
	clear_description(r);
	r->image = r->pid = r->uid = r->comm[0] = r->comm[1] = 0;
	if (by_current) {
		identify(s, bpf_get_current_task_btf());
		// In a backlog, a process is described once: the reader remembers it.
		if (s->described != r->image + stream || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) < RING_RESERVE) {
			describe_running(s);
			describe_parents(s);
		}
	}

	if (tally->repeats_binding != subject->binding) {
		tally->repeats_binding = subject->binding;
		tally->repeats_used = 0;
	}
	if (!subject->canary && !(r->flags & FLAG_APART) && tally->repeats_used < REPEAT_BUDGET)
		r->flags |= FLAG_COUNTED;
	if (!send(ring, s, tally, stream))
		return false;

	s->described = r->image + stream;
	if (r->flags & FLAG_COUNTED) {
		// The entry comes after the record, so no count is ever without its target. If the
		// map is full, the operation just keeps crossing the ring.
		u64 none = 0;
		COUNT(tally->repeats_used);
		bpf_map_update_elem(&repeats, &r->key, &none, BPF_NOEXIST);
	}
	return true;
}
