// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Finds the subject that a task or a packet belongs to: the innermost armed cgroup at or above its own.
#pragma once

#include "layout.h"

#define SUBJECT_DEPTH 32 // a subject's cgroup is less deep than this; what is below it may be any depth

// search starts at own: the cgroup of the packet's socket if packet is set, and otherwise of the current task.
static __always_inline const struct subject *search(u64 own, struct __sk_buff *skb, bool packet)
{
	const struct settings *config = element(&settings, 0);
	u64 *memo = element(&outside, own % OUTSIDE_SLOTS);
	if (!config || !memo)
		return NULL;

	// The salt is read before the search, so a subject that arrives meanwhile voids what is stored below.
	u64 absent = own ^ *(const volatile u64 *)&config->salt, known = *(volatile u64 *)memo;
	if (known == absent)
		return NULL;

	u64 first = known == ~absent ? config->host : own;
	const struct subject *found = bpf_map_lookup_elem(&subjects, &first);
	if (found && found->role != ROLE_HOLE)
		return found;

#pragma nounroll
	for (int level = SUBJECT_DEPTH - 1; !found && level >= 0; level--) {
		u64 id = packet ? bpf_skb_ancestor_cgroup_id(skb, level) : bpf_get_current_ancestor_cgroup_id(level);
		if (id)
			found = bpf_map_lookup_elem(&subjects, &id);
	}
	if (!found || found->role == ROLE_HOLE) {
		*memo = absent;
		return NULL;
	}
	if (found->role == ROLE_HOST)
		*memo = ~absent;
	return found;
}

// current_subject is for programs that are attached once for the whole kernel.
static __always_inline const struct subject *current_subject(void)
{
	return search(bpf_get_current_task_btf()->cgroups->dfl_cgrp->kn->id, NULL, false); // in half the time of the helper
}

// as_hooked keeps the programs on a cgroup to their own subject. Those on the host's cgroup also run
// for every container, which has its own.
static __always_inline const struct subject *as_hooked(const struct subject *subject)
{
	if (!subject)
		return NULL;
	const u64 *on_host = bpf_get_local_storage(&top, 0);
	return *on_host == (subject->role == ROLE_HOST) ? subject : NULL;
}

// is_kernels reports whether a packet is one that the kernel makes by itself, such as a reset or a
// neighbour solicitation. Those of every network namespace come from the root cgroup.
__noinline int is_kernels(struct __sk_buff *skb)
{
	struct bpf_sock *common = skb->sk, *sk = common ? bpf_sk_fullsock(common) : NULL;
	struct sock *address = NULL;
	return can_read_kernel && sk && sk->type == SOCK_RAW && !read_kernel(&address, sizeof(address), (u64)&sk) &&
	       BPF_CORE_READ_BITFIELD_PROBED(address, sk_kern_sock);
}

// find_subject is for the programs on a cgroup. It goes by the packet's socket if packet is set.
static __always_inline const struct subject *find_subject(struct __sk_buff *skb, bool packet)
{
	const struct subject *subject = as_hooked(search(packet ? bpf_skb_cgroup_id(skb) : bpf_get_current_cgroup_id(), skb, packet));
	return packet && subject && subject->role == ROLE_HOST && is_kernels(skb) ? NULL : subject;
}

// inner gives NULL for the host and its holes, whose edges processes cross all the time.
static __always_inline const struct subject *inner(const struct subject *subject)
{
	return subject && subject->role == ROLE_ORDINARY ? subject : NULL;
}

// subject_of gives the inner subject of any task. It gives up, with NULL, on very deep cgroups.
static __always_inline const struct subject *subject_of(struct task_struct *task)
{
	struct cgroup_subsys_state *at = &task->cgroups->dfl_cgrp->self;

#pragma nounroll
	for (int i = 0; at && i < 2 * SUBJECT_DEPTH; i++, at = at->parent) {
		u64 id = at->cgroup->kn->id;
		const struct subject *found = bpf_map_lookup_elem(&subjects, &id);
		if (found)
			return inner(found);
	}
	return NULL;
}

static __always_inline const struct table *table_of(const struct subject *subject, enum stream stream)
{
	return subject->table[stream] ? table_at(subject->table[stream]) : NULL;
}

// verdict turns the rules that matched into the policies that are violated, and reports whether there are any.
static __always_inline bool verdict(struct mask *violated, const struct table *table, const struct rule *found)
{
	u64 any = 0;
	for (int i = 0; i < MASK_WORDS; i++) {
		violated->word[i] = found->deny.word[i] | (table->default_deny.word[i] & ~found->allow.word[i]);
		any |= violated->word[i];
	}
	return any;
}

static __always_inline bool enforced(const struct mask *violated, const struct table *table)
{
	u64 any = 0;
	for (int i = 0; i < MASK_WORDS; i++)
		any |= violated->word[i] & table->enforcing.word[i];
	return any;
}

static __always_inline void add_rule(struct rule *to, const struct rule *rule)
{
	for (int i = 0; i < MASK_WORDS; i++) {
		to->deny.word[i] |= rule->deny.word[i];
		to->allow.word[i] |= rule->allow.word[i];
	}
}
