// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Tells what a flow speaks from its first data, which on a connection may be cut anywhere.
#pragma once

#include "packet.h"

#define HANDSHAKE 0x16
#define MAX_METHOD 20

// The field that comes next. Those from TLS_HELLO on are inside TLS records.
enum opening_phase {
	OPENING_NEW, OPENING_FIRST, OPENING_SETTLED,
	OPENING_ACCEPTED, // the peer started it
	OPENING_OLDER,    // its first data went by unseen
	TEXT_METHOD, TEXT_TARGET, TEXT_VERSION,
	QUERY_LENGTH, QUERY_HEADER,
	TLS_HELLO, TLS_SESSION, TLS_SUITES, TLS_COMPRESSION, TLS_EXTENSIONS, TLS_EXTENSION, TLS_ALPN, TLS_LETTER,
};

// A word of up to 8 letters, the first in the lowest byte.
#define LETTERS(text) (*(const u64 *)(text "\0\0\0\0\0\0\0"))

static __always_inline void settle(struct opening *o, enum kind kind)
{
	o->kind = kind;
	o->field.phase = OPENING_SETTLED;
}

// may_be_query is true of a byte, counted from its flags, that the header of a DNS query can have.
static __always_inline bool may_be_query(u32 at, u8 byte)
{
	// A query of one question, with at most a zone's SOA, EDNS and a signature beside it.
	return at == 0 ? byte < 8 : at == 1 ? !(byte & 0xf) : at == 3 ? byte == 1 : at == 7 ? byte <= 1 : at == 9 ? byte <= 2 : !byte;
}

#define QUERY_BYTES 10

// classify_datagram takes the first datagram of an exchange.
__noinline int classify_datagram(struct __sk_buff *skb, u32 at)
{
	u8 head[2 + QUERY_BYTES];
	if (bpf_skb_load_bytes(skb, at, head, sizeof(head)))
		return KIND_UNCLASSIFIED;
	bool query = true;
	for (int i = 0; i < QUERY_BYTES && query; i++)
		query = may_be_query(i, head[2 + i]);
	if (query)
		return KIND_DNS;

	// A long header of version 1, 2, a draft or one that is meant to be negotiated away (RFC 9000, 15).
	u32 version = head[1] << 24 | head[2] << 16 | head[3] << 8 | head[4];
	bool known = version == 1 || version == 0x6b3343cf || version >> 8 == 0xff0000 || (version & 0x0f0f0f0f) == 0x0a0a0a0a;
	return head[0] & 0x80 && known && head[5] <= 20 ? KIND_QUIC : KIND_UNCLASSIFIED;
}

static __always_inline void take_method(struct opening *o, u8 letter)
{
	if (letter == '-' && o->method_len == 3 && o->method == LETTERS("SSH")) {
		settle(o, KIND_SSH);
	} else if (letter == ' ' && o->method_len) {
		o->kind = o->method == LETTERS("PRI") ? KIND_HTTP2 : KIND_HTTP1;
		expect(&o->field, TEXT_TARGET, 1);
	} else if (((u8)(letter - 'A') < 26 || letter == '-') && o->method_len < MAX_METHOD) {
		if (o->method_len < 8)
			o->method |= (u64)letter << 8 * o->method_len;
		o->method_len++;
		expect(&o->field, TEXT_METHOD, 1);
	} else {
		settle(o, KIND_UNCLASSIFIED);
	}
}

// take_text reads an SSH banner, or a request line as far as its version.
__noinline int take_text(struct opening *o, u32 letter)
{
	if (!o)
		return 0;
	const char version[8] = "HTTP/";
	struct field *f = &o->field;
	if (f->phase == TEXT_TARGET) {
		if (letter < ' ')
			settle(o, KIND_UNCLASSIFIED);
		else
			expect(f, letter == ' ' ? TEXT_VERSION : TEXT_TARGET, 1);
	} else if (f->phase != TEXT_VERSION) {
		take_method(o, letter);
	} else if (o->header_len == 5) {
		settle(o, letter == '1' ? KIND_HTTP1 : letter == '2' ? KIND_HTTP2 : KIND_UNCLASSIFIED);
	} else if (letter == version[BOUND(o->header_len++, 7)]) {
		expect(f, TEXT_VERSION, 1);
	} else {
		settle(o, KIND_UNCLASSIFIED);
	}
	return 0;
}

static __always_inline void break_hello(struct opening *o)
{
	o->malformed = o->kind == KIND_TLS;
	o->alpn_len = 0;
	settle(o, o->kind);
}

