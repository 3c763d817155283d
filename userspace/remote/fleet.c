#include "remote/fleet.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/owner.h"

/* Key exchanges take the login node's processors, and more at once would run into the timeout. */
#define MOST_CONNECTING 64
#define LONGEST_REMARK 8192
#define MOST_OUTPUT (256 << 20)
#define MOST_NAMED 20
#define PREFIX "mpitrace-bpf: "

static volatile sig_atomic_t interrupts, dump_asked, passed_to;

/* timeout and sudo may deliver one signal twice. */
static void count_interrupt(int signal)
{
    static int64_t first_ns;

    first_ns = first_ns ?: clock_now_ns();
    if (!interrupts || (signal == SIGINT && clock_now_ns() - first_ns > NS_PER_S / 2))
        interrupts++;
}

/* The terminal signals run's command by itself. */
static void on_signal(int signal, siginfo_t *origin, void *context)
{
    (void)context;
    if (signal == SIGUSR1)
        dump_asked = 1;
    else if (!passed_to)
        count_interrupt(signal);
    else if (origin->si_code != SI_KERNEL)
        kill(passed_to, signal);
}

void fleet_pass_signals(pid_t pid)
{
    passed_to = pid;
}

size_t fleet_before(const struct fleet *fleet, enum link_state state)
{
    size_t count = 0;

    for (size_t i = 0; i < fleet->count; i++)
        count += fleet->links[i].state < state;
    return count;
}

/* A host's message, in the form of our own. Its escapes are plain text by now, and stay as they are. */
static void remark(struct link *link, const char *line)
{
    if (!strncmp(line, PREFIX, strlen(PREFIX)))
        line += strlen(PREFIX);
    if (!strncmp(line, "ready", strlen("ready")))
        link->ready = true;
    else if (!strncmp(line, "error: ", strlen("error: ")))
        log_error("%s: %s", link->host, line + strlen("error: "));
    else if (!strncmp(line, "warning: ", strlen("warning: ")))
        log_warn("%s: %s", link->host, line + strlen("warning: "));
    else
        log_info("%s: %s", link->host, line);
}

/* What ssh, srun, sudo and login scripts say matters only if the host fails. */
static void overhear(struct link *link, char *line)
{
    line[strcspn(line, "\r")] = '\0';
    if (link->state >= LINK_WORKING && !strncmp(line, PREFIX, strlen(PREFIX))) {
        remark(link, line);
    } else if (*line) {
        log_debug("%s: %s", link->host, line);
        /* srun's last line only repeats the exit status. */
        if (link->last_words && strstr(line, "task 0: "))
            return;
        free(link->last_words);
        link->last_words = alloc_printf("%.300s", line);
        size_t length = strlen(link->last_words);
        link->last_words[length - (link->last_words[length - 1] == '.')] = '\0';
    }
}

static void read_errors(struct link *link)
{
    size_t length;

    if (!bytes_read(&link->errors, link->process.errors_fd)) {
        io_close(&link->process.errors_fd);
        bytes_add(&link->errors, "\n", 1);
    }
    for (char *line; (line = bytes_line(&link->errors, LONGEST_REMARK, &length));)
        overhear(link, line);
}

/* Gives the wait status of its ssh or srun, which is killed if it has not ended within patience_ms. */
static int hang_up(struct link *link, int patience_ms)
{
    int64_t deadline_ns = clock_now_ns() + patience_ms * NS_PER_MS;
    int status = 0;

    if (link->process.pid > 0) {
        io_close(&link->process.fd);
        while (!waitpid(link->process.pid, &status, WNOHANG)) {
            if (clock_now_ns() < deadline_ns)
                usleep(200);
            else if (kill(-link->process.pid, SIGKILL) && kill(link->process.pid, SIGKILL))
                break; /* a local sudo; its agent ends, now that its input has */
        }
        if (link->process.errors_fd >= 0)
            read_errors(link);
        io_close(&link->process.errors_fd);
    }
    link->process.pid = 0;
    link->state = LINK_GONE;
    bytes_free(&link->out);
    return status;
}

