#include "symbols/symbolizer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "symbols/module.h"
#include "symbols/protocol.h"
#include "target/helper.h"

#define MAX_BATCHES 8 /* so few fit the socket's buffer: sending never waits */
#define MAX_STARTS 32
#define NAMES_TIMEOUT_NS (60 * NS_PER_S)
#define RULE_TIMEOUT_MS 2000
#define CLOSE_TIMEOUT_NS (5 * NS_PER_S)

/* Names and rules have a helper each, so that a rule never waits behind a large file's DWARF. */
enum {
    FOR_NAMES,
    FOR_RULES,
    WORKERS
};

/* A helper may fail once by chance. After that the file's DWARF is left out, and then the file. */
enum {
    FAILURES_FOR_SYMBOLS_ONLY = 2,
    FAILURES_TO_GIVE_UP = 3
};

struct worker {
    struct helper helper;
    unsigned starts;
};

struct source {
    int fd;
    uint32_t module;
    dev_t device;
    ino_t inode;
    unsigned opened_in[WORKERS]; /* the start of each helper that has it */
    unsigned failures[WORKERS];
    VEC(uint32_t) waiting; /* sites without an answer, oldest first */
    struct map rules;      /* offset -> 1 for none, or 2 + position in the symbolizer's rules */
};

struct batch {
    struct source *source;
    size_t count; /* its first waiting sites */
};

struct symbolizer {
    struct job *job;
    struct process process; /* only what starting a helper takes */
    struct worker workers[WORKERS];
    VEC(struct source *) sources;
    struct map by_module;
    size_t sites_seen, next_source;
    struct batch batches[MAX_BATCHES];
    size_t asked, answered;
    int64_t deadline_ns;
    struct helper_inbox inbox;
    VEC(struct frame_rule) rules;
};

static bool is_running(struct symbolizer *symbolizer, int which)
{
    struct worker *worker = &symbolizer->workers[which];

    if (!worker->helper.pid && worker->starts < MAX_STARTS) {
        worker->starts++;
        int err = helper_start(&worker->helper, SYMBOLS_TASK, &symbolizer->process, NULL, 0);
        if (err)
            log_debug("cannot start the helper for symbols: %s", strerror(-err));
    }
    return worker->helper.pid;
}

struct symbolizer *symbolizer_open(struct job *job, const struct process *process)
{
    struct symbolizer *symbolizer = alloc_zeroed(1, sizeof *symbolizer);

    symbolizer->job = job;
    symbolizer->process.owner = process->owner;
    symbolizer->process.dir_fd = fcntl(process->dir_fd, F_DUPFD_CLOEXEC, 0);
    for (int which = 0; which < WORKERS; which++)
        symbolizer->workers[which].helper.socket = -1;
    is_running(symbolizer, FOR_NAMES);
    return symbolizer;
}

uint32_t symbolizer_add_module(struct symbolizer *symbolizer, int fd, const char *path)
{
    struct job *job = symbolizer->job;
    struct stat file;

    if (fstat(fd, &file) || job->modules.count >= SYMBOLS_MAX_MODULES)
        return job_intern_module(job, path, NULL);
    for (size_t i = 0; i < symbolizer->sources.count; i++) {
        const struct source *known = symbolizer->sources.at[i];
        if (known->device == file.st_dev && known->inode == file.st_ino)
            return known->module;
    }
    /* Not interned by path: a file that was replaced while the job ran is another module. */
    struct job_module *module = VEC_PUSH(job->modules);
    module->path = alloc_string(path);
    job_touch(job, &module->revision);
    struct source *source = alloc_zeroed(1, sizeof *source);
    *source = (struct source){.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0),
                              .module = (uint32_t)job->modules.count - 1,
                              .device = file.st_dev,
                              .inode = file.st_ino};
    *VEC_PUSH(symbolizer->sources) = source;
    map_put_pointer(&symbolizer->by_module, source->module, source);
    return source->module;
}

static int send_request(int socket, struct symbols_request head, const void *body, size_t bytes, int file)
{
    char *message = alloc_zeroed(sizeof head + bytes, 1);

    memcpy(message, &head, sizeof head);
    memcpy(message + sizeof head, body, bytes);
    int err = helper_send(socket, message, sizeof head + bytes, file, 0);
    free(message);
    return err;
}

