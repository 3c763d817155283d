/* The helper that reads ranks' stacks and requests with their owner's rights, and the way to ask it. */
#pragma once

#include "base/map.h"
#include "stuck/glimpse.h"
#include "stuck/snapshot.h"
#include "target/helper.h"
#include "target/maps.h"

enum inspector_kind {
    INSPECTOR_FILE,    /* comes with a mapped file */
    INSPECTOR_PROCESS, /* followed by its maps, and comes with its memory; inode is the program's */
    INSPECTOR_THREAD,  /* followed by its stack */
    INSPECTOR_REPORT,  /* the reply is a struct inspection, in JSON */
};

struct inspector_request {
    enum inspector_kind kind;
    uint64_t device, inode;
    int32_t world_size, tid;
    bool one_host, asleep;
    struct registers registers;
};

int inspector_serve(void);

/* Serves the ranks of one job. Set world_size and one_host, and zero the rest. */
struct inspector {
    int32_t world_size;
    bool one_host;
    struct helper helper;
    struct map files; /* those that it has */
};

/* Addresses that belong to a thread, or 0. */
struct thread_marks {
    uint64_t way_out; /* where its MPI call returns to */
    uint64_t site;
};

struct inspection {
    struct wait_rank rank;          /* threads in a call are THREAD_INSIDE */
    uint64_t digest;                /* of the library's requests: changes as messages move */
    VEC(struct thread_marks) marks; /* for each of its threads */
};

/* glimpses are those of one process's threads. */
bool inspector_ask(struct inspector *inspector, const struct glimpse *glimpses, size_t count,
                   struct inspection *inspection);
void inspection_free(struct inspection *inspection);
void inspector_stop(struct inspector *inspector);
