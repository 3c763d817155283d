/* What a launcher has told a process of its place in a job. MPI_COMM_WORLD itself has the last word. */
#pragma once

#include <stdbool.h>

#include "target/process.h"

struct identity {
    int32_t rank, size; /* -1 when no launcher tells */
    char key[192];      /* the same on all ranks of the job, on every host, and on no other job */
    bool is_spawned;    /* by MPI_Comm_spawn, under a launcher that gives it its parent's key */
};

void identity_read(struct identity *identity, struct process *process);
