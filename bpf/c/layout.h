// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Everything that the kernel and user space share: limits, map entries, records and the maps.
#pragma once

#include "kernel.h"

#define PATH_BYTES 4096 // with the NUL
#define PATH_WORDS (PATH_BYTES / 8)
#define NAME_BYTES 256
#define NAME_WORDS (NAME_BYTES / 8)
#define ARGS_BYTES 4096
#define MAX_PARENTS 8
#define MASK_WORDS 4 // a bit for each policy of a subject
#define FILTER_WORDS 128
#define FOLDER_WORDS 64
#define MIX_WORDS 8
#define DOMAIN_BYTES 254 // with the NUL
#define ALPN_BYTES 64    // one more than a rule can have, so that no longer one matches
#define HELD_NAMES 4
#define ACCESS_BITS 5
#define SETS 4 // how many processes' programs can judge one cgroup at a time

// A stream is one kind of record. Those before STREAM_ARGS each have a rule table.
enum stream {
	STREAM_OPEN, STREAM_EXEC, STREAM_NETWORK, STREAM_PROTOCOL, STREAM_DNS,
	STREAM_SYSCALL, STREAM_CAPABILITY, STREAM_INGRESS, STREAM_LINK,
	STREAM_ARGS, STREAM_COUNT,
};

// The detail of an open, of an exec and of a link.
enum access { ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_CREATE = 4, ACCESS_TRUNCATE = 8, ACCESS_APPEND = 16 };
enum source { SOURCE_UNKNOWN, SOURCE_IMAGE, SOURCE_ELSEWHERE };
enum link { LINK_HARD, LINK_SYMBOLIC, LINK_RENAME };

// What has to be known of a syscall. The loader gives each its trait, by name.
enum trait {
	TRAIT_NONE,
	TRAIT_COMMAND, // its first argument says what it does
	TRAIT_MEMORY,  // it may have memory accounted, and needs CAP_SYS_ADMIN for nothing else
	TRAIT_CLONE,   // the same, unless it makes a namespace
	TRAIT_CLONE3,
	TRAIT_LINK, TRAIT_LINKAT, TRAIT_SYMLINK, TRAIT_SYMLINKAT, TRAIT_RENAME, TRAIT_RENAMEAT,
};

enum kind { KIND_UNCLASSIFIED = 1, KIND_TLS, KIND_QUIC, KIND_SSH, KIND_DNS, KIND_HTTP1, KIND_HTTP2 };

// What makes two operations differ, besides their target and verdict.
enum apart { APART_NEVER, APART_BY_PROCESS, APART_ALWAYS };

// A hole is a cgroup that is left out of the host, and is no subject itself.
enum role { ROLE_ORDINARY, ROLE_HOST, ROLE_HOLE };

enum form { FORM_EXACT, FORM_BELOW, FORM_NAMED, FORM_APPLET };

enum flag {
	FLAG_REFUSED = 1 << 0,
	FLAG_COUNTED = 1 << 1,     // repeats of this operation go to the repeats map
	FLAG_DESCRIBED = 1 << 2,   // the record has the process's program, arguments and parents
	FLAG_ARGS_FOLLOW = 1 << 3, // exec-trace describes the process once the exec is through
	FLAG_ARGS_CUT = 1 << 4,
	FLAG_NAMELESS = 1 << 5,    // a file in no folder, such as a memfd
	FLAG_UNRESOLVED = 1 << 6,  // the path could not be built
	FLAG_APPLET = 1 << 7,      // the target is followed by a NUL and the invoked name
	FLAG_SCRIPT = 1 << 8,      // a script's path as it was given, for user space to resolve and judge
	FLAG_APART = 1 << 9,       // every such operation has to cross the ring
};

