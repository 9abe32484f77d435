// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The lsm and fmod-ret backends: the same code, on the kernel's security hooks.
#pragma once

#include "file.h"

#define DELETED_END 0x29646574656c6564ULL // "deleted)"

static __always_inline bool is_parentless(struct file *file)
{
	struct dentry *dentry = file->f_path.dentry;
	return dentry->d_parent == dentry && dentry != file->f_path.mnt->mnt_root;
}

static __always_inline bool is_nameless(struct file *file)
{
	return is_parentless(file) && file->f_path.dentry->d_op->d_dname;
}

// resolve writes the file's path at s->data and returns its length, or an error.
static __always_inline int resolve(struct scratch *s, struct file *file, bool nameless)
{
	struct dentry *dentry = file->f_path.dentry;
	s->walk.dentry = (u64)dentry;
	s->walk.mnt = (u64)file->f_path.mnt;
	if (!nameless && (is_parentless(file) || (u64)bpf_get_current_task_btf()->fs->root.dentry != s->root))
		return walk_path(s, 0);

	long len = bpf_d_path(&file->f_path, s->data, PATH_BYTES) - 1;
	if (len > 10 && !dentry->d_hash.pprev && (nameless || dentry->d_parent != dentry) &&
	    word_at(s->data + BOUND(len - 8, PATH_BYTES - 1)) == DELETED_END)
		len -= sizeof(" (deleted)") - 1;
	return len;
}

static __always_inline int on_open(struct file *file)
{
	struct operation op;
	if (!begin(&op, STREAM_OPEN))
		return 0;

	bool refuse = false;
	if (!(file->f_flags & FMODE_EXEC) && !(file->f_mode & FMODE_NOACCOUNT)) {
		bool quick = quick_path(op.s, file), named = quick || !is_nameless(file);
		if (named && !quick)
			set_target(&op, STREAM_OPEN, resolve(op.s, file, false), false);
		refuse = named && judge_open(&op, file->f_flags, quick, true);
	}
	give_scratch(op.s);
	return refuse;
}

// on_exec runs for a program, or for a script and then for its interpreter. It never runs for the ELF loader.
static __always_inline int on_exec(struct linux_binprm *bprm, bool has_d_path)
{
	struct operation op;
	if (!begin(&op, STREAM_EXEC))
		return 0;

	if (has_d_path) {
		struct file *file = bprm->file;
		bool nameless = is_nameless(file);
		set_target(&op, STREAM_EXEC, resolve(op.s, file, nameless), nameless);
	} else {
		walk_program(&op, bprm);
	}
	bool refuse = judge_exec(&op, bprm, true);
	give_scratch(op.s);
	return refuse;
}

// refusal gives an error as a hook's result. The barriers keep its range where the verifier can see it.
static __always_inline int refusal(long error)
{
	barrier_var(error);
	if (error < -4095)
		return -EPERM;
	barrier_var(error);
	return error > 0 ? -EPERM : error;
}

// The context holds the hook's argument, then what an earlier program decided, which must stand.
#define HOOK(section, name, judge, ...)                                       \
	SEC(section)                                                              \
	int name(u64 *context)                                                    \
	{                                                                         \
		int earlier = context[1];                                             \
		if (earlier)                                                          \
			return refusal(earlier);                                          \
		return judge((void *)context[0], ##__VA_ARGS__) ? refusal(-EPERM) : 0; \
	}

HOOK("lsm/file_open", lsm_open, on_open)
HOOK("lsm/bprm_check_security", lsm_exec, on_exec, true)
HOOK("fmod_ret/security_file_open", fmod_open, on_open)
HOOK("fmod_ret/security_bprm_check", fmod_exec, on_exec, false) // the kernel allows no bpf_d_path here
