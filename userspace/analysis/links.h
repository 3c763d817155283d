/* Traffic, latency and bandwidth by pair of ranks and of hosts, and the pairs that are slower than their
 * like. */
#pragma once

#include "analysis/results.h"

struct links;

struct links *links_new(struct results *results);
/* Takes every event, whatever the filter. */
void links_event(struct links *links, const struct mpitrace_event *event);
void links_transfer(struct links *links, int32_t src, int32_t dst, int64_t bytes, int64_t ns);
void links_add_wait(struct links *links, int32_t src, int32_t dst, int64_t ns);
/* Fills in the results, and frees links. */
void links_finish(struct links *links);
