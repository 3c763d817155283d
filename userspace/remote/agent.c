#include "remote/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/safe_dir.h"
#include "remote/outbox.h"
#include "target/helper.h"

#define BEAT_NS (250 * NS_PER_MS)
#define FIRST_TIMEOUT_NS (60 * NS_PER_S)
#define WORKER_PATIENCE_NS (60 * NS_PER_S)
#define MOST_DRIFT 10000 /* one part in this many */
#define EXIT_USAGE 2

enum {
    OUTPUT,
    ERRORS,
    REPORTS,
    CHANNELS
};

struct agent {
    int (*dispatch)(int argc, char **argv);
    struct bytes in, out;
    VEC(char *) arguments;
    struct outbox outbox;
    int channels[CHANNELS]; /* from the worker */
    pid_t worker;           /* 0 before it starts, -1 after its end */
    int status;
    bool lost, stopping, told_exit;
    int64_t timeout_ns, heard_ns, pinged_ns, lost_ns;
    _Atomic int64_t *clock_offset_ns;
    int64_t best_trip_ns, best_trip_at_ns;
};

static volatile sig_atomic_t signalled;

static void on_signal(int signal)
{
    (void)signal;
    signalled = 1;
}

/* Containers of one machine share its boot id. */
static void say_hello(struct agent *agent)
{
    char *boot = io_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 36, NULL),
         name[HOST_NAME_MAX + 1] = "";
    struct stat space = {0};

    gethostname(name, sizeof name - 1);
    stat("/proc/self/ns/pid", &space);
    char *identity = alloc_printf("%s %ju %s", boot ?: "", (uintmax_t)space.st_ino, name);
    wire_put_fields(&agent->out, WIRE_HELLO, WIRE_VERSION, 0, identity);
    free(identity);
    free(boot);
}

/* As mpirun does: the leader's working directory if this host has it, and else the login's. */
static void enter_folder(const char *path)
{
    struct safe_dir folder;
    struct owner caller;

    owner_of_caller(&caller);
    if (!access(path, F_OK) && !safe_dir_open(&folder, AT_FDCWD, path, &caller)) {
        (void)!fchdir(folder.fd);
        safe_dir_close(&folder);
    }
}

static _Noreturn void work(struct agent *agent, const int *ends, struct worker_orders orders)
{
    static const char *const commands[] = {"attach", "run", "top", "stuck"};
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC), status = EXIT_USAGE;

    dup2(nothing, STDIN_FILENO);
    dup2(ends[OUTPUT], STDOUT_FILENO);
    dup2(ends[ERRORS], STDERR_FILENO);
    close(nothing);
    close(ends[OUTPUT]);
    close(ends[ERRORS]);
    for (int i = 0; i < CHANNELS; i++)
        close(agent->channels[i]);
    signal(SIGTERM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    worker_become(&orders);
    int count = (int)agent->arguments.count;
    (void)VEC_PUSH(agent->arguments);
    for (size_t i = 0; count > 1 && i < COUNT_OF(commands); i++)
        if (!strcmp(agent->arguments.at[1], commands[i]))
            exit(agent->dispatch(count, agent->arguments.at));
    exit(status);
}

static void start_worker(struct agent *agent, const struct wire_message *message)
{
    int64_t session, timeout_ns;
    const char *environment = wire_fields(message, &session, &timeout_ns);
    int ends[CHANNELS];
    bool good = environment && session > 0 && session <= INT32_MAX;
    sigset_t all, before;

    for (int i = 0; good && i < CHANNELS; i++) {
        int pair[2] = {-1, -1};
        good = !(i == REPORTS ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)
                              : pipe2(pair, O_CLOEXEC));
        agent->channels[i] = pair[0];
        ends[i] = pair[1];
    }
    /* A stop that comes at once must not meet the agent's handler in the worker. */
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    agent->worker = good ? fork() : -1;
    if (agent->worker < 0) {
        log_error("cannot start the loader: %s", environment ? strerror(errno) : "the orders are garbled");
        exit(1);
    }
    if (!agent->worker)
        work(agent, ends,
             (struct worker_orders){(uint32_t)session, *environment ? environment : NULL, ends[REPORTS],
                                    agent->clock_offset_ns});
    sigprocmask(SIG_SETMASK, &before, NULL);
    for (int i = 0; i < CHANNELS; i++)
        close(ends[i]);
    agent->timeout_ns = timeout_ns;
}

