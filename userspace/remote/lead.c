#include "remote/lead.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/log.h"
#include "base/units.h"
#include "merge/merge.h"
#include "remote/inbox.h"
#include "remote/summary_file.h"
#include "sink/summary.h"
#include "trace/command.h"
#include "trace/selection.h"
#include "trace/variables.h"

/* Marks the ranks of run's command. Open MPI takes only such names along to other hosts; others take all. */
#define MARK "OMPI_MCA_mpitrace_bpf_run"
/* For the word of a host that has begun the job while the others were ending it. */
#define SETTLE_NS NS_PER_S
#define TURN_MS 50
#define LONGEST_LINE 8192
#define EXIT_USAGE 2

struct lead {
    const struct settings *settings;
    struct fleet fleet;
    struct inbox inbox;
    struct command command;
    size_t jobs_ended;
    bool is_ready, command_runs, failed;
};

/* One job's digests, joined. */
struct joining {
    struct output output; /* takes the summary */
    const struct inbox_job *job;
    struct merge *merge;
    struct bytes summary;
    char *error;
};

static int keep_text(struct output *output, const void *data, size_t bytes)
{
    bytes_add(&((struct joining *)output)->summary, data, bytes);
    return 0;
}

static int end_text(struct output *output)
{
    (void)output;
    return 0;
}

static void *join(void *context)
{
    struct joining *joining = context;
    VEC(char *) paths = {0};

    VEC_EACH (fd, joining->job->digests)
        *VEC_PUSH(paths) = alloc_printf("/proc/self/fd/%d", *fd);
    joining->merge = merge_open((const char *const *)paths.at, paths.count, &joining->error);
    VEC_EACH (path, paths)
        free(*path);
    VEC_FREE(paths);
    if (joining->merge) {
        struct sink *summary = summary_open(merge_job(joining->merge), &joining->output);
        summary->close(summary);
    }
    return NULL;
}

/* A thousand hosts take seconds to join, and meanwhile their agents must hear from us. */
static void join_aside(struct lead *lead, struct joining *joining)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, join, joining)) {
        join(joining);
        return;
    }
    while (pthread_tryjoin_np(thread, NULL))
        fleet_turn(&lead->fleet, 5);
}

static void tell_totals(const struct lead *lead, const struct job *job)
{
    uint64_t calls = 0, lost = 0, unresolved = 0, traced = 0;
    struct rank_set missing = {0};
    size_t hosts = job->hosts.count - 1;

    VEC_EACH (rank, job->ranks) {
        int32_t number = (int32_t)(rank - job->ranks.at);
        traced += rank->traced;
        calls += rank->counts[COUNT_CALLS];
        lost += rank->counts[COUNT_LOST];
        unresolved += rank->counts[COUNT_UNRESOLVED];
        if (!rank->traced &&
            (!lead->settings->ranks.ranges.count || rank_set_has(&lead->settings->ranks, number)))
            rank_set_add(&missing, number);
    }
    log_info("%s: %" PRIu64 " of %zu ranks on %zu host%s, %s calls, %s lost, %s unresolved",
             job->name ?: "the job", traced, job->ranks.count, hosts, hosts == 1 ? "" : "s",
             units_count(calls).text, units_count(lost).text, units_count(unresolved).text);
    if (missing.ranges.count) {
        char *ranks = rank_set_format(&missing);
        log_warn(
            "no host reported rank %.1000s: the summary has only their messages to and from the other ranks",
            ranks);
        free(ranks);
    }
    rank_set_free(&missing);
}

static void deliver_summary(struct lead *lead, const struct joining *joining)
{
    const struct inbox_job *job = joining->job;
    int64_t origin_unix_ns = merge_job(joining->merge)->origin_unix_ns;

    if (job->folder.path)
        lead->failed |=
            !summary_file_put(&job->folder, &job->folder.chooser, 0666, origin_unix_ns, &joining->summary);
    if (!job->rank_0 || job->rank_0->state == LINK_GONE)
        return;
    wire_put_fields(&job->rank_0->out, WIRE_SUMMARY, origin_unix_ns, 0, job->key);
    wire_put(&job->rank_0->out, WIRE_DATA, joining->summary.at, joining->summary.end);
    wire_put(&job->rank_0->out, WIRE_DATA, "", 0);
}

