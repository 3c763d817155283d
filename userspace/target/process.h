/* A handle on another process that stays with that process, even if its PID is used again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/owner.h"

struct process {
    pid_t pid;
    pid_t parent;
    int pidfd;  /* readable once the process has ended */
    int dir_fd; /* its folder in /proc */
    struct owner owner;
    bool secure; /* setuid, or otherwise not its owner's to inspect */
    bool seccomp;
    int64_t start_ticks; /* since boot */
    char name[64];       /* the kernel's, at most 15 bytes */
    char *environment;   /* NUL-separated; read on first use */
    size_t environment_bytes;
    int64_t library_kb; /* its mapped code, when process_has_changed last looked */
};

/* -ESRCH when there is no such process, or it is a zombie or a thread. */
int process_open(struct process *process, pid_t pid);
void process_close(struct process *process);
bool process_is_alive(const struct process *process);
/* Whether it has our root folder and our mounts. False once it has ended. */
bool process_shares_our_files(const struct process *process);
/* Whether it has mapped or unmapped code, or set a seccomp filter, since the last call. Cheaper than maps. */
bool process_has_changed(struct process *process);
/* A variable of the environment that it started with, or NULL. */
const char *process_getenv(struct process *process, const char *name);
/* Its arguments, each followed by a NUL; NULL on failure. The caller frees them. */
char *process_arguments(const struct process *process, size_t *bytes);
/* Whether a person could mean this process by name: its program, or the script that it interprets. */
bool process_is_called(const struct process *process, const char *name);
/* The name by which a person would know it. The caller frees it. */
char *process_title(const struct process *process);
/* Its memory, read-only, for pread. A descriptor, or a negative errno. */
int process_open_memory(const struct process *process);

/* Calls visit for each PID in /proc but our own. */
void process_each(void (*visit)(void *context, pid_t pid), void *context);
