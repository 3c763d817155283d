/* mpitrace-bpf stuck: where each rank is blocked, and on whom. */
#include <argp.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/owner.h"
#include "base/units.h"
#include "cmd/commands.h"
#include "cmd/node/job_options.h"
#include "remote/fleet.h"
#include "remote/worker.h"
#include "stuck/observe.h"
#include "stuck/print.h"

enum {
    OPTION_JSON = 256,
    OPTION_SNAPSHOT,
    OPTION_FROM,
    OPTION_WINDOW
};

struct options {
    struct settings settings;
    VEC(const char *) files;
    int64_t window_ns;
    bool json, snapshot;
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->settings;
        break;
    case OPTION_WINDOW:
        if (!units_parse_duration(text, &options->window_ns) || options->window_ns < 100 * NS_PER_MS)
            argp_error(state, "--window takes a time of 0.1 s or more, such as 5 or 500ms");
        break;
    case OPTION_JSON:
        options->json = true;
        break;
    case OPTION_SNAPSHOT:
        options->snapshot = true;
        break;
    case OPTION_FROM:
        *VEC_PUSH(options->files) = text;
        break;
    case 'v':
        log_set_verbose(true);
        break;
    case ARGP_KEY_END:
        if ((options->settings.name || options->settings.pids.count || options->settings.environment ||
             remote_names_job()) == (options->files.count > 0))
            argp_error(state, "name a job with NAME, --pid or --env, or else give --from");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static int open_to_read(void *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

static bool read_snapshots(struct snapshots *snapshots, const char *path)
{
    struct owner caller;
    int fd = !strcmp(path, "-")         ? STDIN_FILENO
             : owner_of_caller(&caller) ? owner_run(&caller, open_to_read, (void *)path)
                                        : open_to_read((void *)path);
    FILE *in = fd < 0 ? NULL : fd == STDIN_FILENO ? stdin : fdopen(fd, "r");

    if (!in) {
        log_error("cannot open %s: %s", path, strerror(-fd));
        return false;
    }
    bool valid = snapshots_read(snapshots, in);
    if (!valid)
        log_error("%s is not what 'mpitrace-bpf stuck --snapshot' prints", path);
    if (in != stdin)
        fclose(in);
    return valid;
}

static bool look_at_jobs(struct snapshots *snapshots, const struct options *options)
{
    struct found_jobs jobs;
    struct rlimit files;

    if (geteuid()) {
        log_error("looking into a job needs root; run this with sudo");
        return false;
    }
    /* Each thread takes up to two descriptors. */
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Blocked ranks spin, and where they outnumber the cores the look would take many seconds. */
    setpriority(PRIO_PROCESS, 0, -15);
    find_jobs(&jobs, &options->settings);
    if (jobs.list.count)
        observe(snapshots, &jobs, options->window_ns, worker_meet);
    else if (worker_session()) /* the job need not use every host */
        log_debug("no rank is here");
    else if (jobs.without_mpi)
        log_error("no such process has loaded an MPI library; name the ranks' program, not their launcher");
    else if (options->settings.name)
        log_error("no process is called '%s' on this host", options->settings.name);
    else
        log_error("there is no such process on this host");
    found_jobs_free(&jobs);
    return snapshots->jobs.count || worker_session();
}

/* All look at the same time, so that no cycle is made of calls that never overlapped. Returns the exit
 * status. */
static int look_at_hosts(struct snapshots *snapshots, struct remote_options *remote)
{
    struct fleet fleet = {.options = remote, .together = true};
    size_t answered = 0;

    if (!fleet_open(&fleet))
        return 1;
    while (fleet_before(&fleet, LINK_DONE))
        fleet_turn(&fleet, 100);
    for (struct link *link = fleet.links; link < fleet.links + fleet.count; link++) {
        FILE *in =
            link->output.end && !link->failed ? fmemopen(link->output.at, link->output.end, "r") : NULL;
        if (in && !snapshots_read(snapshots, in)) {
            log_error("%s: its answer is not a snapshot. Install this version of mpitrace-bpf there",
                      link->host);
            link->failed = true;
        }
        if (in)
            fclose(in);
        answered += link->state == LINK_DONE && !link->failed;
    }
    if (answered && !snapshots->jobs.count && !fleet.stopping)
        log_error("found no such MPI process on %zu host%s; name the ranks' program, not their launcher",
                  answered, answered == 1 ? "" : "s");
    return fleet_close(&fleet) || !snapshots->jobs.count;
}

int cmd_stuck(int argc, char **argv)
{
    static const struct argp_option flags[] = {
        {"json", OPTION_JSON, NULL, 0, "Print one line of JSON for each job", 0},
        {"window", OPTION_WINDOW, "S", 0, "How long a call must last to count as blocked (0.7)", 0},
        {"snapshot", OPTION_SNAPSHOT, NULL, 0, "Print what this host sees, for --from", 0},
        {"from", OPTION_FROM, "FILE", 0, "Join and judge snapshots; repeat it for each host", 0},
        {"verbose", 'v', NULL, 0, "Also show the threads' stacks", 0},
        {0}};
    static const struct argp_child children[] = {
        {&job_options_argp, 0, NULL, 0}, {&remote_argp, 0, REMOTE_HEADING, 1}, {0}};
    static const struct argp parser = {.options = flags,
                                       .children = children,
                                       .parser = parse_option,
                                       .args_doc = "NAME",
                                       .doc = "Tell where each rank of a hung job is blocked, and on whom. "
                                              "The job is neither stopped nor changed."
                                              "\vExamples:\n"
                                              "  sudo mpitrace-bpf stuck lmp\n"
                                              "  sudo mpitrace-bpf stuck --json --pid 4711\n"
                                              "  mpitrace-bpf stuck lmp --hostfile hosts"};
    struct options options = {.window_ns = OBSERVE_WINDOW_NS};
    struct snapshots snapshots = {0};

    argp_parse(&parser, argc, argv, 0, NULL, &options);
    struct remote_options *remote = remote_options_settle(&options.settings);
    if (remote && options.files.count) {
        log_error("--from reads snapshots that were taken before: leave out the hosts");
        return EXIT_USAGE;
    }
    options.snapshot |= worker_session() != 0;
    int status = remote ? look_at_hosts(&snapshots, remote) : 0;
    bool seen = remote || options.files.count || look_at_jobs(&snapshots, &options);
    for (size_t i = 0; seen && i < options.files.count; i++)
        seen = read_snapshots(&snapshots, options.files.at[i]);
    for (size_t i = 0; seen && i < snapshots.jobs.count; i++) {
        /* Ranks may have taken turns. Under --hosts the windows overlap, whatever the hosts' clocks say. */
        snapshots.jobs.at[i].apart =
            options.files.count && snapshots.jobs.at[i].until_ms <= snapshots.jobs.at[i].from_ms;
        if (options.snapshot) {
            snapshot_write(&snapshots.jobs.at[i], stdout);
        } else if (options.json) {
            stuck_print_json(stdout, &snapshots.jobs.at[i]);
        } else {
            fputs(i ? "\n" : "", stdout);
            stuck_print(stdout, &snapshots.jobs.at[i]);
        }
    }
    snapshots_free(&snapshots);
    VEC_FREE(options.files);
    VEC_FREE(options.settings.pids);
    return seen ? status : 1;
}
