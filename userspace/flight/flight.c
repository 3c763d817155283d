#include "flight/flight.h"

#include <signal.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "flight/window.h"
#include "mpi/functions.h"

#define DEFAULT_HANG_NS (5 * NS_PER_S)
#define DEFAULT_BYTES (32 << 20)
#define MIN_BYTES (1 << 20)
/* A call's event, or its age, reaches us this much after the fact at most. */
#define NOTICE_NS NS_PER_S
/* When every call is slow, the later ones are written without a word. */
#define MAX_MESSAGES 20

/* One job's. */
struct recorder {
    struct sink sink;
    struct job *job;
    struct sink *next;
    struct window *window;
    struct recorder *other;
    int64_t call_end_ns; /* of the latest call; 0 before the first */
    int64_t checked_ns;  /* when calls in progress were last looked at */
    bool hung;           /* written for a hang, and no call has ended since */
    unsigned writes;
    char *reason; /* to write at the next tick, or NULL */
    int64_t reason_ns;
};

static struct {
    struct addon addon;
    int64_t last_ns, slow_ns, hang_ns, max_bytes;
    struct recorder *recorders;
} flight;

static volatile sig_atomic_t signalled;

/* Time stands still while no call ends, so that a hang does not push out what led to it. */
static int64_t latest_ns(const struct recorder *recorder)
{
    return recorder->call_end_ns ?: recorder->checked_ns ?: recorder->job->origin_ns;
}

/* Takes reason. The window reaches back from at_ns. */
static void trigger(struct recorder *recorder, int64_t at_ns, char *reason)
{
    if (recorder->reason && recorder->reason_ns <= at_ns) {
        free(reason);
        return;
    }
    free(recorder->reason);
    recorder->reason = reason;
    recorder->reason_ns = at_ns;
}

static void write_window(struct recorder *recorder)
{
    int64_t since_ns = recorder->reason_ns - flight.last_ns;
    uint64_t rows = window_write(recorder->window, since_ns);
    int64_t kept_ns = recorder->reason_ns - window_overflow_ns(recorder->window, since_ns);

    if (++recorder->writes <= MAX_MESSAGES) {
        char *note = alloc_printf(
            "the flight recorder wrote %s rows around %.3f s: %s", units_count(rows).text,
            (double)(recorder->reason_ns - recorder->job->origin_ns) / NS_PER_S, recorder->reason);
        log_info("%s%s", note,
                 recorder->writes == MAX_MESSAGES ? " (it writes on, without more messages)" : "");
        job_add_note(recorder->job, note);
        free(note);
        if (kept_ns < flight.last_ns)
            log_warn("the flight recorder had room for only %s of the %s; raise --last-size",
                     units_duration(kept_ns > 0 ? (double)kept_ns : 0).text,
                     units_duration((double)flight.last_ns).text);
    }
    free(recorder->reason);
    recorder->reason = NULL;
}

/* MPI_Init and MPI_Finalize are slow in every job. */
static bool can_be_slow(const struct mpitrace_event *call)
{
    return !(function_get(call->function)->flags & FN_QUIET);
}

static void on_event(struct sink *sink, const struct mpitrace_event *event)
{
    struct recorder *recorder = (struct recorder *)sink;
    int64_t took_ns = event->exit_ns - event->enter_ns;

    window_add(recorder->window, event);
    if (event->kind != MPITRACE_CALL)
        return;
    if (event->exit_ns > recorder->call_end_ns)
        recorder->call_end_ns = event->exit_ns;
    /* After a hang, the calls that hung belong with what was written. */
    bool slow = (flight.slow_ns && took_ns > flight.slow_ns) || (recorder->hung && took_ns >= flight.hang_ns);
    if (slow && can_be_slow(event))
        trigger(recorder, event->enter_ns,
                alloc_printf("%s on rank %d took %s%s", function_get(event->function)->name, event->rank,
                             event->flags & MPITRACE_IN_PROGRESS ? "over " : "",
                             units_duration((double)took_ns).text));
}

