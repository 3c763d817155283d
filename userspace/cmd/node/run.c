#include "cmd/commands.h"
#include "cmd/node/tracing_options.h"

static error_t parse(int key, char *text, struct argp_state *state)
{
    struct settings *settings = state->input;

    (void)text;
    switch (key) {
    case ARGP_KEY_INIT:
        tracing_options_init(state, settings);
        return 0;
    case ARGP_KEY_ARG:
        settings->command = state->argv + state->next - 1;
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "give the command to run, after --");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int cmd_run(int argc, char **argv)
{
    const struct argp argp = {.parser = parse,
                              .args_doc = "-- COMMAND...",
                              .doc = "Start COMMAND as the user who called sudo, trace the ranks that it "
                                     "starts, and exit with its status."
                                     "\vExamples:\n"
                                     "  sudo mpitrace-bpf run -o trace -- mpirun -n 4 lmp -in in.melt\n"
                                     "  sudo mpitrace-bpf run --sample --zone 'solve*' -- mpirun -n 8 ./app\n"
                                     "  mpitrace-bpf run --hostfile hosts -- mpirun --hostfile hosts ./app",
                              .children = tracing_options()};
    struct settings settings = {0};

    argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &settings);
    return tracing_run(&settings);
}
