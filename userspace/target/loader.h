/* Lets a thread that we have stopped with ptrace finish loading its libraries. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * If the thread is in the dynamic loader, runs it to its first system call from other code, or to a signal.
 * True if it has run and is stopped again, or was left once stall_is_long. Only for the thread of ours that
 * traces it.
 */
bool loader_finish(pid_t pid, pid_t tid);
/* The status with which a thread that we have seized stops; 0 if it ends, or once stall_is_long. */
int loader_await_stop(pid_t tid);