enum limit {
	REPEAT_BUDGET = 16384, // how many different operations of one binding have their repeats counted here
	SCRATCH_TRIES = 16,    // there are two scratches a CPU, and this many more
	MAX_EXCEPTIONS = 64,   // in one table
	NAME_SLOTS = 16,       // how many names one address can have
	LEARN_BUDGET = 4096,   // pairs of name and address for one subject; half as many for names that no rule has
	OPENING_BYTES = 16384, // how much of a connection is read to classify it
	CANARY_DNS_PORT = 5300, // stands for 53, which the canary may lack the privilege to bind
	SYSCALL_SLOTS = 2048,  // the first half is for 64-bit programs, and the last of each half for all higher numbers
	COUNT_SLOTS = 32768,   // counts of traffic on the node
	COUNT_BUDGET = 4096,   // and for one subject, between two readings
	PROFILE_BYTES = 1216,  // for the program, the arguments and the parents of a socket's owner
	FAMILY_NAME = 1,       // in an address rule, whose address is then the id of a name rule
};

struct settings {
	u64 salt;          // changes with the subjects and their rules, which voids the maps outside and cleared
	u32 pid_namespace; // report pids as this namespace sees them; 0 for the initial one
	u32 trace_execs;   // exec-trace is attached
	u64 booted;        // the Unix time, in nanoseconds, at which CLOCK_BOOTTIME was 0
	u64 host;          // the cgroup of the subject that is the host, or 0
};

// The secret keys of the path hash: two lanes for each word of a path, then of a name, then of
// what else tells operations apart.
struct secret { u64 key[PATH_WORDS + NAME_WORDS + MIX_WORDS][2]; };

// A subject's entry is only ever replaced whole, so all of its rules change at once.
struct subject {
	u64 cgroup;
	u32 slot;               // its tally
	u32 binding;            // names this pairing of subject and rules in records and repeats
	u32 table[STREAM_ARGS]; // by stream; 0 for no rules
	u32 canary;             // send every operation through the ring
	u32 mounts;             // a container's mount namespace; 0 for a subject that no runtime enters
	u32 role;
};

// Where a hole is, or will be.
struct place { u64 parent; char name[NAME_BYTES]; };

// Only the kernel writes a tally while its subject is armed.
struct tally {
	u64 observed[STREAM_COUNT];
	u64 dropped[STREAM_COUNT];    // the ring had no room
	u64 unresolved[STREAM_COUNT]; // no path could be built, no ALPN was within reach, or DNS could not be followed
	u64 unjudged[STREAM_COUNT];   // there was no working memory
	u64 malformed[STREAM_COUNT];  // messages that begin as DNS or TLS, and are not
	u64 older;                    // segments of connections whose first data was never seen
	u64 learned, unlearned;       // names that took a new slot, and names of rules that found none
	u64 rings;                    // opens through io_uring that the backend cannot see
	u64 escapes;                  // processes that left the cgroup
	u64 root;                     // the dentry that was / when the subject was first seen
	u32 repeats_binding, repeats_used;
	u64 window_end[STREAM_COUNT], window_bytes[STREAM_COUNT];
};

struct mask { u64 word[MASK_WORDS]; };

// An exception has a bit of its own, after those of the policies, in the allow masks of its values.
struct exception { u32 expires; u16 bit, policy; }; // in Unix seconds

// The rules of one behavior, for all of a subject's policies.
struct table {
	struct mask default_deny, enforcing;
	u32 generation; // modulo SETS it is the same for all tables of one process
	u8 has_applets, has_ports, has_alpn;
	u8 learns;      // addresses go by the names that the subject was given them for
	u8 refined;     // a violation has to go through refine
	u8 apart;
	u8 exception_count;
	u8 watched;     // a violation has to go through narrow
	u8 noted;       // every syscall or capability is to be noted
	u8 remembers;   // names are learned, though no rule goes by them
	u8 unused[2];
	// These spare most lookups: the lengths of folder and name rules, modulo the bits that there
	// are, and a Bloom filter of all path rules. For syscalls and capabilities the filter has a bit
	// for each that is reported.
	u8 folder_ends[FOLDER_WORDS];
	u64 name_lengths;
	u64 filter[FILTER_WORDS];
	struct exception exceptions[MAX_EXCEPTIONS];
	// Watches have bits after those of the exceptions. In yielding an allow beats a deny, those of
	// by_access count only for an open with that flag, and the last two do for some what apart does for all.
	struct mask yielding, by_access[ACCESS_BITS], by_process, by_time;
};

// The syscalls or the capabilities that a subject has used.
struct notes { u64 word[SYSCALL_SLOTS / 64]; };

