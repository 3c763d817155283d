/* Work that rides on the tracer's loop. Each add-on embeds this as its first member. Any hook may be NULL. */
#pragma once

#include "trace/tracee.h"

struct outputs;

struct addon {
    /* Once, when the options are known. Non-zero, after a message, ends the command with that status. */
    int (*open)(struct addon *addon);
    /* Once, when the processes that were running have their probes. Ticks may come before. */
    void (*ready)(struct addon *addon);
    /* Gives the sink that takes the job's events in place of next, and that closes next. */
    struct sink *(*wrap)(struct addon *addon, struct job *job, struct sink *next);
    /* Before a job's files open: how much later than this host's own its TimeStamp 0 is to be. */
    int64_t (*shift_origin)(struct addon *addon, const struct job *job);
    /*
     * The process has its probes, and its MPI library is mapped. If it is just starting, it is held until
     * this returns. Its rank may be unknown (-1) until MPI_Init returns, and tracee->sink holds events back
     * until then; job and symbolizer are valid.
     */
    void (*begin)(struct addon *addon, struct tracee *tracee);
    /* It is held, after begin. True asks for another hold, when the libraries that it is loading are there.
     */
    bool (*held)(struct addon *addon, struct tracee *tracee);
    /* Takes what the add-on's own probes have sent. Runs at every turn of the loop. */
    void (*poll)(struct addon *addon);
    /* Ten times a second, after the rings were emptied. tracees have known ranks. False stops the tracer. */
    bool (*tick)(struct addon *addon, struct tracee *const *tracees, size_t count, int64_t now_ns);
    /* The last chance to send events. job_rank(job, rank)->end tells why it ends. */
    void (*end)(struct addon *addon, struct tracee *tracee);
    /* A job's sinks have been closed, and its files are whole. */
    void (*finish)(struct addon *addon, const struct outputs *files);
    void (*close)(struct addon *addon);
};
