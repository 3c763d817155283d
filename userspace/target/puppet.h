/*
 * A private copy of the user's program, stopped before its own code runs, whose functions we call from
 * outside. It needs no MPI header and no compiler, and it loads the library just as the job did.
 * For CELL_EXECUTE helpers only.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#define PUPPET_SCRATCH_BYTES (1 << 20)
#define PUPPET_MAX_ARGUMENTS 16

struct puppet {
    pid_t pid; /* 0 once it has died */
    int memory;
    uint64_t entry;
    uint64_t scratch;             /* writable memory in it */
    struct user_regs_struct rest; /* between calls */
    struct user_regs_struct last; /* where the last call ended, or crashed */
    int timeout_s;
};

/* Stops at the entry point, or if stop_after_entry is not 0, that far from it. */
bool puppet_start(struct puppet *puppet, int program, char *const *environment, int64_t stop_after_entry);
bool puppet_fork(struct puppet *puppet, struct puppet *copy);
void puppet_kill(struct puppet *puppet);

/* False if the call crashed, hung or exited: the puppet is then dead. */
bool puppet_call(struct puppet *puppet, uint64_t function, const uint64_t *arguments, size_t count,
                 uint64_t *result);

/* How many bytes could be read; the rest are zeroed. */
size_t puppet_read(const struct puppet *puppet, uint64_t address, void *data, size_t bytes);
bool puppet_write(const struct puppet *puppet, uint64_t address, const void *data, size_t bytes);
uint64_t puppet_word(const struct puppet *puppet, uint64_t address);
int32_t puppet_int(const struct puppet *puppet, uint64_t address);