struct rule { struct mask deny, allow; };
struct path_key { u64 hash[2]; u32 table, form; };

struct endpoint { u16 port; u16 family; u32 address[4]; }; // the port in host order; family 4 or 6
struct address_key { u32 prefix_bits; u32 table; struct endpoint to; };

// A domain is written backwards, and a protocol as its kind and then its ALPN. A whole one ends in a
// NUL, so a rule that has none is a wildcard.
struct name_key { u32 prefix_bits; u16 table; u8 text[DOMAIN_BYTES]; };
struct name { u64 hash; u32 len; struct name_key key; };

// The target of a network, protocol or dns record, which ends where the name does.
struct target { struct endpoint peer; u32 unused; struct name name; };

// The target of a syscall, capability or ingress record. A port's number has its protocol above it.
struct word { u32 number, command; struct endpoint peer; };

// A name that a subject was given an address for. An address's slots are taken in order.
struct lesson_key { u64 cgroup; u32 address[4], family, slot; };
struct lesson { u64 learned, expires, rule; struct name name; }; // on CLOCK_BOOTTIME; the id of its name rule, or 0

// The names that a flow goes by for as long as it lasts, whatever their TTLs.
struct origin { u64 seen; struct endpoint peer; u32 count; struct name names[HELD_NAMES]; };
struct origin_key { u64 socket; struct endpoint peer; u32 unused; };

struct question_key { u64 socket, name; u32 resolver[4], id, unused; };

// A field is read a byte at a time, so it does not matter where a segment ends.
struct field { u64 value; u32 skip; u16 phase, need; };

// How far a DNS message has been read.
struct message {
	struct field field;
	u64 hash, address;     // of the name so far; the first half of an IPv6 address
	u32 next, known;       // the next sequence number, once it is known
	u32 size, left;
	u32 jump;              // one more than the offset that a pointer has led to
	u32 chain_ttl, ttl;
	u16 id, questions, answers, type;
	u8 name_len, label_left, hops, truncated;
	char text[2 * NAME_BYTES]; // filled backwards from DOMAIN_BYTES - 1
};
struct dialogue { struct message out, in; };

// The generations of the tables, one for each set of programs, that a flow has passed or been reported under.
struct marks { u32 passed[SETS], reported[SETS]; };

// How far the first data of a connection has been read.
struct opening {
	struct field field;
	u64 method, header;
	u32 first, read; // the initial sequence number, and the bytes since
	u32 record_left, hello_left;
	u8 kind, method_len, header_len, alpn_len, alpn_left, malformed, cut, refused;
	struct marks marks;
	char alpn[ALPN_BYTES];
};

// An exchange of datagrams. Its kind is 0 if the peer started it.
struct exchange { u64 seen, socket; u32 kind, unused; struct marks marks; };

// The part of a packet that is still to be read.
struct cursor { u32 begin, at, end, segment, sequence; u16 opens, closes; };

struct repeat_key { u64 identity[2]; u32 binding; u16 detail; u8 family, stream; }; // a peer's detail is its port

struct parent { u64 comm[2]; u32 pid, unused; };

// A record is followed by its target, then the process's program, arguments and parents.
struct record {
	u64 time; // CLOCK_BOOTTIME
	struct repeat_key key;
	struct mask violated;
	u64 image; // with pid, names one program run by one process
	u64 comm[2];
	u32 pid, uid;
	u16 flags, target_len, program_len, args_len;
	u32 parents, unused;
};

// One program run's working memory. The buffers have slack for offsets that are bounded by masks.
struct scratch {
	u64 busy;
	u64 described; // the image that this slot last described
	u64 root;      // the subject's
	struct { u64 address; u32 namespace, level, number, unused; } pid;
	struct { u64 mnt, dentry, root_mnt, root_dentry; u32 at, done; } walk;
	struct { u32 from, to, changed, unused; } rewrite;
	struct { u32 at, name_at, dotted, unused; } text; // where the target and its last name are, counted from raw
	struct { u64 hash[2], name_hash[2]; u32 table, unused; } match;
	struct { u64 array; u32 at, pointer_size; } argv;
	struct rule found;
	char raw[PATH_BYTES + 1024];
	struct record record;
	char data[2 * 8192 + 256];

