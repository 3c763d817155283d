/* A rank that is being traced, as add-ons see it. */
#pragma once

#include "event/job.h"
#include "event/sink.h"
#include "symbols/symbolizer.h"
#include "target/process.h"

struct tracee {
    struct process process;
    int32_t kernel_pid; /* as bpf_get_current_pid_tgid gives it: in the kernel's first PID namespace */
    int32_t rank;
    struct job *job;
    struct sink *sink; /* takes the job's events; its clock is bpf_ktime_get_ns */
    struct symbolizer *symbolizer;
    uint64_t other_hits, other_stepped_hits; /* of add-ons' single probes, for the estimate of the slowdown */
};

/* The entry of job->sites for an address inside an instruction. Cached. */
uint32_t tracee_site(struct tracee *tracee, uint64_t address);
/* Empties that cache, after libraries were loaded or unloaded. */
void tracee_forget_sites(struct tracee *tracee);
/* The entry of job->threads for a thread id in the kernel's first PID namespace. */
uint32_t tracee_thread(struct tracee *tracee, int32_t kernel_tid);
/* Brings the counts of all ranks up to date. By themselves they lag, the more the longer a trace is. */
void tracee_refresh_counts(struct tracee *tracee);
/* Gives the addresses of the probes on the calls that start and end MPI, and returns how many. */
size_t tracee_life_probes(const struct tracee *tracee, uint64_t *addresses, size_t most);
size_t tracee_open_requests(const struct tracee *tracee);

/* A thread that is inside an MPI call now. */
struct tracee_call {
    /* Its rows as far as the arguments tell, with MPITRACE_IN_PROGRESS. exit_ns is the present. */
    const struct mpitrace_event *rows;
    size_t row_count;
    /* For a Wait or Test call: the pending rows of its requests, and how many more are not known. */
    const struct mpitrace_event *awaited;
    size_t awaited_count, unknown_count;
};

/* Calls that were entered before the probes came are not seen. */
void tracee_each_call(struct tracee *tracee, void (*visit)(void *context, const struct tracee_call *call),
                      void *context);
/* The rows of all its requests that have not completed. */
void tracee_each_pending(struct tracee *tracee,
                         void (*visit)(void *context, const struct mpitrace_event *row), void *context);
