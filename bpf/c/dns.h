// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// dnsquery. It reports a subject's questions, and learns names from the answers to them before the
// subject can read one, so in time for its first connection. It refuses nothing.
#pragma once

#include "learn.h"
#include "message.h"

#define DNS_PORT 53
#define ANSWER_WAIT_NS (60 * SECOND)

struct reading { struct __sk_buff *skb; struct operation op; struct message *m; u32 stream, by_current; };

// judge_question reports s->name if a policy does not expect it.
__noinline int judge_question(struct scratch *s, const struct subject *subject, u32 by_current)
{
	s = retype(s);
	struct operation op = {subject, .s = s};
	if (!s || !subject || !(op.table = table_of(subject, STREAM_DNS)) || !(op.tally = tally_at(subject->slot)))
		return 0;
	s->found = (struct rule){};
	s->record.flags = 0;
	s->match.table = subject->table[STREAM_DNS];
	find_name(s, s->match.table, 0);
	target_of(s)->name = s->name;
	if (violates(&op, STREAM_DNS, by_current))
		report(&dns_ring, &op, STREAM_DNS, by_current);
	return 0;
}

static __always_inline const struct question_key *question_of(struct scratch *s, const struct message *m)
{
	s->question.name = m->hash;
	s->question.id = m->id;
	return &s->question;
}

static __always_inline bool wants_answers(const struct subject *subject)
{
	const struct table *table = table_of(subject, STREAM_NETWORK);
	return table && (table->learns || table->remembers);
}

// count_unread notes that something was missed. A question that is missed costs its answer too.
static __always_inline void count_unread(u64 *counters, bool inbound)
{
	COUNT(counters[inbound ? STREAM_NETWORK : STREAM_DNS]);
}

static __always_inline long count_trouble(struct reading *r, int news, bool inbound)
{
	if (news == NEWS_MALFORMED)
		COUNT(r->op.tally->malformed[STREAM_DNS]);
	else if (news == NEWS_UNREAD)
		count_unread(r->op.tally->unresolved, inbound);
	return news == NEWS_END;
}

static long read_questions(u32 i, struct reading *r)
{
	struct scratch *s = r->op.s;
	int news = read_message(r->skb, s, r->m, r->stream, false);
	if (news != NEWS_QUESTION)
		return count_trouble(r, news, false);

	if (wants_answers(r->op.subject)) {
		u64 now = bpf_ktime_get_boot_ns();
		bpf_map_update_elem(&questions, question_of(s, r->m), &now, BPF_ANY);
	}
	take_name(s, r->m);
	start_name(r->m);
	judge_question(s, r->op.subject, r->by_current);
	return 0;
}

// read_answers gives every address in an answer to the name that was asked, whatever aliases lead there.
static long read_answers(u32 i, struct reading *r)
{
	struct scratch *s = r->op.s;
	int news = read_message(r->skb, s, r->m, r->stream, true);
	if (news == NEWS_QUESTION) {
		// A question stays open: A and AAAA may share an id, and a resolver may answer twice.
		const u64 *asked = bpf_map_lookup_elem(&questions, question_of(s, r->m));
		if (!asked || bpf_ktime_get_boot_ns() > *asked + ANSWER_WAIT_NS)
			give_up(r->m, NEWS_NONE);
	} else if (news == NEWS_ADDRESS) {
		take_name(s, r->m);
		learn(s, r->op.subject, r->m->ttl);
	}
	return count_trouble(r, news, true);
}

// follow finds the state of a stream's direction, and moves the cursor past what is sent again.
static __always_inline struct message *follow(struct operation *op, struct bpf_sock *sk, bool inbound)
{
	struct cursor *c = &op->s->cursor;
	struct dialogue *dialogue = bpf_sk_storage_get(&dialogues, sk, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!dialogue) {
		count_unread(op->tally->unjudged, inbound);
		return NULL;
	}
	struct message *m = inbound ? &dialogue->in : &dialogue->out;
	u32 len = c->end - c->at;
	if (c->opens ? sk->state == TCP_SYN_SENT && (!m->known || m->next - c->sequence > len) : !m->known && len) {
		m->known = true;
		m->next = c->sequence;
		m->field.phase = DNS_START;
		m->jump = 0;
	}
	if (!len)
		return NULL;

	int seen = m->next - c->sequence;
	if (seen < 0 || m->field.phase == DNS_LOST) {
		m->field.phase = DNS_LOST;
		count_unread(op->tally->unresolved, inbound);
		return NULL;
	}
	if (seen >= len)
		return NULL;
	c->at += seen;
	m->next = c->sequence + len;
	return m;
}

static __always_inline struct message *start_datagram(struct scratch *s)
{
	s->message.field.phase = DNS_START;
	s->message.jump = 0;
	return &s->message;
}

// name_resolver notes the address that would be a packet's resolver, and returns its port. A connected
// socket's own idea of its peer is the same in both directions, whatever NAT does to its packets.
static __always_inline u16 name_resolver(struct question_key *key, struct bpf_sock *sk, const struct endpoint *peer)
{
	if (sk->state == TCP_CLOSE || bpf_ntohs(sk->dst_port) != DNS_PORT) {
		__builtin_memcpy(key->resolver, peer->address, sizeof(key->resolver));
		return peer->port;
	}
	key->resolver[0] = sk->dst_ip4;
	if (peer->family == 6) {
		key->resolver[0] = sk->dst_ip6[0];
		key->resolver[1] = sk->dst_ip6[1];
		key->resolver[2] = sk->dst_ip6[2];
		key->resolver[3] = sk->dst_ip6[3];
	}
	return DNS_PORT;
}

static __always_inline void read_dns(struct __sk_buff *skb, bool inbound)
{
	struct bpf_sock *sk = socket_of(skb);
	struct flow_key flow = {};
	struct question_key question = {};
	int transport = sk ? read_flow(skb, &flow, inbound) : 0;
	u16 port = transport > 0 ? name_resolver(&question, sk, &flow.peer) : 0;
	if (port != DNS_PORT && port != CANARY_DNS_PORT)
		return;
	struct reading r = {skb, {find_subject(skb, true)}, .stream = flow.protocol == IPPROTO_TCP};
	if (!sk || !r.op.subject || (port != DNS_PORT && !r.op.subject->canary) || (inbound && !wants_answers(r.op.subject)) ||
	    has_backlog(sk) || !equip(&r.op, inbound ? STREAM_NETWORK : STREAM_DNS))
		return;

	struct scratch *s = r.op.s;
	if (find_payload(skb, &s->cursor, transport, flow.protocol)) {
		question.socket = bpf_get_socket_cookie(skb);
		s->question = question;
		aim(s, &flow.peer);
		r.by_current = !inbound && sent_by_current(sk, flow.protocol);
		r.m = r.stream ? follow(&r.op, sk, inbound) : start_datagram(s);

		// Only pointers can make a message take more steps than this.
		u32 steps = 4 * (s->cursor.end - s->cursor.at) + 4 * NAME_BYTES;
		if (r.m && bpf_loop(steps, inbound ? read_answers : read_questions, &r, 0) == steps) {
			r.m->field.phase = DNS_LOST;
			count_unread(r.op.tally->unresolved, inbound);
		}
	}
	give_scratch(s);
}

SEC("cgroup_skb/egress")
int dns_egress(struct __sk_buff *skb)
{
	read_dns(skb, false);
	return PASS;
}

SEC("cgroup_skb/ingress")
int dns_ingress(struct __sk_buff *skb)
{
	read_dns(skb, true);
	return PASS;
}
