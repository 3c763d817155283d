/* An MPI library that a process has mapped: where to probe it, and how to read its objects. */
#pragma once

#include <sys/stat.h>

#include "learn/learn.h"
#include "target/maps.h"

struct library {
    uid_t owner; /* what one user's code has told us never serves another */
    uint64_t hash[2];
    struct survey survey;
    struct learned learned;
    bool is_learned;
};

/* Where a process has one. */
struct library_use {
    struct library *library; /* lives as long as the tracer */
    int file;
    uint64_t base;
    uint64_t code_start, code_end;
    char *path;
};

/* Called every few milliseconds while a helper works. False gives up on the helper. */
struct patience {
    bool (*wait)(void *context);
    void *context;
};

/* Looks in the libraries that are named like MPI, then in the program. -ENOENT if none holds it. */
int library_find(struct library_use *use, const struct process *process, const struct maps *maps,
                 const struct patience *patience);
/* Fills in library->learned, from the cache or by running the library as its owner; at worst with the ABI
 * alone. */
void library_learn(const struct library_use *use, struct process *process, const struct patience *patience);
void library_release(struct library_use *use);

/* hash_file for a user's file, which may be huge or on a dead server. False if time or patience ran out. */
bool library_hash(int file, uint64_t hash[2], int64_t timeout_ns, const struct patience *patience);

/* Differs between files, versions of a file, and the users on whose behalf it was read. */
uint64_t library_file_key(const struct stat *file, uid_t user);

/* What cannot be read of this library, as a list for a sentence; NULL if all can. The caller frees it. */
char *library_gaps(const struct library *library);
/* The MPI_COMM_WORLD of a running process: 1, or 0 until MPI_Init has made it, or -1 if it cannot be read. */
int library_read_world(const struct library_use *use, const struct process *process, int32_t *rank,
                       int32_t *size);

/* A helper's next message of exactly this size. False if it ended, or ran out of time or patience. */
struct helper;
bool library_await(const struct helper *helper, void *reply, size_t bytes, const struct patience *patience);