static void finish_job(struct lead *lead, const struct inbox_job *job)
{
    struct joining joining = {.output = {keep_text, end_text}, .job = job};

    lead->jobs_ended++;
    join_aside(lead, &joining);
    if (joining.merge) {
        tell_totals(lead, merge_job(joining.merge));
        if (job->wants_summary)
            deliver_summary(lead, &joining);
    } else {
        log_error("cannot join the hosts' counts: %s. `mpitrace-bpf merge` can make the summary from their "
                  "recordings",
                  joining.error);
        lead->failed = true;
    }
    if (job->gathered)
        log_info("gathered:  %zu files in %s, for `mpitrace-bpf report` and `show`", job->gathered,
                 job->folder.path);
    merge_close(joining.merge);
    bytes_free(&joining.summary);
    free(joining.error);
}

static void finish_jobs(struct lead *lead)
{
    const struct fleet *fleet = &lead->fleet;

    /* A host that is still starting may have ranks of any job. */
    while (lead->is_ready || !fleet_before(fleet, LINK_DONE)) {
        struct inbox_job *job =
            inbox_take_ended(&lead->inbox, fleet_before(fleet, LINK_DONE) ? SETTLE_NS : 0);
        if (!job)
            return;
        if (job->digests.count)
            finish_job(lead, job);
        lead->jobs_ended += !job->digests.count && job->awaited.count; /* all its hosts were lost */
        inbox_job_free(job);
    }
}

static void check_ready(struct lead *lead)
{
    const struct fleet *fleet = &lead->fleet;
    size_t ready = 0;

    for (const struct link *link = fleet->links; link < fleet->links + fleet->count; link++) {
        if (!link->ready && link->state < LINK_DONE)
            return;
        ready += link->ready && !link->failed;
    }
    lead->is_ready = true;
    if (!ready || fleet->stopping)
        return;
    if (lead->settings->command) {
        fleet_pass_signals(lead->command.pid);
        command_start(&lead->command);
        lead->command_runs = true;
    } else {
        log_info("ready on %zu of %zu host%s. Ctrl-C ends the trace, not the job", ready, fleet->count,
                 fleet->count == 1 ? "" : "s");
    }
}

/* What --stuck-after finds. */
static void print_outputs(struct fleet *fleet)
{
    char shown[4 * LONGEST_LINE + 1];
    size_t length;

    for (struct link *link = fleet->links; link < fleet->links + fleet->count; link++)
        for (const char *line; (line = bytes_line(&link->output, LONGEST_LINE, &length));)
            dprintf(STDOUT_FILENO, "%s: %s\n", link->host, escape_terminal(line, shown, sizeof shown));
}

static bool is_over(struct lead *lead)
{
    if (lead->command_runs) {
        bool has_ended = poll(&(struct pollfd){.fd = lead->command.pidfd, .events = POLLIN}, 1, 0) > 0;
        if (has_ended)
            fleet_pass_signals(0);
        return has_ended;
    }
    /* Hosts that the job does not use would wait for ever. */
    return !lead->settings->follow && lead->jobs_ended && !lead->inbox.jobs.count;
}

static void trace(struct lead *lead)
{
    while (fleet_before(&lead->fleet, LINK_DONE)) {
        fleet_turn(&lead->fleet, TURN_MS);
        print_outputs(&lead->fleet);
        if (!lead->is_ready)
            check_ready(lead);
        finish_jobs(lead);
        if (is_over(lead))
            fleet_stop(&lead->fleet);
    }
    finish_jobs(lead);
}

int lead_trace(struct remote_options *options, const struct settings *settings)
{
    struct lead lead = {.settings = settings};
    struct variables variables;
    struct selection selection;

    if (!variables_read(&variables, settings, NULL))
        return EXIT_USAGE;
    selection_init(&selection, settings);
    if (settings->command && !command_prepare(&lead.command, settings->command, MARK, selection.mark))
        return 1;
    char *mark = settings->command ? alloc_printf(MARK "=%s", selection.mark) : NULL;
    lead.fleet = (struct fleet){
        .options = options, .environment = mark, .receive = inbox_receive, .context = &lead.inbox};
    lead.inbox =
        (struct inbox){.fleet = &lead.fleet, .path = settings->folder ?: ".", .prefix = variables.log_prefix};
    bool is_open = fleet_open(&lead.fleet) && inbox_open(&lead.inbox);
    if (is_open)
        trace(&lead);
    else
        fleet_abandon(&lead.fleet);
    inbox_close(&lead.inbox);
    int status = fleet_close(&lead.fleet) || !is_open || lead.failed || lead.inbox.failed;
    int command_status = settings->command ? command_finish(&lead.command) : 0;
    if (settings->command && !lead.command_runs) {
        log_error("%s was not started", settings->command[0]);
        status = 1;
    }
    variables_free(&variables);
    free(mark);
    return lead.command_runs && command_status ? command_status : status;
}