	u32 index, unused; // its own, in the map
	u64 now;
	struct cursor cursor;
	struct name name;
	struct { u64 rule, rank; u32 port, adds, denied, unused; } named; // see find_name and consider
	struct { struct lesson_key key; u64 seen; u32 slot, worth; struct lesson value; } lesson;
	struct question_key question;
	struct origin origin;   // until a map has a place for it
	struct message message; // a datagram's
};

#define DATA_AT (__builtin_offsetof(struct scratch, data) - __builtin_offsetof(struct scratch, raw))

static __always_inline u64 word_at(const char *text) { return *(const u64 *)text; }

struct flow_key { u64 cgroup; struct endpoint peer; u16 local_port, protocol; };
struct flow { u64 seen; u64 inbound; };

// The process that a socket belongs to. Its profile is found by its image.
struct owner { u64 image, comm[2]; u32 pid, uid; };
struct profile { struct record record; char text[PROFILE_BYTES]; };

// What holds for the whole of a connection, whose peer the tag stands for, or of an exchange of datagrams.
struct talk { u64 tag, seen, name; u32 inbound, unused; };
struct holding { struct owner owner; struct talk talk; };
struct label_key { u64 cgroup, name; };
struct port_key { u64 cgroup, port; };

// The peer has the server's port. Each pair has what was sent, and then what was received.
struct count_key { u64 cgroup, image, name; struct endpoint peer; u8 protocol, inbound, half, unused; };
struct count { u64 packets[2], bytes[2], connections, first, last; struct owner owner; };
struct meter { u64 used, lost; }; // counts that were begun, and packets that found no room
enum turning { TURN_HALF, TURN_USED }; // the half that is written to, and then how many counts each has

#define MAP(name, map_type, key_type, value_type, entries, flags) \
	struct {                                                      \
		__uint(type, BPF_MAP_TYPE_##map_type);                    \
		__uint(max_entries, entries);                             \
		__uint(map_flags, flags);                                 \
		__type(key, key_type);                                    \
		__type(value, value_type);                                \
	} name SEC(".maps")

#define RING(name, bytes)                   \
	struct {                                \
		__uint(type, BPF_MAP_TYPE_RINGBUF); \
		__uint(max_entries, bytes);         \
	} name SEC(".maps")

// An array that takes memory only as it fills. User space adds a shelf when an entry first needs it.
#define SHELF_ENTRIES 64
#define SHELVES(name, value_type, entries)              \
	struct {                                            \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);       \
		__uint(max_entries, (entries) / SHELF_ENTRIES); \
		__type(key, u32);                               \
		__array(values, struct {                        \
			__uint(type, BPF_MAP_TYPE_ARRAY);           \
			__uint(max_entries, SHELF_ENTRIES);         \
			__type(key, u32);                           \
			__type(value, value_type);                  \
		});                                             \
	} name SEC(".maps")

#define OUTSIDE_SLOTS 1024
#define CLEARED_BITS 14

