#include "cmd/node/tracing_options.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "extras/extras.h"
#include "flight/flight.h"
#include "remote/lead.h"
#include "remote/worker.h"
#include "stuck/stuck_after.h"
#include "trace/tracer.h"
#include "trace/variables.h"

#define MOST_RING_BYTES (1LL << 30)

enum {
    DURATION = 0x100,
    RANKS,
    NO_LOGS,
    SUMMARY_ONLY,
    ENTRY_ONLY,
    FORCE_RETURNS,
    EXACT_POLLS,
    BUDGET,
    RING_SIZE,
    POLL_MS,
    MAX_SIZE,
    MIN_FREE,
    FIRST_VARIABLE
};

static const struct argp_option options[] = {
    {"output", 'o', "DIR", 0, "Put the logs, the summary and the recording in DIR", 0},
    {"duration", DURATION, "SECONDS", 0, "Stop tracing after this long", 0},
    {"ranks", RANKS, "LIST", 0, "Trace only these world ranks, such as 0-3,8", 0},
    {"no-logs", NO_LOGS, NULL, 0, "Write the recording alone", 0},
    {"summary-only", SUMMARY_ONLY, NULL, 0,
     "Count in the kernel, in constant memory, and record no single calls", 0},
    {"budget", BUDGET, "PERCENT", 0, "Keep the slowdown to this, by tracing in windows", 0},
    {"exact-polls", EXACT_POLLS, NULL, 0,
     "Keep the probes on MPI_Test and its kin, however often they are called", 0},
    {"entry-only", ENTRY_ONLY, NULL, 0, "Use no return probes: calls and arguments, but no durations", 0},
    {"force-return-probes", FORCE_RETURNS, NULL, 0,
     "Use them even in a program that might throw or switch stacks inside MPI", 0},
    {"ring-size", RING_SIZE, "BYTES", 0, "Each rank's ring in the kernel (1M to 32M, by the number of ranks)",
     0},
    {"poll-ms", POLL_MS, "MS", 0, "Read the ranks' rings this often (20)", 0},
    {"max-size", MAX_SIZE, "BYTES", 0, "The most that a job's logs and recording may take together", 0},
    {"min-free", MIN_FREE, "BYTES", 0,
     "Stop the logs when less is free (1G, or a quarter of a small file system)", 0},
    {"verbose", 'v', NULL, 0, "Tell what the kernel and the helpers report", 0},
    {0}};

static void parse_size(struct argp_state *state, const char *flag, const char *text, int64_t most,
                       int64_t *bytes)
{
    if (!units_parse_bytes(text, bytes) || *bytes <= 0 || *bytes > most)
        argp_error(state, "--%s takes a size such as 64M%s, not '%s'", flag,
                   most == INT64_MAX ? "" : ", up to 1G", text);
}

static void parse_budget(struct argp_state *state, const char *text, double *budget)
{
    char *end;

    *budget = strtod(text, &end) / 100;
    if (!(*budget > 0 && *budget < 1) || (*end && strcmp(end, "%") != 0))
        argp_error(state, "--budget takes a percentage above 0 and below 100, not '%s'", text);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct settings *settings = state->input;
    bool *const switches[] = {[NO_LOGS - DURATION] = &settings->no_logs,
                              &settings->summary_only,
                              &settings->entry_only,
                              &settings->force_returns,
                              &settings->exact_polls};

    switch (key) {
    case 'o':
        if (!*text)
            argp_error(state, "-o takes a folder");
        settings->folder = text;
        return 0;
    case 'v':
        log_set_verbose(true);
        return 0;
    case DURATION:
        if (!units_parse_duration(text, &settings->duration_ns) || settings->duration_ns <= 0)
            argp_error(state, "--duration takes seconds, or a time such as 500ms or 2m, not '%s'", text);
        return 0;
    case RANKS:
        if (!rank_set_parse(&settings->ranks, text))
            argp_error(state, "--ranks takes a list such as 0-3,8, not '%s'", text);
        return 0;
    case NO_LOGS ... EXACT_POLLS:
        *switches[key - DURATION] = true;
        return 0;
    case BUDGET:
        parse_budget(state, text, &settings->budget);
        return 0;
    case RING_SIZE:
        parse_size(state, "ring-size", text, MOST_RING_BYTES, &settings->ring_bytes);
        return 0;
    case MAX_SIZE:
        parse_size(state, "max-size", text, INT64_MAX, &settings->max_bytes);
        return 0;
    case MIN_FREE:
        parse_size(state, "min-free", text, INT64_MAX, &settings->min_free_bytes);
        return 0;
    case POLL_MS:
        if (!units_parse_integer(text, 1, 500, &settings->poll_ns))
            argp_error(state, "--poll-ms takes 1 to 500, not '%s'", text);
        settings->poll_ns *= NS_PER_MS;
        return 0;
    case ARGP_KEY_END:
        if (settings->summary_only && (flight_is_on() || extras_are_on()))
            argp_error(state, "--summary-only keeps no single events, so it cannot go with %s",
                       flight_is_on() ? "--last" : "--sample, --zone, --frame, --locks or --allocs");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t parse_variable(int key, char *text, struct argp_state *state)
{
    struct settings *settings = state->input;

    if (key < FIRST_VARIABLE || !variable_at((size_t)key - FIRST_VARIABLE))
        return ARGP_ERR_UNKNOWN;
    settings->variables[key - FIRST_VARIABLE] = text ?: "1";
    return 0;
}

const struct argp_child *tracing_options(void)
{
    static struct argp_option variables[SETTINGS_VARIABLES + 1];
    static const struct argp own = {.options = options, .parser = parse_option};
    static const struct argp inherited = {.options = variables, .parser = parse_variable};
    static const struct argp_child children[] = {{&own, 0, "What to record, and where:", 1},
                                                 {&inherited, 0,
                                                  "MPI-tracer's settings. Each is also a variable, of the "
                                                  "tracer or of the job: --log-dir is MPITRACER_LOG_DIR.",
                                                  4},
                                                 {&extras_argp, 0, "Between MPI calls:", 3},
                                                 {&flight_argp, 0, "Hangs and the flight recorder:", 2},
                                                 {&stuck_after_argp, 0, NULL, 2},
                                                 {&remote_gather_argp, 0, REMOTE_HEADING, 5},
                                                 {0}};

    for (size_t i = 0; variable_at(i); i++) {
        const struct variable *variable = variable_at(i);
        variables[i] = (struct argp_option){variable->flag,     FIRST_VARIABLE + (int)i,
                                            variable->argument, variable->is_switch ? OPTION_ARG_OPTIONAL : 0,
                                            variable->help,     0};
    }
    return children;
}

void tracing_options_init(struct argp_state *state, struct settings *settings)
{
    state->child_inputs[0] = state->child_inputs[1] = settings;
}

int tracing_run(struct settings *settings)
{
    struct remote_options *remote = remote_options_settle(settings);
    struct addon *addons[] = {worker_addon(), flight_addon(), stuck_after_addon(), extras_addon()};

    return remote ? lead_trace(remote, settings) : tracer_run(settings, addons, COUNT_OF(addons));
}
