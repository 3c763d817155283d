#include "remote/options.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/owner.h"
#include "base/units.h"
#include "remote/worker.h"

#define DEFAULT_TIMEOUT_NS (30 * NS_PER_S)
#define LARGEST_FILE (64 << 20)
#define EXIT_USAGE 2

enum {
    HOSTS = 0x900,
    HOSTFILE,
    SLURM_JOB,
    SSH,
    PROGRAM,
    TIMEOUT,
    GATHER
};

static struct remote_options chosen;

struct hostfile {
    const char *path;
    char *text;
    size_t bytes;
};

static int read_hostfile(void *context)
{
    struct hostfile *file = context;

    file->text = io_read_file(AT_FDCWD, strcmp(file->path, "-") ? file->path : "/dev/stdin", LARGEST_FILE,
                              &file->bytes);
    return file->text ? 0 : -errno;
}

/* With the caller's rights, since an error quotes the file. */
static void add_hostfile(struct argp_state *state, const char *path)
{
    struct hostfile file = {.path = path};
    struct owner caller;
    int err = owner_of_caller(&caller) ? owner_run(&caller, read_hostfile, &file) : read_hostfile(&file);
    char *error = err ? alloc_string(strerror(-err)) : hosts_add_file(&chosen.hosts, file.text, file.bytes);

    free(file.text);
    if (error) {
        log_error("--hostfile %s: %s", path, error);
        argp_state_help(state, stderr, ARGP_HELP_STD_ERR);
    }
}

static void check(struct argp_state *state)
{
    if (chosen.slurm_job && chosen.hosts.names.count)
        argp_error(state, "--slurm-job finds the job's hosts by itself: leave out --hosts and --hostfile");
    if (!chosen.slurm_job && !chosen.hosts.names.count && !worker_session() &&
        (chosen.gather || chosen.ssh || chosen.program || chosen.timeout_ns))
        argp_error(state, "--gather, --ssh, --remote-program and --host-timeout need --hosts, --hostfile or "
                          "--slurm-job");
}

/* Before any parser has cut them up. */
static void keep_arguments(const struct argp_state *state)
{
    const char *blank = strrchr(state->argv[0], ' ');

    *VEC_PUSH(chosen.arguments) = alloc_string(blank ? blank + 1 : state->argv[0]);
    for (int i = 1; i < state->argc; i++)
        *VEC_PUSH(chosen.arguments) = alloc_string(state->argv[i]);
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    char *error;

    switch (key) {
    case ARGP_KEY_INIT:
        keep_arguments(state);
        return 0;
    case HOSTS:
        if ((error = hosts_add_list(&chosen.hosts, text))) {
            log_error("--hosts: %s", error);
            argp_state_help(state, stderr, ARGP_HELP_STD_ERR);
        }
        return 0;
    case HOSTFILE:
        if (!worker_session())
            add_hostfile(state, text);
        return 0;
    case SLURM_JOB:
        if (*text < '1' || *text > '9' || text[strspn(text, "0123456789_+")])
            argp_error(state, "--slurm-job takes a job's id as squeue shows it, not '%s'", text);
        chosen.slurm_job = text;
        return 0;
    case SSH:
    case PROGRAM:
        if (!text[strspn(text, " \t")])
            argp_error(state, "--%s takes a command", key == SSH ? "ssh" : "remote-program");
        *(key == SSH ? &chosen.ssh : &chosen.program) = text;
        return 0;
    case TIMEOUT:
        if (!units_parse_duration(text, &chosen.timeout_ns) || chosen.timeout_ns < NS_PER_S ||
            chosen.timeout_ns > 86400 * NS_PER_S)
            argp_error(state, "--host-timeout takes a time from 1 s to 24 h, not '%s'", text);
        return 0;
    case ARGP_KEY_END:
        check(state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static error_t parse_gather(int key, char *text, struct argp_state *state)
{
    (void)text;
    (void)state;
    chosen.gather |= key == GATHER;
    return key == GATHER ? 0 : ARGP_ERR_UNKNOWN;
}

static const struct argp_option options[] = {
    {"hosts", HOSTS, "LIST", 0, "On these hosts, through ssh: a,b,node[01-64]", 0},
    {"hostfile", HOSTFILE, "FILE", 0, "On the hosts in Open MPI's or MPICH's hostfile", 0},
    {"slurm-job", SLURM_JOB, "ID", 0, "This Slurm job's processes, on its nodes, through srun", 0},
    {"ssh", SSH, "COMMAND", 0, "Use this in place of ssh, such as 'ssh -l root -p 2222'", 0},
    {"remote-program", PROGRAM, "PATH", 0, "Where mpitrace-bpf is on the hosts (on PATH, or else as here)",
     0},
    {"host-timeout", TIMEOUT, "SECONDS", 0, "Give up on a host that is silent for this long (30)", 0},
    {0}};
static const struct argp_option gather_options[] = {
    {"gather", GATHER, NULL, 0, "Copy the hosts' logs and recordings here at the end", 0}, {0}};

const struct argp remote_argp = {.options = options, .parser = parse};
static const struct argp_child without_gather[] = {{&remote_argp, 0, NULL, 0}, {0}};
const struct argp remote_gather_argp = {
    .options = gather_options, .parser = parse_gather, .children = without_gather};

struct remote_options *remote_options_settle(struct settings *settings)
{
    if (worker_session())
        worker_adapt(settings, chosen.gather);
    if (worker_session() || (!chosen.slurm_job && !chosen.hosts.names.count))
        return NULL;
    if (settings->pids.count) {
        log_error("a process id means nothing on other hosts: give the program's name in place of --pid");
        exit(EXIT_USAGE);
    }
    if (chosen.slurm_job && settings->environment) {
        log_error("--slurm-job chooses the processes by itself: leave out --env");
        exit(EXIT_USAGE);
    }
    chosen.timeout_ns = chosen.timeout_ns ?: DEFAULT_TIMEOUT_NS;
    return &chosen;
}

bool remote_names_job(void)
{
    return chosen.slurm_job;
}
