// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// What network, protocol and dns share: looking up an address or a name, and reporting it.
#pragma once

#include "refine.h"
#include "report.h"
#include "scratch.h"

#define TARGET_TEXT __builtin_offsetof(struct target, name.key.text)

// equip gives an operation a tally and a scratch. If it can, the caller gives the scratch back.
static __always_inline bool equip(struct operation *op, enum stream stream)
{
	if (!(op->tally = tally_at(op->subject->slot)))
		return false;
	if (!(op->s = find_scratch(true))) {
		COUNT(op->tally->unjudged[stream]);
		return false;
	}
	op->s->root = op->tally->root;
	op->s->match.table = op->subject->table[stream];
	return true;
}

// find_address adds the rules for a key's port, and for any. An entry holds the rules of every
// wider prefix, so the longest match is enough.
static __always_inline void find_address(struct rule *found, const struct table *table, struct address_key *key)
{
	const struct rule *rule;
	if (table->has_ports && key->to.port && (rule = bpf_map_lookup_elem(&address_rules, key)))
		add_rule(found, rule);
	key->to.port = 0;
	if ((rule = bpf_map_lookup_elem(&address_rules, key)))
		add_rule(found, rule);
}

// find_name adds to s->found the rules that a table has for s->name and a port, and says in
// s->named what came of it.
__noinline int find_name(struct scratch *s, u32 table_id, u32 port)
{
	const struct table *table = table_at(table_id);
	if (!(s = retype(s)) || !table)
		return 0;
	s->name.key.prefix_bits = 8 * (sizeof(s->name.key) - sizeof(u32));
	s->name.key.table = table_id;
	s->named.rule = s->named.adds = s->named.denied = 0;
	const u64 *id = bpf_map_lookup_elem(&name_rules, &s->name.key);
	if (!id)
		return 0;

	struct address_key key = {64 + 64, table_id, {port, FAMILY_NAME, {*id, *id >> 32}}};
	struct rule own = {};
	u64 adds = 0, denied = 0;
	find_address(&own, table, &key);
	for (int i = 0; i < MASK_WORDS; i++) {
		adds |= (own.deny.word[i] & ~s->found.deny.word[i]) | (own.allow.word[i] & ~s->found.allow.word[i]);
		denied |= own.deny.word[i];
	}
	add_rule(&s->found, &own);
	s->named.rule = *id;
	s->named.adds = !!adds;
	s->named.denied = !!denied;
	return 0;
}

static __always_inline struct target *target_of(struct scratch *s) { return (struct target *)s->data; }

// aim starts a record for a peer that has no name yet.
static __always_inline void aim(struct scratch *s, const struct endpoint *peer)
{
	struct target *target = target_of(s);
	target->peer = *peer;
	target->name.len = 0;
	s->record.flags = 0;
}

// violates judges the target by s->found. If a policy is violated, it readies the record.
static __always_inline bool violates(struct operation *op, enum stream stream, bool by_current)
{
	struct scratch *s = op->s;
	struct record *r = &s->record;
	const struct target *target = target_of(s);
	if (!verdict(&r->violated, op->table, &s->found) || (op->table->watched && !narrow(s, 0)))
		return false;

	r->target_len = TARGET_TEXT + target->name.len;
	r->key = (struct repeat_key){.binding = op->subject->binding, .stream = stream};
	if (stream != STREAM_DNS) { // a question is the same whichever resolver it goes to
		r->key.detail = target->peer.port;
		r->key.family = target->peer.family;
		__builtin_memcpy(r->key.identity, target->peer.address, sizeof(r->key.identity));
	}
	if (target->name.len) {
		end_text(s, r->target_len);
		hash_name(s, DATA_AT + TARGET_TEXT);
		r->key.identity[0] += s->match.name_hash[0];
		r->key.identity[1] += s->match.name_hash[1];
	}
	if (op->table->refined)
		refine(s, by_current);
	r->flags |= enforced(&r->violated, op->table) ? FLAG_REFUSED : 0;
	return true;
}

static __always_inline void report(void *ring, struct operation *op, enum stream stream, bool by_current)
{
	COUNT(op->tally->observed[stream]);
	if (!count_repeat(&op->s->record.key))
		send_first(ring, op->s, op->subject, op->tally, stream, by_current);
}
