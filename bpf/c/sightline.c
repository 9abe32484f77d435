// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
// All of Sightline's programs. The loader picks those of one source and backend at a time.

#include "arguments.h"
#include "call.h"
#include "dns.h"
#include "escape.h"
#include "host.h"
#include "ingress.h"
#include "link.h"
#include "network.h"
#include "protocol.h"
#include "security.h"
#include "tracepoint.h"
#include "traffic.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
