#include "input/arguments.h"

#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "input/selection.h"

#define MOST_WARNINGS 20
#define FOREVER_NS (INT64_MAX / 4)

enum {
    OPTION_START = 0x600,
    OPTION_DURATION,
    OPTION_RANKS,
    OPTION_FUNCTIONS
};

static const struct argp_option options[] = {
    {NULL, 0, NULL, 0, "What to look at:", 8},
    {"start", OPTION_START, "TIME", 0, "From this TimeStamp on: 2.5, 300ms", 0},
    {"duration", OPTION_DURATION, "TIME", 0, "For this long", 0},
    {"ranks", OPTION_RANKS, "LIST", 0, "These ranks only: 0-3,17", 0},
    {"functions", OPTION_FUNCTIONS, "LIST", 0, "These functions only: Send,Recv,'Wait*'", 0},
    {0},
};

static void parse_time(struct filter *filter, int key, const char *text, struct argp_state *state)
{
    int64_t ns = 0, duration_ns = filter->by_time ? filter->end_ns - filter->begin_ns : FOREVER_NS;

    if (!units_parse_duration(text, &ns) || ns > FOREVER_NS || (key == OPTION_DURATION && !ns))
        argp_error(state, "--%s takes a time such as 2.5 or 300ms, not '%s'",
                   key == OPTION_START ? "start" : "duration", text);
    *(key == OPTION_START ? &filter->begin_ns : &duration_ns) = ns;
    filter->end_ns = filter->begin_ns + duration_ns;
    filter->by_time = true;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    struct input_arguments *arguments = state->input;
    char *error;

    switch (key) {
    case OPTION_START:
    case OPTION_DURATION:
        parse_time(&arguments->filter, key, text, state);
        return 0;
    case OPTION_RANKS:
        if (!rank_set_parse(&arguments->filter.ranks, text))
            argp_error(state, "--ranks takes a list such as 0-3,17, not '%s'", text);
        return 0;
    case OPTION_FUNCTIONS:
        if ((error = selection_add_functions(&arguments->filter, text)))
            argp_error(state, "%s", error);
        free(error);
        return 0;
    case ARGP_KEY_ARG:
        *VEC_PUSH(arguments->paths) = text;
        return 0;
    case ARGP_KEY_END:
        if (!arguments->paths.count)
            argp_error(state, "give an INPUT: an output folder, a recording, per-rank logs or a summary");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp input_argp = {.options = options, .parser = parse};

/* Quiet for the first second. A terminal gets one line that changes, and a file a line every ten seconds. */
static void show_progress(double share)
{
    static int64_t next_ns;
    static bool shown;
    bool terminal = isatty(STDERR_FILENO);
    int64_t now_ns = clock_now_ns(), pause_ns = terminal ? NS_PER_S : 10 * NS_PER_S;

    if (share >= 1) {
        if (shown && terminal)
            fputs("\r\033[K", stderr);
        shown = false;
        next_ns = 0;
    } else if (!next_ns) {
        next_ns = now_ns + pause_ns;
    } else if (now_ns >= next_ns) {
        fprintf(stderr, terminal ? "\rmpitrace-bpf: reading, %2.0f%%" : "mpitrace-bpf: reading, %.0f%%\n",
                100 * share);
        shown = true;
        next_ns = now_ns + (terminal ? pause_ns / 5 : pause_ns);
    }
}

/* A selection of nothing is a mistake, and an empty result would hide it. */
static bool check_selection(const struct job *job, const struct filter *filter)
{
    int64_t begin_ns = INT64_MAX, end_ns = INT64_MIN;
    bool any = false;

    for (size_t i = 0; i < job->ranks.count; i++) {
        const struct job_rank *rank = &job->ranks.at[i];
        any |= filter_has_rank(filter, (int32_t)i);
        if (!rank->traced)
            continue;
        begin_ns = rank->begin_ns < begin_ns ? rank->begin_ns : begin_ns;
        end_ns = !rank->end_ns ? INT64_MAX : rank->end_ns > end_ns ? rank->end_ns : end_ns;
    }
    if (filter->ranks.ranges.count && !any)
        log_error("--ranks names none of this job's %zu ranks, which count from 0", job->ranks.count);
    else if (job->flags & JOB_SUMMARY_ONLY && filter->by_time)
        log_error("a summary holds no single calls, so --start and --duration cannot select among them");
    else if (job->flags & JOB_SUMMARY_ONLY && job->flags & JOB_FROM_TEXT && filter->by_function)
        log_error("a summary does not tell functions apart; give the logs or the recording");
    else if (filter->by_time && begin_ns <= end_ns && filter->begin_ns > end_ns)
        log_error("--start lies after the trace, which ends at %.6f s",
                  (double)(end_ns - job->origin_ns) / 1e9);
    else if (filter->by_time && begin_ns <= end_ns && filter->end_ns <= begin_ns)
        log_error("the selected time lies before the trace, which begins at %.6f s; give that as --start",
                  (double)(begin_ns - job->origin_ns) / 1e9);
    else
        return true;
    return false;
}

struct input *input_arguments_open(const struct input_arguments *arguments)
{
    struct rlimit limit;
    char *error;

    /* Each rank's log takes a descriptor. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    struct input *input = input_open(arguments->paths.at, arguments->paths.count, &error);
    if (!input) {
        log_error("%s", error);
        free(error);
        return NULL;
    }
    for (size_t i = 0; i <= MOST_WARNINGS && input_warning(input, i); i++)
        log_warn("%s", i < MOST_WARNINGS ? input_warning(input, i) : "there are more; report --json has all");

    struct filter *filter = input_filter(input);
    *filter = arguments->filter;
    filter->ranks = (struct rank_set){0};
    for (size_t i = 0; i < arguments->filter.ranks.ranges.count; i++)
        *VEC_PUSH(filter->ranks.ranges) = arguments->filter.ranks.ranges.at[i];
    filter->begin_ns += input_job(input)->origin_ns;
    filter->end_ns += input_job(input)->origin_ns;
    input_on_progress(input, show_progress);
    if (check_selection(input_job(input), filter))
        return input;
    input_close(input);
    return NULL;
}

void input_arguments_free(struct input_arguments *arguments)
{
    VEC_FREE(arguments->paths);
    rank_set_free(&arguments->filter.ranks);
}
