/* Lets a thread that we have stopped with ptrace finish loading its libraries. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * If the thread is in the dynamic loader, runs it to its first system call from other code, or to a signal.
 * True if it has run and is stopped again. Only for the thread of ours that traces it.
 */
bool loader_finish(pid_t pid, pid_t tid);
