/* Turns one rank's stack records into the job's stacks, and teaches the kernel the rules that it lacked. */
#pragma once

#include "bpf/extras.h"
#include "trace/tracee.h"

struct unwinder {
    struct tracee *tracee;
    int rules;      /* the kernel's map */
    uint64_t space; /* the process's part of that map's keys */
    uint64_t vdso_start, vdso_bytes;
    uint32_t vdso_module;
    uint64_t stacks, cut_stacks;
};

void unwinder_open(struct unwinder *unwinder, struct tracee *tracee, int rules, uint64_t space);
/* bytes is the record's size with its copy. Gives an index into job->stacks. */
uint32_t unwinder_take(struct unwinder *unwinder, const struct extras_stack *record, size_t bytes);
