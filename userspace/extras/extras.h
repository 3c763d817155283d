/* The add-on for what happens between MPI calls: samples, zones, frames, locks, allocations and memory. */
#pragma once

#include <argp.h>

#include "trace/addon.h"

extern const struct argp extras_argp;

/* Does what the options asked for. Without any, it records only each rank's resident memory. */
struct addon *extras_addon(void);
bool extras_are_on(void);
