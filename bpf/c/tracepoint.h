// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The tracepoint backend, which sees opens and execs once they have succeeded.
#pragma once

#include "file.h"

// The raw tracepoint, unlike the one for each syscall, fires for 32-bit programs too.
SEC("tp_btf/sys_exit")
int trace_open(u64 *context)
{
	u64 fd = context[1];
	struct operation op;
	if (!is_open((struct pt_regs *)context[0]) || (long)fd < 0 || !begin(&op, STREAM_OPEN))
		return 0;

	// If another thread has closed the descriptor already, the open counts as unresolved.
	u64 file = file_of(fd);
	if (!(FIELD(file, file, f_mode) & FMODE_PATH)) {
		bool quick = bpf_rdonly_cast && file && quick_path(op.s, CAST(file, file)), nameless = false;
		if (!quick) {
			int len = walk_file(op.s, file, 0, &nameless);
			if (!nameless)
				set_target(&op, STREAM_OPEN, len, false);
		}
		// By now the file has lost the flags that matter only while it is being opened.
		u32 flags = 0;
		if (op.table->watched)
			flags = FIELD(file, file, f_flags) | (asked_flags((struct pt_regs *)context[0]) & (O_CREAT | O_TRUNC));
		if (!nameless)
			judge_open(&op, flags, quick, false);
	}
	give_scratch(op.s);
	return 0;
}

// send_script sends the path by which a script was run, after that of the folder that it starts from.
// The kernel has let go of the file by now.
static __always_inline void send_script(struct operation *op, u64 filename)
{
	struct scratch *s = op->s;
	u64 fs = FIELD(task_struct, bpf_get_current_task(), fs);
	char first = 0;

	read_kernel(&first, 1, filename);
	int at = walk_from(s, fs + (first == '/' ? OFFSET(fs_struct, root) : OFFSET(fs_struct, pwd)), 0) + 1;
	if (at <= 0) {
		COUNT(op->tally->unresolved[STREAM_EXEC]);
		return;
	}
	s->data[BOUND(at - 1, PATH_BYTES - 1)] = '/';
	long size = read_kernel_string(s->data + BOUND(at, 8191), PATH_BYTES, filename);
	if (size <= 0 || at + size > PATH_BYTES) {
		COUNT(op->tally->unresolved[STREAM_EXEC]);
		return;
	}
	s->record.target_len = at + size - 1;
	s->record.flags = FLAG_SCRIPT;
	s->record.violated = (struct mask){};
	send_exec(op, SOURCE_UNKNOWN, false);
}

SEC("tp_btf/sched_process_exec")
int trace_exec(u64 *context)
{
	struct linux_binprm *bprm = (struct linux_binprm *)context[2];
	struct operation op;
	if (!begin(&op, STREAM_EXEC))
		return 0;

	if (bprm->interp != bprm->filename)
		send_script(&op, (u64)bprm->filename);

	walk_program(&op, bprm);
	judge_exec(&op, bprm, false);
	give_scratch(op.s);
	return 0;
}

// An open through io_uring makes no syscall, so all that can be told is that one was asked for.
// Before 6.4 the loader attaches this to io_uring_submit_sqe.
SEC("tp_btf/io_uring_submit_req")
int trace_ring(u64 *context)
{
	u8 opcode = ((struct io_kiocb *)context[0])->opcode;
	if (opcode != IORING_OP_OPENAT && opcode != IORING_OP_OPENAT2)
		return 0;

	const struct subject *subject = current_subject();
	struct tally *tally;
	if (subject && subject->table[STREAM_OPEN] && (tally = tally_at(subject->slot)))
		COUNT(tally->rings);
	return 0;
}
