/* NAME, --pid and --env: which processes a command is about. */
#pragma once

#include <argp.h>

/* A child for a command's argp. Its input is a struct settings. */
extern const struct argp job_options_argp;
