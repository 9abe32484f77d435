// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Tells a container runtime's set-up from the workload. A runtime puts a process of its own in the
// container's cgroup, which opens files there before it becomes the user's command. That process
// has a mark, which nothing in a subject can give, and loses it with its first exec in the container.
#pragma once

#include "walk.h"

static __always_inline bool has_entered(const struct subject *subject, struct task_struct *task)
{
	return task->nsproxy->mnt_ns->ns.inum == subject->mounts;
}

static __always_inline bool is_runtime(const struct subject *subject, struct task_struct *task)
{
	if (!subject->mounts)
		return false;
	const u64 *cgroup = bpf_task_storage_get(&runtimes, task->group_leader, NULL, 0);
	return cgroup && *cgroup == subject->cgroup;
}

// is_launcher is true of the process of `sightline run` that waits to become the command, until its second exec.
static __always_inline bool is_launcher(struct task_struct *task)
{
	struct task_struct *leader = task->group_leader;
	return leader->self_exec_id == leader->parent_exec_id + 1 && bpf_task_storage_get(&launchers, leader, NULL, 0);
}

static __always_inline bool is_setting_up(const struct subject *subject)
{
	struct task_struct *task = bpf_get_current_task_btf();
	return subject->mounts ? is_runtime(subject, task) : is_launcher(task);
}

static __always_inline void mark_runtime(const struct subject *subject, struct task_struct *task)
{
	u64 *cgroup;
	if (subject && subject->mounts && (cgroup = bpf_task_storage_get(&runtimes, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE)))
		*cgroup = subject->cgroup;
}

// on_top reports whether the current task's root is mounted on the root of a file system, as / is.
__noinline int on_top(void)
{
	u64 root = FIELD(fs_struct, FIELD(task_struct, bpf_get_current_task(), fs), root.mnt);
	u64 point = FIELD(mount, mount_of(root), mnt_mountpoint);
	return point == FIELD(dentry, point, d_parent);
}

// learn_root takes the current task's root for the subject's, unless it may be the host's or a chroot.
static __always_inline void learn_root(const struct subject *subject, struct tally *tally)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct dentry *root = task->fs->root.dentry;
	if (subject->role == ROLE_HOST && !on_top())
		return;
	if (!subject->mounts || (has_entered(subject, task) && root == task->fs->root.mnt->mnt_root))
		tally->root = (u64)root;
}
