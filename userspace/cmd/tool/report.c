#include "report/report.h"

#include "cmd/commands.h"
#include "input/arguments.h"
#include "report/arguments.h"
#include "report/values.h"

#define OPTION_PROFILE 0x100

struct arguments {
    struct input_arguments input;
    struct report_arguments report;
    struct analysis_options analysis;
};

static error_t parse(int key, char *text __attribute__((unused)), struct argp_state *state)
{
    struct arguments *arguments = state->input;

    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &arguments->input;
        state->child_inputs[1] = &arguments->report;
    } else if (key == OPTION_PROFILE) {
        arguments->analysis.profile_only = true;
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

int cmd_report(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"profile-only", OPTION_PROFILE, NULL, 0, "Leave out matching, waits and culprits, which is faster",
         0},
        {0},
    };
    static const struct argp_child children[] = {{.argp = &input_argp}, {.argp = &report_argp}, {0}};
    static const struct argp argp = {
        options, parse, "INPUT...",
        "Tell where the time went, and who made whom wait. INPUT is an output folder, a recording, per-rank "
        "logs or a summary, MPI-tracer's included.\v"
        "Examples:\n"
        "  mpitrace-bpf report trace\n"
        "  mpitrace-bpf report trace --start 60 --duration 10 --ranks 0-15\n"
        "  mpitrace-bpf report --json /dev/shm/mpi_trace_*.log | jq .culprits",
        .children = children};
    struct arguments arguments = {0};

    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    struct input *input = input_arguments_open(&arguments.input);
    input_arguments_free(&arguments.input);
    if (!input)
        return 1;
    struct results *results = report_analyze(input, &arguments.analysis);
    if (arguments.report.json)
        value_print(stdout, report_json(results));
    else
        report_print(stdout, results, arguments.report.rows);
    results_free(results);
    input_close(input);
    return 0;
}
