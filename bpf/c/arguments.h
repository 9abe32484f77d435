// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// exec-trace: describes the program that a matching exec started, from the kernel's own copy of its arguments.
#pragma once

#include "report.h"
#include "scratch.h"
#include "subject.h"

SEC("tp_btf/sched_process_exec")
int trace_args(u64 *context)
{
	const struct subject *subject = current_subject();
	if (!subject)
		return 0;

	struct task_struct *task = bpf_get_current_task_btf();
	u64 image = image_of(task);
	const u32 *binding = bpf_map_lookup_elem(&awaited, &image);
	struct tally *tally = tally_at(subject->slot);
	if (!binding || !tally)
		return 0;
	struct repeat_key key = {.binding = *binding, .stream = STREAM_ARGS};
	bpf_map_delete_elem(&awaited, &image);

	COUNT(tally->observed[STREAM_ARGS]);
	struct scratch *s = take_scratch();
	if (!s) {
		COUNT(tally->dropped[STREAM_ARGS]);
		return 0;
	}
	s->root = tally->root;
	s->record = (struct record){.key = key};
	identify(s, task);
	describe_running(s);
	describe_parents(s);
	send(&args_ring, s, tally, STREAM_ARGS);
	give_scratch(s);
	return 0;
}
