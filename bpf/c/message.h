// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Reads DNS messages, from a datagram or from a stream that is cut anywhere.
#pragma once

#include "packet.h"

#define MAX_HOPS 16
#define FNV_BASIS 0xcbf29ce484222325ULL
#define FNV_PRIME 0x100000001b3ULL

enum { TYPE_A = 1, TYPE_CNAME = 5, TYPE_AAAA = 28, CLASS_IN = 1 };

// The field that comes next.
enum message_phase {
	DNS_START, DNS_LENGTH, DNS_HEADER,
	DNS_LABEL, DNS_POINTER, DNS_LETTER, DNS_QUESTION,
	DNS_OWNER, DNS_RECORD, DNS_SIZE, DNS_IPV4, DNS_IPV6, DNS_IPV6_END,
	DNS_REST, // nothing more of this message matters
	DNS_LOST, // nor of this stream, which can no longer be followed
};

// What a step has come upon.
enum news { NEWS_NONE, NEWS_END, NEWS_QUESTION, NEWS_ADDRESS, NEWS_MALFORMED, NEWS_UNREAD };

static __always_inline int give_up(struct message *m, enum news why)
{
	m->field.phase = DNS_REST;
	m->jump = 0;
	return why;
}

static __always_inline void next_question(struct message *m)
{
	if (m->questions) {
		m->questions--;
		expect(&m->field, DNS_LABEL, 1);
	} else if (m->answers) {
		m->answers--;
		expect(&m->field, DNS_OWNER, 1);
	} else {
		m->field.phase = DNS_REST;
	}
}

static __always_inline void start_name(struct message *m)
{
	m->name_len = m->hops = 0;
	m->hash = FNV_BASIS;
}

static __always_inline void add_letter(struct message *m, u8 letter)
{
	m->text[BOUND(DOMAIN_BYTES - 2 - m->name_len++, NAME_BYTES - 1)] = letter;
	m->hash = (m->hash ^ letter) * FNV_PRIME;
}

static __always_inline int take_header(struct message *m, u64 header, bool inbound)
{
	enum { RESPONSE = 0x8000, OPCODE = 0x7800, TRUNCATED = 0x200, RCODE = 0xf };
	u16 flags = header >> 32;
	m->id = header >> 48;
	m->questions = header >> 16;
	m->answers = inbound && !(flags & (OPCODE | RCODE)) ? header : 0;
	m->truncated = inbound && flags & TRUNCATED;
	m->chain_ttl = -1;
	if (!(flags & RESPONSE) == inbound || (inbound && m->questions != 1))
		return give_up(m, NEWS_NONE);
	m->field.skip = 4;
	start_name(m);
	next_question(m);
	return NEWS_NONE;
}

static __always_inline int take_label(struct message *m, u8 len)
{
	if (!len) {
		m->jump = 0;
		expect(&m->field, DNS_QUESTION, 4);
	} else if (len >= 0xc0) {
		expect(&m->field, DNS_POINTER, 1);
		m->field.value = len & 0x3f;
	} else if (len > 63 || m->name_len + !!m->name_len + len >= DOMAIN_BYTES) {
		return give_up(m, NEWS_MALFORMED);
	} else {
		if (m->name_len)
			add_letter(m, '.');
		m->label_left = len;
		expect(&m->field, DNS_LETTER, 1);
	}
	return NEWS_NONE;
}

// take_size gives every address in an answer the shortest TTL of the aliases before it.
static __always_inline void take_size(struct message *m, u16 size)
{
	if (m->type == TYPE_A && size == 4) {
		expect(&m->field, DNS_IPV4, 4);
	} else if (m->type == TYPE_AAAA && size == 16) {
		expect(&m->field, DNS_IPV6, 8);
	} else {
		if (m->type == TYPE_CNAME)
			m->chain_ttl = m->ttl;
		m->field.skip = size;
		next_question(m);
	}
}

static __always_inline int take_address(struct scratch *s, struct message *m, u64 high, u64 low)
{
	struct lesson_key *key = &s->lesson.key;
	if (!high && low >> 32 == 0xffff)
		*key = (struct lesson_key){.address = {bpf_htonl(low)}, .family = 4};
	else
		*key = (struct lesson_key){.address = {bpf_htonl(high >> 32), bpf_htonl(high), bpf_htonl(low >> 32), bpf_htonl(low)}, .family = 6};
	next_question(m);
	return NEWS_ADDRESS;
}

