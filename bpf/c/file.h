// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What the three backends of openexec-observe share: judging a path that is in the scratch.
#pragma once

#include "match.h"
#include "quick.h"
#include "refine.h"
#include "report.h"
#include "runtime.h"
#include "scratch.h"

// begin reports whether there is anything to judge. If so, the caller gives the scratch back.
static __always_inline bool begin(struct operation *op, enum stream stream)
{
	if (!(op->subject = current_subject()) || !(op->tally = tally_at(op->subject->slot)))
		return false;
	if (!op->tally->root)
		learn_root(op->subject, op->tally);
	if (!(op->table = table_of(op->subject, stream)))
		return false;
	if (!(op->s = take_scratch())) {
		COUNT(op->tally->unjudged[stream]);
		return false;
	}
	op->s->root = op->tally->root;
	op->s->match.table = op->subject->table[stream];
	return true;
}

// set_target takes the result of building a path. With none, only a default deny can apply.
static __always_inline void set_target(struct operation *op, enum stream stream, int len, bool nameless)
{
	struct record *r = &op->s->record;
	r->target_len = len > 0 ? len : 0;
	r->flags = len <= 0 ? FLAG_UNRESOLVED : nameless ? FLAG_NAMELESS : 0;
	if (len <= 0)
		COUNT(op->tally->unresolved[stream]);
}

static __always_inline void walk_program(struct operation *op, struct linux_binprm *bprm)
{
	bool nameless = false;
	int len = walk_file(op->s, address_of(op->s, bprm->file), 0, &nameless);
	set_target(op, STREAM_EXEC, len, nameless);
}

// is_internal reports whether the kernel opened the file for itself, as overlayfs does with its layers.
static __always_inline bool is_internal(struct scratch *s)
{
	if (can_read_kernel)
		return FIELD(mount, mount_of(s->walk.mnt), mnt_ns) == MNT_NS_INTERNAL;
	struct task_struct *task = bpf_get_current_task_btf();
	return task->cred != task->real_cred;
}

static __always_inline u32 access_of(u32 flags)
{
	u32 mode = flags & O_ACCMODE;
	return (mode != O_WRONLY ? ACCESS_READ : 0) | (mode != O_RDONLY ? ACCESS_WRITE : 0) | (flags & O_CREAT ? ACCESS_CREATE : 0) |
	       (flags & O_TRUNC ? ACCESS_TRUNCATE : 0) | (flags & O_APPEND ? ACCESS_APPEND : 0);
}

// narrow_open gives the record its flags, and reports whether it is still wanted.
__noinline int narrow_open(struct scratch *s, u32 flags)
{
	return s && narrow(s, s->record.key.detail = access_of(flags));
}

// judge_open reports whether to refuse. The target is where quick_path left it, or else in s->data.
// In that case a backend that can refuse leaves the file's mount in s->walk.mnt.
static __always_inline bool judge_open(struct operation *op, u32 flags, bool quick, bool can_refuse)
{
	struct scratch *s = op->s;
	struct record *r = &s->record;

	match_path(s, op->table, quick);
	// Under lockdown a pid in an inner namespace cannot be read, so this may or may not be /proc/self.
	if (!can_read_kernel && !quick && under_proc(s->data) && bpf_get_current_task_btf()->thread_pid->level)
		COUNT(op->tally->unresolved[STREAM_OPEN]);
	if (!verdict(&r->violated, op->table, &s->found) || (can_refuse && !quick && is_internal(s)))
		return false;
	r->key = (struct repeat_key){{s->match.hash[0], s->match.hash[1]}, op->subject->binding, .stream = STREAM_OPEN};
	if ((op->table->watched && !narrow_open(s, flags)) || is_runtime(op->subject, bpf_get_current_task_btf()))
		return false;

	if (op->table->refined)
		refine(s, true);
	bool refuse = can_refuse && enforced(&r->violated, op->table);
	COUNT(op->tally->observed[STREAM_OPEN]);
	if (!count_repeat(&r->key)) {
		r->flags |= refuse ? FLAG_REFUSED : 0;
		move_target(s);
		send_first(&file_ring, s, op->subject, op->tally, STREAM_OPEN, true);
	}
	return refuse;
}

