/* Measures what a traced call costs on this machine, with the real programs on a function of our own. */
#pragma once

#include "collect/capture.h"

struct cost {
    double pair_ns;      /* an entry and a return probe */
    double stepped_ns;   /* more, where the kernel must single-step */
    double neighbour_ns; /* more for each other traced process: the kernel walks the probes of all */
};

/* Takes a few milliseconds. All zeroes on failure. */
/* neighbour is a traced process, or 0 to leave neighbour_ns out. It gets no trap from this. */
struct cost cost_measure(struct capture *capture, pid_t neighbour);
