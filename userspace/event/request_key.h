/* For maps that lead from a DONE to its CALL. */
#pragma once

#include "base/map.h"
#include "event/event.h"

static inline uint64_t event_request_key(const struct mpitrace_event *event)
{
    return map_mix(event->id, (uint64_t)(uint32_t)event->rank << 32 | event->part);
}
