// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Matches a path against all of a subject's policies in one pass, eight bytes at a time.
//
// Rules are found by a keyed hash: two lanes of NH, the hash of UMAC. Its keys are random and
// secret, so two paths collide with a chance of about 2^-62 however they are chosen. The hash is a
// sum over words, so that of each folder on the way comes almost free. hash.go is the Go side.
#pragma once

#include "rewrite.h"
#include "subject.h"

#define BLOCK_WORDS 16
#define EVERY_BYTE(b) (0x0101010101010101ULL * (b))

static __always_inline u64 nh(u64 word, u64 key)
{
	return (u64)((u32)word + (u32)key) * ((u32)(word >> 32) + (u32)(key >> 32));
}

// zero_bytes has the top bit of each byte that is zero in x.
static __always_inline u64 zero_bytes(u64 x)
{
	return ~(((x & EVERY_BYTE(0x7f)) + EVERY_BYTE(0x7f)) | x | EVERY_BYTE(0x7f));
}

static __always_inline bool has_bit(const struct table *table, u64 bit)
{
	return table->filter[bit / 64 % FILTER_WORDS] >> bit % 64 & 1;
}

static __always_inline bool may_hold(const struct table *table, u64 hash, enum form form)
{
	return has_bit(table, (hash >> 20) + form) && has_bit(table, hash >> 33) && has_bit(table, hash >> 46);
}

// find_rule adds a rule to s->found, and reports whether there is one.
__noinline int find_rule(struct scratch *s, u64 lane0, u64 lane1, u32 form)
{
	if (!s)
		return 0;
	struct path_key key = {{lane0, lane1}, s->match.table, form};
	const struct rule *rule = bpf_map_lookup_elem(&path_rules, &key);
	if (!rule)
		return 0;
	add_rule(&s->found, rule);
	return 1;
}

// find_folders looks up the folders that end at some slashes in one word of the path.
// s->match.hash holds the hash of the words before it.
__noinline int find_folders(struct scratch *s, const struct table *table, u32 index, u64 word, u64 slashes)
{
	const struct secret *keys = element(&secret, 0);
	if (!s || !table || !keys)
		return 0;
	const u64 *key = keys->key[BOUND(index, PATH_WORDS - 1)];

	// A resolved path has no empty name, so a word holds four slashes at most.
	for (int n = 0; n < 4 && slashes; n++, slashes &= slashes - 1) {
		u64 folder = word & (((slashes & -slashes) >> 7) - 1);
		u64 lane0 = s->match.hash[0] + nh(folder, key[0]);
		if (may_hold(table, lane0, FORM_BELOW))
			find_rule(s, lane0, s->match.hash[1] + nh(folder, key[1]), FORM_BELOW);
	}
	return 0;
}

static __always_inline bool is_last(u64 padded_word) { return !(padded_word >> 56); }

// hash_name hashes the padded name at s->raw + at.
__noinline int hash_name(struct scratch *s, u32 at)
{
	const struct secret *keys = element(&secret, 0);
	if (!s || !keys)
		return 0;
	const char *text = s->raw + BOUND(at, 16383);
	u64 lane0 = 0, lane1 = 0;

#pragma nounroll
	for (u64 i = 0; i < NAME_WORDS; i++) {
		u64 word = word_at(text + 8 * i);
		lane0 += nh(word, keys->key[PATH_WORDS + i][0]);
		lane1 += nh(word, keys->key[PATH_WORDS + i][1]);
		if (is_last(word))
			break;
	}
	s->match.name_hash[0] = lane0;
	s->match.name_hash[1] = lane1;
	return 0;
}

// scan_block hashes BLOCK_WORDS words of the target, and reports whether it ends among them. One loop
// over a whole path would take the verifier several times as long, and bpf_loop costs a call a word.
__noinline int scan_block(struct scratch *s, const struct table *table, u32 first)
{
	const struct secret *keys = element(&secret, 0);
	if (!s || !table || !keys)
		return 1;
	u64 start = BOUND(first, PATH_WORDS - BLOCK_WORDS);
	const char *text = s->raw + BOUND(s->text.at, 8191) + 8 * start;
	const u8 *ends = table->folder_ends + BOUND(first, FOLDER_WORDS - BLOCK_WORDS);

#pragma nounroll
	for (u64 i = 0; i < BLOCK_WORDS; i++) {
		u64 word = word_at(text + 8 * i);
		if (ends[i]) {
			u64 slashes = zero_bytes(word ^ EVERY_BYTE('/')) & ~zero_bytes(EVERY_BYTE(ends[i]) & 0x8040201008040201);
			if (slashes)
				find_folders(s, table, start + i, word, slashes);
		}
		s->match.hash[0] += nh(word, keys->key[start + i][0]);
		s->match.hash[1] += nh(word, keys->key[start + i][1]);
		if (is_last(word))
			return 1;
	}
	return 0;
}

