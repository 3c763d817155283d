/* What extras_argp has parsed. */
#pragma once

#include "extras/plan.h"

struct extras_options {
    int64_t sample_hz; /* 0: no samples */
    struct wishes wishes;
};

const struct extras_options *extras_options(void);