static void on_sink_tick(struct sink *sink, int64_t now_ns)
{
    struct recorder *recorder = (struct recorder *)sink;

    if (recorder->reason)
        write_window(recorder);
    window_expire(recorder->window, latest_ns(recorder) - flight.last_ns - flight.slow_ns - NOTICE_NS);
    if (recorder->next->tick)
        recorder->next->tick(recorder->next, now_ns);
}

static int on_close(struct sink *sink)
{
    struct recorder *recorder = (struct recorder *)sink, **link = &flight.recorders;

    if (!recorder->reason)
        trigger(recorder, latest_ns(recorder), alloc_string("the trace ended"));
    write_window(recorder);
    window_free(recorder->window);
    int err = recorder->next->close(recorder->next);
    while (*link != recorder)
        link = &(*link)->other;
    *link = recorder->other;
    free(recorder);
    return err;
}

static struct sink *wrap(struct addon *addon __attribute__((unused)), struct job *job, struct sink *next)
{
    if (!flight.last_ns)
        return next;
    struct recorder *recorder = alloc_zeroed(1, sizeof *recorder);
    char *note = alloc_printf(
        "--last kept only the %s before each trigger: the logs, the summary and all sums hold no other calls",
        units_duration((double)flight.last_ns).text);

    *recorder = (struct recorder){.sink = {on_event, on_sink_tick, on_close},
                                  .job = job,
                                  .next = next,
                                  .window = window_new(job, next, (size_t)flight.max_bytes),
                                  .other = flight.recorders};
    flight.recorders = recorder;
    job_add_note(job, note);
    free(note);
    return &recorder->sink;
}

static struct recorder *recorder_of(const struct job *job)
{
    struct recorder *recorder = flight.recorders;

    while (recorder && recorder->job != job)
        recorder = recorder->other;
    return recorder;
}

struct survey {
    struct recorder *recorder;
    int64_t now_ns;
    struct mpitrace_event oldest; /* kind is 0 if no call is in progress */
};

static void check_call(void *context, const struct tracee_call *call)
{
    struct survey *survey = context;
    const struct mpitrace_event *row = call->rows;

    if (!call->row_count || function_get(row->function)->class == CLASS_INIT)
        return;
    if (!survey->oldest.kind || row->enter_ns < survey->oldest.enter_ns)
        survey->oldest = *row;
    int64_t due_ns = row->enter_ns + flight.slow_ns;
    if (flight.slow_ns && can_be_slow(row) && due_ns >= survey->recorder->checked_ns &&
        due_ns < survey->now_ns)
        trigger(survey->recorder, row->enter_ns,
                alloc_printf("rank %d has been in %s for %s", row->rank, function_get(row->function)->name,
                             units_duration((double)(survey->now_ns - row->enter_ns)).text));
}

static void check_job(struct recorder *recorder, struct tracee *const *tracees, size_t count, int64_t now_ns)
{
    struct survey survey = {.recorder = recorder, .now_ns = now_ns};
    bool silent = flight.hang_ns && recorder->call_end_ns && now_ns - recorder->call_end_ns >= flight.hang_ns;
    size_t open_requests = 0;

    for (size_t i = 0; i < count && (flight.slow_ns || (silent && !recorder->hung)); i++) {
        if (tracees[i]->job == recorder->job) {
            tracee_each_call(tracees[i], check_call, &survey);
            open_requests += tracee_open_requests(tracees[i]);
        }
    }
    recorder->checked_ns = now_ns;
    recorder->hung &= silent;
    /* Ranks that poll for a request are hardly ever inside a call. */
    if (!silent || recorder->hung || (!survey.oldest.kind && !open_requests))
        return;
    recorder->hung = true;
    struct units_text silence = units_duration((double)(now_ns - recorder->call_end_ns));
    trigger(recorder, recorder->call_end_ns,
            survey.oldest.kind
                ? alloc_printf("no call has ended for %s, and rank %d is in %s", silence.text,
                               survey.oldest.rank, function_get(survey.oldest.function)->name)
                : alloc_printf("no call has ended for %s, and requests are open", silence.text));
}

