/* Finds on a thread's stack the MPI call that it is in, and what remains of its arguments. For helpers only.
 */
#pragma once

#include "stuck/flow.h"
#include "stuck/unwind.h"

struct call {
    bool in_mpi;
    bool in_callback; /* the library has called the program's code */
    bool of_library;  /* the MPI library or a runtime below it started this thread */
    char name[48];    /* "MPI_Recv"; empty if unknown */
    size_t frame;     /* the call's outermost */
    uint64_t way_out; /* where it returns to, or 0 */
    uint64_t site;    /* inside the program's call instruction; outside MPI, where the program is; or 0 */
    uint64_t arguments[FLOW_ARGUMENTS];
    uint8_t known_bytes[FLOW_ARGUMENTS]; /* 0, 4 or 8 */
};

void call_find(struct call *call, const struct stack *stack);
/* The argument that has a letter of functions.def, if that many of its bytes are known. */
bool call_argument(const struct call *call, char role, unsigned bytes, uint64_t *value);
