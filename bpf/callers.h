/* What bpf/callers.bpf.c tells of one thread. */
#pragma once

#include <linux/types.h>

#define MOST_HIDDEN_CALLERS 16

/* A return probe puts the trampoline's address in place of a return address, and keeps that in the kernel. */
struct hidden_callers {
    __u64 trampoline;
    struct {
        __u64 slot, address;
    } list[MOST_HIDDEN_CALLERS]; /* innermost first; the rest is zero */
};
