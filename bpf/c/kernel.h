// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// The parts of the kernel that the programs use. CO-RE fits each field to the running kernel.
#pragma once

typedef unsigned char __u8, u8;
typedef unsigned short __u16, __be16, u16;
typedef unsigned int __u32, __be32, __wsum, u32;
typedef unsigned long long __u64, u64;
typedef short __s16;
typedef int __s32;
typedef long long __s64;
typedef _Bool bool;
enum { false, true };

#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>

#define EPERM 1
#define EINVAL 22
#define SECOND 1000000000ULL

#define AT_FDCWD -100
#define O_ACCMODE 3
#define O_RDONLY 0
#define O_WRONLY 1
#define O_CREAT 0x40
#define O_TRUNC 0x200
#define O_APPEND 0x400
#define CLONE_NAMESPACES 0x7e020080
#define CAP_SYS_ADMIN 21
#define CAP_OPT_NOAUDIT 2
#define OVERLAYFS_SUPER_MAGIC 0x794c7630

#define FMODE_EXEC 0x20 // also set in f_flags, on the opens that an exec makes
#define FMODE_PATH 0x4000
#define FMODE_NOACCOUNT 0x20000000 // the file behind an overlayfs file
#define MNT_NS_INTERNAL ((u64)-EINVAL)

#define IORING_OP_OPENAT 18
#define IORING_OP_OPENAT2 28

#define SOL_SOCKET 1
#define SO_BINDTOIFINDEX 62
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_RAW 3
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define IPPROTO_SCTP 132
#define IPPROTO_UDPLITE 136
#define IPPROTO_MPTCP 262
#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define TCP_FIN_WAIT1 4
#define TCP_CLOSE 7
#define TCP_LAST_ACK 9
#define TCP_LISTEN 10

#define BPF_MAP_TYPE_HASH 1
#define BPF_MAP_TYPE_ARRAY 2
#define BPF_MAP_TYPE_ARRAY_OF_MAPS 12
#define BPF_MAP_TYPE_LRU_HASH 9
#define BPF_MAP_TYPE_LPM_TRIE 11
#define BPF_MAP_TYPE_CGROUP_STORAGE 19
#define BPF_MAP_TYPE_SK_STORAGE 24
#define BPF_MAP_TYPE_RINGBUF 27
#define BPF_MAP_TYPE_TASK_STORAGE 29