/* why is NULL if the connection has closed. */
static void lose(struct fleet *fleet, struct link *link, const char *why)
{
    enum link_state state = link->state;
    int status = hang_up(link, why ? 0 : 1000);
    const char *words = link->last_words ?: "";

    if (state == LINK_DONE && !why) {
        link->failed |= WIFEXITED(status) && WEXITSTATUS(status) == 1; /* the agent has told why */
        return;
    }
    link->failed = true;
    why = why ?: *words ? words : "the connection closed";
    if (state < LINK_WORKING)
        log_error("%s: cannot start there: %s. %s", link->host, why,
                  launch_cure(fleet->options, status, words));
    else if (state == LINK_WORKING)
        log_error("%s: lost: %s. Its loader stops by itself, and what it has written stays on that host",
                  link->host, why);
    else
        log_error("%s: lost after its trace had ended: %s", link->host, why);
}

static void connect_to(struct fleet *fleet, struct link *link)
{
    int err = launch_agent(&link->process, fleet->options, link->host);

    link->state = err ? LINK_GONE : LINK_CONNECTING;
    link->failed = err;
    link->heard_ns = clock_now_ns();
    if (err)
        log_error(
            "%s: cannot start there: %s here. Each host takes a process and up to four descriptors; see "
            "`ulimit -u -n`",
            link->host, strerror(-err));
}

static void greet(struct fleet *fleet, struct link *link, const struct wire_message *message)
{
    int64_t version, unused;
    const char *identity = wire_fields(message, &version, &unused);

    free(link->last_words);
    link->last_words = NULL;
    if (!identity || version != WIRE_VERSION) {
        log_error(
            "%s: its mpitrace-bpf is of another version. Install this one there, or give --remote-program",
            link->host);
        link->failed = true;
        hang_up(link, 0);
        return;
    }
    for (const struct link *other = fleet->links; other < fleet->links + fleet->count; other++) {
        if (other->identity && !strcmp(other->identity, identity)) {
            log_info("%s is the same host as %s", link->host, other->host);
            hang_up(link, 0);
            return;
        }
    }
    link->identity = alloc_string(identity);
    link->state = LINK_GREETED;
}

/* The options travel as messages, so that no shell ever sees them. */
static void give_orders(struct fleet *fleet, struct link *link)
{
    char *folder = getcwd(NULL, 0);

    VEC_EACH (argument, fleet->options->arguments)
        wire_put_text(&link->out, WIRE_ARGUMENT, *argument);
    for (char **variable = environ; *variable; variable++)
        if (!strncmp(*variable, "MPITRACER_", strlen("MPITRACER_")))
            wire_put_text(&link->out, WIRE_VARIABLE, *variable);
    if (folder)
        wire_put_text(&link->out, WIRE_FOLDER, folder);
    free(folder);
    wire_put_fields(&link->out, WIRE_START, fleet->session, fleet->options->timeout_ns,
                    fleet->environment ?: fleet->slurm_environment ?: "");
    link->state = LINK_WORKING;
}

static void note_exit(struct link *link, const struct wire_message *message)
{
    int64_t status = 1, unused;

    wire_fields(message, &status, &unused);
    link->state = LINK_DONE;
    link->failed |= status != 0;
    if (status > 128 && status < 128 + NSIG)
        log_error("%s: its loader died (%s). What it has written stays on that host", link->host,
                  strsignal((int)status - 128));
}