// scan_path hashes the padded target at s->text, and gathers its rules in s->found.
static __always_inline void scan_path(struct scratch *s, const struct table *table)
{
	s->found = (struct rule){};
	s->match.hash[0] = s->match.hash[1] = 0;
#pragma nounroll
	for (u32 first = 0; first < PATH_WORDS && !scan_block(s, table, first); first += BLOCK_WORDS)
		;

	if (may_hold(table, s->match.hash[0], FORM_EXACT))
		find_rule(s, s->match.hash[0], s->match.hash[1], FORM_EXACT);
	u32 name_len = s->text.at + s->record.target_len - s->text.name_at;
	if (table->name_lengths >> name_len % 64 & 1) {
		hash_name(s, s->text.name_at);
		if (may_hold(table, s->match.name_hash[0], FORM_NAMED))
			find_rule(s, s->match.name_hash[0], s->match.name_hash[1], FORM_NAMED);
	}
}

// end_text pads the text that ends at s->data + at with zeros, to a whole word.
static __always_inline void end_text(struct scratch *s, u32 at) { *(u64 *)(s->data + BOUND(at, 8191)) = 0; }

static long survey_word(u32 i, struct loop *loop)
{
	struct scratch *s = loop->s;
	const char *text = s->data + 8 * BOUND(i, PATH_WORDS - 1);
	u64 slashes = zero_bytes(word_at(text) ^ EVERY_BYTE('/'));
	if (!slashes)
		return 0;
	if (slashes & zero_bytes((word_at(text + 1) ^ EVERY_BYTE('.')) | (word_at(text + 2) ^ EVERY_BYTE('.'))))
		s->text.dotted = 1;

	// Put a bit in every byte up to the last slash, and count them.
	slashes |= slashes >> 8;
	slashes |= slashes >> 16;
	slashes |= slashes >> 32;
	s->text.name_at = DATA_AT + 8 * i + ((slashes >> 7) * EVERY_BYTE(1) >> 56);
	return 0;
}

// survey pads the target in s->data, and fills in s->text for it.
__noinline int survey(struct scratch *s)
{
	if (!s)
		return 0;
	end_text(s, s->record.target_len);
	s->text.at = s->text.name_at = DATA_AT;
	s->text.dotted = 0;
	struct loop loop = {s};
	bpf_loop(s->record.target_len / 8 + 1, survey_word, &loop, 0);
	return 0;
}

// match_path matches the target, which quick_path has prepared or else is in s->data. No rule names a
// file that has no path.
static __always_inline void match_path(struct scratch *s, const struct table *table, bool quick)
{
	if (!quick) {
		survey(s);
		if ((s->text.dotted || under_proc(s->data)) && rewrite_path(s))
			survey(s);
	}
	scan_path(s, table);
	if (s->record.flags & (FLAG_NAMELESS | FLAG_UNRESOLVED))
		s->found = (struct rule){};
}

static long skip_folders(u32 i, struct loop *loop)
{
	struct scratch *s = loop->s;
	char c = s->raw[BOUND(i, PATH_BYTES - 1)];
	if (c == '/' || (c == '-' && !i)) // a login shell's name starts with a dash
		s->rewrite.from = i + 1;
	return 0;
}

static long copy_name(u32 i, struct loop *loop)
{
	struct scratch *s = loop->s;
	s->data[BOUND(s->record.target_len + 1 + i, 8191)] = s->raw[BOUND(s->rewrite.from + i, PATH_BYTES - 1)];
	return 0;
}

// match_applet adds the rule for the matched binary when it is invoked as the len bytes in s->raw.
__noinline int match_applet(struct scratch *s, u32 len)
{
	if (!s)
		return 0;

	struct loop loop = {s};
	s->rewrite.from = 0;
	bpf_loop(len, skip_folders, &loop, 0);
	len -= s->rewrite.from;
	if (len >= NAME_BYTES)
		return 0;
	bpf_loop(len, copy_name, &loop, 0);

	u32 at = s->record.target_len + 1;
	end_text(s, at + len);
	hash_name(s, DATA_AT + at);
	if (find_rule(s, s->match.hash[0] + s->match.name_hash[0], s->match.hash[1] + s->match.name_hash[1], FORM_APPLET)) {
		s->record.target_len = at + len;
		s->record.flags |= FLAG_APPLET;
	}
	return 0;
}
