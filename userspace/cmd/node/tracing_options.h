/* The options that attach and run share. */
#pragma once

#include <argp.h>

#include "trace/settings.h"

/* Children for a command's argp. Its parser passes ARGP_KEY_INIT to tracing_options_init. */
const struct argp_child *tracing_options(void);
void tracing_options_init(struct argp_state *state, struct settings *settings);
/* Traces here with all add-ons, or on other hosts, and returns the exit status. */
int tracing_run(struct settings *settings);