static void handle(struct fleet *fleet, struct link *link, const struct wire_message *message)
{
    int64_t sent_ns, unused;
    size_t length;

    if (message->kind == WIRE_NOISE) {
        overhear(link, message->data);
    } else if (link->state == LINK_CONNECTING) {
        if (message->kind == WIRE_HELLO)
            greet(fleet, link, message);
    } else if (message->kind == WIRE_PING) {
        if (!fleet->closing && wire_fields(message, &sent_ns, &unused))
            wire_put_fields(&link->out, WIRE_PONG, sent_ns, clock_read_ns(CLOCK_REALTIME), "");
    } else if (link->state != LINK_WORKING) {
        return;
    } else if (message->kind == WIRE_ERRORS) {
        bytes_add(&link->worker_errors, message->data, message->bytes);
        for (char *line; (line = bytes_line(&link->worker_errors, LONGEST_REMARK, &length));)
            remark(link, line);
    } else if (message->kind == WIRE_OUTPUT) {
        bytes_add(&link->output, message->data, message->bytes);
    } else if (message->kind == WIRE_MEET) {
        wire_fields(message, &unused, &link->meeting);
    } else if (message->kind == WIRE_EXIT) {
        note_exit(link, message);
    } else if (fleet->receive) {
        fleet->receive(fleet->context, link, message);
    }
}

static void serve(struct fleet *fleet, struct link *link, const struct pollfd *ready)
{
    struct wire_message message;
    bool is_open = true;

    if (ready[1].revents)
        read_errors(link);
    if (ready[0].revents & ~POLLOUT) {
        is_open = bytes_read(&link->in, link->process.fd);
        while (link->state != LINK_GONE && wire_take(&link->in, &message)) {
            link->heard_ns = message.kind == WIRE_NOISE ? link->heard_ns : clock_now_ns();
            handle(fleet, link, &message);
        }
    }
    if (link->state == LINK_GONE)
        return;
    /* After a failed write, what the host said before is still to be read. */
    if (!bytes_write(&link->out, link->process.fd))
        bytes_free(&link->out);
    if (fleet->closing && !bytes_count(&link->out))
        shutdown(link->process.fd, SHUT_WR);
    if (!is_open) {
        lose(fleet, link, NULL);
    } else if (bytes_count(&link->output) > MOST_OUTPUT) {
        lose(fleet, link, "it sends far more than is expected");
    } else if (!ready[0].revents && clock_now_ns() - link->heard_ns > fleet->options->timeout_ns) {
        char *why = alloc_printf("no answer for %g s", (double)fleet->options->timeout_ns / NS_PER_S);
        lose(fleet, link, why);
        free(why);
    }
}

void fleet_stop(struct fleet *fleet)
{
    for (struct link *link = fleet->links; !fleet->stopping && link < fleet->links + fleet->count; link++) {
        if (link->state == LINK_WORKING) {
            wire_put_text(&link->out, WIRE_SIGNAL, "TERM");
        } else if (link->state < LINK_WORKING) {
            if (link->state < LINK_GREETED && !interrupts)
                log_error("%s: had not answered by the end", link->host);
            link->failed = link->state < LINK_GREETED && !interrupts;
            hang_up(link, 0);
        }
    }
    fleet->stopping = true;
}

void fleet_abandon(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        hang_up(&fleet->links[i], 0);
}

static void heed_signals(struct fleet *fleet)
{
    bool dump = dump_asked;

    dump_asked = 0;
    if (interrupts && !fleet->stopping && fleet->options->gather)
        log_info("stopping, and gathering the files. Another Ctrl-C leaves them on their hosts");
    if (interrupts)
        fleet_stop(fleet);
    for (struct link *link = fleet->links; link < fleet->links + fleet->count; link++) {
        if (dump && link->state == LINK_WORKING)
            wire_put_text(&link->out, WIRE_SIGNAL, "USR1");
        if (interrupts > 1 && link->state == LINK_WORKING)
            lose(fleet, link, "Ctrl-C was pressed again");
    }
}

static void end_meeting(struct fleet *fleet)
{
    for (const struct link *link = fleet->links; link < fleet->links + fleet->count; link++)
        if (link->state < LINK_DONE && !link->meeting)
            return;
    for (struct link *link = fleet->links; link < fleet->links + fleet->count; link++) {
        if (link->state == LINK_WORKING)
            wire_put_fields(&link->out, WIRE_MEET, 0, link->meeting, "");
        link->meeting = 0;
    }
}

