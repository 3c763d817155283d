#include "store/table_codec.h"

#include <errno.h>
#include <math.h>

#include "mpi/functions.h"
#include "store/chunk.h"

#define BODY_BYTES (1 << 20)
#define MAX_TEXT_BYTES 65535

enum field_type {
    UNSIGNED = 1,
    SIGNED,
    TIME,
    FLAG,
    REAL,
    TEXT,
    COUNTS,  /* an array of uint64_t */
    MEMBERS, /* of a job_comm */
    CLOCK,   /* of a job_host */
};

struct field {
    enum field_type type;
    size_t offset, size;
};

#define FIELD(entry, type, name)                                                                             \
    {                                                                                                        \
        type, offsetof(struct entry, name), sizeof(((struct entry *)0)->name)                                \
    }

/* Recordings store fields by position: add at the end. */
static const struct field head_fields[] = {
    FIELD(job, TEXT, key),
    FIELD(job, TEXT, name),
    FIELD(job, TEXT, library),
    FIELD(job, SIGNED, world_size),
    FIELD(job, UNSIGNED, flags),
    FIELD(job, TIME, origin_ns),
    FIELD(job, TIME, origin_unix_ns),
};
static const struct field rank_fields[] = {
    FIELD(job_rank, FLAG, traced),   FIELD(job_rank, FLAG, late),     FIELD(job_rank, UNSIGNED, end),
    FIELD(job_rank, UNSIGNED, host), FIELD(job_rank, SIGNED, pid),    FIELD(job_rank, TIME, begin_ns),
    FIELD(job_rank, TIME, end_ns),   FIELD(job_rank, COUNTS, counts),
};
static const struct field host_fields[] = {
    FIELD(job_host, TEXT, name),
    FIELD(job_host, TIME, clock_error_ns),
    FIELD(job_host, CLOCK, clock),
};
static const struct field thread_fields[] = {
    FIELD(job_thread, SIGNED, rank),
    FIELD(job_thread, SIGNED, tid),
    FIELD(job_thread, TEXT, name),
};
static const struct field comm_fields[] = {
    FIELD(job_comm, UNSIGNED, key),      FIELD(job_comm, TEXT, name),       FIELD(job_comm, SIGNED, size),
    FIELD(job_comm, SIGNED, first_size), FIELD(job_comm, MEMBERS, members),
};
static const struct field module_fields[] = {FIELD(job_module, TEXT, path),
                                             FIELD(job_module, TEXT, build_id)};
static const struct field site_fields[] = {
    FIELD(job_site, UNSIGNED, module), FIELD(job_site, UNSIGNED, offset),
    FIELD(job_site, TEXT, symbol),     FIELD(job_site, UNSIGNED, symbol_offset),
    FIELD(job_site, TEXT, file),       FIELD(job_site, SIGNED, line),
};
static const struct field stack_fields[] = {FIELD(job_stack, UNSIGNED, site),
                                            FIELD(job_stack, UNSIGNED, caller)};
static const struct field text_fields[] = {FIELD(job_text, TEXT, text)};
static const struct field pair_fields[] = {
    FIELD(job_pair, SIGNED, src),         FIELD(job_pair, SIGNED, dst),
    FIELD(job_pair, FLAG, at_sender),     FIELD(job_pair, TIME, first_ns),
    FIELD(job_pair, TIME, last_ns),       FIELD(job_pair, UNSIGNED, count),
    FIELD(job_pair, UNSIGNED, bytes),     FIELD(job_pair, UNSIGNED, min_bytes),
    FIELD(job_pair, UNSIGNED, max_bytes), FIELD(job_pair, UNSIGNED, timed),
    FIELD(job_pair, REAL, min_gbps),      FIELD(job_pair, REAL, max_gbps),
    FIELD(job_pair, REAL, sum_gbps),
};
static const struct field total_fields[] = {
    FIELD(job_total, SIGNED, rank),         FIELD(job_total, UNSIGNED, function),
    FIELD(job_total, UNSIGNED, calls),      FIELD(job_total, UNSIGNED, time_ns),
    FIELD(job_total, UNSIGNED, sent_bytes), FIELD(job_total, UNSIGNED, received_bytes),
    FIELD(job_total, COUNTS, sizes),
};

/* Any of the job's tables. Each entry begins with its revision. */
struct any_table {
    char *at;
    size_t count, capacity;
};

struct table {
    const struct field *fields;
    size_t field_count;
    size_t offset, entry_size;
    size_t first; /* 1 where entry 0 means none */
};

#define TABLE(name, fields, first)                                                                           \
    {                                                                                                        \
        fields, COUNT_OF(fields), offsetof(struct job, name), sizeof *((struct job *)0)->name.at, first      \
    }