/* The quickest round trip bounds the offset best. One within that bound may be none, and NTP knows better. */
static void compare_clocks(struct agent *agent, const struct wire_message *message)
{
    int64_t sent_ns, leader_ns, now_ns = clock_read_ns(CLOCK_REALTIME);

    if (!wire_fields(message, &sent_ns, &leader_ns) || sent_ns <= 0 || leader_ns <= 0 || sent_ns > now_ns)
        return;
    int64_t trip_ns = now_ns - sent_ns, offset_ns = leader_ns - (sent_ns + trip_ns / 2);
    if (agent->best_trip_at_ns &&
        trip_ns > agent->best_trip_ns + (agent->heard_ns - agent->best_trip_at_ns) / MOST_DRIFT)
        return;
    agent->best_trip_ns = trip_ns;
    agent->best_trip_at_ns = agent->heard_ns;
    *agent->clock_offset_ns = imaxabs(offset_ns) > trip_ns / 2 ? offset_ns : 0;
}

static void pass_answer(const struct agent *agent, const struct wire_message *message)
{
    struct worker_answer answer;

    if (wire_fields(message, &answer.origin_unix_ns, &answer.question) && agent->channels[REPORTS] >= 0)
        helper_send(agent->channels[REPORTS], &answer, sizeof answer, -1, 0);
}

static void stop_worker(struct agent *agent)
{
    if (agent->worker > 0 && !agent->stopping)
        kill(agent->worker, SIGTERM);
    agent->worker = agent->worker ?: -1;
    agent->stopping = true;
}

static void obey(struct agent *agent, const struct wire_message *message)
{
    if (message->kind == WIRE_ARGUMENT)
        *VEC_PUSH(agent->arguments) = alloc_string(message->data);
    else if (message->kind == WIRE_VARIABLE && !strncmp(message->data, "MPITRACER_", strlen("MPITRACER_")))
        putenv(alloc_string(message->data));
    else if (message->kind == WIRE_FOLDER)
        enter_folder(message->data);
    else if (message->kind == WIRE_START && !agent->worker)
        start_worker(agent, message);
    else if (message->kind == WIRE_ORIGIN || message->kind == WIRE_MEET)
        pass_answer(agent, message);
    else if (message->kind == WIRE_PONG)
        compare_clocks(agent, message);
    else if (message->kind == WIRE_SIGNAL && !strcmp(message->data, "TERM"))
        stop_worker(agent);
    else if (message->kind == WIRE_SIGNAL && agent->worker > 0)
        kill(agent->worker, SIGUSR1);
    else if (message->kind == WIRE_SUMMARY || message->kind == WIRE_DATA)
        outbox_take_summary(&agent->outbox, message);
}

static void relay(struct agent *agent, int channel)
{
    struct bytes piece = {0};
    int *fd = &agent->channels[channel];

    if (channel == REPORTS ? !outbox_receive(&agent->outbox, *fd, &agent->out) : !bytes_read(&piece, *fd))
        io_close(fd);
    if (piece.end && !agent->lost)
        wire_put(&agent->out, channel == OUTPUT ? WIRE_OUTPUT : WIRE_ERRORS, piece.at, piece.end);
    bytes_free(&piece);
}