MAP(settings, ARRAY, u32, struct settings, 1, 0);
MAP(secret, ARRAY, u32, struct secret, 1, 0);
MAP(subjects, HASH, u64, struct subject, 2048, 0);
MAP(outside, ARRAY, u32, u64, OUTSIDE_SLOTS, 0); // cgroups known to be in no subject, or in the host
MAP(holes, HASH, struct place, u64, 16, 0);      // the cgroup that is in each place now
MAP(top, CGROUP_STORAGE, u64, u64, 0, 0);        // by the cgroup that a program is attached to: set for the host's
SHELVES(tallies, struct tally, 2048);
SHELVES(tables, struct table, 8192);
MAP(path_rules, HASH, struct path_key, struct rule, 131072, BPF_F_NO_PREALLOC);
MAP(address_rules, LPM_TRIE, struct address_key, struct rule, 131072, BPF_F_NO_PREALLOC);
MAP(cleared, ARRAY, u32, u64, 1 << CLEARED_BITS, 0);
MAP(repeats, HASH, struct repeat_key, u64, 32768, BPF_F_NO_PREALLOC);
MAP(scratches, ARRAY, u32, struct scratch, 1, 0); // the loader sizes it by the CPUs
MAP(awaited, LRU_HASH, u64, u32, 2048, 0);        // the bindings of execs that exec-trace is to describe
MAP(members, TASK_STORAGE, int, u64, 0, BPF_F_NO_PREALLOC); // the subject that a task was last seen in
MAP(runtimes, TASK_STORAGE, int, u64, 0, BPF_F_NO_PREALLOC); // the subject that a process is setting up
MAP(launchers, TASK_STORAGE, int, u64, 0, BPF_F_NO_PREALLOC); // the subject whose command a process is to become
MAP(notebooks, HASH, u32, struct notes, 4096, BPF_F_NO_PREALLOC); // by tally and stream
MAP(flows, LRU_HASH, struct flow_key, struct flow, 8192, 0);
MAP(reported, SK_STORAGE, int, u32, 0, BPF_F_NO_PREALLOC); // the table generation that a socket was reported under
MAP(name_rules, LPM_TRIE, struct name_key, u64, 131072, BPF_F_NO_PREALLOC); // gives the id of the narrowest
MAP(lessons, HASH, struct lesson_key, struct lesson, 131072, BPF_F_NO_PREALLOC);
MAP(forgotten, ARRAY, u32, u64, 2048, 0); // by tally: how many of its learned names are gone again
MAP(questions, LRU_HASH, struct question_key, u64, 8192, 0); // when each open one was asked
MAP(dialogues, SK_STORAGE, int, struct dialogue, 0, BPF_F_NO_PREALLOC);
MAP(tcp_origins, SK_STORAGE, int, struct origin, 0, BPF_F_NO_PREALLOC);
MAP(udp_origins, LRU_HASH, struct origin_key, struct origin, 2048, 0);
MAP(openings, SK_STORAGE, int, struct opening, 0, BPF_F_NO_PREALLOC);
MAP(exchanges, LRU_HASH, struct flow_key, struct exchange, 16384, 0);

RING(file_ring, 4 << 20);
RING(args_ring, 1 << 20);
RING(network_ring, 1 << 20);
RING(dns_ring, 1 << 20);

// These are made only once their programs are loaded.
MAP(contacts, LRU_HASH, struct origin_key, u64, 16384, 0); // when a socket last had a datagram for or from a peer
RING(syscall_ring, 1 << 19);
RING(capability_ring, 1 << 18);
RING(ingress_ring, 1 << 19);
RING(link_ring, 1 << 20);
MAP(counts, HASH, struct count_key, struct count, COUNT_SLOTS, 0);
MAP(meters, ARRAY, u32, struct meter, 2 * 2048, 0); // by tally and half
MAP(turn, ARRAY, u32, u64, TURN_USED + 2, 0);
MAP(holdings, SK_STORAGE, int, struct holding, 0, BPF_F_NO_PREALLOC | BPF_F_CLONE);
MAP(talks, LRU_HASH, struct origin_key, struct talk, 16384, 0);
MAP(servers, LRU_HASH, struct port_key, struct owner, 4096, 0);
MAP(profiles, LRU_HASH, u64, struct profile, 4096, 0);
MAP(labels, LRU_HASH, struct label_key, struct name, 4096, 0);

// Keeps the types that no map mentions in the object's BTF, for the Go bindings.
const volatile struct {
	enum stream stream; enum form form; enum flag flag; enum limit limit; enum kind kind; enum apart apart; enum role role;
	enum access access; enum source source; enum link link; enum trait trait; enum turning turning;
	struct parent parent; struct target target; struct word word; struct tally tally; struct table table;
} exported;

static __always_inline void *element(void *array, u32 index) { return bpf_map_lookup_elem(array, &index); }

static __always_inline void *shelved(void *shelves, u32 index)
{
	void *shelf = element(shelves, index / SHELF_ENTRIES);
	return shelf ? element(shelf, index % SHELF_ENTRIES) : NULL;
}

static __always_inline struct tally *tally_at(u32 slot) { return shelved(&tallies, slot); }

static __always_inline const struct table *table_at(u32 id) { return shelved(&tables, id); }

#define COUNT(counter) __sync_fetch_and_add(&(counter), 1)

// The context of a bpf_loop callback. Loop state stays in the scratch, where the verifier does not track it.
struct loop { struct scratch *s; };
