/* NAME, --pid and --env: which processes a command is about. */
#pragma once

#include <argp.h>

#define JOB_OPTION_ENV 0x4a01

/* A child for a command's argp. Its input is a struct settings. */
extern const struct argp job_options_argp;
