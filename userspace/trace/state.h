/* The tracer's jobs and ranks, as the files of this folder share them. Add-ons see trace/tracee.h alone. */
#pragma once

#include "collect/capture.h"
#include "collect/cost.h"
#include "learn/library.h"
#include "resolve/resolver.h"
#include "resolve/tallies.h"
#include "target/identity.h"
#include "trace/addon.h"
#include "trace/outputs.h"
#include "trace/sites.h"

/* The part of a job that runs on this host. */
struct traced_job {
    struct job *job;
    struct variables variables;
    struct outputs files;
    struct sink *sink; /* the add-ons' wrappers, and then the files */
    struct modules modules;
    struct tallies tallies;
    char *launcher_key;
    struct rank_set spawned; /* the ranks that have joined, if MPI_Comm_spawn started it */
    bool is_open;            /* some rank's number is known */
    size_t ranks;            /* that are being traced */
    size_t leaks;
    uint64_t lost_tallies, further_rows;
    bool warned_of_cost, told_of_polls, told_of_hazard;
};

/* When to take a rank's poll probes off, and when to try them again. */
struct storm {
    double allowance; /* polls in vain that are still free */
    uint64_t seen;
    uint64_t unwatched; /* the slot's, when polls were muted */
    int64_t checked_ns, muted_ns, retry_ns, wait_ns;
};

struct rank {
    struct tracee tracee;
    struct sink relay; /* is tracee.sink: holds events back until the rank's number is known */
    VEC(struct mpitrace_event) held;
    struct tracer *tracer;
    struct traced_job *home;
    struct identity identity;
    struct library_use library;
    struct channel channel;
    struct resolver resolver;
    struct sites sites;
    struct storm storm;
    int64_t hazards_due_ns;
    struct map threads;            /* thread id -> entry of job->threads */
    uint64_t saved[COUNT_LIMIT];   /* its share of the counts in the job */
    VEC(struct thread) last_calls; /* in progress when it was stopped */
    int64_t begin_ns, end_ns;
    int64_t unheard_ns; /* since then it has had probes, and entered no call; or 0 */
    bool has_ended, is_unwanted;
    bool had_no_world; /* when its probes came, so at most the entry into MPI_Init was missed */
    uint64_t told_lost;
    int64_t told_lost_ns;
    double charged_ns, warned_ns; /* its overhead when the budget, and the warning, last looked */
};

struct budget {
    double credit_ns;
    int64_t checked_ns, paused_ns, warning_ns;
};

struct tracer {
    const struct settings *settings;
    struct addon *const *addons;
    size_t addon_count;
    struct capture *capture;
    struct cost cost;
    size_t cost_ranks; /* the most that were traced at once */
    struct budget budget;
    struct patience patience;
    int epoll;
    VEC(struct rank *) ranks;
    VEC(struct traced_job *) jobs;
    size_t jobs_opened;
    bool failed;
};

// NOLINTBEGIN(bugprone-macro-parentheses): addon is a name that it declares
#define EACH_ADDON(addon, tracer, hook)                                                                      \
    for (struct addon *const *addon = (tracer)->addons; addon < (tracer)->addons + (tracer)->addon_count;    \
         addon++)                                                                                            \
        if ((*addon)->hook)
// NOLINTEND(bugprone-macro-parentheses)

/* rank.c */
/* Takes over process and library. False after a message, or if the process is gone. */
bool rank_start(struct tracer *tracer, struct process *process, struct library_use *library, size_t expected);
/* For a rank that is past MPI_Init already. */
void rank_identify_running(struct rank *rank);
/* True if more records are waiting. */
bool rank_drain(struct rank *rank);
void rank_tell_losses(struct rank *rank, int64_t now_ns);
void rank_save_counts(struct rank *rank);
/* Stops the probes from recording, so that many ranks can end at one moment. */
void rank_silence(struct rank *rank);
/* Lets them record. Until its first call, the rank may be in one that they did not see begin. */
void rank_listen(struct rank *rank, int64_t now_ns);
/* Before the probes go for a while: marks the time of the calls that will have no row. */
void rank_mark_edge(struct rank *rank, int64_t now_ns);
/* The entry into its oldest call in progress, or now_ns. */
int64_t rank_busy_since(struct rank *rank, int64_t now_ns);
/* Takes its probes off and reads its last records. rank_end must follow. */
void rank_stop(struct rank *rank);
/* Removes it from the tracer, with its job if it was the last. */
void rank_end(struct rank *rank);

/* tracee.c */
uint32_t tracee_named_thread(struct tracee *tracee, int32_t kernel_tid, const char *name);
/* Brings the names and the rank of its threads up to date. */
void tracee_name_threads(struct tracee *tracee);

/* probing.c */
int probing_attach(struct rank *rank, enum probe_set set);
/* Takes a running rank over to MODE_ENTRY_ONLY. */
int probing_drop_returns(struct rank *rank);
/* Marks the job as one with such a rank. */
void probing_tell_entry_only(struct rank *rank);

/* traced_job.c */
struct traced_job *traced_job_join(struct tracer *tracer, struct rank *rank);
/* When the first of its ranks has its number. */
void traced_job_open(struct tracer *tracer, struct rank *rank);
void traced_job_leave(struct tracer *tracer, struct traced_job *home);
/* Brings the pairs, totals and counts of all jobs up to date. */
void traced_jobs_read_tallies(struct tracer *tracer);

/* closing.c */
void closing_tell(const struct tracer *tracer, const struct traced_job *home);
void closing_warn_of_leak(struct traced_job *home, const struct mpitrace_event *request);

/* storm.c */
void storm_check(struct rank *rank, int64_t now_ns);
/* Writes the muted period so far, so that no file holds calls without the gap that they lie in. */
void storm_write_gap(struct rank *rank, int64_t now_ns);
/* Ends a muted period without putting the probes back. */
void storm_end(struct rank *rank, int64_t now_ns);

/* budget.c */
double budget_overhead_ns(const struct rank *rank);
void budget_check(struct tracer *tracer, int64_t now_ns);
/* Accounts for a pause that is still going on. */
void budget_end_pause(struct rank *rank, int64_t now_ns);

/* hazards.c */
/* Whether return probes could harm the process; if so, says why. */
bool hazards_forbid_returns(struct rank *rank);
/* Takes them off if the process has since loaded a module, or a filter, that they could harm. */
void hazards_check(struct rank *rank, int64_t now_ns);
/* The same at once, for a rank that is held. True if the libraries that it is still loading matter. */
bool hazards_check_held(struct rank *rank);