// take_field acts on a field that is whole. The name stays as it is until start_name.
__noinline int take_field(struct scratch *s, struct message *m, u32 inbound)
{
	if (!s || !m)
		return NEWS_END;
	struct field *f = &m->field;
	u64 value = f->value;

	switch (f->phase) {
	case DNS_LENGTH:
		m->size = m->left = value;
		expect(f, DNS_HEADER, 8);
		break;
	case DNS_HEADER:
		return take_header(m, value, inbound);
	case DNS_LABEL:
		return take_label(m, value);
	case DNS_POINTER:
		if (++m->hops > MAX_HOPS)
			return give_up(m, NEWS_MALFORMED);
		m->jump = value + 1;
		expect(f, DNS_LABEL, 1);
		break;
	case DNS_LETTER:
		// A dot or a NUL within a label must not pass for the end of one.
		add_letter(m, value - 'A' < 26 ? value | 0x20 : value == '.' || !value ? '?' : value);
		expect(f, --m->label_left ? DNS_LETTER : DNS_LABEL, 1);
		break;
	case DNS_QUESTION:
		next_question(m);
		return NEWS_QUESTION;
	case DNS_OWNER:
		if (value > 63 && value < 0xc0)
			return give_up(m, NEWS_MALFORMED);
		f->skip = value > 63 ? 1 : value;
		if (value && value <= 63)
			expect(f, DNS_OWNER, 1);
		else
			expect(f, DNS_RECORD, 8);
		break;
	case DNS_RECORD:
		m->type = (u16)(value >> 32) == CLASS_IN ? value >> 48 : 0;
		m->ttl = least(m->chain_ttl, value & 1u << 31 ? 0 : value); // RFC 2181 reads a negative TTL as 0
		expect(f, DNS_SIZE, 2);
		break;
	case DNS_SIZE:
		take_size(m, value);
		break;
	case DNS_IPV4:
		return take_address(s, m, 0, 0xffffULL << 32 | value);
	case DNS_IPV6:
		m->address = value;
		expect(f, DNS_IPV6_END, 8);
		break;
	case DNS_IPV6_END:
		return take_address(s, m, m->address, value);
	}
	return NEWS_NONE;
}

// read_pointed reads a byte of a question where a pointer has led, which must be in this packet.
static __always_inline int read_pointed(struct __sk_buff *skb, const struct cursor *c, struct message *m, u8 *byte)
{
	u32 offset = m->jump++ - 1, at = c->at - (m->size - m->left) + offset;
	if (offset >= m->size)
		return give_up(m, NEWS_MALFORMED);
	if (at < c->begin || at >= c->end || bpf_skb_load_bytes(skb, at, byte, 1))
		return give_up(m, NEWS_UNREAD);
	return NEWS_NONE;
}

// read_message takes one step through s->cursor: a byte, or all that can be skipped.
__noinline int read_message(struct __sk_buff *skb, struct scratch *s, struct message *m, u32 stream, u32 inbound)
{
	if (!s || !m)
		return NEWS_END;
	struct cursor *c = &s->cursor;
	struct field *f = &m->field;
	u32 rest = c->end - c->at;
	u8 byte = 0;

	if (m->jump) {
		int news = read_pointed(skb, c, m, &byte);
		if (news != NEWS_NONE)
			return news;
	} else if (f->phase != DNS_START && !m->left) {
		bool whole = f->phase == DNS_REST || m->truncated;
		f->phase = DNS_START;
		return whole ? NEWS_NONE : NEWS_MALFORMED;
	} else if (c->at >= c->end) {
		return NEWS_END;
	} else if (f->phase == DNS_START) {
		m->size = m->left = stream ? 2 : least(rest, c->segment ?: rest);
		m->truncated = f->skip = 0;
		expect(f, stream ? DNS_LENGTH : DNS_HEADER, stream ? 2 : 8);
		return NEWS_NONE;
	} else if (f->skip || f->phase == DNS_REST) {
		u32 n = least(least(rest, m->left), f->skip ?: m->left);
		f->skip -= least(n, f->skip);
		m->left -= n;
		c->at += n;
		return NEWS_NONE;
	} else {
		m->left--;
		if (bpf_skb_load_bytes(skb, c->at++, &byte, 1))
			return give_up(m, NEWS_UNREAD);
	}
	return add_byte(f, byte) ? take_field(s, m, inbound) : NEWS_NONE;
}

// take_name puts the name that has been read in s->name.
static __always_inline void take_name(struct scratch *s, const struct message *m)
{
	const char *text = m->text + BOUND(DOMAIN_BYTES - 1 - m->name_len, NAME_BYTES - 1);
	char *to = (char *)s->name.key.text;
	for (int at = 0; at < DOMAIN_BYTES - 8; at += 8)
		*(u64 *)(to + at) = word_at(text + at);
	*(u64 *)(to + DOMAIN_BYTES - 8) = word_at(text + DOMAIN_BYTES - 8);
	s->name.len = m->name_len;
	s->name.hash = m->hash;
}