// source_of tells whether the file at an address is in a lower layer of the overlay that is the subject's
// root. Overlayfs may be a module, whose types are unknown here: its upper dentry has always followed its inode.
__noinline int source_of(u64 root, u64 file)
{
	u64 image = PEEK(dentry, root, d_sb), inode = PEEK(file, file, f_inode);
	if (PEEK(super_block, image, s_magic) != OVERLAYFS_SUPER_MAGIC)
		return SOURCE_UNKNOWN;
	u64 upper = PEEK(list_head, inode + bpf_core_type_size(struct inode), next);
	return PEEK(inode, inode, i_sb) == image && !upper ? SOURCE_IMAGE : SOURCE_ELSEWHERE;
}

// send_exec sends an exec's record. If the exec has not happened yet, before is set.
static __always_inline void send_exec(struct operation *op, u16 source, bool before)
{
	struct scratch *s = op->s;
	struct record *r = &s->record;
	const struct settings *config = element(&settings, 0);

	r->key = (struct repeat_key){.binding = op->subject->binding, .detail = source, .stream = STREAM_EXEC};
	clear_description(r);
	identify(s, bpf_get_current_task_btf());
	r->image += before;
	if (r->flags & FLAG_REFUSED) {
		describe_attempt(s);
		describe_parents(s);
	} else if (config && config->trace_execs) {
		r->flags |= FLAG_ARGS_FOLLOW;
	}

	// A script counts where it is judged, in user space, unless it never gets there.
	bool script = r->flags & FLAG_SCRIPT;
	if (!script)
		COUNT(op->tally->observed[STREAM_EXEC]);
	bool sent = send(&file_ring, s, op->tally, STREAM_EXEC);
	if (script && !sent)
		COUNT(op->tally->observed[STREAM_EXEC]);
	if (sent && r->flags & FLAG_ARGS_FOLLOW)
		bpf_map_update_elem(&awaited, &r->image, &r->key.binding, BPF_ANY);
}

// invoked_name puts in s->raw the name that a multi-call binary will go by, and returns its size or an error.
static __always_inline long invoked_name(struct scratch *s, struct linux_binprm *bprm, bool before)
{
	if (!before)
		return read_user_string(s->raw, PATH_BYTES, bpf_get_current_task_btf()->mm->arg_start);
	if (bprm->interp != bprm->filename)
		return read_kernel_string(s->raw, PATH_BYTES, (u64)bprm->interp);
	start_argv(s);
	u64 first = argument(s, 0);
	return first ? read_user_string(s->raw, PATH_BYTES, first) : 1;
}

// judge_exec reports whether to refuse, which is possible only before the exec.
static __always_inline bool judge_exec(struct operation *op, struct linux_binprm *bprm, bool before)
{
	struct scratch *s = op->s;
	struct record *r = &s->record;

	match_path(s, op->table, false);
	if (op->table->has_applets && !r->flags) {
		long size = invoked_name(s, bprm, before);
		if (size > 0)
			match_applet(s, size - 1);
		else
			COUNT(op->tally->unresolved[STREAM_EXEC]);
	}
	if (!verdict(&r->violated, op->table, &s->found) || (op->table->watched && !narrow(s, 0)))
		return false;
	// A runtime may start its own helper in the cgroup. What it starts in the container is the user's.
	struct task_struct *task = bpf_get_current_task_btf();
	if (is_runtime(op->subject, task) && !has_entered(op->subject, task))
		return false;

	if (op->table->refined)
		refine(s, true);
	bool refuse = before && enforced(&r->violated, op->table);
	r->flags |= refuse ? FLAG_REFUSED : 0;
	send_exec(op, op->table->watched ? source_of(s->root, address_of(s, bprm->file)) : SOURCE_UNKNOWN, before);
	return refuse;
}
