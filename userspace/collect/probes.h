/*
 * Uprobes for one process and all its threads, present and future: as uprobe_multi links where the kernel
 * has them, else as perf events. They belong to descriptors, so they go when the tracer does.
 *
 * With perf events the kernel does not filter returns: a return program runs once for EACH process that has
 * a probe at that place, with that process's cookie. So a return program must either do nothing the second
 * time, or find its process in the cookie.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/alloc.h"

struct bpf_program;

/* Any number of attachments that end together. All zeroes is none. */
struct probes {
    VEC(int) links;
};

struct probe_point {
    uint64_t offset; /* in the file */
    uint64_t cookie; /* for bpf_get_attach_cookie */
};

struct probe_request {
    int program; /* the descriptor of a program that probes_prepare has seen */
    int file;
    pid_t pid; /* must be positive: a probe without one would slow every user of the file */
    bool at_return;
    const struct probe_point *points;
    size_t count;
};

/* For each SEC("uprobe") or SEC("uretprobe") program, between opening and loading its object. */
int probes_prepare(struct bpf_program *program);
/*
 * Adds all of the points to probes, or none. 0 or a negative errno; -ESRCH if the process is gone.
 * Perf events take a descriptor each, so this may raise the soft limit on open files.
 */
int probes_attach(struct probes *probes, const struct probe_request *request);
/* Empties probes at once and detaches in the background. Until that is done, their programs may still run. */
void probes_close_async(struct probes *probes);
/* How many links are still being detached. */
size_t probes_closing(void);
void probes_wait(void);

/* The raw attachments, for trying the kernel. Each gives a descriptor or a negative errno. */
#define PROBES_MULTI_ATTACH_TYPE 48
int probes_link_multi(const struct probe_request *request, const char *path);
int probes_open_event(const char *path, uint64_t offset, pid_t pid, bool at_return);
