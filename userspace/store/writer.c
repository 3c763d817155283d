#include "store/writer.h"

#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/chunk.h"
#include "store/event_codec.h"
#include "store/table_codec.h"

#define FLUSH_NS (500 * NS_PER_MS)
/* A summary is rewritten whole, so one that runs for a week is stored ever more rarely. */
#define SUMMARY_FLUSHES_PER_AGE 100

struct writer {
    struct sink sink;
    const struct job *job;
    struct output *output;
    struct chunk_packer *packer;
    struct event_encoder encoder;
    struct table_progress tables;
    struct bytes chunk;
    uint64_t identity;
    uint32_t sequence;
    bool ticked;
    int64_t first_tick_ns, flushed_ns;
    int error;
    VEC(struct mpitrace_event) gaps; /* by rank: what output refused; kind is 0 where there is nothing */
    uint64_t unrecorded_rows, *caller_unrecorded_rows;
};

static int put_chunk(struct writer *writer, struct chunk_header header, const struct bytes *parts,
                     size_t count)
{
    writer->chunk.count = 0;
    if (!writer->sequence) {
        uint32_t version = FORMAT_VERSION;
        bytes_put(&writer->chunk, FILE_MAGIC, FILE_MAGIC_BYTES);
        bytes_put(&writer->chunk, &version, sizeof version);
    }
    header.identity = writer->identity;
    header.sequence = writer->sequence;
    int err = chunk_pack(writer->packer, header, parts, count, &writer->chunk);
    if (!err)
        err = writer->output->write(writer->output, writer->chunk.at, writer->chunk.count);
    writer->sequence += !err;
    if (!writer->error)
        writer->error = err;
    return err;
}

static int put_tables(void *context, const struct bytes *body)
{
    return put_chunk(context, (struct chunk_header){.type = CHUNK_TABLES}, body, 1);
}

static void widen_gap(struct writer *writer, const struct mpitrace_event *event, uint64_t rows)
{
    int64_t begin_ns = event->kind == MPITRACE_DONE ? event->done_ns : event->enter_ns;
    int64_t end_ns = event->exit_ns > begin_ns ? event->exit_ns : begin_ns;

    while (writer->gaps.count <= (size_t)event->rank)
        (void)VEC_PUSH(writer->gaps);
    struct mpitrace_event *gap = &writer->gaps.at[event->rank];
    if (!gap->kind)
        *gap = (struct mpitrace_event){.kind = MPITRACE_GAP,
                                       .name = MPITRACE_GAP_LOST,
                                       .rank = event->rank,
                                       .id = MPITRACE_NO_ID,
                                       .enter_ns = begin_ns,
                                       .exit_ns = end_ns};
    gap->enter_ns = begin_ns < gap->enter_ns ? begin_ns : gap->enter_ns;
    gap->exit_ns = end_ns > gap->exit_ns ? end_ns : gap->exit_ns;
    gap->value += (int64_t)rows;
}

/* Reading the refused chunk back keeps this accounting off the path of every event. */
static void count_refused(struct writer *writer)
{
    struct event_decoder decoder = {0};
    struct mpitrace_event event;

    event_encoder_take_body(&writer->encoder, &writer->chunk);
    event_decoder_start(&decoder, &writer->chunk);
    while (event_decoder_next(&decoder, &event)) {
        bool row = event.kind == MPITRACE_CALL && event.id != MPITRACE_NO_ID;
        bool lost = event.kind == MPITRACE_GAP && event.name == MPITRACE_GAP_LOST;
        widen_gap(writer, &event, lost ? (uint64_t)event.value : row);
        writer->unrecorded_rows += row;
        if (writer->caller_unrecorded_rows)
            *writer->caller_unrecorded_rows += row;
    }
    event_decoder_free(&decoder);
}

/* Each rank's gap goes ahead of that rank's next event. True when the chunk is full. */
static bool add_gap(struct writer *writer, size_t rank)
{
    if (rank >= writer->gaps.count || !writer->gaps.at[rank].kind)
        return false;
    bool full = event_encoder_add(&writer->encoder, &writer->gaps.at[rank]);
    writer->gaps.at[rank].kind = 0;
    return full;
}

static int flush(struct writer *writer)
{
    struct event_encoder *encoder = &writer->encoder;
    int err = tables_encode(writer->job, &writer->tables, put_tables, writer);

    if (!encoder->event_count)
        return err;
    event_encoder_finish(encoder);
    struct chunk_header header = {
        .type = CHUNK_EVENTS, .event_count = encoder->event_count, .rank_limit = encoder->rank_limit};
    if (!err)
        err = put_chunk(writer, header, encoder->parts, COUNT_OF(encoder->parts));
    if (err)
        count_refused(writer);
    event_encoder_reset(encoder);
    return err;
}

static void flush_with_gaps(struct writer *writer)
{
    for (size_t rank = 0; rank < writer->gaps.count; rank++)
        if (add_gap(writer, rank) && flush(writer))
            return;
    flush(writer);
}

static void on_event(struct sink *sink, const struct mpitrace_event *event)
{
    struct writer *writer = (struct writer *)sink;

    if (event->rank < 0 || event->rank >= JOB_MAX_RANKS)
        return;
    while (add_gap(writer, (size_t)event->rank))
        flush(writer);
    if (event_encoder_add(&writer->encoder, event))
        flush(writer);
}

static void on_tick(struct sink *sink, int64_t now_ns)
{
    struct writer *writer = (struct writer *)sink;
    int64_t waited_ns = now_ns - writer->flushed_ns;

    if (!writer->ticked)
        writer->first_tick_ns = now_ns;
    else if (waited_ns < FLUSH_NS || (writer->job->flags & JOB_SUMMARY_ONLY &&
                                      waited_ns < (now_ns - writer->first_tick_ns) / SUMMARY_FLUSHES_PER_AGE))
        return;
    writer->ticked = true;
    writer->flushed_ns = now_ns;
    flush_with_gaps(writer);
}

static int on_close(struct sink *sink)
{
    struct writer *writer = (struct writer *)sink;
    struct table_progress nothing = {0};
    struct bytes end = {0};

    flush_with_gaps(writer);
    /* A second copy of the tables, so that one damaged chunk costs no name. It may be left out. */
    int err = writer->error;
    tables_encode(writer->job, &nothing, put_tables, writer);
    writer->error = err;
    bytes_put_unsigned(&end, writer->unrecorded_rows);
    put_chunk(writer, (struct chunk_header){.type = CHUNK_END}, &end, 1);
    err = writer->output->close(writer->output);
    err = writer->error ? writer->error : err;

    VEC_FREE(end);
    VEC_FREE(nothing.clock_pairs);
    VEC_FREE(writer->tables.clock_pairs);
    VEC_FREE(writer->chunk);
    VEC_FREE(writer->gaps);
    event_encoder_free(&writer->encoder);
    chunk_packer_free(writer->packer);
    free(writer);
    return err;
}

struct sink *writer_open(const struct job *job, struct output *output)
{
    struct writer *writer = alloc_zeroed(1, sizeof *writer);

    *writer = (struct writer){
        .sink = {on_event, on_tick, on_close}, .job = job, .output = output, .packer = chunk_packer_new()};
    if (getrandom(&writer->identity, sizeof writer->identity, GRND_NONBLOCK) != sizeof writer->identity)
        writer->identity = map_mix((uint64_t)clock_read_ns(CLOCK_REALTIME), (uint64_t)getpid());
    return &writer->sink;
}

void writer_count_unrecorded(struct sink *writer, uint64_t *rows)
{
    ((struct writer *)writer)->caller_unrecorded_rows = rows;
}
