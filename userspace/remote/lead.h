/* attach and run on many hosts, as seen from where they were typed. */
#pragma once

#include "remote/options.h"

/* Returns the exit status. */
int lead_trace(struct remote_options *options, const struct settings *settings);
