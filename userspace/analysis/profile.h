/* Calls, time and bytes by function, communicator and call site. */
#pragma once

#include "analysis/results.h"

struct profile;

struct profile *profile_new(struct results *results);
/* Takes a CALL or DONE that passes the filter. site and comm replace the event's own. */
void profile_event(struct profile *profile, const struct mpitrace_event *event, uint32_t site, uint32_t comm);
void profile_add_wait(struct profile *profile, uint32_t site, uint16_t function, uint32_t comm,
                      enum wait_kind kind, struct moment wait);
/* A receive was counted with old_bytes, but its sender knows better. */
void profile_resize(struct profile *profile, uint32_t site, uint16_t function, uint32_t comm,
                    int64_t old_bytes, int64_t bytes);
/* Fills in the results, and frees the profile. */
void profile_finish(struct profile *profile);