static void advance(struct fleet *fleet)
{
    size_t unanswered = fleet_before(fleet, LINK_GREETED);
    size_t connecting = unanswered - fleet_before(fleet, LINK_CONNECTING);

    for (struct link *link = fleet->links; link < fleet->links + fleet->count; link++) {
        if (link->state == LINK_QUEUED && connecting++ < MOST_CONNECTING)
            connect_to(fleet, link);
        else if (link->state == LINK_GREETED && (!fleet->together || !unanswered))
            give_orders(fleet, link);
    }
}

void fleet_turn(struct fleet *fleet, int wait_ms)
{
    struct pollfd *ready = alloc_zeroed(2 * fleet->count, sizeof *ready);
    struct link **polled = alloc_zeroed(fleet->count, sizeof *polled);
    size_t count = 0;

    heed_signals(fleet);
    advance(fleet);
    end_meeting(fleet);
    for (struct link *link = fleet->links; link < fleet->links + fleet->count; link++) {
        if (link->state == LINK_QUEUED || link->state == LINK_GONE)
            continue;
        ready[2 * count] =
            (struct pollfd){link->process.fd, POLLIN | (bytes_count(&link->out) ? POLLOUT : 0), 0};
        ready[2 * count + 1] = (struct pollfd){link->process.errors_fd, POLLIN, 0};
        polled[count++] = link;
    }
    bool is_fresh = poll(ready, 2 * count, wait_ms) >= 0 || errno != EINTR;
    for (size_t i = 0; is_fresh && i < count; i++)
        serve(fleet, polled[i], &ready[2 * i]);
    free(polled);
    free(ready);
}

static void prepare_process(void)
{
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART}, hangup;
    struct rlimit files;

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

bool fleet_open(struct fleet *fleet)
{
    struct remote_options *options = fleet->options;
    struct owner caller;

    if (options->slurm_job && !launch_find_slurm_job(options))
        return false;
    if (options->slurm_job)
        fleet->slurm_environment = alloc_printf("SLURM_JOB_ID=%s", options->slurm_job);
    prepare_process();
    (void)!getrandom(&fleet->session, sizeof fleet->session, 0);
    fleet->session = fleet->session % INT32_MAX + 1;
    fleet->count = options->hosts.names.count;
    fleet->links = alloc_zeroed(fleet->count, sizeof *fleet->links);
    for (size_t i = 0; i < fleet->count; i++) {
        fleet->links[i].host = options->hosts.names.at[i];
        if (launch_is_local(options, fleet->links[i].host))
            connect_to(fleet, &fleet->links[i]);
    }
    int err = owner_of_caller(&caller) ? owner_become(&caller, false) : 0;
    if (err)
        log_error("cannot become the user who called sudo: %s", strerror(-err));
    return !err;
}

static size_t name_failures(const struct fleet *fleet)
{
    struct bytes names = {0};
    size_t count = 0;

    for (const struct link *link = fleet->links; link < fleet->links + fleet->count; link++) {
        if (!link->failed || count++ >= MOST_NAMED)
            continue;
        bytes_add(&names, ",", count > 1);
        bytes_add(&names, link->host, strlen(link->host));
    }
    bytes_add(&names, "", 1);
    if (count)
        log_error("%zu of %zu host%s failed: %s%s", count, fleet->count, fleet->count == 1 ? "" : "s",
                  names.at, count > MOST_NAMED ? " and more" : "");
    bytes_free(&names);
    return count;
}

int fleet_close(struct fleet *fleet)
{
    fleet_stop(fleet);
    while (fleet_before(fleet, LINK_DONE))
        fleet_turn(fleet, 100);
    fleet->closing = true;
    for (int wait_ms = 0; fleet_before(fleet, LINK_GONE); wait_ms = 100)
        fleet_turn(fleet, wait_ms);
    size_t failures = name_failures(fleet);
    for (struct link *link = fleet->links; link < fleet->links + fleet->count; link++) {
        struct bytes *const buffers[] = {&link->in, &link->output, &link->worker_errors, &link->errors};
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            bytes_free(buffers[i]);
        free(link->identity);
        free(link->last_words);
    }
    free(fleet->links);
    free(fleet->slurm_environment);
    return failures > 0;
}
