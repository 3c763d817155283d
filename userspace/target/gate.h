/*
 * Notices each process on the host that maps an MPI library, or starts a program large enough to hold one,
 * and holds those that are wanted until they have their probes. A hold is a ptrace stop by a thread of ours,
 * so the kernel ends it if the tracer dies.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define GATE_GLANCE_MS 50 /* a hold ends this soon once stall_is_long */

struct gate;
struct hold;

enum gate_occasion {
    GATE_MAPS_MPI,
    GATE_STARTS,     /* a large program, whose environment may not be there yet */
    GATE_HAS_STARTED /* the same once it is held, so that an unwanted one need not wait for gate_take */
};

typedef bool gate_filter(void *context, pid_t pid, enum gate_occasion occasion);

/* wanted runs on the gate's own threads. NULL with errno set if the kernel does not allow a gate. */
struct gate *gate_open(gate_filter *wanted, void *context);
/* Lets all go that still wait to be taken. */
void gate_close(struct gate *gate);
/* Readable when gate_take has something. */
int gate_fd(const struct gate *gate);

/* The next process, which is held unless a debugger has it; or NULL. *pid 0 means that some were missed. */
struct hold *gate_take(struct gate *gate, pid_t *pid);
/* If it is loading libraries, it is held once more after its release, when it has them all. */
void gate_hold_again(struct hold *hold);
void gate_release(struct hold *hold);
