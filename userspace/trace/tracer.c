#include "trace/tracer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/stall.h"
#include "collect/features.h"
#include "target/gate.h"
#include "trace/command.h"
#include "trace/discovery.h"

#define DEFAULT_POLL_NS (20 * NS_PER_MS)
#define TICK_NS (100 * NS_PER_MS)
#define FEW_RANKS 4 /* so many add nothing worth measuring to each other's probes */
#define EXIT_USAGE 2

struct loop {
    struct tracer tracer;
    struct selection selection;
    struct gate *gate;
    struct command command;
    int64_t start_ns, tick_ns, saved_ns, scan_ns;
    int64_t drained_ns; /* sinks must not take our own delay since then for the job's silence */
    bool command_ended, should_stop, gate_ready, rings_ready;
};

static volatile sig_atomic_t stop_requested, command_pid;

/* The terminal signals run's command by itself; a signal that was sent to us alone is passed on. */
static void on_signal(int signal, siginfo_t *origin, void *context)
{
    (void)context;
    if (!command_pid)
        stop_requested = 1;
    else if (origin->si_code != SI_KERNEL)
        kill(command_pid, signal);
}

/* Stopped threads could not let go of the processes that they hold. */
static void on_suspend(int number)
{
    int saved_errno = errno;

    (void)number;
    stall_announce(true);
    poll(NULL, 0, 3 * GATE_GLANCE_MS);
    raise(SIGSTOP);
    stall_announce(false);
    errno = saved_errno;
}

static void prepare_process(void)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART}, hangup;
    struct rlimit files;

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = on_suspend, .sa_flags = SA_RESTART}, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

static bool gate_wants(void *context, pid_t pid, enum gate_occasion occasion)
{
    struct process process;
    bool has_started = occasion == GATE_HAS_STARTED;
    bool wanted = !process_open(&process, pid) && !process.secure &&
                  selection_has(context, &process, !has_started) &&
                  (!has_started || selection_points_at(context, &process));

    process_close(&process);
    return wanted;
}

static void watch(struct loop *loop, int fd, uint32_t events, bool *flag)
{
    epoll_ctl(loop->tracer.epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.ptr = flag}});
}

static bool drain_all(struct loop *loop)
{
    struct tracer *tracer = &loop->tracer;
    bool more = false;

    loop->drained_ns = capture_now_ns();
    VEC_EACH (at, tracer->ranks)
        more |= rank_drain(*at);
    EACH_ADDON(addon, tracer, poll)
    (*addon)->poll(*addon);
    return more;
}

/* Ever more rarely, so that a recording of a week holds only some thousand versions of each count. */
static void save_counts(struct loop *loop, int64_t now_ns)
{
    struct tracer *tracer = &loop->tracer;

    if (!tracer->settings->no_files &&
        now_ns - loop->saved_ns < MAX(NS_PER_S / 2, (now_ns - loop->start_ns) / 100))
        return;
    loop->saved_ns = now_ns;
    traced_jobs_read_tallies(tracer);
    VEC_EACH (at, tracer->ranks) {
        rank_save_counts(*at);
        tracee_name_threads(&(*at)->tracee);
    }
}

static void tick(struct loop *loop, int64_t now_ns)
{
    struct tracer *tracer = &loop->tracer;
    VEC(struct tracee *) tracees = {0};

    loop->tick_ns = now_ns;
    save_counts(loop, now_ns);
    VEC_EACH (at, tracer->ranks) {
        rank_identify_running(*at);
        rank_tell_losses(*at, now_ns);
        if ((*at)->tracee.rank >= 0)
            *VEC_PUSH(tracees) = &(*at)->tracee;
    }
    /* Add-ons talk to terminals, pipes and sockets here. */
    stall_begin();
    EACH_ADDON(addon, tracer, tick)
    loop->should_stop |= !(*addon)->tick(*addon, tracees.at, tracees.count, now_ns);
    stall_end();
    VEC_FREE(tracees);
    VEC_EACH (at, tracer->jobs) {
        symbolizer_poll((*at)->modules.symbolizer);
        if ((*at)->is_open && (*at)->sink->tick)
            (*at)->sink->tick((*at)->sink, loop->drained_ns);
    }
}

