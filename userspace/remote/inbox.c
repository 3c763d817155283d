#include "remote/inbox.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "store/reader.h"

#define LARGEST_DIGEST (1LL << 30)

/* What one host is sending. A file is written under another name, so that it appears whole or not at all. */
struct arrival {
    struct inbox_job *job;
    bool is_open;
    char *name; /* NULL for a digest, which stays in memory */
    char draft[64];
    int fd, err;
    int64_t bytes, expected, changed_ns;
};

static bool open_folder(const struct inbox *inbox, struct safe_dir *folder)
{
    struct owner self;

    owner_of_self(&self);
    int err = safe_dir_open(folder, AT_FDCWD, inbox->path, &self);
    if (err)
        log_error("cannot write to the folder %s on this host: %s. Name another with -o", inbox->path,
                  err == -ELOOP ? "the path leads through another user's link" : strerror(-err));
    return !err;
}

bool inbox_open(struct inbox *inbox)
{
    struct safe_dir folder;

    inbox->arrivals = alloc_zeroed(inbox->fleet->count, sizeof *inbox->arrivals);
    if (!open_folder(inbox, &folder))
        return false;
    safe_dir_close(&folder);
    return true;
}

/* As on a host, a second job gets a subfolder. */
static void give_folder(struct inbox *inbox, struct inbox_job *job)
{
    if (open_folder(inbox, &job->folder) && inbox->folders++) {
        struct safe_dir parent = job->folder;
        time_t seconds = job->origin_unix_ns / NS_PER_S;
        struct tm local = {0};
        char start[32] = "";
        localtime_r(&seconds, &local);
        strftime(start, sizeof start, "%m%d%H%M%S", &local);
        char *name = alloc_printf("%s_job_%s", inbox->prefix, start);
        int err = safe_dir_open_new(&job->folder, &parent, name);
        if (err)
            log_error("cannot make the folder %s/%s: %s", parent.path, name, strerror(-err));
        safe_dir_close(&parent);
        free(name);
    }
    inbox->failed |= !job->folder.path;
}

static struct inbox_job *job_of(struct inbox *inbox, const char *key)
{
    VEC_EACH (job, inbox->jobs)
        if (!strcmp((*job)->key, key))
            return *job;
    struct inbox_job *job = *VEC_PUSH(inbox->jobs) = alloc_zeroed(1, sizeof *job);
    job->key = alloc_string(key);
    return job;
}

static void begin(struct arrival *arrival, int fd, int64_t expected)
{
    arrival->is_open = true;
    arrival->fd = fd;
    arrival->err = fd < 0 ? -errno : 0;
    arrival->bytes = 0;
    arrival->expected = expected;
}

static void drop(struct arrival *arrival)
{
    if (arrival->is_open)
        io_close(&arrival->fd);
    if (arrival->name)
        unlinkat(arrival->job->folder.fd, arrival->draft, 0);
    free(arrival->name);
    arrival->name = NULL;
    arrival->is_open = false;
}

static void begin_digest(struct inbox *inbox, struct link *link, struct arrival *arrival,
                         const struct wire_message *message)
{
    int64_t flags, unused;
    const char *key = wire_fields(message, &flags, &unused);

    if (!key)
        return;
    struct inbox_job *job = arrival->job = job_of(inbox, key);
    if (!job->folder.path)
        give_folder(inbox, job);
    job->wants_summary |= flags & DIGEST_WANTS_SUMMARY;
    job->rank_0 = flags & DIGEST_HAS_RANK_0 ? link : job->rank_0;
    begin(arrival, memfd_create("digest", MFD_CLOEXEC), LARGEST_DIGEST);
}

static bool is_trace_name(const char *name)
{
    const char *suffix = strrchr(name, '.');

    return suffix && !strchr(name, '/') && (!strcmp(suffix, ".log") || !strcmp(suffix, RECORDING_SUFFIX));
}

