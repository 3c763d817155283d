/* On a host, the agent forks a worker that runs the typed command as if it were typed there. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "base/owner.h"
#include "trace/addon.h"
#include "trace/settings.h"

struct worker_orders {
    uint32_t session;
    const char *environment; /* NAME=VALUE that the ranks must have, or NULL */
    int socket;              /* takes the reports, and closes when the agent is gone */
    /* What makes this host's wall clock the leader's. The agent keeps it fresh, in shared memory. */
    const _Atomic int64_t *clock_offset_ns;
};

/*
 * What the agent learns of a job. One that has ended with files comes with its folder's descriptor, and a
 * second message follows with the digest's.
 */
struct worker_report {
    bool ended, has_files, gather;
    int64_t question; /* if not 0, the worker waits for a worker_answer: on the origin, or without a key to
                         meet */
    bool summary_in_folder; /* and not in /var/log */
    unsigned flags;         /* enum wire_digest */
    int64_t origin_unix_ns, min_free_bytes;
    struct owner owner, chooser;
    char key[512], folder[PATH_MAX];
    char names[]; /* of the files in the folder, each with its NUL */
};

struct worker_answer {
    int64_t origin_unix_ns, question;
};

void worker_become(const struct worker_orders *orders);
/* 0 unless this process is a worker. */
uint32_t worker_session(void);
void worker_adapt(struct settings *settings, bool gather);
/* In a worker, returns when those of all other hosts have called it too, or have ended. */
void worker_meet(void);
/* Reports jobs to the agent. It must be the first add-on, so that it sees what the files get. */
struct addon *worker_addon(void);
