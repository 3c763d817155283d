#include "remote/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/owner.h"
#include "remote/wire.h"

#define NOT_FOUND 127
#define NO_LAUNCHER 126
#define SSH_FAILED 255

/*
 * $1 is looked up on PATH. $2, where the leader's own file is, is taken only if no other user has put it
 * there. One line without an exclamation mark, for those whose login shell is csh.
 */
static const char script[] =
    "u=$(id -u); p=$(command -v \"$1\") || p=$(find -L \"$2\" -maxdepth 0 \"(\" -user 0 -o -user $u \")\" "
    "2>/dev/null); [ -x \"$p\" ] || { echo \"$1 was not found\" >&2; exit 127; }; "
    "[ $u = 0 ] && exec \"$p\" agent; exec sudo -n \"$p\" agent";

struct words {
    VEC(char *) list;
};

static void add(struct words *words, char *word)
{
    *VEC_PUSH(words->list) = word;
}

static void add_split(struct words *words, const char *text)
{
    char *copy = alloc_string(text), *rest = NULL;

    for (char *word = strtok_r(copy, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        add(words, alloc_string(word));
    free(copy);
}

static char *quoted(const char *text)
{
    struct bytes out = {0};

    bytes_add(&out, "'", 1);
    for (; *text; text++)
        bytes_add(&out, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    bytes_add(&out, "'", 2);
    return out.at;
}

static void add_script(struct words *words, const struct remote_options *options, char *(*copy)(const char *))
{
    char self[PATH_MAX] = "";

    if (!options->program)
        (void)!readlink("/proc/self/exe", self, sizeof self - 1);
    const char *const parts[] = {"/bin/sh", "-c", script, "sh", options->program ?: "mpitrace-bpf", self};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        add(words, copy(parts[i]));
}

/* Inside an allocation, srun would take the job's shape and its output options from these. */
static void forget_slurm_variables(void)
{
    static const char *const kept[] = {"SLURM_CONF", "SLURM_JWT=", "SLURM_CLUSTERS="};
    char **to = environ;

    for (char **at = environ; *at; at++) {
        bool keep = strncmp(*at, "SLURM_", 6) != 0 && strncmp(*at, "SRUN_", 5) != 0 &&
                    strncmp(*at, "SQUEUE_", 7) != 0;
        for (size_t i = 0; i < COUNT_OF(kept); i++)
            keep |= !strncmp(*at, kept[i], strlen(kept[i]));
        if (keep)
            *to++ = *at;
    }
    *to = NULL;
}

/* With as_caller, a user whom sudo lets run this program gets no root through --ssh, or through ssh's files.
 */
static _Noreturn void become(char **argv, int fd, int errors_fd, bool as_caller)
{
    struct owner caller;

    setsid();
    dup2(fd, STDIN_FILENO);
    dup2(fd, STDOUT_FILENO);
    dup2(errors_fd, STDERR_FILENO);
    signal(SIGPIPE, SIG_DFL);
    forget_slurm_variables();
    int err = as_caller && owner_of_caller(&caller) ? -owner_become(&caller, false) : 0;
    if (!err)
        execvp(argv[0], argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(err ?: errno));
    _exit(NO_LAUNCHER);
}

/* Frees the words. */
static int spawn(struct launched *launched, struct words *words, bool as_caller)
{
    int both[2] = {-1, -1}, errors[2] = {-1, -1};
    bool good = !socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, both) && !pipe2(errors, O_CLOEXEC);

    add(words, NULL);
    *launched = (struct launched){good ? fork() : -1, both[0], errors[0]};
    int err = launched->pid < 0 ? -errno : 0;
    if (!launched->pid)
        become(words->list.at, both[1], errors[1], as_caller);
    io_close(&both[1]);
    io_close(&errors[1]);
    if (err) {
        io_close(&launched->fd);
        io_close(&launched->errors_fd);
    }
    VEC_EACH (word, words->list)
        free(*word);
    VEC_FREE(words->list);
    return err;
}

static bool uses_srun(const struct remote_options *options)
{
    return options->slurm_job && !options->ssh;
}

bool launch_is_local(const struct remote_options *options, const char *host)
{
    char name[HOST_NAME_MAX + 1] = "";

    gethostname(name, sizeof name - 1);
    return !options->slurm_job && !options->ssh && (!strcmp(host, "localhost") || !strcmp(host, name));
}

int launch_agent(struct launched *launched, const struct remote_options *options, const char *host)
{
    struct words words = {0};
    bool is_direct = launch_is_local(options, host) && !geteuid();
    int seconds = (int)(options->timeout_ns / NS_PER_S);

    if (is_direct) {
        add_split(&words, "/proc/self/exe agent");
    } else if (launch_is_local(options, host)) {
        add_script(&words, options, alloc_string);
    } else if (uses_srun(options)) {
        add_split(&words,
                  "srun --overlap --nodes=1 --ntasks=1 --mem=0 --gres=none --cpu-bind=none --mpi=none "
                  "--chdir=/tmp --job-name=mpitrace-bpf --quiet");
        add(&words, alloc_printf("--jobid=%s", options->slurm_job));
        add(&words, alloc_printf("--nodelist=%s", host));
        add_script(&words, options, alloc_string);
    } else {
        /* ssh takes the first value of each option, so the user's win. It ends by itself if we are killed. */
        add_split(&words, options->ssh ?: "ssh");
        add_split(&words, "-T -x -a -oBatchMode=yes -oServerAliveCountMax=3");
        add(&words, alloc_printf("-oServerAliveInterval=%d", seconds));
        add(&words, alloc_printf("-oConnectTimeout=%d", seconds + 1));
        add(&words, alloc_string(host));
        add_script(&words, options, quoted);
    }
    int err = spawn(launched, &words, !is_direct);
    if (!err) {
        fcntl(launched->fd, F_SETFL, O_NONBLOCK);
        fcntl(launched->errors_fd, F_SETFL, O_NONBLOCK);
    }
    return err;
}

const char *launch_cure(const struct remote_options *options, int status, const char *words)
{
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;

    if (strstr(words, "sudo"))
        return "The login there must be root, or may run `mpitrace-bpf agent` through sudo without a "
               "password";
    if (code == NOT_FOUND)
        return "Copy mpitrace-bpf to a folder on that host's PATH, or give --remote-program";
    if (strstr(words, "no command 'agent'"))
        return "Install this version of mpitrace-bpf there";
    if (uses_srun(options))
        return "If the job still runs, `--ssh ssh` reaches its nodes without srun";
    return code == SSH_FAILED || code < 0 ? "Check that `ssh HOST true` works and asks nothing"
                                          : "Check --ssh and --remote-program";
}

static char *last_line(struct bytes *text)
{
    char *last = "";
    size_t length;

    bytes_add(text, "\n", 1);
    for (char *line; (line = bytes_line(text, SIZE_MAX - 1, &length));)
        last = *line ? line : last;
    return last;
}

static bool take_job(struct remote_options *options, char *lines)
{
    const char *typed = options->slurm_job;
    bool several = strchr(lines, '\n') != strrchr(lines, '\n');
    const char *id = strsep(&lines, " "), *state = strsep(&lines, " "), *uid = strsep(&lines, " ");
    struct owner caller;
    char *error = NULL;

    if (!lines)
        log_error("Slurm has no job %s that is still running; `squeue` lists the jobs", typed);
    else if (several)
        log_error("Slurm job %s has several parts: name one, as in %s_1 or %s+0", typed, typed, typed);
    else if (strcmp(state, "RUNNING") != 0)
        log_error("Slurm job %s is %s: try again when it runs, or use the prolog to trace it from its start",
                  typed, state);
    else if ((error = hosts_add_list(&options->hosts, lines)))
        log_error("cannot read the nodes of Slurm job %s: %s", typed, error);
    else
        options->slurm_job = alloc_string(id);
    free(error);
    if (options->slurm_job == typed)
        return false;
    owner_of_caller(&caller);
    if (!options->ssh && strtoul(uid, NULL, 10) != caller.uid) {
        log_info("Slurm lets only its owner into job %s, so its nodes are reached through ssh", typed);
        options->ssh = "ssh";
    }
    return true;
}

bool launch_find_slurm_job(struct remote_options *options)
{
    struct words words = {0};
    struct launched squeue;
    struct bytes out = {0}, errors = {0};
    int status = -1;

    add_split(&words, "squeue --noheader --array --states=all");
    add(&words, alloc_string("--format=%A %T %U %N"));
    add(&words, alloc_printf("--jobs=%s", options->slurm_job));
    int err = spawn(&squeue, &words, true);
    while (!err && (bytes_read(&out, squeue.fd) || bytes_read(&errors, squeue.errors_fd)))
        ;
    if (!err)
        waitpid(squeue.pid, &status, 0);
    io_close(&squeue.fd);
    io_close(&squeue.errors_fd);
    bytes_add(&out, "", 1);
    if (status)
        log_error("squeue cannot tell the nodes of Slurm job %s: %s", options->slurm_job,
                  err ? strerror(-err) : last_line(&errors));
    bool found = !status && take_job(options, out.at);
    bytes_free(&out);
    bytes_free(&errors);
    return found;
}
