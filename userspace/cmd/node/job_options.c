#include "cmd/node/job_options.h"

#include <string.h>

#include "base/units.h"
#include "trace/settings.h"

static void parse_pids(struct argp_state *state, struct settings *settings, const char *text)
{
    char *copy = alloc_string(text), *rest = copy;
    int64_t pid = 0;

    /* Blanks and line ends too, so that $(pgrep ...) can be given. */
    for (const char *word; (word = strsep(&rest, ", \n"));) {
        if (!units_parse_integer(word, 1, INT32_MAX, &pid))
            argp_error(state, "--pid takes process ids with commas between, not '%s'", text);
        *VEC_PUSH(settings->pids) = (pid_t)pid;
    }
    free(copy);
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    struct settings *settings = state->input;

    switch (key) {
    case 'p':
        parse_pids(state, settings, text);
        return 0;
    case JOB_OPTION_ENV:
        if (!strchr(text, '=') || *text == '=')
            argp_error(state, "--env takes NAME=VALUE, not '%s'", text);
        settings->environment = text;
        return 0;
    case ARGP_KEY_ARG:
        if (settings->name || !*text)
            argp_error(state, "give one process name");
        settings->name = text;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"pid", 'p', "P[,P...]", 0, "Select processes by id", 0},
    {"env", JOB_OPTION_ENV, "NAME=VALUE", 0,
     "Only processes that started with this variable, such as SLURM_JOB_ID=42", 0},
    {0}};

const struct argp job_options_argp = {.options = options, .parser = parse};
