#include "store/reader.h"

#include <errno.h>

#include "base/units.h"
#include "mpi/functions.h"
#include "store/event_codec.h"
#include "store/source.h"
#include "store/table_codec.h"

#define MAX_PIPE_BYTES ((size_t)4 << 30)

struct event_chunk {
    uint64_t offset;
    struct chunk_header header;
    bool bad; /* its checksums held at first, but it cannot be read */
};

/* What one pass over the chunks has found so far. */
struct scan {
    uint64_t offset; /* behind the last good chunk */
    uint64_t identity;
    uint64_t next_sequence; /* 0 until a chunk is found */
    uint64_t good_bytes, skipped_bytes, foreign_chunks, lost_chunks;
    uint64_t event_count, unrecorded_rows;
    size_t event_chunks;
    size_t budget;
    bool complete;
};

struct reader {
    char *name;
    struct source source;
    size_t table_bytes;
    struct scan scan;
    struct job *job;
    /* The tables' lengths, which outlive reader_drop_job. */
    size_t ranks, threads, comms, sites, stacks, names;
    char *damage;

    VEC(struct event_chunk) chunks;
    size_t next_chunk, bad_chunks;
    bool decoding;
    uint32_t taken; /* events of this chunk */
    struct bytes body;
    struct event_decoder decoder;
    struct mpitrace_event event;
};

bool reader_recognizes(const void *start, size_t bytes)
{
    /* Without the line ends, so that a file that was sent as text gets the right message. */
    return bytes >= FILE_MAGIC_BYTES && !memcmp(start, FILE_MAGIC, FILE_MAGIC_BYTES - 3);
}

static void add_damage(struct reader *reader, char *clause)
{
    char *before = reader->damage;

    reader->damage =
        before ? alloc_printf("%s; it %s", before, clause) : alloc_printf("%s %s", reader->name, clause);
    free(before);
    free(clause);
}

static void describe_damage(struct reader *reader)
{
    const struct scan *scan = &reader->scan;
    uint64_t lost = scan->lost_chunks + reader->bad_chunks;
    uint64_t tail = reader->source.size > scan->offset ? reader->source.size - scan->offset : 0;

    free(reader->damage);
    reader->damage = NULL;
    if (lost)
        add_damage(reader,
                   alloc_printf("is damaged: %s of its chunks cannot be read, and what they held is missing",
                                units_count(lost).text));
    else if (scan->skipped_bytes || (scan->complete && tail))
        add_damage(
            reader,
            alloc_printf("has %s that are damaged or do not belong to it, and were skipped",
                         units_bytes((double)(scan->skipped_bytes + (scan->complete ? tail : 0))).text));
    if (scan->foreign_chunks)
        add_damage(reader,
                   alloc_string(
                       "has another recording appended, which was skipped: give each as a file of its own"));
    if (!scan->complete)
        add_damage(reader, alloc_printf("%s: the tracer still runs, was killed or had no room, or the copy "
                                        "is partial; calls after its end are missing",
                                        tail ? "is cut off" : "is unfinished"));
    if (scan->unrecorded_rows)
        add_damage(
            reader,
            alloc_printf("lacks %s rows that the tracer could not write (a full or slow disk, or --max-size)",
                         units_count(scan->unrecorded_rows).text));
}

static int take_body(struct reader *reader, const struct chunk_header *header, const struct bytes *packed)
{
    struct scan *scan = &reader->scan;
    struct bytes body = {0};
    int err = chunk_unpack(header, packed->at, &body) ? 0 : -EBADMSG;

    if (!err && header->type == CHUNK_TABLES) {
        err = tables_decode(reader->job, &body, &scan->budget);
    } else if (!err) {
        struct cursor in = cursor_over(&body);
        scan->unrecorded_rows = cursor_unsigned(&in);
        scan->complete = true;
    }
    VEC_FREE(body);
    return err;
}

/* Fails only when the reading cannot go on. */
static int take_chunk(struct reader *reader, uint64_t offset, const struct chunk_header *header,
                      const struct bytes *packed)
{
    struct scan *scan = &reader->scan;
    uint64_t bytes = sizeof *header + header->packed_bytes;
    int err = 0;

    if (!scan->next_sequence)
        scan->identity = header->identity;
    if (header->identity != scan->identity) {
        scan->foreign_chunks++;
        return 0;
    }
    scan->skipped_bytes += offset - scan->offset;
    if (header->sequence < scan->next_sequence) {
        scan->skipped_bytes += bytes;
        return 0;
    }
    if (header->version > FORMAT_VERSION)
        return -EPROTO;
    scan->lost_chunks += header->sequence - scan->next_sequence;
    scan->next_sequence = header->sequence + 1ULL;
    scan->good_bytes += bytes;
    if (header->type == CHUNK_EVENTS) {
        if (!tables_grow_ranks(reader->job, header->rank_limit, &scan->budget))
            return -E2BIG;
        if (scan->event_chunks++ == reader->chunks.count)
            *VEC_PUSH(reader->chunks) = (struct event_chunk){offset, *header, false};
        scan->event_count += header->event_count;
    } else if (header->type == CHUNK_TABLES || header->type == CHUNK_END) {
        err = take_body(reader, header, packed);
    }
    scan->lost_chunks += err == -EBADMSG;
    return err == -EBADMSG ? 0 : err;
}

