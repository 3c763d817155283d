#include "report/diff.h"

#include "cmd/commands.h"
#include "input/arguments.h"
#include "report/arguments.h"
#include "report/values.h"

struct arguments {
    struct input_arguments input;
    struct report_arguments report;
};

static error_t parse(int key, char *text __attribute__((unused)), struct argp_state *state)
{
    struct arguments *arguments = state->input;

    if (key == ARGP_KEY_INIT) {
        state->child_inputs[0] = &arguments->input;
        state->child_inputs[1] = &arguments->report;
    } else if (key == ARGP_KEY_SUCCESS && arguments->input.paths.count != 2) {
        argp_error(state, "give two runs, each as one folder or file");
    }
    return ARGP_ERR_UNKNOWN;
}

int cmd_diff(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &input_argp}, {.argp = &report_argp}, {0}};
    static const struct argp argp = {NULL, parse, "BEFORE AFTER",
                                     "Compare two runs. Each is an output folder, a recording or a summary.\v"
                                     "Examples:\n"
                                     "  mpitrace-bpf diff monday tuesday\n"
                                     "  mpitrace-bpf diff --functions 'All*' --json old new",
                                     .children = children};
    struct arguments arguments = {0};
    struct input *inputs[2] = {0};
    struct results *runs[2] = {0};

    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    for (int side = 0; side < 2 && (!side || inputs[0]); side++) {
        struct input_arguments one = arguments.input;
        one.paths.at += side;
        one.paths.count = 1;
        inputs[side] = input_arguments_open(&one);
    }
    input_arguments_free(&arguments.input);
    for (int side = 0; side < 2 && inputs[1]; side++)
        runs[side] = report_analyze(inputs[side], &(struct analysis_options){0});
    if (inputs[1] && arguments.report.json)
        value_print(stdout, diff_json(runs[0], runs[1]));
    else if (inputs[1])
        diff_print(stdout, runs[0], runs[1], arguments.report.rows);
    int status = inputs[1] ? 0 : 1;
    for (int side = 0; side < 2; side++) {
        results_free(runs[side]);
        input_close(inputs[side]);
    }
    return status;
}