enum {
    HEAD,
    RANKS
};

/* By their numbers in a recording. */
static const struct table tables[] = {
    [HEAD] = {head_fields, COUNT_OF(head_fields), 0, 0, 0},
    [RANKS] = TABLE(ranks, rank_fields, 0),
    TABLE(hosts, host_fields, 1),
    TABLE(threads, thread_fields, 1),
    TABLE(comms, comm_fields, 1),
    TABLE(modules, module_fields, 1),
    TABLE(sites, site_fields, 1),
    TABLE(stacks, stack_fields, 1),
    TABLE(names, text_fields, 1),
    TABLE(notes, text_fields, 0),
    TABLE(pairs, pair_fields, 0),
    TABLE(totals, total_fields, 0),
};

static struct any_table entries_of(const struct job *job, const struct table *table)
{
    struct any_table entries;

    memcpy(&entries, (const char *)job + table->offset, sizeof entries);
    return entries;
}

/* Runs of equal steps: MPI_COMM_WORLD and the rows and columns of a grid take a few bytes at any size. */
static void put_members(struct bytes *out, const struct job_comm *comm)
{
    int64_t last = 0;

    bytes_put_unsigned(out, comm->members != NULL);
    for (int32_t at = 0, run; comm->members && at < comm->size; at += run) {
        const int32_t *members = comm->members + at;
        int64_t step = members[0] - last;
        for (run = 1; at + run < comm->size && (int64_t)members[run] - members[run - 1] == step;)
            run++;
        bytes_put_signed(out, (uint64_t)step);
        bytes_put_unsigned(out, (uint64_t)run);
        last = members[run - 1];
    }
}

static void put_clock(struct bytes *out, const struct job_host *host, size_t stored)
{
    size_t first = stored <= host->clock.count ? stored : 0;

    bytes_put_unsigned(out, first);
    bytes_put_unsigned(out, host->clock.count - first);
    for (size_t i = first; i < host->clock.count; i++) {
        bytes_put_signed(out, (uint64_t)host->clock.at[i].event_ns);
        bytes_put_signed(out, (uint64_t)host->clock.at[i].unix_ns);
    }
}

static void put_field(struct bytes *out, const struct field *field, const char *entry, size_t stored_pairs)
{
    const void *at = entry + field->offset;
    uint64_t value = 0;

    switch (field->type) {
    case UNSIGNED:
    case FLAG:
    case REAL:
        memcpy(&value, at, field->size);
        bytes_put_unsigned(out, value);
        break;
    case SIGNED:
        bytes_put_signed(out, (uint64_t) * (const int32_t *)at);
        break;
    case TIME:
        bytes_put_signed(out, *(const uint64_t *)at);
        break;
    case TEXT: {
        const char *text = *(char *const *)at;
        size_t length = text ? strnlen(text, MAX_TEXT_BYTES) : 0;
        bytes_put_unsigned(out, text ? length + 1 : 0);
        bytes_put(out, text, length);
        break;
    }
    case COUNTS:
        bytes_put_unsigned(out, field->size / sizeof value);
        for (size_t i = 0; i < field->size / sizeof value; i++)
            bytes_put_unsigned(out, ((const uint64_t *)at)[i]);
        break;
    case MEMBERS:
        put_members(out, (const struct job_comm *)entry);
        break;
    case CLOCK:
        put_clock(out, (const struct job_host *)entry, stored_pairs);
        break;
    }
}

struct encoding {
    const struct table_progress *progress;
    struct bytes body, entry;
};

static void put_entry(struct encoding *encoding, size_t number, size_t index, const char *entry)
{
    const struct table_progress *progress = encoding->progress;
    size_t stored_pairs = index < progress->clock_pairs.count ? progress->clock_pairs.at[index] : 0;

    encoding->entry.count = 0;
    for (size_t i = 0; i < tables[number].field_count; i++)
        put_field(&encoding->entry, &tables[number].fields[i], entry, stored_pairs);
    bytes_put_unsigned(&encoding->body, number);
    bytes_put_unsigned(&encoding->body, index);
    bytes_put_unsigned(&encoding->body, encoding->entry.count);
    bytes_put(&encoding->body, encoding->entry.at, encoding->entry.count);
}

static bool is_new(const struct table *table, const char *entry, const struct table_progress *progress)
{
    if (progress->started)
        return *(const uint64_t *)entry > progress->revision;
    /* Most ranks of a large job are blank on any one host. */
    return entry[0] || memcmp(entry, entry + 1, table->entry_size - 1) != 0;
}

