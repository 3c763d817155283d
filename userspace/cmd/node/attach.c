#include "cmd/commands.h"
#include "cmd/node/job_options.h"
#include "cmd/node/tracing_options.h"
#include "remote/options.h"

#define FOLLOW 0x100

static const struct argp_option options[] = {
    {"pid", 'p', "P[,P...]", 0, "Trace these processes", 0},
    {"env", JOB_OPTION_ENV, "NAME=VALUE", 0,
     "Only processes that started with this variable, such as SLURM_JOB_ID=42", 0},
    {"follow", FOLLOW, NULL, 0, "When a job ends, wait for the next", 0},
    {0}};

static error_t parse(int key, char *text, struct argp_state *state)
{
    struct settings *settings = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        tracing_options_init(state, settings);
        return 0;
    case FOLLOW:
        settings->follow = true;
        return 0;
    case ARGP_KEY_ARG:
        if (settings->name || !*text)
            argp_error(state,
                       "give one process name. To start a command and trace it, use `mpitrace-bpf run`");
        settings->name = text;
        return 0;
    case ARGP_KEY_END:
        if (!settings->name && !settings->pids.count && !settings->environment && !remote_names_job())
            argp_error(state, "give the name of the ranks' program, or --pid");
        return 0;
    default:
        return job_options_argp.parser(key, text, state);
    }
}

int cmd_attach(int argc, char **argv)
{
    const struct argp argp = {.options = options,
                              .parser = parse,
                              .args_doc = "NAME\n--pid P[,P...]",
                              .doc = "Trace the MPI processes called NAME: those that run now, and those "
                                     "that start later. It ends with them, "
                                     "or on Ctrl-C, which leaves the job running.\vExamples:\n"
                                     "  sudo mpitrace-bpf attach lmp\n"
                                     "  sudo mpitrace-bpf attach solver.py --duration 30 -o trace\n"
                                     "  sudo mpitrace-bpf attach wrf.exe --summary-only --follow\n"
                                     "  mpitrace-bpf attach lmp --hosts 'node[01-64]' --gather -o trace\n"
                                     "  mpitrace-bpf attach --slurm-job 4711",
                              .children = tracing_options()};
    struct settings settings = {0};

    argp_parse(&argp, argc, argv, 0, NULL, &settings);
    return tracing_run(&settings);
}
