/* The leader's side of jobs: keeps the digests and the files that the hosts send. */
#pragma once

#include "base/safe_dir.h"
#include "remote/fleet.h"

struct inbox_job {
    char *key;
    VEC(struct link *) awaited; /* hosts that have begun the job, and not ended it */
    VEC(int) digests;           /* descriptors */
    struct safe_dir folder;     /* opened with the first digest */
    bool wants_summary;
    struct link *rank_0;
    size_t gathered;
    int64_t origin_unix_ns, changed_ns;
};

/* Set the fields up to prefix, zero the rest, and call inbox_open. */
struct inbox {
    struct fleet *fleet;
    const char *path, *prefix; /* of the folder, and of the logs' names */

    struct arrival *arrivals;
    VEC(struct inbox_job *) jobs;
    size_t folders;
    bool failed;
};

/* After fleet_open. False after a message. */
bool inbox_open(struct inbox *inbox);
void inbox_close(struct inbox *inbox);
/* For fleet->receive. It trusts no name and no size. */
void inbox_receive(void *context, struct link *link, const struct wire_message *message);
/* Takes out a job that has had no working host for settle_ns. NULL if there is none. */
struct inbox_job *inbox_take_ended(struct inbox *inbox, int64_t settle_ns);
void inbox_job_free(struct inbox_job *job);
