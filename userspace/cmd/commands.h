/* The subcommands. argv[0] is "mpitrace-bpf NAME". Usage errors exit 2, other errors 1. */
#pragma once

#define EXIT_USAGE 2

/* Weak, because each of the two executables links only its own commands. */
#define NODE_COMMAND(name, summary) __attribute__((weak)) int cmd_##name(int argc, char **argv);
#define TOOL_COMMAND NODE_COMMAND
#include "cmd/commands.def"
#undef NODE_COMMAND
#undef TOOL_COMMAND

/* Runs the command that argv[1] names, or prints the help or version. */
int commands_dispatch(int argc, char **argv);
