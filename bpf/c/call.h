// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// syscall-trace and capability-trace. A use that is noted already, and that no watch asks for, costs two bit tests.
#pragma once

#include "runtime.h"
#include "word.h"

static __always_inline bool is_watched(struct operation *op, enum stream stream)
{
	return (op->subject = current_subject()) && (op->table = table_of(op->subject, stream));
}

// note notes the use of a syscall or a capability, and reports whether it has to be reported too.
static __always_inline bool note(struct operation *op, enum stream stream, u32 number)
{
	u32 key = op->subject->slot * STREAM_COUNT + stream;
	struct notes *notes = op->table->noted ? bpf_map_lookup_elem(&notebooks, &key) : NULL;
	u64 at = BOUND(number / 64, SYSCALL_SLOTS / 64 - 1), bit = 1ULL << number % 64;
	bool wanted = has_bit(op->table, BOUND(number, SYSCALL_SLOTS - 1));
	if (!notes || notes->word[at] & bit)
		return wanted && !is_setting_up(op->subject);
	if (is_setting_up(op->subject))
		return false;
	__sync_fetch_and_or(&notes->word[at], bit);
	return wanted;
}

SEC("tp_btf/sys_enter")
int trace_syscall(u64 *context)
{
	struct pt_regs *regs = (struct pt_regs *)context[0];
	struct operation op;
	if (!is_watched(&op, STREAM_SYSCALL))
		return 0;
	u32 slot = syscall_slot(regs);
	if (!note(&op, STREAM_SYSCALL, slot))
		return 0;

	// The kernel reads no more than 32 bits of any of these commands, or refuses the call.
	struct word word = {slot, trait_of(slot) == TRAIT_COMMAND ? syscall_argument(regs, 0) : 0};
	report_word(&syscall_ring, &op, STREAM_SYSCALL, &word);
	return 0;
}

// is_accounting reports whether a check of CAP_SYS_ADMIN is most likely the one that the kernel makes
// whenever it accounts memory. The tracepoint does not say which checks are only questions.
static __always_inline bool is_accounting(struct task_struct *task)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	u8 trait = trait_of(syscall_slot(regs));
	u64 flags = syscall_argument(regs, 0);
	if (trait == TRAIT_CLONE3)
		bpf_probe_read_user(&flags, sizeof(flags), (void *)flags);
	if (trait == TRAIT_CLONE || trait == TRAIT_CLONE3)
		return !(flags & CLONE_NAMESPACES);
	return trait == TRAIT_MEMORY || (int)syscall_number(regs) < 0;
}

// on_granted leaves out the kernel's threads, and what is done with borrowed credentials, as overlayfs does.
static __always_inline void on_granted(u32 capability, bool may_be_question)
{
	struct operation op;
	if (!is_watched(&op, STREAM_CAPABILITY))
		return;
	struct task_struct *task = bpf_get_current_task_btf();
	if (!task->mm || task->cred != task->real_cred || (may_be_question && capability == CAP_SYS_ADMIN && is_accounting(task)))
		return;
	struct word word = {capability};
	if (note(&op, STREAM_CAPABILITY, capability))
		report_word(&capability_ring, &op, STREAM_CAPABILITY, &word);
}

// The context holds the credentials, the namespace, the capability, the options and the result.
SEC("fexit/security_capable")
int fexit_capable(u64 *context)
{
	if (!(int)context[4] && !(context[3] & CAP_OPT_NOAUDIT))
		on_granted(context[2], false);
	return 0;
}

// Since 6.14. The context holds the credentials, two namespaces, the capability and the result.
SEC("tp_btf/cap_capable")
int trace_capable(u64 *context)
{
	if (!(int)context[4])
		on_granted(context[3], true);
	return 0;
}
