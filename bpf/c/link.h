// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// link-trace. It sends both paths of each link and rename that has succeeded, as they were given and after
// those of the folders that they start from. User space resolves and judges them, as it does a script's.
#pragma once

#include "file.h"

#define OWN_FILES_LEN (sizeof("/proc/self/fd/") - 1)

// own_descriptor returns N if the user's text is "/proc/self/fd/N", which means nothing once it is closed. It is else -1.
__noinline int own_descriptor(struct scratch *s, u64 name)
{
	if (!s || read_user_string(s->raw, 32, name) <= (long)OWN_FILES_LEN + 1 ||
	    word_at(s->raw) != 0x65732f636f72702fULL || word_at(s->raw + 6) != 0x2f64662f666c6573ULL) // "/proc/se", "self/fd/"
		return -1;
	u32 fd = 0;
	for (int i = OWN_FILES_LEN; i < OWN_FILES_LEN + 8; i++) {
		if (!is_digit(s->raw[i]))
			return s->raw[i] ? -1 : fd;
		fd = fd * 10 + (s->raw[i] - '0');
	}
	return -1;
}

// add_name adds the user's text and its NUL to the target, and reports whether they fit.
__noinline int add_name(struct scratch *s, u64 name)
{
	if (!s)
		return false;
	u64 at = BOUND(s->record.target_len, 8191);
	s->data[at] = 0;
	long size = name ? read_user_string(s->data + at, PATH_BYTES, name) : 1;
	s->record.target_len = at + size;
	return size > 0 && at + size < PATH_BYTES;
}

// add_path is add_name after the path of the folder that the name starts from, and a slash.
__noinline int add_path(struct scratch *s, int folder, u64 name)
{
	if (!s)
		return false;
	u64 fs = FIELD(task_struct, bpf_get_current_task(), fs);
	char first = 0;
	bpf_probe_read_user(&first, 1, (void *)name);

	u64 start = fs + OFFSET(fs_struct, root);
	if (first != '/')
		start = folder == AT_FDCWD ? fs + OFFSET(fs_struct, pwd) : file_of((u32)folder) + OFFSET(file, f_path);
	int len = walk_from(s, start, s->record.target_len);
	if (len <= 0)
		return false;
	s->record.target_len += len;
	s->data[BOUND(s->record.target_len++, 8191)] = '/';
	return s->record.target_len < PATH_BYTES && add_name(s, name);
}

// add_ends writes the old path and then the new one. A symbolic link's old path is its text.
static __always_inline bool add_ends(struct scratch *s, struct pt_regs *regs, u8 trait)
{
	u64 first = syscall_argument(regs, 0), second = syscall_argument(regs, 1), third = syscall_argument(regs, 2);
	switch (trait) {
	case TRAIT_SYMLINK:
		return add_name(s, first) && add_path(s, AT_FDCWD, second);
	case TRAIT_SYMLINKAT:
		return add_name(s, first) && add_path(s, second, third);
	case TRAIT_LINK:
	case TRAIT_RENAME:
		return add_path(s, AT_FDCWD, first) && add_path(s, AT_FDCWD, second);
	default: {
		int fd = own_descriptor(s, second);
		return (fd < 0 ? add_path(s, first, second) : add_path(s, fd, 0)) && add_path(s, third, syscall_argument(regs, 3));
	}
	}
}

SEC("tp_btf/sys_exit")
int trace_link(u64 *context)
{
	struct pt_regs *regs = (struct pt_regs *)context[0];
	if (context[1])
		return 0;
	u8 trait = trait_of(syscall_slot(regs));
	struct operation op;
	if (trait < TRAIT_LINK || !begin(&op, STREAM_LINK))
		return 0;

	struct record *r = &op.s->record;
	u16 kind = (trait - TRAIT_LINK) / 2; // the traits come in pairs, in the order of enum link
	*r = (struct record){.key = {.binding = op.subject->binding, .detail = kind, .stream = STREAM_LINK}, .flags = FLAG_APART};
	if (!is_setting_up(op.subject)) {
		// It counts where it is judged, unless it never gets there.
		if (!add_ends(op.s, regs, trait))
			COUNT(op.tally->unresolved[STREAM_LINK]);
		else if (!send_first(&link_ring, op.s, op.subject, op.tally, STREAM_LINK, true))
			COUNT(op.tally->observed[STREAM_LINK]);
	}
	give_scratch(op.s);
	return 0;
}
