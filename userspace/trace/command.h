/* The command that `run` starts. It does not depend on the tracer, and outlives it if that is killed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct command {
    pid_t pid;
    int pidfd;
    int go; /* it waits until this is written */
};

/* Before any thread or BPF object exists. It will run as the user who called sudo, with variable added. */
bool command_prepare(struct command *command, char **argv, const char *variable, const char *value);
void command_start(struct command *command);
/* Waits for its end. Gives its exit status as a shell would. One that was never started ends at once. */
int command_finish(struct command *command);
