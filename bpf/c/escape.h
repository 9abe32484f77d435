// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Follows processes across the edge of a subject's cgroup. One that leaves, and so leaves the rules,
// is counted. One that is put in from outside is the container runtime's.
#pragma once

#include "runtime.h"
#include "subject.h"

// moved notes where a task is now, given the subject that it was in, or 0.
static __always_inline void moved(struct task_struct *task, u64 from, const struct subject *to)
{
	if (from && (!to || to->cgroup != from)) {
		const struct subject *left = bpf_map_lookup_elem(&subjects, &from);
		struct tally *tally;
		if (left && (tally = tally_at(left->slot)))
			COUNT(tally->escapes);
	}
	if (!to) {
		bpf_task_storage_delete(&members, task);
		return;
	}
	u64 *member = bpf_task_storage_get(&members, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (member)
		*member = to->cgroup;
}

// clone3 can start a child in any cgroup, with no move.
SEC("tp_btf/sched_process_fork")
int watch_fork(u64 *context)
{
	struct task_struct *parent = (struct task_struct *)context[0], *child = (struct task_struct *)context[1];
	const struct subject *own = inner(current_subject());
	if (parent->cgroups->dfl_cgrp == child->cgroups->dfl_cgrp) {
		if (!own)
			return 0;
		moved(child, 0, own);
		if (child == child->group_leader && is_runtime(own, parent))
			mark_runtime(own, child);
	} else {
		const struct subject *to = subject_of(child);
		moved(child, own ? own->cgroup : 0, to);
		if (!own)
			mark_runtime(to, child);
	}
	return 0;
}

// A process that was in the cgroup before it was armed has no mark until it runs a program.
SEC("tp_btf/sched_process_exec")
int watch_exec(u64 *context)
{
	struct task_struct *task = (struct task_struct *)context[0];
	const struct subject *own = inner(current_subject());
	if (!own)
		return 0;
	moved(task, 0, own);
	if (has_entered(own, task))
		bpf_task_storage_delete(&runtimes, task);
	return 0;
}

// The tracepoint fires after the move, so only the task's mark tells where it came from.
SEC("tp_btf/cgroup_attach_task")
int watch_move(u64 *context)
{
	struct task_struct *task = (struct task_struct *)context[2];
	u64 *member = bpf_task_storage_get(&members, task, NULL, 0);
	u64 from = member ? *member : 0;
	const struct subject *to = subject_of(task);
	moved(task, from, to);
	if (!from && !inner(current_subject()))
		mark_runtime(to, task);
	return 0;
}
