/* Where the pairing of one rank's records sends its results. */
#pragma once

#include "event/event.h"

struct outlet {
    /* Fills in the event's rank and thread. */
    void (*send)(struct outlet *outlet, int32_t tid, struct mpitrace_event *event);
    /* Asks for an EXTRAS_LANDING probe at a return address. May come any number of times for one. */
    void (*watch)(struct outlet *outlet, uint64_t address);
};
