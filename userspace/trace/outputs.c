#include "trace/outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "sink/rank_log.h"
#include "sink/summary.h"
#include "store/writer.h"
#include "trace/marker.h"

#define LOG_FOLDER "/dev/shm"
#define MOST_NAME_TRIES 3600
#define SUMMARY_ROW_BYTES 256
#define MOST_DELAYED_ROWS 2000000 /* what a job may ask root to hold in memory */
#define MOST_RESERVED_ROWS 16384

static void tell_folder_error(const char *path, int err)
{
    log_error("cannot write to the folder %s: %s. Name another with -o", path,
              err == -ELOOP ? "the path leads through another user's link" : strerror(-err));
}

/* A folder that the tracer's side named is opened with the rights of the person who typed it. */
static int open_chosen(struct safe_dir *folder, const struct settings *settings,
                       const struct variables *variables, const char **path)
{
    struct owner chooser;

    *path = settings->folder ?: variables->job_chose_dir ? NULL : variables->log_dir;
    if (*path)
        owner_of_caller(&chooser);
    else
        owner_of_self(&chooser);
    *path = *path ?: LOG_FOLDER;
    return safe_dir_open(folder, AT_FDCWD, *path, &chooser);
}

bool outputs_check(const struct settings *settings, const struct variables *variables)
{
    struct safe_dir folder;
    const char *path;
    int err = open_chosen(&folder, settings, variables, &path);

    if (err)
        tell_folder_error(path, err);
    safe_dir_close(&folder);
    return !err;
}

static int open_folder(struct outputs *files, const struct process *process)
{
    const char *path = files->variables->log_dir;

    if (files->variables->job_chose_dir && !files->settings->folder) {
        int cwd = openat(process->dir_fd, "cwd", O_PATH | O_CLOEXEC);
        int root = files->in_container ? openat(process->dir_fd, "root", O_PATH | O_CLOEXEC) : -1;
        int err = files->in_container && root < 0
                      ? -errno
                      : safe_dir_open_within(&files->folder, root, cwd, path, &files->owner);
        io_close(&root);
        io_close(&cwd);
        if (!err)
            return 0;
        log_warn("the job's owner cannot write to its MPITRACER_LOG_DIR %s (%s): using " LOG_FOLDER, path,
                 strerror(-err));
    }
    int err = open_chosen(&files->folder, files->settings, files->variables, &path);
    if (err)
        tell_folder_error(path, err);
    return err;
}

/* The job's start in local time, as the summary's name has it. */
static void format_start(const struct job *job, char *text, size_t size)
{
    time_t seconds = job->origin_unix_ns / NS_PER_S;
    struct tm local;

    strftime(text, size, "%m%d%H%M%S", localtime_r(&seconds, &local));
}

static int move_to_subfolder(struct outputs *files, const char *start)
{
    struct safe_dir parent = files->folder;
    char *name = alloc_printf("%s_job_%s", files->variables->log_prefix, start);
    int err = safe_dir_open_new(&files->folder, &parent, name);

    if (err)
        tell_folder_error(parent.path, err);
    else
        log_info("%s holds another job's logs: this one's go to %s", parent.path, files->folder.path);
    safe_dir_close(&parent);
    free(name);
    return err;
}

static int create(struct outputs *files, const struct safe_dir *folder, const char *name, unsigned mode,
                  bool replace)
{
    int fd = safe_dir_create(folder, name, &files->owner, mode, replace);

    if (fd < 0 && (replace || fd != -EEXIST)) {
        log_error("cannot create %s/%s: %s. Name another folder with -o", folder->path, name, strerror(-fd));
        files->failed = true;
    }
    return fd;
}

static struct output *open_log(void *context, int32_t rank)
{
    struct outputs *files = context;
    char *name = alloc_printf("%s_%d.log", files->variables->log_prefix, rank);
    int fd = create(files, &files->folder, name, 0666, true);

    free(name);
    return fd < 0 ? NULL : space_output(&files->space, SPACE_LOGS, fd);
}

static const char *host_in_names(void)
{
    static char host[HOST_NAME_MAX + 1];

    gethostname(host, sizeof host - 1);
    for (char *at = host; *at; at++)
        *at = *at == '/' || *at <= ' ' ? '_' : *at;
    return host;
}

/* Another tracer's recording is there before its logs are. */
static bool logs_are_claimed(const struct outputs *files)
{
    char *prefix = alloc_printf("%s_", files->variables->log_prefix);
    char *recording = alloc_printf("_%s.mpitrace", host_in_names());
    bool claimed = safe_dir_is_claimed(&files->folder, prefix, ".log", &files->owner) ||
                   safe_dir_is_claimed(&files->folder, prefix, recording, NULL);

    free(prefix);
    free(recording);
    return claimed;
}

/* The marker is read last, since another host leaves it before it makes the logs that were just seen. */
static bool take_folder(const struct outputs *files)
{
    uint32_t session = files->settings->session;
    bool claimed = logs_are_claimed(files);

    if (!session)
        return !claimed;
    if (!claimed)
        marker_leave(&files->folder, session, files->job->key);
    enum marker marker = marker_read(&files->folder, session, files->job->key);
    return marker == MARKER_NONE ? !claimed : marker == MARKER_THIS_JOB;
}

