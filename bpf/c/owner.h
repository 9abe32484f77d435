// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Which process a socket's traffic belongs to: the one that bound it or its listener, or else the first
// that sends on it. Packets arrive in any task, so the answer is kept with the socket.
#pragma once

#include "packet.h"
#include "process.h"
#include "scratch.h"
#include "subject.h"

static __always_inline struct holding *holding_of(struct bpf_sock *sk)
{
	return bpf_sk_storage_get(&holdings, sk, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

// introduce stores a description of the current process, with as much of its arguments as fits.
static __always_inline void introduce(struct scratch *s)
{
	enum { ROOM = PROFILE_BYTES - MAX_PARENTS * sizeof(struct parent) };
	struct record *r = &s->record;
	r->key = (struct repeat_key){};
	r->target_len = r->args_len = r->parents = 0;
	describe_running(s);
	if (r->program_len > ROOM) {
		r->program_len = r->args_len = 0;
		r->flags |= FLAG_ARGS_CUT;
	} else if (r->program_len + r->args_len > ROOM) {
		r->args_len = ROOM - r->program_len;
		r->flags |= FLAG_ARGS_CUT;
	}
	describe_parents(s);
	bpf_map_update_elem(&profiles, &r->image, r, BPF_ANY);
}

// claim makes the current process an owner. With no working memory, it is left to a later packet.
__noinline int claim(struct owner *owner, u32 slot)
{
	const struct tally *tally = tally_at(slot);
	struct scratch *s;
	if (!owner || !tally || !(s = take_scratch()))
		return 0;
	struct task_struct *task = bpf_get_current_task_btf();
	struct record *r = &s->record;
	s->root = tally->root;
	identify(s, task);
	if (!bpf_map_lookup_elem(&profiles, &r->image))
		introduce(s);
	copy_comm(owner->comm, task->group_leader);
	owner->pid = r->pid;
	owner->uid = r->uid;
	*(volatile u64 *)&owner->image = r->image;
	give_scratch(s);
	return 0;
}

static __always_inline int claim_bound(struct bpf_sock *sk)
{
	const struct subject *subject = find_subject(NULL, false);
	struct holding *holding = subject ? holding_of(sk) : NULL;
	if (holding)
		claim(&holding->owner, subject->slot);
	return PASS;
}

SEC("cgroup/post_bind4") int bound4(struct bpf_sock *sk) { return claim_bound(sk); }
SEC("cgroup/post_bind6") int bound6(struct bpf_sock *sk) { return claim_bound(sk); }
