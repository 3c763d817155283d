/* The tracer's side of `stuck`: answers its questions, and with --stuck-after runs it when a call lasts long.
 */
#pragma once

#include <argp.h>

#include "trace/addon.h"

/* A child parser without input. */
extern const struct argp stuck_after_argp;

/* Never NULL. */
struct addon *stuck_after_addon(void);