static int settle_job(struct reader *reader)
{
    struct job *job = reader->job;

    if (job->world_size < 0 || job->world_size > JOB_MAX_RANKS)
        job->world_size = 0;
    bool fits = tables_grow_ranks(job, (size_t)job->world_size, &reader->scan.budget);
    tables_repair(job);
    job->flags = (job->flags & ~(unsigned)JOB_COMPLETE) | (reader->scan.complete ? JOB_COMPLETE : 0);
    reader->ranks = job->ranks.count;
    reader->threads = job->threads.count;
    reader->comms = job->comms.count;
    reader->sites = job->sites.count;
    reader->stacks = job->stacks.count;
    reader->names = job->names.count;
    return fits ? 0 : -E2BIG;
}

/* Goes on from the last good chunk; from the start if there is no job. */
static int scan_chunks(struct reader *reader)
{
    struct scan *scan = &reader->scan;
    struct bytes packed = {0};
    struct chunk_header header;
    int err = 0;

    if (!reader->job) {
        reader->job = job_new();
        *scan = (struct scan){.offset = FILE_HEADER_BYTES, .budget = reader->table_bytes};
    }
    for (uint64_t at = scan->offset; !err && source_find_chunk(&reader->source, &at, &header, &packed);) {
        err = take_chunk(reader, at, &header, &packed);
        scan->offset = at += sizeof header + header.packed_bytes;
    }
    VEC_FREE(packed);
    int settled = settle_job(reader);
    describe_damage(reader);
    return err ? err : settled;
}

static int load(struct reader *reader)
{
    struct bytes start = {0};
    int err = source_begin(&reader->source);

    if (err)
        return err;
    source_read(&reader->source, 0, FILE_HEADER_BYTES, &start);
    /* The chunks can vouch for a file whose first bytes are damaged. */
    err = scan_chunks(reader);
    source_end(&reader->source);
    if (!err && !reader->scan.next_sequence)
        err = !reader->source.size                                        ? -ENODATA
              : !start.count || !reader_recognizes(start.at, start.count) ? -ENOEXEC
              : memcmp(start.at, FILE_MAGIC, FILE_MAGIC_BYTES) != 0       ? -EILSEQ
                                                                          : -EBADMSG;
    VEC_FREE(start);
    return err;
}

static char *explain(const struct reader *reader, int err)
{
    const char *name = reader->name;

    switch (-err) {
    case ENODATA:
        return alloc_printf("%s is empty: the tracer has not written to it yet, or had no room", name);
    case ENOEXEC:
    case ENODEV:
        return alloc_printf("%s is not a recording; give a *" RECORDING_SUFFIX " file or its folder", name);
    case EILSEQ:
        return alloc_printf(
            "%s was changed on its way, as by a transfer in text mode; copy it again as binary", name);
    case EBADMSG:
        return alloc_printf("%s is cut off or damaged, and no chunk of it can be read; copy it again", name);
    case EPROTO:
        return alloc_printf("%s has a later format than %d; read it with a later mpitrace-bpf", name,
                            FORMAT_VERSION);
    case E2BIG:
        return alloc_printf(
            "the tables of %s need more than the limit of %s; record fewer ranks or a shorter time", name,
            units_bytes((double)reader->table_bytes).text);
    case EFBIG:
        return alloc_printf("%s gives more than %s, the limit for a pipe; save it to a file first", name,
                            units_bytes((double)MAX_PIPE_BYTES).text);
    default:
        return alloc_printf("cannot read %s: %s", name, strerror(-err));
    }
}

struct reader *reader_open_within(const char *path, size_t table_bytes, char **error)
{
    struct reader *reader = alloc_zeroed(1, sizeof *reader);
    int err = source_open(&reader->source, path, MAX_PIPE_BYTES);

    reader->name = alloc_string(path);
    reader->table_bytes = table_bytes;
    if (!err)
        err = load(reader);
    if (!err)
        return reader;
    *error = explain(reader, err);
    reader_close(reader);
    errno = -err;
    return NULL;
}