/* While a helper studies a library, the ranks that are traced already must not overflow. */
static bool keep_up(void *context)
{
    struct loop *loop = context;

    for (int turns = 0; drain_all(loop) && turns < 16; turns++)
        ;
    if (capture_now_ns() - loop->tick_ns >= TICK_NS)
        tick(loop, capture_now_ns());
    return !stop_requested && !loop->should_stop;
}

static void need_cost(struct tracer *tracer)
{
    size_t count = tracer->ranks.count;

    if (count <= tracer->cost_ranks)
        return;
    if (!tracer->cost_ranks || (count > FEW_RANKS && tracer->cost_ranks <= FEW_RANKS))
        tracer->cost = cost_measure(tracer->capture,
                                    count > FEW_RANKS ? tracer->ranks.at[count - 1]->tracee.process.pid : 0);
    tracer->cost_ranks = count;
}

static void end_ranks(struct tracer *tracer, bool all)
{
    VEC(struct rank *) ending = {0};

    VEC_EACH (at, tracer->ranks)
        if (all || (*at)->has_ended || (*at)->is_unwanted || !(*at)->channel.slot->tgid)
            *VEC_PUSH(ending) = *at;
    if (!ending.count)
        return;
    VEC_EACH (at, ending)
        rank_silence(*at);
    VEC_EACH (at, ending)
        rank_stop(*at);
    need_cost(tracer);
    traced_jobs_read_tallies(tracer);
    VEC_EACH (at, ending)
        rank_end(*at);
    VEC_FREE(ending);
}

static void offer_hold(struct tracer *tracer, struct hold *hold, pid_t pid)
{
    VEC_EACH (at, tracer->ranks) {
        if ((*at)->tracee.process.pid != pid)
            continue;
        if (hazards_check_held(*at))
            gate_hold_again(hold);
        EACH_ADDON(addon, tracer, held)
        if ((*addon)->held(*addon, &(*at)->tracee))
            gate_hold_again(hold);
    }
}

static void take_arrivals(struct loop *loop, int64_t now_ns)
{
    pid_t pid;

    for (struct hold *hold; loop->gate_ready && (hold = gate_take(loop->gate, &pid)); gate_release(hold)) {
        end_ranks(&loop->tracer, false);
        if (pid)
            discovery_consider(&loop->tracer, &loop->selection, pid);
        else
            discovery_scan(&loop->tracer, &loop->selection, false);
        offer_hold(&loop->tracer, hold, pid);
    }
    loop->gate_ready = false;
    if (!loop->gate && now_ns - loop->scan_ns >= TICK_NS) {
        discovery_scan(&loop->tracer, &loop->selection, false);
        loop->scan_ns = capture_now_ns();
    }
}

static bool any_pid_lives(const struct selection *selection)
{
    VEC_EACH (pid, selection->settings->pids) {
        struct process process;
        bool lives = !process_open(&process, *pid) && selection_has_pid(selection, &process);
        process_close(&process);
        if (lives)
            return true;
    }
    return false;
}

static bool is_over(const struct loop *loop, int64_t now_ns)
{
    const struct tracer *tracer = &loop->tracer;
    const struct settings *settings = tracer->settings;

    if (stop_requested || loop->should_stop || loop->command_ended ||
        (settings->duration_ns && now_ns - loop->start_ns >= settings->duration_ns))
        return true;
    if (settings->command || settings->follow || tracer->ranks.count)
        return false;
    return tracer->jobs_opened ||
           (settings->pids.count && !settings->name && !any_pid_lives(&loop->selection));
}

static void run_loop(struct loop *loop)
{
    struct tracer *tracer = &loop->tracer;
    int64_t poll_ns = MIN(tracer->settings->poll_ns ?: DEFAULT_POLL_NS, TICK_NS * 5);
    struct epoll_event events[64];
    bool more = false;

    loop->start_ns = capture_now_ns();
    for (int64_t now_ns = loop->start_ns; !is_over(loop, now_ns);) {
        int wait_ms = more ? 0 : (int)((tracer->ranks.count ? poll_ns : TICK_NS) / NS_PER_MS);
        for (int count = epoll_wait(tracer->epoll, events, COUNT_OF(events), wait_ms); count-- > 0;)
            *(bool *)events[count].data.ptr = true;
        if (loop->rings_ready)
            capture_acknowledge(tracer->capture);
        loop->rings_ready = false;
        take_arrivals(loop, now_ns);
        more = drain_all(loop);
        end_ranks(tracer, false);
        VEC_EACH (at, tracer->ranks)
            hazards_check(*at, now_ns);
        need_cost(tracer);
        now_ns = capture_now_ns();
        VEC_EACH (at, tracer->ranks)
            storm_check(*at, now_ns);
        budget_check(tracer, now_ns);
        if (now_ns - loop->tick_ns >= TICK_NS)
            tick(loop, now_ns);
    }
}

