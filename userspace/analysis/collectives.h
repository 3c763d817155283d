/*
 * Joins the calls of one collective. All members of a communicator call its collectives in one order. After
 * a gap that order is found again at a collective that nobody leaves before all have come.
 */
#pragma once

#include "analysis/lanes.h"

struct collectives;

struct collectives *collectives_new(struct lanes *lanes);
void collectives_free(struct collectives *collectives);

void collectives_post(struct collectives *collectives, struct end *end);
/* A posted end has got its done_ns. It is not claimed yet. */
void collectives_done(struct collectives *collectives, struct end *end);
/* Gives up every end that is left. */
void collectives_flush(struct collectives *collectives);

/* Whether the event is one rank's share of a collective on its comm. */
bool collectives_take(const struct mpitrace_event *event);
bool group_has(const struct group *group, int32_t rank);
bool group_is_world(const struct group *group);
