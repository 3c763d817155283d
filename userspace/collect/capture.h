/* The loaded capture programs, and a channel through them for each traced process. */
#pragma once

#include "bpf/records.h"
#include "collect/probes.h"
#include "target/process.h"
#include "target/survey.h"

struct capture;

/* Probes that come and go together. */
enum probe_set {
    PROBES_LIFE,
    PROBES_CALLS,
    PROBES_POLLS,
    PROBES_FREES,
    PROBE_SETS
};

struct channel {
    struct capture *capture;
    struct slot *slot; /* shared with the probes */
    pid_t pid;
    uint32_t kernel_pid;
    struct probes probes[PROBE_SETS];
};

/* NULL after a message. Rings of ring_bytes, or with 0 of a size that suits their number. */
struct capture *capture_open(int64_t ring_bytes);
void capture_close(struct capture *capture);
/* Readable, edge by edge, when a ring wants to be emptied. For epoll. */
int capture_fd(const struct capture *capture);
void capture_acknowledge(const struct capture *capture);
/* Removes the objects of closed channels, and those that were forgotten. */
void capture_sweep(struct capture *capture);
/* The present on the clock of the probes, which no time namespace shifts. */
int64_t capture_now_ns(void);

/* The slot starts in MODE_OFF. expected: how many more processes may follow at once. 0 or a negative errno.
 */
int channel_open(struct channel *channel, struct capture *capture, const struct process *process,
                 size_t expected);
/* Forgets the process, and starts to remove its probes. */
void channel_close(struct channel *channel);
int channel_attach(struct channel *channel, enum probe_set set, int file, const struct survey_point *points,
                   size_t count);
/* Makes the probes forget all objects and the calls in progress. */
void channel_forget(struct channel *channel);
size_t channel_ring_bytes(const struct channel *channel);

/* Hands over a bounded number of records. True if more are waiting. */
bool channel_drain(struct channel *channel, void (*take)(void *context, const void *record, size_t bytes),
                   void *context);

/* Copies of the threads that are inside a call, with the handles that the call was given. */
void channel_each_call(const struct channel *channel,
                       void (*visit)(void *context, const struct thread *thread, const uint64_t *handles),
                       void *context);

/* The tallies of all channels. Minima are inverted, as the probes keep them. */
void capture_each_pair(const struct capture *capture,
                       void (*visit)(void *context, const struct pair_key *key,
                                     const struct pair_tally *tally),
                       void *context);
void capture_each_total(const struct capture *capture,
                        void (*visit)(void *context, const struct total_key *key,
                                      const struct total_tally *tally),
                        void *context);
