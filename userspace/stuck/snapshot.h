/* What the ranks of one job are waiting for. Snapshots of several hosts join into one. Texts may be NULL. */
#pragma once

#include <jansson.h>

#include "base/alloc.h"
#include "base/rank_set.h"
#include "event/job.h"

/* For ranks and tags. */
#define WAIT_UNKNOWN (-1)
#define WAIT_WILDCARD (-2)

struct wait_comm {
    uint64_t handle; /* in this rank; 0 for a communicator that is not known at all */
    uint64_t key;    /* differs between communicators; 0 if unknown */
    char *name;
    bool world, inter;
    struct rank_set members; /* empty if unknown */
};

enum wait_kind {
    WAIT_OTHER, /* a request of which nothing is known */
    WAIT_SEND,
    WAIT_RECEIVE,
};

/* One side of a message. */
struct wait_message {
    enum wait_kind kind;
    int32_t peer, tag;   /* peer is a world rank */
    uint32_t comm;       /* in its rank's comms; 0 if unknown */
    bool internal;       /* a step of a collective */
    bool matched;        /* it has met its other side, and data is moving */
    bool may_be_arrival; /* perhaps no receive, but a message that has come before its receive */
};

struct wait_messages {
    VEC(struct wait_message) list;
};

enum thread_state {
    THREAD_UNSEEN,
    THREAD_COMPUTING, /* outside MPI, or in a callback */
    THREAD_ASLEEP,    /* outside MPI */
    THREAD_PASSING,   /* was in a call that has since returned */
    THREAD_INSIDE,    /* in a call, but nothing shows that it is still the same one */
    THREAD_BLOCKED,   /* in one call throughout */
};

struct wait_thread {
    int32_t tid;
    enum thread_state state;
    char *call;
    char *symbol, *file; /* if line is 0, file is "module+offset" */
    int32_t line;
    int64_t blocked_ns; /* at least */
    uint32_t comm;
    int32_t root;
    bool little_data;             /* a collective that moves something, but too little to take time */
    bool partly_done;             /* some of awaited, but not all, may have completed */
    struct wait_messages awaited; /* by a point-to-point or a Wait call */
};

enum process_state {
    PROCESS_UNREADABLE,
    PROCESS_STARTING, /* has not loaded MPI */
    PROCESS_LIVE,
    PROCESS_STOPPED,
    PROCESS_ENDED,
};

struct wait_rank {
    int32_t rank, pid;
    char *host;
    enum process_state state;
    bool busy;                    /* it used new memory, its requests changed, or it got no turn to run */
    bool only_polls;              /* a tracer saw it poll in vain, and complete no call */
    int64_t calls, polls;         /* from a tracer: these grow with completed calls, and with polls in vain */
    bool single;                  /* MPI allows only one of its threads in at a time */
    bool pending_known;           /* pending is complete */
    struct wait_messages pending; /* unfinished messages; may repeat those that a thread awaits */
    VEC(struct wait_thread) threads; /* the program's own */
    VEC(struct wait_comm) comms;     /* entry 0 is unused */
};

struct snapshot {
    char *key, *name;
    int32_t world_size;
    int32_t launched; /* how many ranks were started on the hosts that were looked at; 0 if unknown */
    int64_t from_ms, until_ms;   /* Unix time: what the windows of all its hosts have in common */
    bool apart;                  /* its hosts were not watched at the same time, so it proves nothing */
    VEC(struct wait_rank) ranks; /* in order */
};

struct snapshots {
    VEC(struct snapshot) jobs;
};

/* The rank's entry, which is added if it is missing. Other entries may move. */
struct wait_rank *snapshot_add_rank(struct snapshot *snapshot, int32_t rank);
struct wait_rank *snapshot_rank(const struct snapshot *snapshot, int32_t rank);
/* The entry of rank->comms for a handle, which is added if it is missing. */
uint32_t wait_rank_comm(struct wait_rank *rank, uint64_t handle);
/* Sets none if one of them is unknown. */
void wait_comm_set_members(struct wait_comm *comm, const int32_t *ranks, size_t count);
/* Copies the names of one of the job's sites. */
void wait_thread_place(struct wait_thread *thread, const struct job *job, uint32_t site);
void wait_thread_free(struct wait_thread *thread);
void wait_rank_free(struct wait_rank *rank);
void snapshot_free(struct snapshot *snapshot);

/* Takes over a snapshot: its ranks go to the job of the same key, or it becomes a new job. */
void snapshots_join(struct snapshots *snapshots, struct snapshot *part);
void snapshots_free(struct snapshots *snapshots);

json_t *wait_rank_to_json(const struct wait_rank *rank);
json_t *snapshot_to_json(const struct snapshot *snapshot);
/* These trust nothing. After false the result is empty. */
bool wait_rank_from_json(struct wait_rank *rank, json_t *json);
bool snapshot_from_json(struct snapshot *snapshot, json_t *json);
/* One line. */
void snapshot_write(const struct snapshot *snapshot, FILE *out);
/* Joins all that the input holds. False if that is none, or anything else. */
bool snapshots_read(struct snapshots *snapshots, FILE *in);
/* A JSON string or null for users' text, which need not be UTF-8. */
json_t *snapshot_json_text(const char *text);
