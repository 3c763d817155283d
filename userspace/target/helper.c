#include "target/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "target/cell.h"

#define HELPER_FLAG "--internal-helper"
#define PROCESS_FOLDER (HELPER_FIRST_FILE + HELPER_MAX_FILES)
#define SETUP_TIMEOUT_MS 5000
#define STOP_TIMEOUT_MS 1000

union file_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static const struct helper_task *known_tasks;
static size_t known_task_count;

static int wait_for(int socket, short events, int64_t deadline_ns)
{
    struct pollfd ready = {.fd = socket, .events = events};
    int64_t left_ms = deadline_ns ? (deadline_ns - clock_now_ns()) / NS_PER_MS : -1;

    if (deadline_ns && left_ms < 0)
        return -ETIMEDOUT;
    return poll(&ready, 1, (int)left_ms) == 0 ? -ETIMEDOUT : 0;
}

/* Moves all bytes; *file travels with the first of them. */
static int transfer(int socket, bool sending, void *data, size_t bytes, int *file, int64_t deadline_ns)
{
    while (bytes) {
        union file_message control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
        struct iovec part = {data, bytes};
        struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};

        if (file) {
            memcpy(CMSG_DATA(&control.header), file, sizeof *file);
            message.msg_control = &control;
            message.msg_controllen = CMSG_LEN(sizeof(int));
        }
        ssize_t n = sending ? sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
        if (n < 0 && (errno == EAGAIN || errno == EINTR)) {
            if (wait_for(socket, sending ? POLLOUT : POLLIN, deadline_ns))
                return -ETIMEDOUT;
            continue;
        }
        if (n <= 0)
            return -EPIPE;
        if (file && !sending && message.msg_controllen)
            memcpy(file, CMSG_DATA(&control.header), sizeof *file);
        file = NULL;
        data = (char *)data + n;
        bytes -= (size_t)n;
    }
    return 0;
}

static int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? 0 : clock_now_ns() + (timeout_ms + 1) * NS_PER_MS;
}

int helper_send(int socket, const void *data, size_t bytes, int file, int timeout_ms)
{
    int64_t deadline_ns = deadline_after(timeout_ms);
    uint64_t length = bytes;
    int err = transfer(socket, true, &length, sizeof length, file < 0 ? NULL : &file, deadline_ns);

    return err ? err : transfer(socket, true, (void *)data, bytes, NULL, deadline_ns);
}

void *helper_receive(int socket, size_t limit, size_t *bytes, int *file, int timeout_ms)
{
    int64_t deadline_ns = deadline_after(timeout_ms);
    uint64_t length = 0;
    char *data = NULL;

    if (file)
        *file = -1;
    int err = transfer(socket, false, &length, sizeof length, file, deadline_ns);
    if (!err && length > limit)
        err = -EMSGSIZE;
    if (!err) {
        data = alloc_zeroed(length + 1, 1);
        err = transfer(socket, false, data, length, NULL, deadline_ns);
    }
    if (err) {
        free(data);
        if (file)
            io_close(file);
        errno = -err;
        return NULL;
    }
    if (bytes)
        *bytes = length;
    return data;
}

static int fill(int socket, void *data, size_t bytes, size_t *received)
{
    while (*received < bytes) {
        ssize_t n = recv(socket, (char *)data + *received, bytes - *received, MSG_DONTWAIT);
        if (n <= 0)
            return n < 0 && (errno == EAGAIN || errno == EINTR) ? -EAGAIN : -EPIPE;
        *received += (size_t)n;
    }
    return 0;
}

void *helper_collect(int socket, struct helper_inbox *inbox, size_t limit, size_t *bytes)
{
    int err = inbox->data ? 0 : fill(socket, &inbox->length, sizeof inbox->length, &inbox->received);

    if (!err && inbox->length > limit)
        err = -EMSGSIZE;
    if (!err && !inbox->data) {
        inbox->data = alloc_zeroed(inbox->length + 1, 1);
        inbox->received = 0;
    }
    if (!err)
        err = fill(socket, inbox->data, inbox->length, &inbox->received);
    if (err) {
        errno = -err;
        return NULL;
    }
    void *message = inbox->data;
    if (bytes)
        *bytes = inbox->length;
    *inbox = (struct helper_inbox){0};
    return message;
}