static void tell_ready(const struct loop *loop)
{
    const struct settings *settings = loop->tracer.settings;
    size_t count = loop->tracer.ranks.count;

    if (settings->no_files || settings->command)
        return;
    if (count)
        log_info("ready: attached to %zu process%s. Ctrl-C ends the trace, not the job", count,
                 count == 1 ? "" : "es");
    else if (settings->name)
        log_info("ready: waiting for an MPI process called %s", settings->name);
    else
        log_info("ready: waiting for an MPI process");
}

static int check(const struct settings *settings)
{
    struct variables variables;
    int status = variables_read(&variables, settings, NULL) ? 0 : EXIT_USAGE;
    const struct feature *obstacle = status ? NULL : features_obstacle();

    if (obstacle)
        log_error("%s %s", obstacle->cause, obstacle->cure);
    if (obstacle || (!status && !settings->no_files && !outputs_check(settings, &variables)))
        status = 1;
    variables_free(&variables);
    return status;
}

static int trace(struct loop *loop)
{
    struct tracer *tracer = &loop->tracer;
    const struct settings *settings = tracer->settings;

    tracer->capture = capture_open(settings->ring_bytes);
    if (!tracer->capture)
        return 1;
    watch(loop, capture_fd(tracer->capture), EPOLLIN, &loop->rings_ready);
    loop->gate = gate_open(gate_wants, &loop->selection);
    if (loop->gate)
        watch(loop, gate_fd(loop->gate), EPOLLIN, &loop->gate_ready);
    else
        log_warn("cannot watch processes start (%s): a job that starts from now on may lose its first calls",
                 strerror(errno));
    if (settings->stop_fd > 0)
        watch(loop, settings->stop_fd, EPOLLRDHUP, &loop->should_stop);
    if (settings->command && !stop_requested) {
        watch(loop, loop->command.pidfd, EPOLLIN, &loop->command_ended);
        command_pid = loop->command.pid;
        command_start(&loop->command);
    } else if (!settings->command && !discovery_scan(tracer, &loop->selection, true)) {
        return 1;
    }
    tell_ready(loop);
    EACH_ADDON(addon, tracer, ready)
    (*addon)->ready(*addon);
    run_loop(loop);
    gate_close(loop->gate);
    loop->gate = NULL;
    end_ranks(tracer, true);
    if (!tracer->jobs_opened && !settings->no_files)
        log_info("no MPI process was seen, so no file was written");
    return tracer->failed;
}

int tracer_run(const struct settings *settings, struct addon *const *addons, size_t addon_count)
{
    struct loop loop = {
        .tracer = {.settings = settings, .addons = addons, .patience = {keep_up, &loop}, .epoll = -1}};
    struct tracer *tracer = &loop.tracer;
    int status = check(settings);

    selection_init(&loop.selection, settings);
    if (!status && settings->command &&
        !command_prepare(&loop.command, settings->command, SELECTION_MARK, loop.selection.mark))
        return 1;
    loop.selection.command = loop.command.pid;
    prepare_process();
    for (; !status && tracer->addon_count < addon_count; tracer->addon_count += !status)
        if (addons[tracer->addon_count]->open)
            status = addons[tracer->addon_count]->open(addons[tracer->addon_count]);
    tracer->epoll = epoll_create1(EPOLL_CLOEXEC);
    status = status ?: trace(&loop);
    gate_close(loop.gate);
    EACH_ADDON(addon, tracer, close)
    (*addon)->close(*addon);
    probes_wait();
    capture_close(tracer->capture);
    io_close(&tracer->epoll);
    VEC_FREE(tracer->ranks);
    VEC_FREE(tracer->jobs);
    int command_status = loop.command.pid > 0 ? command_finish(&loop.command) : 0;
    return command_pid && command_status ? command_status : status;
}
