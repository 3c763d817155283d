/*
 * The privilege boundary. Whatever parses a user's files or runs a user's code does so in a helper: a fresh
 * exec of this program that has the owner's ids, no capabilities, no environment, and no descriptors but
 * those it is handed. It sees the files that the process sees. Its replies are untrusted.
 */
#pragma once

#include "target/process.h"

#define HELPER_SOCKET 3
#define HELPER_FIRST_FILE 4
#define HELPER_MAX_FILES 8

enum helper_cell {
    CELL_READ,    /* may read files; seccomp forbids writing them, sockets, signals and new processes */
    CELL_SHADOW,  /* the same, and may trace a child of its own */
    CELL_EXECUTE, /* may run programs, in namespaces of its own: no network, no other process, files read-only
                   */
};

struct helper {
    pid_t pid;
    int socket;
    bool has_watchdog; /* pid is then not the task, but the process that ends it */
};

/* task is a name in cmd/node/helpers.def. files appear in the helper from HELPER_FIRST_FILE on. */
int helper_start(struct helper *helper, const char *task, const struct process *process, const int *files,
                 size_t file_count);
/* Kills it, with all that it started. */
void helper_stop(struct helper *helper);

/* Messages, for both ends of the socket. A negative timeout waits for ever; file is a descriptor or -1. */
int helper_send(int socket, const void *data, size_t bytes, int file, int timeout_ms);
/* The message, with a NUL after it, to be freed; NULL with errno set on failure. file and bytes may be NULL.
 */
void *helper_receive(int socket, size_t limit, size_t *bytes, int *file, int timeout_ms);

/* A message that has arrived in part. All zeroes is an empty one. */
struct helper_inbox {
    uint64_t length;
    size_t received; /* of the length, then of the data */
    char *data;
};

/* Like helper_receive, but never waits: errno is EAGAIN until the message is whole. */
void *helper_collect(int socket, struct helper_inbox *inbox, size_t limit, size_t *bytes);
void helper_inbox_free(struct helper_inbox *inbox);

struct helper_task {
    const char *name;
    enum helper_cell cell;
    int (*run)(void);
};

/* For main: if this process is a helper, confines it, runs its task and exits. */
void helper_main(int argc, char **argv, const struct helper_task *tasks, size_t task_count);