void helper_inbox_free(struct helper_inbox *inbox)
{
    free(inbox->data);
    *inbox = (struct helper_inbox){0};
}

static int spawn(pid_t *pid, const char *task, const int *sources)
{
    char *argv[] = {"mpitrace-bpf", HELPER_FLAG, (char *)task, log_is_verbose() ? "--verbose" : NULL, NULL};
    char *environment[] = {NULL};
    int copies[PROCESS_FOLDER + 1];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd <= PROCESS_FOLDER; fd++) {
        /* Through copies above the range, so that one dup2 cannot overwrite the source of the next. */
        copies[fd] = sources[fd] < 0 ? -1 : fcntl(sources[fd], F_DUPFD_CLOEXEC, PROCESS_FOLDER + 1);
        if (copies[fd] >= 0)
            posix_spawn_file_actions_adddup2(&actions, copies[fd], fd);
        else
            posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    }
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int err = -posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    for (int fd = 0; fd <= PROCESS_FOLDER; fd++)
        io_close(&copies[fd]);
    return err;
}

int helper_start(struct helper *helper, const char *task, const struct process *process, const int *files,
                 size_t file_count)
{
    int sources[PROCESS_FOLDER + 1];
    int pair[2];

    *helper = (struct helper){.socket = -1};
    if (file_count > HELPER_MAX_FILES)
        return -EINVAL;
    for (size_t i = 0; i < known_task_count; i++)
        helper->has_watchdog |= known_tasks[i].cell == CELL_EXECUTE && !strcmp(known_tasks[i].name, task);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return -errno;
    memset(sources, -1, sizeof sources);
    sources[STDERR_FILENO] = log_is_verbose() ? STDERR_FILENO : -1;
    sources[HELPER_SOCKET] = pair[1];
    for (size_t i = 0; i < file_count; i++)
        sources[HELPER_FIRST_FILE + i] = files[i];
    sources[PROCESS_FOLDER] = process->dir_fd;
    int err = spawn(&helper->pid, task, sources);
    close(pair[1]);
    helper->socket = pair[0];
    if (!err)
        err = helper_send(helper->socket, &process->owner, sizeof process->owner, -1, SETUP_TIMEOUT_MS);
    if (err)
        helper_stop(helper);
    return err;
}

/* One that hangs on a dead file server cannot be killed, and must not hang us too. */
static void await_end(int pidfd)
{
    while (poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, STOP_TIMEOUT_MS) < 0 && errno == EINTR)
        ;
}

void helper_stop(struct helper *helper)
{
    io_close(&helper->socket);
    if (helper->pid > 0) {
        int pidfd = (int)syscall(SYS_pidfd_open, helper->pid, 0);
        /* The user's code may have left the group. The watchdog kills it on seeing the socket closed. */
        if (helper->has_watchdog)
            await_end(pidfd);
        kill(-helper->pid, SIGKILL);
        await_end(pidfd);
        waitpid(helper->pid, NULL, WNOHANG);
        io_close(&pidfd);
    }
    helper->pid = 0;
}

void helper_main(int argc, char **argv, const struct helper_task *tasks, size_t task_count)
{
    size_t bytes = 0;

    known_tasks = tasks;
    known_task_count = task_count;
    if (argc < 3 || strcmp(argv[1], HELPER_FLAG) != 0)
        return;
    log_set_verbose(argc > 3);
    const struct owner *owner = helper_receive(HELPER_SOCKET, sizeof *owner, &bytes, NULL, SETUP_TIMEOUT_MS);
    if (!owner || bytes != sizeof *owner || owner->group_count > OWNER_MAX_GROUPS)
        _exit(2);
    for (size_t i = 0; i < task_count; i++) {
        if (strcmp(argv[2], tasks[i].name) != 0)
            continue;
        int err = cell_enter(tasks[i].cell, owner, PROCESS_FOLDER);
        if (err)
            log_debug("helper %s: cannot confine itself: %s", argv[2], strerror(-err));
        _exit(err ? 1 : tasks[i].run());
    }
    _exit(2);
}
