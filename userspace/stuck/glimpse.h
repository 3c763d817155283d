/*
 * Looks at threads without stopping them. A ptrace stop would make epoll_wait fail and cut a write short.
 * A running thread is sampled by perf; one that sleeps is read from /proc.
 */
#pragma once

#include "base/alloc.h"
#include "target/process.h"

#define GLIMPSE_STACK_BYTES 65000

/* DWARF's numbers. */
enum {
    GLIMPSE_RAX,
    GLIMPSE_RDX,
    GLIMPSE_RCX,
    GLIMPSE_RBX,
    GLIMPSE_RSI,
    GLIMPSE_RDI,
    GLIMPSE_RBP,
    GLIMPSE_RSP,
    GLIMPSE_R8,
    GLIMPSE_R9,
    GLIMPSE_R12 = 12,
    GLIMPSE_RIP = 16,
    GLIMPSE_REGISTERS
};

#define GLIMPSE_CALLEE_SAVED (1u << GLIMPSE_RBX | 1u << GLIMPSE_RBP | 15u << GLIMPSE_R12)

struct registers {
    uint64_t value[GLIMPSE_REGISTERS];
    uint32_t known; /* a bit for each */
};

struct glimpse {
    const struct process *process;
    int memory; /* the process's */
    pid_t tid;
    /* Results. */
    struct registers registers; /* none is known if the thread could not be seen */
    char *stack;                /* from rsp up, at the same moment */
    size_t stack_bytes;
    bool asleep;
};

/* Fills in the results of all, at about the same time. The caller frees each stack. */
void glimpse_take(struct glimpse *const *glimpses, size_t count, int64_t timeout_ns);

/* A hardware breakpoint that only counts. A descriptor, or a negative errno. */
int glimpse_watch(pid_t tid, uint64_t address);
/* Whether the thread has reached the address, or may have. */
bool glimpse_reached(int watch);

struct thread_activity {
    char state; /* as in ps */
    uint64_t run_ns, turns, faults;
};

bool glimpse_activity(const struct process *process, pid_t tid, struct thread_activity *activity);