static int ask(struct symbolizer *symbolizer, int which, struct source *source, const uint64_t *offsets,
               size_t count)
{
    const struct worker *worker = &symbolizer->workers[which];
    const char *path = symbolizer->job->modules.at[source->module].path;
    struct symbols_request head = {
        .kind = SYMBOLS_OPEN,
        .depth = source->failures[which] < FAILURES_FOR_SYMBOLS_ONLY ? MODULE_DEBUG_INFO : MODULE_SYMBOLS,
        .module = source->module};
    int err = 0;

    if (source->opened_in[which] != worker->starts)
        err = send_request(worker->helper.socket, head, path, strnlen(path, PATH_MAX), source->fd);
    source->opened_in[which] = worker->starts;
    head.kind = which == FOR_NAMES ? SYMBOLS_NAMES : SYMBOLS_RULE;
    return err ? err : send_request(worker->helper.socket, head, offsets, count * sizeof *offsets, -1);
}

static void note_about(struct symbolizer *symbolizer, const char *what, const struct source *source,
                       const char *why)
{
    char *note = alloc_printf("%s in %s are missing: %s.", what,
                              symbolizer->job->modules.at[source->module].path, why);

    job_add_note(symbolizer->job, note);
    free(note);
}

/* The helper answers in order, so the oldest open question is the one at which it failed. */
static void restart_names(struct symbolizer *symbolizer)
{
    struct source *suspect = symbolizer->batches[symbolizer->answered].source;

    helper_stop(&symbolizer->workers[FOR_NAMES].helper);
    helper_inbox_free(&symbolizer->inbox);
    symbolizer->asked = symbolizer->answered = 0;
    if (++suspect->failures[FOR_NAMES] >= FAILURES_FOR_SYMBOLS_ONLY)
        note_about(symbolizer,
                   suspect->failures[FOR_NAMES] < FAILURES_TO_GIVE_UP ? "Source lines" : "Symbols", suspect,
                   "the file could not be read");
}

static void take_answers(struct symbolizer *symbolizer)
{
    while (symbolizer->answered < symbolizer->asked) {
        const struct batch *batch = &symbolizer->batches[symbolizer->answered];
        struct source *source = batch->source;
        size_t bytes = 0;
        char *reply = helper_collect(symbolizer->workers[FOR_NAMES].helper.socket, &symbolizer->inbox,
                                     SYMBOLS_MAX_REPLY, &bytes);
        if (!reply && errno == EAGAIN && clock_now_ns() < symbolizer->deadline_ns)
            return;
        bool taken = reply && symbols_take_names(symbolizer->job, source->module, source->waiting.at,
                                                 batch->count, reply, bytes);
        free(reply);
        if (!taken) {
            restart_names(symbolizer);
            return;
        }
        source->waiting.count -= batch->count;
        memmove(source->waiting.at, source->waiting.at + batch->count,
                source->waiting.count * sizeof *source->waiting.at);
        symbolizer->answered++;
        symbolizer->deadline_ns = clock_now_ns() + NAMES_TIMEOUT_NS;
    }
    symbolizer->asked = symbolizer->answered = 0;
}

static bool has_questions(const struct source *source)
{
    return source->waiting.count && source->failures[FOR_NAMES] < FAILURES_TO_GIVE_UP;
}

static void ask_for_names(struct symbolizer *symbolizer)
{
    uint64_t offsets[SYMBOLS_MAX_BATCH];

    symbolizer->deadline_ns = clock_now_ns() + NAMES_TIMEOUT_NS;
    for (size_t tried = 0; tried < symbolizer->sources.count && symbolizer->asked < MAX_BATCHES; tried++) {
        struct source *source = symbolizer->sources.at[symbolizer->next_source++ % symbolizer->sources.count];
        if (!has_questions(source) || !is_running(symbolizer, FOR_NAMES))
            continue;
        size_t count = source->waiting.count < SYMBOLS_MAX_BATCH ? source->waiting.count : SYMBOLS_MAX_BATCH;
        for (size_t i = 0; i < count; i++)
            offsets[i] = symbolizer->job->sites.at[source->waiting.at[i]].offset;
        symbolizer->batches[symbolizer->asked++] = (struct batch){source, count};
        /* A helper that cannot be written to is dead, and take_answers will find that out. */
        if (ask(symbolizer, FOR_NAMES, source, offsets, count))
            return;
    }
}