static bool tick(struct addon *addon __attribute__((unused)), struct tracee *const *tracees, size_t count,
                 int64_t now_ns)
{
    bool asked = signalled;

    if (asked)
        signalled = 0;
    if (asked && !flight.recorders)
        log_info("SIGUSR1: no job is being traced, so there is nothing to write");
    for (struct recorder *recorder = flight.recorders; recorder; recorder = recorder->other) {
        check_job(recorder, tracees, count, now_ns);
        if (asked)
            trigger(recorder, latest_ns(recorder), alloc_string("SIGUSR1"));
    }
    return true;
}

static void end(struct addon *addon __attribute__((unused)), struct tracee *tracee)
{
    struct recorder *recorder = recorder_of(tracee->job);

    if (recorder && tracee->rank >= 0 && job_rank(tracee->job, tracee->rank)->end == RANK_DIED)
        trigger(recorder, latest_ns(recorder),
                alloc_printf("rank %d ended without MPI_Finalize", tracee->rank));
}

static void on_signal(int number __attribute__((unused)))
{
    signalled = 1;
}

static int open_addon(struct addon *addon __attribute__((unused)))
{
    if (flight.last_ns)
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    return 0;
}

bool flight_is_on(void)
{
    return flight.last_ns;
}

struct addon *flight_addon(void)
{
    flight.addon = (struct addon){.open = open_addon, .wrap = wrap, .tick = tick, .end = end};
    return &flight.addon;
}

enum {
    OPTION_LAST = 0x4c00,
    OPTION_LAST_SIZE,
    OPTION_TRIGGER_SLOW,
    OPTION_TRIGGER_HANG,
};

static int64_t parse_time(struct argp_state *state, const char *flag, const char *text, int64_t least_ns)
{
    int64_t ns = 0;

    if (!units_parse_duration(text, &ns) || ns < least_ns || ns > 365 * 86400 * NS_PER_S)
        argp_error(state, "%s needs a time such as 10, 2.5s or 50ms, not '%s'", flag, text);
    return ns;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    switch (key) {
    case ARGP_KEY_INIT:
        flight.last_ns = flight.slow_ns = flight.max_bytes = 0;
        flight.hang_ns = -1;
        return 0;
    case OPTION_LAST:
        flight.last_ns = parse_time(state, "--last", text, 1);
        return 0;
    case OPTION_TRIGGER_SLOW:
        flight.slow_ns = parse_time(state, "--trigger-slow", text, 1);
        return 0;
    case OPTION_TRIGGER_HANG:
        flight.hang_ns = parse_time(state, "--trigger-hang", text, 0);
        return 0;
    case OPTION_LAST_SIZE:
        if (!units_parse_bytes(text, &flight.max_bytes) || flight.max_bytes < MIN_BYTES)
            argp_error(state, "--last-size needs a size of 1M or more, not '%s'", text);
        return 0;
    case ARGP_KEY_END:
        if (!flight.last_ns && (flight.slow_ns || flight.hang_ns >= 0 || flight.max_bytes))
            argp_error(state, "--trigger-slow, --trigger-hang and --last-size need --last SECONDS");
        flight.hang_ns = flight.hang_ns < 0 ? DEFAULT_HANG_NS : flight.hang_ns;
        flight.max_bytes = flight.max_bytes ? flight.max_bytes : DEFAULT_BYTES;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {NULL, 0, NULL, 0, "Flight recorder:", 0},
    {"last", OPTION_LAST, "SECONDS", 0,
     "Keep only this much, in memory, and write it on SIGUSR1, a slow call, a hang, a rank's death and at "
     "the end",
     0},
    {"trigger-slow", OPTION_TRIGGER_SLOW, "TIME", 0, "Write when a call takes longer than this, such as 50ms",
     0},
    {"trigger-hang", OPTION_TRIGGER_HANG, "TIME", 0,
     "Write when ranks wait and no call has ended for this long (default 5s; 0: never)", 0},
    {"last-size", OPTION_LAST_SIZE, "SIZE", 0, "Memory for each job (default 32M, about 3 million calls)", 0},
    {0},
};

const struct argp flight_argp = {.options = options, .parser = parse};
