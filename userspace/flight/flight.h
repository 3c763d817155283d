/* The flight recorder: --last keeps only the latest seconds, and writes them when something happens. */
#pragma once

#include <argp.h>

#include "trace/addon.h"

/* An argp child without input. */
extern const struct argp flight_argp;

/* Never NULL. Without --last it does nothing. With it, it handles SIGUSR1, which must not be blocked. */
struct addon *flight_addon(void);
bool flight_is_on(void);
