/*
 * What a running tracer knows of a job's calls: their arguments on every library, and their age. It is handed
 * to `stuck` through a local socket that only root can use.
 */
#pragma once

#include "stuck/snapshot.h"
#include "trace/tracee.h"

/* As in struct wait_rank. Both are 0 if calls are filtered out. */
void traced_counts(const struct tracee *tracee, int64_t *calls, int64_t *polls);
/* Every thread that is in a call is THREAD_BLOCKED, and blocked_ns is the call's age. */
void traced_describe(struct tracee *tracee, struct wait_rank *rank);

/* A socket for the job of this key, or -1. */
int traced_listen(const char *key);
/* A connection that waits there, or -1. */
int traced_accept(int listener);
/* Closes the connection. Never waits. */
void traced_answer(int connection, const struct snapshot *snapshot);
/* False if no tracer has the job. */
bool traced_ask(const char *key, struct snapshot *snapshot);

/* Fills gaps in what was seen from outside, from the traced calls that were entered before since_ns ago. */
void traced_overlay(struct wait_rank *rank, const struct wait_rank *traced, int64_t since_ns);
