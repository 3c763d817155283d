/* mpitrace-bpf top: a live view of running jobs. */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "cmd/commands.h"
#include "cmd/node/job_options.h"
#include "remote/fleet.h"
#include "remote/worker.h"
#include "stuck/stuck_after.h"
#include "top/gather.h"
#include "top/view.h"
#include "trace/tracer.h"

#define SHORTEST_INTERVAL_NS (200 * NS_PER_MS)
#define PATIENCE_NS NS_PER_S
#define FIRST_VIEW_PATIENCE_NS (5 * NS_PER_S) /* hosts are still placing probes */
#define HALF_A_TICK_NS (50 * NS_PER_MS)

enum {
    OPTION_JSON = 0x100,
    OPTION_SORT,
    OPTION_DURATION
};

struct top {
    struct addon addon;
    struct settings settings;
    struct top_view view;
    struct gatherer gatherer;
    int64_t interval_ns, due_ns;
    bool ready, had_ranks;
    int64_t count; /* of the frames that are left to show; 0 for no end */
};

static const struct top_order *parse_order(struct argp_state *state, const char *text)
{
    for (const struct top_order *order = top_orders; order->name; order++)
        if (!strcasecmp(order->name, text))
            return order;
    argp_error(state, "--sort takes rank, mpi, calls, bytes or age, not '%s'", text);
    return top_orders;
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct top *top = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &top->settings;
        return 0;
    case 'i':
        if (!units_parse_duration(text, &top->interval_ns) || top->interval_ns < SHORTEST_INTERVAL_NS)
            argp_error(state, "--interval takes a time of 0.2 s or more, such as 5 or 500ms, not '%s'", text);
        return 0;
    case 'n':
        if (!units_parse_integer(text, 1, INT64_MAX, &top->count))
            argp_error(state, "--count takes a number from 1 up, not '%s'", text);
        return 0;
    case OPTION_DURATION:
        if (!units_parse_duration(text, &top->settings.duration_ns) || top->settings.duration_ns <= 0)
            argp_error(state, "--duration takes seconds, or a time such as 500ms or 2m, not '%s'", text);
        return 0;
    case OPTION_SORT:
        top->view.order = parse_order(state, text);
        return 0;
    case 'b':
        top->view.kind = top->view.kind == VIEW_JSON ? VIEW_JSON : VIEW_TEXT;
        return 0;
    case OPTION_JSON:
        top->view.kind = VIEW_JSON;
        return 0;
    case 'v':
        log_set_verbose(true);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* Takes the frame. False when it was the last. */
static bool show(struct top *top, json_t *frame)
{
    return top_view_show(&top->view, frame) && (!top->count || --top->count);
}

static void ready(struct addon *addon)
{
    ((struct top *)addon)->ready = true;
}

static bool tick(struct addon *addon, struct tracee *const *tracees, size_t count, int64_t now_ns)
{
    struct top *top = (struct top *)addon;

    if (!top_view_poll(&top->view))
        return false;
    if (!top->ready)
        return true;
    /* The first job starts a new interval, so that its first view has figures. */
    if (count && !top->had_ranks) {
        gather_free(&top->gatherer);
        top->gatherer = (struct gatherer){0};
        top->due_ns = now_ns;
    }
    top->had_ranks = count;
    if (now_ns + HALF_A_TICK_NS < top->due_ns)
        return true;
    /* Keeps the beat, unless top itself was held up. */
    top->due_ns = (now_ns - top->due_ns < 2 * HALF_A_TICK_NS ? top->due_ns : now_ns) + top->interval_ns;
    json_t *frame = gather_frame(&top->gatherer, tracees, count, now_ns);
    return !frame || show(top, frame);
}

/* Gives the terminal back at once: the probes take a moment to go. */
static void close_addon(struct addon *addon)
{
    struct top *top = (struct top *)addon;

    top_view_close(&top->view);
    gather_free(&top->gatherer);
}

static int watch_this_host(struct top *top)
{
    struct addon *addons[] = {&top->addon, stuck_after_addon()};

    top->addon = (struct addon){.ready = ready, .tick = tick, .close = close_addon};
    top->settings.summary_only = top->settings.no_files = true;
    top->settings.follow = top->settings.name || !top->settings.pids.count;
    return tracer_run(&top->settings, addons, COUNT_OF(addons));
}

/* The newest frame that the host has sent since the last view, or NULL. */
static json_t *take_frame(struct link *link)
{
    char *newest = NULL;
    size_t length;

    for (char *line; (line = bytes_line(&link->output, SIZE_MAX - 1, &length));)
        newest = line;
    return newest ? json_loads(newest, 0, NULL) : NULL;
}

/* A view waits a while for each host that was in the last. A silent one is named, never shown with old
 * values. */
static bool has_view(const struct top *top, const struct fleet *fleet, const bool *silent, int64_t *first_ns)
{
    size_t sent = 0, awaited = 0;
    int64_t patience_ns = top->interval_ns + (top->view.frame ? PATIENCE_NS : FIRST_VIEW_PATIENCE_NS);

    for (size_t i = 0; i < fleet->count; i++) {
        const struct bytes *output = &fleet->links[i].output;
        bool has_frame = bytes_count(output) && memchr(output->at + output->start, '\n', bytes_count(output));
        sent += has_frame;
        awaited += !has_frame && !silent[i] && fleet->links[i].state < LINK_DONE;
    }
    *first_ns = sent ? *first_ns ?: clock_now_ns() : 0;
    return sent && (!awaited || clock_now_ns() - *first_ns > patience_ns);
}

static json_t *join_frames(const struct top *top, struct fleet *fleet, bool *silent)
{
    json_t *frame = top_frame_new((double)top->interval_ns / NS_PER_S), *names = json_array();

    for (size_t i = 0; i < fleet->count; i++) {
        struct link *link = &fleet->links[i];
        json_t *part = take_frame(link);
        silent[i] = !part && (link->failed || link->state < LINK_DONE);
        if (part)
            top_frame_join(frame, part);
        if (silent[i])
            json_array_append_new(names, json_string(link->host));
        json_decref(part);
    }
    json_object_set_new(frame, "silent_hosts", names);
    return frame;
}

static int watch_hosts(struct top *top, struct remote_options *remote)
{
    struct fleet fleet = {.options = remote};
    int64_t first_ns = 0;
    bool goes_on = true;

    if (!fleet_open(&fleet))
        return 1;
    bool *silent = alloc_zeroed(fleet.count, sizeof *silent);
    while (goes_on && !fleet.stopping && fleet_before(&fleet, LINK_DONE)) {
        fleet_turn(&fleet, 50);
        goes_on = top_view_poll(&top->view);
        if (goes_on && has_view(top, &fleet, silent, &first_ns)) {
            goes_on = show(top, join_frames(top, &fleet, silent));
            first_ns = 0;
        }
    }
    top_view_close(&top->view);
    free(silent);
    return fleet_close(&fleet);
}

int cmd_top(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"interval", 'i', "S", 0, "The time between two views (1)", 0},
        {"count", 'n', "N", 0, "Stop after N views", 0},
        {"duration", OPTION_DURATION, "S", 0, "Stop after this long", 0},
        {"sort", OPTION_SORT, "KEY", 0, "Sort the ranks by rank, mpi, calls, bytes or age", 0},
        {"batch", 'b', NULL, 0, "Print a block of text for each interval, as without a terminal", 0},
        {"json", OPTION_JSON, NULL, 0, "Print a line of JSON for each interval", 0},
        {"verbose", 'v', NULL, 0, "Tell what the kernel and the helpers report", 0},
        {0}};
    static const struct argp_child children[] = {
        {&job_options_argp, 0, NULL, 0}, {&remote_argp, 0, REMOTE_HEADING, 1}, {0}};
    static const struct argp parser = {.options = options,
                                       .parser = parse_option,
                                       .args_doc = "[NAME]",
                                       .doc = "Watch every MPI job on this host, or those called NAME, rank "
                                              "by rank. It writes no files. Press h for the keys."
                                              "\vExamples:\n"
                                              "  sudo mpitrace-bpf top\n"
                                              "  sudo mpitrace-bpf top lmp --sort mpi\n"
                                              "  sudo mpitrace-bpf top lmp --json --interval 10 >>lmp.jsonl\n"
                                              "  mpitrace-bpf top --slurm-job 4711",
                                       .children = children};
    struct top top = {
        .view = {.kind = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) ? VIEW_SCREEN : VIEW_TEXT,
                 .order = top_orders},
        .interval_ns = NS_PER_S};

    argp_parse(&parser, argc, argv, 0, NULL, &top);
    struct remote_options *remote = remote_options_settle(&top.settings);
    if (worker_session()) { /* the leader counts the views */
        top.view.kind = VIEW_JSON;
        top.count = 0;
    }
    int status = remote ? watch_hosts(&top, remote) : watch_this_host(&top);
    VEC_FREE(top.settings.pids);
    return status;
}