#define BPF_ANY 0
#define BPF_NOEXIST 1
#define BPF_F_NO_PREALLOC 1
#define BPF_F_CLONE 0x200
#define BPF_LOCAL_STORAGE_GET_F_CREATE 1
#define BPF_SOCK_OPS_TCP_CONNECT_CB 3
#define BPF_SOCK_OPS_STATE_CB 10
#define BPF_SOCK_OPS_STATE_CB_FLAG 4
#define BPF_RB_AVAIL_DATA 0
#define BPF_RB_RING_SIZE 1
#define BPF_RB_CONS_POS 2
#define BPF_RB_PROD_POS 3

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr { u32 len; const unsigned char *name; };
struct hlist_bl_node { struct hlist_bl_node **pprev; };
struct dentry_operations { char *(*d_dname)(struct dentry *, char *, int); };
struct dentry {
	struct hlist_bl_node d_hash;
	struct dentry *d_parent;
	struct qstr d_name;
	const struct dentry_operations *d_op;
	struct super_block *d_sb;
	unsigned char d_iname[32];
};
union shortname_store { unsigned long words[4]; };
struct dentry___6_14 { union shortname_store d_shortname; };
struct vfsmount { struct dentry *mnt_root; };
struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	struct mnt_namespace *mnt_ns;
};
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct super_block { unsigned long s_magic; };
struct inode { struct super_block *i_sb; };
struct list_head { struct list_head *next; };
struct file { struct path f_path; struct inode *f_inode; unsigned int f_flags, f_mode; };
struct fdtable { unsigned int max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct fs_struct { struct path root, pwd; };
struct linux_binprm { struct file *file; const char *filename, *interp; };
struct io_kiocb { u8 opcode; };

struct kernfs_node { u64 id; const char *name; };
struct cgroup_root { int hierarchy_id; };
struct cgroup_subsys_state { struct cgroup_subsys_state *parent; struct cgroup *cgroup; };
struct cgroup { struct cgroup_subsys_state self; struct kernfs_node *kn; struct cgroup_root *root; };
struct css_set { struct cgroup *dfl_cgrp; };

struct ns_common { unsigned int inum; };
struct pid_namespace { struct ns_common ns; };
struct mnt_namespace { struct ns_common ns; };
struct nsproxy { struct mnt_namespace *mnt_ns; };
struct upid { int nr; struct pid_namespace *ns; };
struct pid { unsigned int level; struct upid numbers[1]; };
typedef struct { u32 val; } kuid_t;
struct cred { kuid_t uid; };
struct mm_struct { unsigned long arg_start, arg_end; struct file *exe_file; };
struct thread_info { u32 status; };
struct task_struct {
	struct thread_info thread_info;
	struct mm_struct *mm;
	int tgid;
	struct task_struct *real_parent, *group_leader;
	struct pid *thread_pid;
	u64 start_time, parent_exec_id, self_exec_id;
	const struct cred *real_cred, *cred;
	char comm[16];
	struct fs_struct *fs;
	struct files_struct *files;
	struct nsproxy *nsproxy;
	struct css_set *cgroups;
};

#ifdef __TARGET_ARCH_x86
struct pt_regs { unsigned long bx, cx, dx, si, di, r10, orig_ax; };
#else
struct pt_regs { u64 regs[31], pstate, orig_x0; __s32 syscallno; };
#endif

typedef struct { int owned; } socket_lock_t;
struct sock { socket_lock_t sk_lock; u32 sk_max_ack_backlog; u8 sk_kern_sock : 1; };
struct inet_sock { struct sock sk; };
struct inet_connection_sock { struct inet_sock icsk_inet; };
struct tcp_sock { struct inet_connection_sock inet_conn; u32 snd_una; u64 bytes_acked; };

struct bpf_sock { u32 type, protocol, src_port, dst_ip4, dst_ip6[4], state; __be16 dst_port; };
struct bpf_sock_addr { u32 user_ip4, user_ip6[4], user_port, protocol; struct bpf_sock *sk; };
struct bpf_sock_ops { u32 op, args[4], bpf_sock_ops_cb_flags; struct bpf_sock *sk; };
struct __sk_buff { u32 len, gso_segs, gso_size, data, data_end; struct bpf_sock *sk; };

#pragma clang attribute pop

// Gives an address a type, so that its fields can be loaded directly. It is NULL before 6.2.
extern void *bpf_rdonly_cast(const void *address, u32 type) __ksym __weak;
#define CAST(type, address) ((struct type *)bpf_rdonly_cast((const void *)(address), bpf_core_type_id_kernel(struct type)))

// False under lockdown=confidentiality, which withholds the helpers that read kernel memory.
// The verifier then drops every call to them as dead code, and no path can be built by walking.
const volatile bool can_read_kernel = true;

static __always_inline long read_kernel(void *to, u32 size, u64 from)
{
	return can_read_kernel ? bpf_probe_read_kernel(to, size, (void *)from) : -EPERM;
}

static __always_inline long read_kernel_string(void *to, u32 size, u64 from)
{
	return can_read_kernel ? bpf_probe_read_kernel_str(to, size, (void *)from) : -EPERM;
}

// read_user_string returns the size with the NUL. The helper does not, for an empty string on some kernels.
static __always_inline long read_user_string(void *to, u32 size, u64 from)
{
	return bpf_probe_read_user_str(to, size, (void *)from) ?: 1;
}

#define OFFSET(type, field) __builtin_preserve_field_info(((struct type *)0)->field, BPF_FIELD_BYTE_OFFSET)

// FIELD reads a field of the struct at an address that the verifier knows no type for. It is 0 on failure.
#define FIELD(type, address, field)                                                     \
	({                                                                                  \
		u64 value_ = 0;                                                                 \
		read_kernel(&value_, sizeof(((struct type *)0)->field), (address) + OFFSET(type, field)); \
		value_;                                                                         \
	})

// PEEK is FIELD for a whole word that has to be read under lockdown too, which takes Linux 6.2.
#define PEEK(type, address, field) \
	(can_read_kernel ? FIELD(type, address, field) : bpf_rdonly_cast ? (u64)CAST(type, address)->field : 0)

static __always_inline u32 least(u32 a, u32 b) { return a < b ? a : b; }

// BOUND gives x & mask in a way that the compiler cannot optimise out of the verifier's sight.
#define BOUND(x, mask)                                    \
	({                                                    \
		u64 bound_ = (x);                                 \
		asm volatile("%0 &= %1" : "+r"(bound_) : "i"(mask)); \
		bound_;                                           \
	})