int tables_encode(const struct job *job, struct table_progress *progress,
                  int (*emit)(void *context, const struct bytes *body), void *context)
{
    struct encoding encoding = {.progress = progress};
    int err = 0;

    if (progress->started && progress->revision == job->revision)
        return 0;
    if (!progress->started || job->head_revision > progress->revision)
        put_entry(&encoding, HEAD, 0, (const char *)job);
    for (size_t number = RANKS; number < COUNT_OF(tables); number++) {
        const struct table *table = &tables[number];
        struct any_table entries = entries_of(job, table);
        for (size_t i = table->first; i < entries.count && !err; i++) {
            if (is_new(table, entries.at + i * table->entry_size, progress))
                put_entry(&encoding, number, i, entries.at + i * table->entry_size);
            if (encoding.body.count >= BODY_BYTES) {
                err = emit(context, &encoding.body);
                encoding.body.count = 0;
            }
        }
    }
    if (!err && encoding.body.count)
        err = emit(context, &encoding.body);
    VEC_FREE(encoding.body);
    VEC_FREE(encoding.entry);
    if (err)
        return err;
    progress->started = true;
    progress->revision = job->revision;
    progress->clock_pairs.count = 0;
    for (size_t i = 0; i < job->hosts.count; i++)
        *VEC_PUSH(progress->clock_pairs) = job->hosts.at[i].clock.count;
    return 0;
}

struct decoding {
    struct cursor in; /* one entry */
    size_t *budget;
    bool spent;
};

static bool afford(size_t *budget, uint64_t count, size_t size)
{
    if (count > *budget / size)
        return false;
    *budget -= count * size;
    return true;
}

static bool reserve(struct decoding *decoding, uint64_t count, size_t size)
{
    decoding->spent |= !afford(decoding->budget, count, size);
    return !decoding->spent;
}

static void take_text(struct decoding *decoding, char **text)
{
    uint64_t code = cursor_unsigned(&decoding->in);
    struct cursor bytes = cursor_take(&decoding->in, code ? code - 1 : 0);

    if (*text)
        *decoding->budget += strlen(*text) + 1;
    free(*text);
    *text = NULL;
    decoding->in.failed |= code > MAX_TEXT_BYTES + 1;
    if (code && !decoding->in.failed && reserve(decoding, code, 1))
        *text = memcpy(alloc_zeroed(code, 1), bytes.at, code - 1);
}

static void take_members(struct decoding *decoding, struct job_comm *comm)
{
    struct cursor *in = &decoding->in;
    uint64_t last = 0;

    if (!cursor_unsigned(in) || comm->size <= 0 || comm->size > 2 * JOB_MAX_RANKS ||
        !reserve(decoding, (uint64_t)comm->size, sizeof *comm->members))
        return;
    comm->members = alloc_resize(NULL, (size_t)comm->size, sizeof *comm->members);
    for (int32_t at = 0; at < comm->size && !in->failed;) {
        uint64_t step = cursor_signed(in), run = cursor_unsigned(in);
        in->failed |= run > (uint64_t)(comm->size - at);
        for (; run && !in->failed; run--) {
            last += step;
            comm->members[at++] = last < JOB_MAX_RANKS ? (int32_t)last : -1;
        }
    }
    if (in->failed) {
        free(comm->members);
        comm->members = NULL;
    }
}

static int64_t take_time(struct cursor *in)
{
    int64_t ns = (int64_t)cursor_signed(in);

    in->failed |= !format_time_is_valid(ns);
    return in->failed ? 0 : ns;
}

static void take_clock(struct decoding *decoding, struct job_host *host)
{
    struct cursor *in = &decoding->in;
    uint64_t first = cursor_unsigned(in);

    if (first < host->clock.count)
        host->clock.count = first;
    for (uint64_t left = cursor_unsigned(in); left; left--) {
        int64_t event_ns = take_time(in), unix_ns = take_time(in);
        if (in->failed || !reserve(decoding, 1, sizeof *host->clock.at))
            return;
        *VEC_PUSH(host->clock) = (struct job_clock_pair){event_ns, unix_ns};
    }
}

static void take_field(struct decoding *decoding, const struct field *field, char *entry)
{
    struct cursor *in = &decoding->in;
    void *at = entry + field->offset;
    uint64_t value;

    switch (field->type) {
    case UNSIGNED:
    case REAL:
        value = cursor_unsigned(in);
        memcpy(at, &value, field->size);
        if (field->type == REAL && !(isfinite(*(double *)at) && *(double *)at >= 0))
            *(double *)at = 0;
        break;
    case FLAG:
        *(bool *)at = cursor_unsigned(in) != 0;
        break;
    case SIGNED:
        *(int32_t *)at = (int32_t)cursor_signed(in);
        break;
    case TIME:
        *(int64_t *)at = take_time(in);
        break;
    case TEXT:
        take_text(decoding, at);
        break;
    case COUNTS:
        for (uint64_t i = 0, count = cursor_unsigned(in); i < count && !in->failed; i++) {
            value = cursor_unsigned(in);
            if (i < field->size / sizeof value)
                ((uint64_t *)at)[i] = value;
        }
        break;
    case MEMBERS:
        take_members(decoding, (struct job_comm *)entry);
        break;
    case CLOCK:
        take_clock(decoding, (struct job_host *)entry);
        break;
    }
}