void symbolizer_poll(struct symbolizer *symbolizer)
{
    const struct job *job = symbolizer->job;

    for (; symbolizer->sites_seen < job->sites.count; symbolizer->sites_seen++) {
        struct source *source =
            map_get_pointer(&symbolizer->by_module, job->sites.at[symbolizer->sites_seen].module);
        if (source)
            *VEC_PUSH(source->waiting) = (uint32_t)symbolizer->sites_seen;
    }
    take_answers(symbolizer);
    if (!symbolizer->asked)
        ask_for_names(symbolizer);
}

bool symbolizer_wait(struct symbolizer *symbolizer, int64_t timeout_ns)
{
    int64_t end_ns = clock_now_ns() + timeout_ns;

    for (symbolizer_poll(symbolizer); symbolizer->asked; symbolizer_poll(symbolizer)) {
        struct pollfd reply = {.fd = symbolizer->workers[FOR_NAMES].helper.socket, .events = POLLIN};
        int64_t left_ms = (end_ns - clock_now_ns()) / NS_PER_MS;
        if (left_ms <= 0)
            return false;
        poll(&reply, 1, (int)left_ms);
    }
    return true;
}

void symbolizer_close(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    symbolizer_wait(symbolizer, CLOSE_TIMEOUT_NS);
    for (int which = 0; which < WORKERS; which++)
        helper_stop(&symbolizer->workers[which].helper);
    for (size_t i = 0; i < symbolizer->sources.count; i++) {
        struct source *source = symbolizer->sources.at[i];
        if (has_questions(source))
            note_about(symbolizer, "Some symbols", source, "they were not read by the end of the trace");
        io_close(&source->fd);
        VEC_FREE(source->waiting);
        map_free(&source->rules);
        free(source);
    }
    io_close(&symbolizer->process.dir_fd);
    helper_inbox_free(&symbolizer->inbox);
    map_free(&symbolizer->by_module);
    VEC_FREE(symbolizer->sources);
    VEC_FREE(symbolizer->rules);
    free(symbolizer);
}

/* The value for source->rules, or 0 if the helper failed. */
static uint64_t fetch_rule(struct symbolizer *symbolizer, struct source *source, uint64_t offset)
{
    struct helper *helper = &symbolizer->workers[FOR_RULES].helper;
    struct symbols_rule *reply = NULL;
    size_t bytes = 0;

    if (source->failures[FOR_RULES] >= FAILURES_TO_GIVE_UP || !is_running(symbolizer, FOR_RULES))
        return 0;
    if (!ask(symbolizer, FOR_RULES, source, &offset, 1))
        reply = helper_receive(helper->socket, sizeof *reply, &bytes, NULL, RULE_TIMEOUT_MS);
    if (!reply) {
        source->failures[FOR_RULES]++;
        helper_stop(helper);
        return 0;
    }
    if (bytes == sizeof *reply)
        *VEC_PUSH(symbolizer->rules) = (struct frame_rule){reply->from_rbp, reply->offset, reply->rbp_offset};
    free(reply);
    return bytes == sizeof *reply ? symbolizer->rules.count + 1 : 1;
}

bool symbolizer_frame_rule(struct symbolizer *symbolizer, uint32_t module, uint64_t offset,
                           struct frame_rule *rule)
{
    struct source *source = map_get_pointer(&symbolizer->by_module, module);
    uint64_t entry = source ? map_get(&source->rules, offset) : 1;

    if (!entry && (entry = fetch_rule(symbolizer, source, offset)))
        map_put(&source->rules, offset, entry);
    if (entry > 1)
        *rule = symbolizer->rules.at[entry - 2];
    errno = entry || source->failures[FOR_RULES] >= FAILURES_TO_GIVE_UP ? ENOENT : EAGAIN;
    return entry > 1;
}