static void begin_file(struct inbox *inbox, struct link *link, struct arrival *arrival,
                       const struct wire_message *message)
{
    int64_t size;
    const char *name = wire_fields(message, &size, &arrival->changed_ns);
    struct stat here;

    if (!name || !is_trace_name(name) || !arrival->job || !inbox->fleet->options->gather) {
        log_error("%s: refused a file that was not asked for: %s", link->host, message->data);
        link->failed = true;
    } else if (arrival->job->folder.path &&
               !fstatat(arrival->job->folder.fd, name, &here, AT_SYMLINK_NOFOLLOW) && here.st_size == size &&
               here.st_mtim.tv_sec * NS_PER_S + here.st_mtim.tv_nsec == arrival->changed_ns) {
        arrival->job->gathered++; /* the folder is shared, and this is the very file */
    } else if (arrival->job->folder.path) {
        arrival->name = alloc_string(name);
        snprintf(arrival->draft, sizeof arrival->draft, ".mpitrace-%u-%td", inbox->fleet->session,
                 arrival - inbox->arrivals);
        begin(arrival,
              openat(arrival->job->folder.fd, arrival->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
              size);
    }
}

static bool is_being_written(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool locked = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;

    io_close(&fd);
    return locked;
}

/* NULL, or why not. */
static const char *put_in_place(struct arrival *arrival)
{
    int folder = arrival->job->folder.fd, fd = arrival->fd;

    if (arrival->err)
        return strerror(-arrival->err);
    if (arrival->bytes != arrival->expected)
        return "it came short";
    if (is_being_written(folder, arrival->name))
        return "another tracer is writing a file of that name";
    arrival->fd = -1;
    return close(fd) || renameat(folder, arrival->draft, folder, arrival->name) ? strerror(errno) : NULL;
}

static void end(struct inbox *inbox, struct link *link, struct arrival *arrival)
{
    const char *why = arrival->name ? put_in_place(arrival) : arrival->err ? strerror(-arrival->err) : NULL;

    if (why) {
        log_error("%s: cannot keep %s here: %s. That host still has its files", link->host,
                  arrival->name ?: "its part of the summary", why);
        inbox->failed = true;
    } else if (arrival->name) {
        arrival->job->gathered++;
    } else {
        *VEC_PUSH(arrival->job->digests) = arrival->fd;
        arrival->fd = -1;
    }
    drop(arrival);
}

static void settle_origin(struct inbox *inbox, struct link *link, const struct wire_message *message)
{
    int64_t origin_unix_ns, question;
    const char *key = wire_fields(message, &origin_unix_ns, &question);

    if (!key || origin_unix_ns <= 0)
        return;
    struct inbox_job *job = job_of(inbox, key);
    job->origin_unix_ns = job->origin_unix_ns ?: origin_unix_ns;
    wire_put_fields(&link->out, WIRE_ORIGIN, job->origin_unix_ns, question, "");
}

static void end_job(struct inbox_job *job, const struct link *link)
{
    for (size_t i = 0; i < job->awaited.count; i++) {
        if (job->awaited.at[i] == link) {
            job->awaited.at[i] = job->awaited.at[--job->awaited.count];
            break;
        }
    }
    job->changed_ns = clock_now_ns();
}

void inbox_receive(void *context, struct link *link, const struct wire_message *message)
{
    struct inbox *inbox = context;
    struct arrival *arrival = &inbox->arrivals[link - inbox->fleet->links];

    /* A host may begin a job while it sends an earlier one's file. */
    if (message->kind != WIRE_DATA && message->kind != WIRE_BEGUN && message->kind != WIRE_ORIGIN)
        drop(arrival);
    if (message->kind == WIRE_BEGUN) {
        struct inbox_job *job = job_of(inbox, message->data);
        *VEC_PUSH(job->awaited) = link;
    } else if (message->kind == WIRE_ORIGIN) {
        settle_origin(inbox, link, message);
    } else if (message->kind == WIRE_ENDED) {
        end_job(job_of(inbox, message->data), link);
        arrival->job = NULL;
    } else if (message->kind == WIRE_DIGEST) {
        begin_digest(inbox, link, arrival, message);
    } else if (message->kind == WIRE_FILE) {
        begin_file(inbox, link, arrival, message);
    } else if (message->kind == WIRE_DATA && arrival->is_open && !message->bytes) {
        end(inbox, link, arrival);
    } else if (message->kind == WIRE_DATA && arrival->is_open && !arrival->err) {
        arrival->bytes += (int64_t)message->bytes;
        arrival->err = arrival->bytes > arrival->expected
                           ? -EFBIG
                           : io_write_all(arrival->fd, message->data, message->bytes);
    }
}

static bool has_working_host(const struct inbox_job *job)
{
    VEC_EACH (link, job->awaited)
        if ((*link)->state == LINK_WORKING)
            return true;
    return false;
}

struct inbox_job *inbox_take_ended(struct inbox *inbox, int64_t settle_ns)
{
    for (size_t i = 0; i < inbox->jobs.count; i++) {
        struct inbox_job *job = inbox->jobs.at[i];
        if (has_working_host(job) || clock_now_ns() - job->changed_ns < settle_ns)
            continue;
        for (struct arrival *at = inbox->arrivals; at < inbox->arrivals + inbox->fleet->count; at++) {
            if (at->job == job) {
                drop(at);
                at->job = NULL;
            }
        }
        memmove(&inbox->jobs.at[i], &inbox->jobs.at[i + 1], (--inbox->jobs.count - i) * sizeof job);
        return job;
    }
    return NULL;
}

void inbox_job_free(struct inbox_job *job)
{
    VEC_EACH (fd, job->digests)
        close(*fd);
    VEC_FREE(job->digests);
    VEC_FREE(job->awaited);
    safe_dir_close(&job->folder);
    free(job->key);
    free(job);
}

void inbox_close(struct inbox *inbox)
{
    for (size_t i = 0; inbox->arrivals && i < inbox->fleet->count; i++)
        drop(&inbox->arrivals[i]);
    VEC_EACH (job, inbox->jobs)
        inbox_job_free(*job);
    VEC_FREE(inbox->jobs);
    free(inbox->arrivals);
}
