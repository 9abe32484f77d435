// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// Leaves a cgroup out of the host from the moment that it is made, before any process can be in it.
#pragma once

#include "layout.h"

SEC("tp_btf/cgroup_mkdir")
int watch_mkdir(u64 *context)
{
	struct cgroup *made = (struct cgroup *)context[0];
	const struct settings *config = element(&settings, 0);
	if (!config || !config->host || made->root->hierarchy_id)
		return 0;

	struct place place = {made->self.parent->cgroup->kn->id};
	u64 *last;
	if (read_kernel_string(place.name, sizeof(place.name), (u64)made->kn->name) <= 0 || !(last = bpf_map_lookup_elem(&holes, &place)))
		return 0;

	// If this fails, the next audit mends it and says so.
	struct subject hole = {.cgroup = made->kn->id, .role = ROLE_HOLE};
	bpf_map_delete_elem(&subjects, last);
	bpf_map_update_elem(&subjects, &hole.cgroup, &hole, BPF_NOEXIST);
	*last = hole.cgroup;
	return 0;
}