/* Gives whether the worker had something to say. */
static bool exchange(struct agent *agent, int wait_ms)
{
    struct pollfd ready[CHANNELS + 2] = {
        [CHANNELS] = {.fd = agent->lost ? -1 : STDIN_FILENO, .events = POLLIN},
        {.fd = agent->lost || !bytes_count(&agent->out) ? -1 : STDOUT_FILENO, .events = POLLOUT}};
    struct wire_message message;
    bool any = false;

    for (int i = 0; i < CHANNELS; i++)
        ready[i] = (struct pollfd){.fd = agent->channels[i], .events = POLLIN};
    if (poll(ready, COUNT_OF(ready), wait_ms) < 0)
        return true;
    for (int i = 0; i < CHANNELS; i++) {
        any |= ready[i].revents != 0;
        if (ready[i].revents)
            relay(agent, i);
    }
    if (ready[CHANNELS].revents) {
        agent->lost |= !bytes_read(&agent->in, STDIN_FILENO);
        agent->heard_ns = clock_now_ns();
    }
    while (wire_take(&agent->in, &message))
        obey(agent, &message);
    agent->lost = agent->lost || !bytes_write(&agent->out, STDOUT_FILENO) ||
                  clock_now_ns() - agent->heard_ns > agent->timeout_ns;
    return any;
}

static void reap(struct agent *agent)
{
    int status;

    if (agent->worker <= 0 || waitpid(agent->worker, &status, WNOHANG) != agent->worker)
        return;
    agent->worker = -1;
    agent->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (agent->stopping && agent->status == 128 + SIGTERM) /* it had not begun to trace */
        agent->status = 0;
    while (exchange(agent, 0))
        ;
}

static void turn(struct agent *agent)
{
    int64_t now_ns = clock_now_ns();
    /* The first pings come quickly, so that the clocks are compared before a short job ends. */
    int64_t beat_ns =
        agent->best_trip_at_ns && !agent->stopping ? MIN(agent->timeout_ns / 4, NS_PER_S) : BEAT_NS;

    if (!agent->lost && now_ns - agent->pinged_ns >= beat_ns) {
        wire_put_fields(&agent->out, WIRE_PING, clock_read_ns(CLOCK_REALTIME), 0, "");
        agent->pinged_ns = now_ns;
    }
    if (!agent->lost && !outbox_send(&agent->outbox, &agent->out) && agent->worker < 0 && !agent->told_exit) {
        wire_put_fields(&agent->out, WIRE_EXIT, agent->status, 0, "");
        agent->told_exit = true;
    }
    bool is_ending = agent->worker > 0 && agent->channels[REPORTS] < 0;
    exchange(agent, is_ending ? 5 : BEAT_NS / NS_PER_MS);
    if (signalled || agent->lost)
        stop_worker(agent);
    agent->lost_ns = agent->lost ? agent->lost_ns ?: now_ns : 0;
    if (agent->lost && agent->worker > 0 && now_ns - agent->lost_ns > WORKER_PATIENCE_NS)
        kill(agent->worker, SIGKILL);
    reap(agent);
}

int agent_run(int (*dispatch)(int argc, char **argv))
{
    static struct agent agent = {.channels = {-1, -1, -1}, .timeout_ns = FIRST_TIMEOUT_NS};

    agent.dispatch = dispatch;
    agent.clock_offset_ns =
        mmap(NULL, sizeof(int64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (isatty(STDIN_FILENO) || agent.clock_offset_ns == MAP_FAILED) {
        log_error("'agent' is what --hosts and --slurm-job start on each host, without a terminal");
        return EXIT_USAGE;
    }
    *VEC_PUSH(agent.arguments) = alloc_string("mpitrace-bpf");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGUSR1, SIG_IGN);
    signal(SIGTERM, on_signal);
    signal(SIGINT, on_signal);
    signal(SIGHUP, on_signal);
    fcntl(STDOUT_FILENO, F_SETFL, fcntl(STDOUT_FILENO, F_GETFL) | O_NONBLOCK);
    agent.heard_ns = clock_now_ns();
    say_hello(&agent);
    while (!agent.lost || agent.worker > 0)
        turn(&agent);
    return agent.outbox.failed;
}
