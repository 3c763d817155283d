/* Measures what a traced call costs on this machine, with the real programs on a function of our own. */
#pragma once

#include "collect/capture.h"

struct cost {
    double pair_ns;    /* an entry and a return probe */
    double stepped_ns; /* more, where the kernel must single-step */
};

/* Takes a few milliseconds. All zeroes on failure. */
struct cost cost_measure(struct capture *capture);