struct reader *reader_open(const char *path, char **error)
{
    return reader_open_within(path, READER_TABLE_BYTES, error);
}

static void stop_decoding(struct reader *reader)
{
    reader->decoding = false;
    event_decoder_free(&reader->decoder);
    VEC_FREE(reader->body);
}

void reader_close(struct reader *reader)
{
    if (!reader)
        return;
    stop_decoding(reader);
    source_close(&reader->source);
    job_free(reader->job);
    VEC_FREE(reader->chunks);
    free(reader->damage);
    free(reader->name);
    free(reader);
}

struct job *reader_job(const struct reader *reader)
{
    return reader->job;
}

void reader_drop_job(struct reader *reader)
{
    job_free(reader->job);
    reader->job = NULL;
}

const char *reader_damage(const struct reader *reader)
{
    return reader->damage;
}

uint64_t reader_event_count(const struct reader *reader)
{
    return reader->scan.event_count;
}

uint64_t reader_identity(const struct reader *reader)
{
    return reader->scan.identity;
}

static void mark_bad(struct reader *reader, struct event_chunk *chunk)
{
    if (chunk->bad)
        return;
    chunk->bad = true;
    reader->bad_chunks++;
    describe_damage(reader);
}

/* The checksum is tested again: the file may have been replaced since the scan. */
static void start_chunk(struct reader *reader, struct event_chunk *chunk)
{
    const struct chunk_header *header = &chunk->header;
    struct bytes packed = {0};

    reader->decoding =
        source_begin(&reader->source) == 0 &&
        source_read(&reader->source, chunk->offset + sizeof *header, header->packed_bytes, &packed) &&
        chunk_body_is_sound(header, packed.at) && chunk_unpack(header, packed.at, &reader->body);
    source_end(&reader->source);
    VEC_FREE(packed);
    reader->taken = 0;
    if (reader->decoding)
        event_decoder_start(&reader->decoder, &reader->body);
    else
        mark_bad(reader, chunk);
}

static bool is_world_rank(int32_t rank)
{
    return rank >= -1 && rank < JOB_MAX_RANKS;
}

static bool is_possible(const struct reader *reader, const struct mpitrace_event *event)
{
    return event->rank >= 0 && (size_t)event->rank < reader->ranks && event->role <= MPITRACE_COLLECTIVE &&
           event->function < FN_LIMIT && event->operation < FN_LIMIT && is_world_rank(event->gsrc) &&
           is_world_rank(event->gdst) && format_time_is_valid(event->enter_ns) &&
           format_time_is_valid(event->exit_ns) && format_time_is_valid(event->done_ns);
}

static void forget_lost_entries(const struct reader *reader, struct mpitrace_event *event)
{
    event->thread = event->thread < reader->threads ? event->thread : 0;
    event->comm = event->comm < reader->comms ? event->comm : 0;
    event->site = event->site < reader->sites ? event->site : 0;
    event->stack = event->stack < reader->stacks ? event->stack : 0;
    event->name = event->name < reader->names || event->kind == MPITRACE_GAP ? event->name : 0;
}

const struct mpitrace_event *reader_next(struct reader *reader)
{
    struct mpitrace_event *event = &reader->event;

    while (reader->decoding || reader->next_chunk < reader->chunks.count) {
        if (!reader->decoding) {
            start_chunk(reader, &reader->chunks.at[reader->next_chunk++]);
            continue;
        }
        struct event_chunk *chunk = &reader->chunks.at[reader->next_chunk - 1];
        reader->decoding =
            reader->taken++ < chunk->header.event_count && event_decoder_next(&reader->decoder, event);
        if (reader->decoder.failed || (reader->decoding && !is_possible(reader, event))) {
            mark_bad(reader, chunk);
        } else if (reader->decoding && event->kind >= MPITRACE_CALL && event->kind <= MPITRACE_COUNTER) {
            forget_lost_entries(reader, event);
            return event;
        }
    }
    stop_decoding(reader);
    return NULL;
}

void reader_rewind(struct reader *reader)
{
    reader->decoding = false;
    reader->next_chunk = 0;
}

bool reader_refresh(struct reader *reader)
{
    uint64_t before = reader->scan.good_bytes, offset = reader->scan.offset;
    struct chunk_header header;
    struct bytes packed = {0};

    if (reader->scan.complete || source_begin(&reader->source))
        return false;
    /* The next run replaces the file under the same name, and must not be mixed in. */
    if (source_find_chunk(&reader->source, &offset, &header, &packed) &&
        header.identity == reader->scan.identity)
        scan_chunks(reader);
    source_end(&reader->source);
    VEC_FREE(packed);
    return reader->scan.good_bytes != before;
}