// take_hello acts on a whole field of a ClientHello.
__noinline int take_hello(struct opening *o)
{
	enum { CLIENT_HELLO = 1, VERSION_AND_RANDOM = 34, EXTENSION_ALPN = 16 };
	if (!o)
		return 0;
	struct field *f = &o->field;
	u32 value = f->value;

	switch (f->phase) {
	case TLS_HELLO:
		o->hello_left = value & 0xffffff;
		f->skip = VERSION_AND_RANDOM;
		expect(f, TLS_SESSION, 1);
		if (value >> 24 == CLIENT_HELLO)
			o->kind = KIND_TLS;
		else
			settle(o, KIND_UNCLASSIFIED);
		break;
	case TLS_SESSION:
		f->skip = value;
		expect(f, TLS_SUITES, 2);
		break;
	case TLS_SUITES:
		f->skip = value;
		expect(f, TLS_COMPRESSION, 1);
		break;
	case TLS_COMPRESSION:
		f->skip = value;
		expect(f, TLS_EXTENSIONS, 2);
		break;
	case TLS_EXTENSIONS:
		expect(f, TLS_EXTENSION, 4);
		break;
	case TLS_EXTENSION:
		if (value >> 16 == EXTENSION_ALPN) {
			f->skip = 2;
			expect(f, TLS_ALPN, 1);
		} else {
			f->skip = value & 0xffff;
			expect(f, TLS_EXTENSION, 4);
		}
		break;
	case TLS_ALPN:
		o->alpn_left = least(value, ALPN_BYTES);
		expect(f, TLS_LETTER, 1);
		if (!value)
			break_hello(o);
		break;
	case TLS_LETTER:
		o->alpn[BOUND(o->alpn_len++, ALPN_BYTES - 1)] = value ?: '?';
		expect(f, TLS_LETTER, 1);
		if (!--o->alpn_left)
			settle(o, KIND_TLS);
	}
	return 0;
}

// take_record_header reads the five bytes before each piece of a ClientHello.
static __always_inline void take_record_header(struct opening *o, u8 byte)
{
	u32 at = o->header_len++;
	o->header = o->header << 8 | byte;
	if ((at == 0 && byte != HANDSHAKE) || (at == 1 && byte != 3)) {
		break_hello(o);
	} else if (at == 4) {
		o->record_left = (u16)o->header;
		o->header_len = 0;
	}
}

static __always_inline void take_first(struct opening *o, u8 byte)
{
	if (byte == HANDSHAKE) {
		o->header_len = 1;
		o->hello_left = 4;
		expect(&o->field, TLS_HELLO, 4);
	} else if ((u8)(byte - 'A') < 26) {
		take_text(o, byte);
	} else {
		o->header = byte;
		o->field.phase = QUERY_LENGTH;
	}
}

// take_query reads the length and the id of a DNS message, and then the rest of its header.
static __always_inline void take_query(struct opening *o, u8 byte)
{
	if (o->read <= 4)
		o->field.phase = o->read == 4 ? QUERY_HEADER : QUERY_LENGTH;
	else if (!may_be_query(o->read - 5, byte))
		settle(o, KIND_UNCLASSIFIED);
	else if (o->read == 4 + QUERY_BYTES)
		settle(o, KIND_DNS);
}

// read_record takes one step through the part of a ClientHello that is in the current record.
static __always_inline void read_record(struct cursor *c, struct opening *o, u8 byte)
{
	struct field *f = &o->field;
	bool skips = f->skip;
	u32 n = skips ? least(least(f->skip, c->end - c->at), least(least(o->record_left, o->hello_left), OPENING_BYTES - o->read)) : 1;
	c->at += n;
	o->read += n;
	o->record_left -= n;
	o->hello_left -= n;
	if (skips)
		f->skip -= n;
	else if (add_byte(f, byte))
		take_hello(o);

	if (o->hello_left || f->phase == OPENING_SETTLED)
		return;
	if (!f->skip && ((f->phase == TLS_EXTENSION && f->need == 4) || (f->phase == TLS_EXTENSIONS && f->need == 2)))
		settle(o, KIND_TLS);
	else
		break_hello(o);
}

// read_opening takes one step through s->cursor, and reports whether there is no more to do.
__noinline int read_opening(struct __sk_buff *skb, struct scratch *s, struct opening *o)
{
	u8 byte = 0;
	if (!s || !o || o->field.phase == OPENING_SETTLED)
		return true;
	if (o->read >= OPENING_BYTES) {
		o->cut = o->field.phase >= TLS_HELLO;
		o->alpn_len = 0;
		settle(o, o->kind);
		return true;
	}
	struct cursor *c = &s->cursor;
	if (c->at >= c->end || bpf_skb_load_bytes(skb, c->at, &byte, 1))
		return true;

	u32 phase = o->field.phase;
	if (phase >= TLS_HELLO && o->record_left) {
		read_record(c, o, byte);
		return false;
	}
	c->at++;
	o->read++;
	if (phase >= TLS_HELLO)
		take_record_header(o, byte);
	else if (phase >= QUERY_LENGTH)
		take_query(o, byte);
	else if (phase >= TEXT_METHOD)
		take_text(o, byte);
	else
		take_first(o, byte);
	return false;
}

// is_promising reports whether an opening that is cut short here is worth waiting for. Anything
// could be the start of an unusual method or of a huge DNS query, and would then pass a default deny.
__noinline int is_promising(const struct opening *o)
{
	if (!o)
		return false;
	u32 phase = o->field.phase;
	if (phase >= QUERY_LENGTH)
		return phase >= TLS_HELLO || o->header <= 2;

	const u64 words[] = {
		LETTERS("GET"), LETTERS("HEAD"), LETTERS("POST"), LETTERS("PUT"), LETTERS("DELETE"), LETTERS("CONNECT"),
		LETTERS("OPTIONS"), LETTERS("TRACE"), LETTERS("PATCH"), LETTERS("PRI"), LETTERS("SSH"),
	};
	u64 mask = phase == TEXT_METHOD && o->method_len < 8 ? (1ULL << 8 * o->method_len) - 1 : -1;
#pragma unroll
	for (int i = 0; i < sizeof(words) / sizeof(*words); i++)
		if ((words[i] & mask) == o->method)
			return true;
	return false;
}