static bool grow(struct job *job, const struct table *table, uint64_t count, size_t *budget)
{
    struct any_table entries = entries_of(job, table);

    if (count <= entries.count)
        return true;
    if (!afford(budget, count - entries.count, table->entry_size))
        return false;
    if (count > entries.capacity) {
        entries.capacity = count + entries.count / 2;
        entries.at = alloc_resize(entries.at, entries.capacity, table->entry_size);
    }
    memset(entries.at + entries.count * table->entry_size, 0, (count - entries.count) * table->entry_size);
    entries.count = count;
    memcpy((char *)job + table->offset, &entries, sizeof entries);
    return true;
}

bool tables_grow_ranks(struct job *job, size_t count, size_t *budget)
{
    return grow(job, &tables[RANKS], count, budget);
}

static int take_entry(struct job *job, const struct table *table, uint64_t index, struct decoding *decoding)
{
    char *entry = (char *)job;

    if (index < table->first || index >= (table == &tables[RANKS] ? JOB_MAX_RANKS : UINT32_MAX))
        return -EBADMSG;
    if (table != &tables[HEAD]) {
        if (!grow(job, table, index + 1, decoding->budget))
            return -E2BIG;
        entry = entries_of(job, table).at + index * table->entry_size;
    }
    job_touch(job, table == &tables[HEAD] ? &job->head_revision : (uint64_t *)entry);
    /* The size changes first, and must never disagree with the members. */
    if (table->fields == comm_fields) {
        struct job_comm *comm = (struct job_comm *)entry;
        *decoding->budget += comm->members ? (size_t)comm->size * sizeof *comm->members : 0;
        free(comm->members);
        comm->members = NULL;
    }
    /* An earlier release wrote fewer fields, and a later one may write more. */
    for (size_t i = 0; i < table->field_count && cursor_left(&decoding->in) && !decoding->in.failed; i++)
        take_field(decoding, &table->fields[i], entry);
    return decoding->spent ? -E2BIG : decoding->in.failed ? -EBADMSG : 0;
}

int tables_decode(struct job *job, const struct bytes *body, size_t *budget)
{
    struct cursor in = cursor_over(body);
    int result = 0;

    while (cursor_left(&in) && result != -E2BIG) {
        uint64_t number = cursor_unsigned(&in), index = cursor_unsigned(&in), length = cursor_unsigned(&in);
        struct decoding decoding = {cursor_take(&in, length), budget, false};
        if (in.failed)
            return -EBADMSG;
        int err = number < COUNT_OF(tables) ? take_entry(job, &tables[number], index, &decoding) : 0;
        result = err ? err : result;
    }
    return result;
}

static bool is_rank(const struct job *job, int32_t rank)
{
    return rank >= 0 && (size_t)rank < job->ranks.count;
}

void tables_repair(struct job *job)
{
    VEC_EACH (rank, job->ranks) {
        rank->host = rank->host < job->hosts.count ? rank->host : 0;
        rank->end = (unsigned)rank->end <= RANK_DIED ? rank->end : RANK_RUNNING;
    }
    VEC_EACH (thread, job->threads)
        thread->rank = thread->revision && is_rank(job, thread->rank) ? thread->rank : -1;
    VEC_EACH (comm, job->comms) {
        comm->size = comm->size >= 0 && comm->size <= 2 * JOB_MAX_RANKS ? comm->size : 0;
        if (comm->first_size < 0 || comm->first_size > comm->size)
            comm->first_size = comm->size;
    }
    VEC_EACH (site, job->sites)
        site->module = site->module < job->modules.count ? site->module : 0;
    VEC_EACH (stack, job->stacks) {
        stack->site = stack->site < job->sites.count ? stack->site : 0;
        stack->caller = stack->caller < stack - job->stacks.at ? stack->caller : 0;
    }
    VEC_EACH (note, job->notes)
        note->text = note->text ? note->text : alloc_string("a note was lost with a damaged chunk");
    VEC_EACH (pair, job->pairs)
        if (!is_rank(job, pair->src) || !is_rank(job, pair->dst))
            *pair = (struct job_pair){0};
    VEC_EACH (total, job->totals)
        if (!is_rank(job, total->rank) || total->function >= FN_LIMIT)
            *total = (struct job_total){0};
    if (!job->ranks.count)
        job->pairs.count = job->totals.count = 0;
}
