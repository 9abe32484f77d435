// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Keeps a description of the latest processes, for whoever learns of a pid after its process has ended.
// It is taken at fork and exec: by the time of the tracepoint for exit, the program and its arguments are gone.

#include "process.h"
#include "scratch.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define TEXT_BYTES 1024

// A life lies over the end of a scratch's raw, its record and the start of its data.
struct life {
	char earlier[NAME_BYTES]; // the program before the last exec
	struct record record;
	char data[TEXT_BYTES + MAX_PARENTS * sizeof(struct parent)];
};
_Static_assert(__builtin_offsetof(struct scratch, data) - __builtin_offsetof(struct scratch, record) == sizeof(struct record), "padding");

MAP(lives, LRU_HASH, u32, struct life, 4096, 0);

static __always_inline struct life *life_in(struct scratch *s) { return (void *)&s->record - NAME_BYTES; }

// begin describes the current program as a task's, but for the parents.
static __always_inline struct scratch *begin(struct task_struct *task)
{
	struct scratch *s = take_scratch();
	if (!s)
		return NULL;
	struct record *r = &s->record;
	s->root = 0;
	*r = (struct record){.time = bpf_ktime_get_boot_ns()};
	identify(s, task);
	describe_running(s);
	if (r->program_len + r->args_len > TEXT_BYTES) {
		r->program_len = least(r->program_len, TEXT_BYTES);
		r->args_len = TEXT_BYTES - r->program_len;
		r->flags |= FLAG_ARGS_CUT;
	}
	life_in(s)->earlier[0] = 0;
	return s;
}

static __always_inline int finish(struct scratch *s)
{
	u32 pid = s->record.pid;
	bpf_map_update_elem(&lives, &pid, life_in(s), BPF_ANY);
	give_scratch(s);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int note_fork(u64 *context)
{
	struct task_struct *forker = (void *)context[0], *child = (void *)context[1];
	struct scratch *s = child->tgid == forker->tgid ? NULL : begin(child);
	if (!s)
		return 0;

	// The forker goes ahead of its own parents.
	struct parent *nearest = (struct parent *)(s->data + BOUND(text_len(&s->record), 2047));
	nearest->pid = visible_pid(s, forker);
	copy_comm(nearest->comm, forker->group_leader);
	s->record.args_len += sizeof(*nearest);
	describe_parents(s);
	s->record.args_len -= sizeof(*nearest);
	s->record.parents = least(s->record.parents + 1, MAX_PARENTS);
	return finish(s);
}

SEC("tp_btf/sched_process_exec")
int note_exec(u64 *context)
{
	struct scratch *s = begin(bpf_get_current_task_btf());
	if (!s)
		return 0;
	describe_parents(s);

	u32 pid = s->record.pid;
	const struct life *before = bpf_map_lookup_elem(&lives, &pid);
	if (before) {
		char *earlier = life_in(s)->earlier;
		for (int i = 0; i < NAME_WORDS; i++)
			((u64 *)earlier)[i] = ((const u64 *)before->data)[i];
		earlier[BOUND(least(before->record.program_len, NAME_BYTES - 1), NAME_BYTES - 1)] = 0;
	}
	return finish(s);
}

// note_exit brings the name and the user up to date, and adds a process that is not in the map.
SEC("tp_btf/sched_process_exit")
int note_exit(u64 *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct scratch *s = task->group_leader == task ? begin(task) : NULL;
	if (!s)
		return 0;

	u32 pid = s->record.pid;
	struct life *known = bpf_map_lookup_elem(&lives, &pid);
	if (!known) {
		describe_parents(s);
		return finish(s);
	}
	known->record.uid = s->record.uid;
	copy_comm(known->record.comm, task);
	give_scratch(s);
	return 0;
}
