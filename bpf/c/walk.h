// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Builds a file's path by hand, where bpf_d_path is not allowed or would start from the wrong root.
#pragma once

#include "layout.h"

static __always_inline u64 mount_of(u64 vfsmount) { return vfsmount - OFFSET(mount, mnt); }

// walk_step prepends one name to raw, or crosses one mount point.
static long walk_step(u32 i, struct loop *loop)
{
	struct scratch *s = loop->s;
	u64 dentry = s->walk.dentry, mnt = s->walk.mnt;

	if (dentry == s->walk.root_dentry && (!s->walk.root_mnt || mnt == s->walk.root_mnt))
		return s->walk.done = 1;

	if (dentry == FIELD(vfsmount, mnt, mnt_root)) {
		u64 above = FIELD(mount, mount_of(mnt), mnt_parent);
		if (above == mount_of(mnt))
			return s->walk.done = 1;
		s->walk.dentry = FIELD(mount, mount_of(mnt), mnt_mountpoint);
		s->walk.mnt = above + OFFSET(mount, mnt);
		return 0;
	}

	u64 parent = FIELD(dentry, dentry, d_parent);
	if (!parent || parent == dentry) // opened by handle, and not connected to its mount
		return 1;

	u32 len = FIELD(dentry, dentry, d_name.len);
	if (len >= s->walk.at || len >= 1024)
		return 1;
	u64 name = FIELD(dentry, dentry, d_name.name);
	s->walk.at -= len + 1;
	char *to = s->raw + BOUND(s->walk.at, PATH_BYTES - 1);
	to[0] = '/';
	if (read_kernel(to + 1, BOUND(len, 1023), name))
		return 1;
	s->walk.dentry = parent;
	return 0;
}

// walk_path writes the path of s->walk at s->data + at and returns its length, or -1. Paths start at
// the subject's root, so a chroot inside the subject does not rename anything.
__noinline int walk_path(struct scratch *s, u32 at)
{
	if (!s || !can_read_kernel)
		return -1;

	struct fs_struct *fs = bpf_get_current_task_btf()->fs;
	s->walk.root_dentry = s->root;
	s->walk.root_mnt = (u64)fs->root.dentry == s->root ? (u64)fs->root.mnt : 0;
	s->walk.at = PATH_BYTES - 1;
	s->walk.done = 0;

	struct loop loop = {s};
	bpf_loop(PATH_BYTES, walk_step, &loop, 0);
	if (!s->walk.done)
		return -1;

	char *to = s->data + BOUND(at, 8191);
	u64 len = BOUND(PATH_BYTES - 1 - s->walk.at, PATH_BYTES - 1);
	if (!len) {
		to[0] = '/';
		return 1;
	}
	return read_kernel(to, len, (u64)s->raw + BOUND(s->walk.at, PATH_BYTES - 1)) ? -1 : len;
}

// address_of makes a plain number of a pointer that the verifier tracks, by passing it through memory.
static __always_inline u64 address_of(struct scratch *s, struct file *file)
{
	s->walk.dentry = (u64)file;
	return *(volatile u64 *)&s->walk.dentry;
}

// walk_from is walk_path for the struct path at an address.
static __always_inline int walk_from(struct scratch *s, u64 path, u32 at)
{
	s->walk.dentry = FIELD(path, path, dentry);
	s->walk.mnt = FIELD(path, path, mnt);
	return walk_path(s, at);
}

// file_of returns the address of one of the current task's open files, or 0.
static __always_inline u64 file_of(u64 fd)
{
	u64 table = FIELD(files_struct, FIELD(task_struct, bpf_get_current_task(), files), fdt), file = 0;
	if (fd < FIELD(fdtable, table, max_fds))
		read_kernel(&file, sizeof(file), FIELD(fdtable, table, fd) + fd * sizeof(file));
	return file;
}

// walk_file is walk_path for a struct file. One that is in no folder, as a pipe or a memfd is,
// gets its bare name and sets *nameless.
static __always_inline int walk_file(struct scratch *s, u64 file, u32 at, bool *nameless)
{
	u64 dentry = s->walk.dentry = FIELD(file, file, f_path.dentry);
	u64 mnt = s->walk.mnt = FIELD(file, file, f_path.mnt);
	if (!dentry)
		return -1;

	*nameless = dentry == FIELD(dentry, dentry, d_parent) && dentry != FIELD(vfsmount, mnt, mnt_root) &&
	            FIELD(dentry_operations, FIELD(dentry, dentry, d_op), d_dname);
	if (*nameless)
		return read_kernel_string(s->data + BOUND(at, 8191), NAME_BYTES, FIELD(dentry, dentry, d_name.name)) - 1;
	return walk_path(s, at);
}
