// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What a task asked for, read from its registers: 64-bit and 32-bit programs on amd64 and arm64.
#pragma once

#include "layout.h"

#ifdef __TARGET_ARCH_x86

#define TS_COMPAT 2
#define X32_BIT 0x40000000

static __always_inline u32 syscall_number(struct pt_regs *regs) { return regs->orig_ax & ~X32_BIT; }

static __always_inline bool is_compat(struct pt_regs *regs)
{
	return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
}

// syscall_argument returns one of the first four.
static __always_inline u64 syscall_argument(struct pt_regs *regs, const int n)
{
	u64 wide = n == 0 ? regs->di : n == 1 ? regs->si : n == 2 ? regs->dx : regs->r10;
	u64 narrow = n == 0 ? regs->bx : n == 1 ? regs->cx : n == 2 ? regs->dx : regs->si;
	barrier_var(wide);
	barrier_var(narrow);
	return is_compat(regs) ? (u32)narrow : wide;
}

// open, creat, openat, open_by_handle_at and openat2.
static __always_inline bool is_open(struct pt_regs *regs)
{
	u32 nr = syscall_number(regs);
	if (nr == 2 || nr == 85 || nr == 257 || nr == 304)
		return !is_compat(regs);
	if (nr == 5 || nr == 8 || nr == 295 || nr == 342)
		return is_compat(regs);
	return nr == 437;
}

// exec_argv returns the argv of the execve or execveat in progress, or 0.
static __always_inline u64 exec_argv(struct pt_regs *regs)
{
	u32 nr = syscall_number(regs);
	u64 cx = regs->cx, dx = regs->dx, si = regs->si;
	if (is_compat(regs))
		return (u32)(nr == 11 ? cx : nr == 358 ? dx : 0);
	return nr == 59 ? si : nr == 322 ? dx : 0;
}

#else

#define PSR_MODE32_BIT 0x10

static __always_inline u32 syscall_number(struct pt_regs *regs) { return regs->syscallno; }

static __always_inline bool is_compat(struct pt_regs *regs) { return regs->pstate & PSR_MODE32_BIT; }

static __always_inline u64 syscall_argument(struct pt_regs *regs, const int n)
{
	u64 value = n ? regs->regs[n] : regs->orig_x0;
	return is_compat(regs) ? (u32)value : value;
}

static __always_inline bool is_open(struct pt_regs *regs)
{
	u32 nr = regs->syscallno;
	if (nr == 56 || nr == 265)
		return !is_compat(regs);
	if (nr == 5 || nr == 8 || nr == 322 || nr == 371)
		return is_compat(regs);
	return nr == 437;
}

static __always_inline u64 exec_argv(struct pt_regs *regs)
{
	u32 nr = regs->syscallno;
	u64 second = regs->regs[1], third = regs->regs[2];
	if (is_compat(regs))
		return (u32)(nr == 11 ? second : nr == 387 ? third : 0);
	return nr == 221 ? second : nr == 281 ? third : 0;
}

#endif

// asked_flags returns those of a syscall that is_open is true of. No number means two of them.
static __always_inline u32 asked_flags(struct pt_regs *regs)
{
	u32 nr = syscall_number(regs), flags = syscall_argument(regs, 2);
	if (nr == 2 || nr == 5)
		return syscall_argument(regs, 1);
	if (nr == 85 || nr == 8)
		return O_WRONLY | O_CREAT | O_TRUNC;
	if (nr == 437)
		bpf_probe_read_user(&flags, sizeof(flags), (void *)syscall_argument(regs, 2));
	return flags;
}

const volatile u8 traits[SYSCALL_SLOTS];

// syscall_slot tells apart the syscalls of both widths.
static __always_inline u32 syscall_slot(struct pt_regs *regs)
{
	return least(syscall_number(regs), SYSCALL_SLOTS / 2 - 1) + (is_compat(regs) ? SYSCALL_SLOTS / 2 : 0);
}

static __always_inline u8 trait_of(u32 slot) { return traits[BOUND(slot, SYSCALL_SLOTS - 1)]; }
