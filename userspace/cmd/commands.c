#include "cmd/commands.h"

#include <argp.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/log.h"

static const struct command {
    const char *name;
    const char *summary;
    int (*run)(int argc, char **argv);
    bool in_tool;
} commands[] = {
#define NODE_COMMAND(name, summary) {#name, summary, cmd_##name, false},
#define TOOL_COMMAND(name, summary) {#name, summary, cmd_##name, true},
#include "cmd/commands.def"
};

static void print_help(FILE *out)
{
    fputs("Usage: mpitrace-bpf COMMAND [OPTION...]\n"
          "Trace running, unmodified MPI jobs with eBPF, and tell who waited for whom.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nExamples:\n"
          "  sudo mpitrace-bpf attach lmp -o trace            trace a running job; Ctrl-C ends the trace\n"
          "  sudo mpitrace-bpf run -o trace -- mpirun ./app   trace a job from its start\n"
          "  mpitrace-bpf report trace                        tell why it was slow\n\n"
          "'mpitrace-bpf COMMAND --help' lists a command's options.\n",
          out);
}

/* The analysis commands need cairo and OTF2, which compute nodes should not have to carry. */
static int exec_tool(char **argv)
{
    static const char *const places[] = {"", "../libexec/mpitrace-bpf/"};
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0 && !strstr(self, "/mpitrace-bpf-tool")) {
        const char *folder = dirname(self);
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            char *path = alloc_printf("%s/%smpitrace-bpf-tool", folder, places[i]);
            execv(path, argv);
            free(path);
        }
    }
    log_error("'%s' needs mpitrace-bpf-tool, which is not installed beside this file; run it where the whole "
              "package is installed",
              argv[1]);
    return 1;
}

static int run(const struct command *command, int argc, char **argv)
{
    static char title[64];

    snprintf(title, sizeof title, "mpitrace-bpf %s", command->name);
    argv[0] = title;
    argp_err_exit_status = EXIT_USAGE;
    int status = command->run(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_error("cannot write to standard output: %s", strerror(errno));
        return status ? status : 1;
    }
    return status;
}

int commands_dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_help(stdout);
        return 0;
    }
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
        puts("mpitrace-bpf " MPITRACE_VERSION);
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) != 0)
            continue;
        if (commands[i].run)
            return run(&commands[i], argc - 1, argv + 1);
        if (commands[i].in_tool)
            return exec_tool(argv);
    }
    log_error("there is no command '%s'; 'mpitrace-bpf --help' lists them", argv[1]);
    return EXIT_USAGE;
}