static void open_recording(struct outputs *files, const char *start)
{
    const char *host = host_in_names();
    int fd = -EEXIST;

    for (int number = 1; fd == -EEXIST && number < MOST_NAME_TRIES; number++) {
        char *name =
            number == 1
                ? alloc_printf("%s_%s_%s.mpitrace", files->variables->log_prefix, start, host)
                : alloc_printf("%s_%s_%s-%d.mpitrace", files->variables->log_prefix, start, host, number);
        fd = create(files, &files->folder, name, 0666, false);
        if (fd >= 0)
            files->recording_path = alloc_printf("%s/%s", files->folder.path, name);
        free(name);
    }
    if (fd < 0)
        return;
    files->recording = writer_open(files->job, space_output(&files->space, SPACE_RECORDING, fd));
    writer_count_unrecorded(files->recording, &files->unrecorded);
}

/* Enough for every pair of a job that fills one host, or for some partners of each rank of a larger one. */
static int64_t summary_bytes(const struct job *job)
{
    return SUMMARY_ROW_BYTES * MIN((int64_t)job->world_size * job->world_size + 1, MOST_RESERVED_ROWS);
}

static void open_summary(struct outputs *files)
{
    struct safe_dir shared = {0};
    struct owner self;
    int fd = -EEXIST;

    owner_of_self(&self);
    bool is_shared = !files->settings->folder && !safe_dir_open(&shared, AT_FDCWD, SUMMARY_FOLDER, &self);
    const struct safe_dir *folder = is_shared ? &shared : &files->folder;
    /* The name has room for nothing but the time, so a job that finds it taken has the next free second. */
    for (struct job later = {.origin_unix_ns = files->job->origin_unix_ns};
         fd == -EEXIST && later.origin_unix_ns - files->job->origin_unix_ns < MOST_NAME_TRIES * NS_PER_S;
         later.origin_unix_ns += NS_PER_S) {
        char *name = summary_file_name(&later);
        fd = create(files, folder, name, is_shared ? 0640 : 0666, false);
        if (fd >= 0)
            files->summary_path = alloc_printf("%s/%s", folder->path, name);
        free(name);
    }
    if (fd >= 0)
        files->summary = summary_open(files->job, space_reserved_output(fd, summary_bytes(files->job)));
    safe_dir_close(&shared);
}

void outputs_open(struct outputs *files, const struct process *process)
{
    const struct variables *variables = files->variables;
    bool has_logs = !files->settings->no_logs && !files->settings->summary_only;
    char start[16];

    format_start(files->job, start, sizeof start);
    int err = open_folder(files, process);
    if (!err && (!files->is_first || (has_logs && !take_folder(files))))
        err = move_to_subfolder(files, start);
    files->failed = err != 0;
    if (err)
        return;
    files->space = (struct space){.max_bytes = files->settings->max_bytes,
                                  .min_free_bytes = files->settings->min_free_bytes,
                                  .folder = files->folder.path};
    open_recording(files, start);
    if (!variables->no_summary && !files->settings->no_logs && !files->settings->no_summary)
        open_summary(files);
    if (has_logs)
        files->logs = rank_log_open(
            files->job, &(struct rank_log_options){variables->absolute_time, variables->delay,
                                                   (size_t)variables->log_size, open_log, files,
                                                   variables->job_chose_rows ? MOST_DELAYED_ROWS : 0});
}

static void on_event(struct sink *sink, const struct mpitrace_event *event)
{
    struct outputs *files = (struct outputs *)sink;

    if (files->logs)
        files->logs->event(files->logs, event);
    if (files->summary)
        files->summary->event(files->summary, event);
    if (files->recording)
        files->recording->event(files->recording, event);
}

static void on_tick(struct sink *sink, int64_t now_ns)
{
    struct outputs *files = (struct outputs *)sink;
    struct sink *const parts[] = {files->logs, files->summary, files->recording};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i] && parts[i]->tick)
            parts[i]->tick(parts[i], now_ns);
}

/* The recording is last, since it tells how many rows the logs lack. */
static int on_close(struct sink *sink)
{
    struct outputs *files = (struct outputs *)sink;
    int err = files->summary ? files->summary->close(files->summary) : 0;

    if (err)
        log_error("cannot write the summary %s: %s. `mpitrace-bpf merge` can make it from the recording",
                  files->summary_path, strerror(-err));
    if (files->logs)
        files->logs->close(files->logs);
    files->space.closing = true;
    if (files->recording)
        files->recording->close(files->recording);
    files->failed |= err != 0;
    return err;
}

void outputs_init(struct outputs *files)
{
    files->sink = (struct sink){on_event, on_tick, on_close};
}

void outputs_free(struct outputs *files)
{
    safe_dir_close(&files->folder);
    free(files->summary_path);
    free(files->recording_path);
}
