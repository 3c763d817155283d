/* The MPI functions that are traced. functions.def describes each of them once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum function_class {
    CLASS_NONE,
    CLASS_SEND,
    CLASS_RECV,
    CLASS_SENDRECV,
    CLASS_PROBE,
    CLASS_COMPLETE, /* Wait and Test in all their forms */
    CLASS_START,
    CLASS_REQUEST_FREE,
    CLASS_LOCAL, /* may wait, but carries no message of its own */
    /* Collectives, from CLASS_BARRIER to CLASS_NEIGHBOR. */
    CLASS_BARRIER,
    CLASS_BCAST,
    CLASS_SCATTER,
    CLASS_REDUCE,
    CLASS_GATHER,
    CLASS_ALLREDUCE,
    CLASS_ALLGATHER,
    CLASS_ALLTOALL,
    CLASS_REDUCE_SCATTER,
    CLASS_SCAN,
    CLASS_NEIGHBOR,
    CLASS_COMM_MAKE,
    CLASS_COMM_FREE,
    CLASS_COMM_NAME,
    CLASS_RMA,
    CLASS_RMA_SYNC, /* with the making and freeing of windows */
    CLASS_FILE,
    CLASS_INIT,
    CLASS_FINALIZE,
    CLASS_ABORT,
    CLASS_PCONTROL,
};

enum function_flag {
    FN_QUIET = 1,       /* recorded, but has no row in the logs */
    FN_PERSISTENT = 2,  /* makes a request that MPI_Start sets going */
    FN_POLL = 4,        /* has a row only when it reports success */
    FN_SYNCHRONOUS = 8, /* a send that cannot end before its receive is posted */
    FN_COPY = 16,       /* the new communicator has its parent's members and topology */
    FN_BOTH_WAYS = 32,  /* one count and datatype describe what is sent and what is received */
};

enum function_id {
    FN_NONE = 0,
#define FUNCTION(id, name, class, flags, arguments) FN_##name = (id),
#include "mpi/functions.def"
#undef FUNCTION
    FN_LIMIT = 512
};

struct function {
    const char *name; /* "MPI_Send" */
    enum function_class class;
    unsigned flags;
    const char *arguments; /* one letter each: see functions.def */
};

extern const struct function function_table[FN_LIMIT];

/* Never NULL: an id that is not in the table gives CLASS_NONE and the name "MPI_unknown". */
static inline const struct function *function_get(unsigned id)
{
    return &function_table[id < FN_LIMIT && function_table[id].name ? id : FN_NONE];
}

/* By name in any letter case, with or without "MPI_" and "_c". FN_NONE when there is none. */
enum function_id function_find(const char *name);

static inline bool function_takes(const struct function *function, char role)
{
    return strchr(function->arguments, role) != NULL;
}

static inline bool function_is_collective(const struct function *function)
{
    return function->class >= CLASS_BARRIER && function->class <= CLASS_NEIGHBOR;
}
