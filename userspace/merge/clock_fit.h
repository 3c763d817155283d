/* Corrects clocks so that nothing arrives before it was sent. */
#pragma once

#include "merge/clock_map.h"

struct clock_fit;

/* maps have their shift_ns, and one zero_ns. The first is the reference. The job lasts about span_ns. */
struct clock_fit *clock_fit_new(struct clock_map *maps, size_t count, double span_ns);
/* A causality_visitor. */
void clock_fit_add(void *fit, uint32_t from, int64_t before_ns, uint32_t to, int64_t after_ns);
/* Fills in the rest of the maps, and frees fit. Returns by how much orders are still broken: 0 if all hold.
 */
int64_t clock_fit_finish(struct clock_fit *fit);
