/*
 * What a module's symbols tell of how it might leave an MPI call. A return probe puts the kernel's trampoline
 * in place of the return address: an exception cannot unwind past it, and the kernel expects each thread's
 * calls to return in order. Runs as a helper.
 */
#pragma once

#include <stdint.h>

enum risk {
    RISK_THROWS = 1 << 0,          /* makes an error handler, and throws */
    RISK_THROWS_BINDING = 1 << 1,  /* uses the C++ binding's handler that throws */
    RISK_SWITCHES_STACKS = 1 << 2, /* uses or implements MPI, and has fibres */
};

/* A set of enum risk: none for a file that is not ELF. */
uint32_t risks_of(int file);
/* The helper task: answers each message that brings a file with that file's risks. */
int risks_task(void);
