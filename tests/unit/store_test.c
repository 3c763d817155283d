/* Recordings: what is written is read back, and what is damaged costs no more than it must. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

#include <cmocka.h>

#include "base/clock.h"
#include "mpi/functions.h"
#include "store/chunk.h"
#include "store/reader.h"
#include "store/writer.h"
#include "tests/unit/capture.h"
#include "tests/unit/checks.h"
#include "tests/unit/cluster.h"

static const struct cluster small = {
    .hosts = 1, .ranks_per_host = 3, .steps = 40, .step_ns = 100 * NS_PER_MS};

struct recording {
    struct captured_output out;
    struct captured_events truth;
};

static void record(struct recording *recording, const struct cluster *cluster)
{
    struct job *job = cluster_job(cluster, 0);
    struct sink *writer = writer_open(job, capture_output(&recording->out));

    cluster_run(cluster, 0, job, writer);
    assert_int_equal(writer->close(writer), 0);
    job_free(job);
    job = cluster_job(cluster, 0);
    cluster_run(cluster, 0, job, capture_events(&recording->truth));
    job_free(job);
}

static void recording_free(struct recording *recording)
{
    VEC_FREE(recording->out.bytes);
    VEC_FREE(recording->truth.events);
}

static struct scratch_file file = {.fd = -1};

static struct reader *try_bytes(const void *data, size_t bytes, char **error)
{
    close(file.fd);
    file = scratch_file_of(data, bytes);
    return reader_open(file.path, error);
}

static struct reader *open_bytes(const void *data, size_t bytes)
{
    char *error = NULL;
    struct reader *reader = try_bytes(data, bytes, &error);

    if (!reader)
        fail_msg("%s", error);
    return reader;
}

static void assert_refused(const void *data, size_t bytes, const char *why)
{
    char *error = NULL;

    assert_null(try_bytes(data, bytes, &error));
    assert_has(error, why);
    free(error);
}

static struct chunk_header header_at(const struct bytes *bytes, size_t offset)
{
    struct chunk_header header;

    memcpy(&header, bytes->at + offset, sizeof header);
    return header;
}

/* How many events lie in the chunks that overlap these bytes. */
static size_t events_within(const struct bytes *bytes, size_t begin, size_t end)
{
    size_t count = 0;

    for (size_t at = FILE_HEADER_BYTES, next; at < bytes->count; at = next) {
        next = at + sizeof(struct chunk_header) + header_at(bytes, at).packed_bytes;
        count += at < end && next > begin ? header_at(bytes, at).event_count : 0;
    }
    return count;
}

/* Returns how many events the reader gives. All must be the truth's, in its order. */
static size_t read_true_events(struct reader *reader, const struct captured_events *truth)
{
    size_t at = 0, count = 0;

    for (const struct mpitrace_event *event; (event = reader_next(reader)); at++, count++) {
        while (at < truth->events.count && !same_event(event, &truth->events.at[at]))
            at++;
        assert_true(at < truth->events.count);
    }
    return count;
}

/* Small and large alike. */
static int64_t any_number(int bits)
{
    uint64_t all = (uint64_t)random() << 42 ^ (uint64_t)random() << 21 ^ (uint64_t)random();

    return (int64_t)all >> (64 - bits + random() % bits);
}

static void change_at_random(struct mpitrace_event *event)
{
#define MAYBE(field, value) (event->field = random() % 6 ? event->field : (__typeof__(event->field))(value))
    MAYBE(kind, 1 + random() % MPITRACE_COUNTER), MAYBE(role, random() % 4), MAYBE(flags, any_number(32));
    MAYBE(function, random() % FN_LIMIT), MAYBE(operation, random() % FN_LIMIT), MAYBE(rank, random() % 50);
    MAYBE(thread, random() % 2), MAYBE(site, random() % 2), MAYBE(comm, random() % 2),
        MAYBE(stack, random() % 2);
    MAYBE(name, random() % 2), MAYBE(part, any_number(32)), MAYBE(id, any_number(62)),
        MAYBE(id, MPITRACE_NO_ID);
    MAYBE(enter_ns, any_number(62)), MAYBE(exit_ns, any_number(62)), MAYBE(handle, any_number(64));
    MAYBE(tag, any_number(32)), MAYBE(src, any_number(32)), MAYBE(dst, any_number(32));
    MAYBE(gsrc, random() % 99 - 1), MAYBE(gdst, random() % 99 - 1), MAYBE(value, any_number(64));
    MAYBE(send.count, any_number(64)), MAYBE(send.element_bytes, any_number(64)),
        MAYBE(send.bytes, any_number(64));
    MAYBE(recv.count, any_number(64)), MAYBE(recv.element_bytes, any_number(64)),
        MAYBE(recv.bytes, any_number(64));
}

static struct job *job_with_every_table(void)
{
    struct job *job = cluster_job(&small, 0);
    int32_t members[] = {9, 7, 5, -1, 0, 1, 2};

    job_intern_comm(job,
                    &(struct job_comm){
                        .key = UINT64_MAX, .name = "a\n\"b", .size = 7, .first_size = 3, .members = members});
    job_intern_thread(job, 2, 4242, "");
    job_intern_stack(job, job_intern_site(job, job_intern_module(job, "/lib/x.so", NULL), 1ULL << 63), 0);
    job_intern_name(job, "zone");
    job_add_note(job, "a note");
    job->ranks.at[1].counts[COUNT_LIMIT - 1] = 1ULL << 40;
    *VEC_PUSH(job->pairs) = (struct job_pair){0, 1, 2, true, -5, 6, 7, 8, 9, 10, 11, 0.125, 1e9, 3.3};
    *VEC_PUSH(job->totals) = (struct job_total){0, 2, FN_Send, 1, 2, 3, 4, {[JOB_SIZE_BINS - 1] = 5}};
    return job;
}

TEST(any_events_come_back)
{
    struct recording recording;
    struct job *job = job_with_every_table();
    struct sink *writer = writer_open(job, capture_output(&recording.out)),
                *truth = capture_events(&recording.truth);
    struct mpitrace_event event = {.kind = MPITRACE_CALL};

    srandom(2);
    for (size_t i = 0; i < 60000; i++) {
        if (i > 3000 && random() % 3 == 0) { /* the end of an earlier call, near or far */
            event = recording.truth.events.at[i - 1 - (size_t)random() % (random() % 2 ? 5 : 3000)];
            event.kind = MPITRACE_DONE;
        }
        event.kind = event.kind > MPITRACE_DONE ? MPITRACE_CALL : event.kind;
        if (random() % 2)
            change_at_random(&event);
        event.done_ns = event.kind == MPITRACE_DONE ? any_number(62) : 0;
        event.done_id = event.kind == MPITRACE_DONE ? (uint64_t)any_number(62) : 0;
        writer->event(writer, &event);
        truth->event(truth, &event);
    }
    assert_int_equal(writer->close(writer), 0);
    struct reader *reader = open_bytes(recording.out.bytes.at, recording.out.bytes.count);
    assert_int_equal(reader_event_count(reader), 60000);
    for (int pass = 0; pass < 2; pass++, reader_rewind(reader))
        assert_int_equal(read_true_events(reader, &recording.truth), 60000);
    assert_null(reader_damage(reader));
    reader_close(reader);
    recording_free(&recording);
    job_free(job);
}

TEST(tables_come_back_with_their_later_changes)
{
    struct captured_output out;
    struct job *job = job_with_every_table();
    struct sink *writer = writer_open(job, capture_output(&out));

    writer->tick(writer, 0);
    job->sites.at[1].file = alloc_string("late.c");
    job_touch(job, &job->sites.at[1].revision);
    *VEC_PUSH(job->hosts.at[1].clock) = (struct job_clock_pair){-3, 4};
    job_touch(job, &job->hosts.at[1].revision);
    writer->tick(writer, NS_PER_S);
    struct reader *reader = open_bytes(out.bytes.at, out.bytes.count);
    const struct job *back = reader_job(reader);
    assert_has(reader_damage(reader), "is unfinished");
    assert_int_equal(back->flags, 0);
    assert_string_equal(back->library, job->library);
    assert_int_equal(back->origin_unix_ns, job->origin_unix_ns);
    assert_int_equal(back->hosts.at[1].clock.count, 2);
    assert_memory_equal(back->hosts.at[1].clock.at, job->hosts.at[1].clock.at,
                        2 * sizeof(struct job_clock_pair));
    assert_string_equal(back->comms.at[2].name, "a\n\"b");
    assert_int_equal(back->comms.at[2].first_size, 3);
    assert_memory_equal(back->comms.at[2].members, job->comms.at[2].members, 7 * sizeof(int32_t));
    assert_string_equal(back->threads.at[1].name, "");
    assert_null(back->modules.at[1].build_id);
    assert_string_equal(back->sites.at[1].file, "late.c");
    assert_int_equal(back->sites.at[back->stacks.at[1].site].offset, 1ULL << 63);
    assert_string_equal(back->notes.at[0].text, "a note");
    assert_memory_equal(back->ranks.at[1].counts, job->ranks.at[1].counts, sizeof job->ranks.at[1].counts);
    assert_memory_equal(&back->pairs.at[0].first_ns, &job->pairs.at[0].first_ns, 10 * sizeof(uint64_t));
    assert_memory_equal(&back->totals.at[0].calls, &job->totals.at[0].calls,
                        (4 + JOB_SIZE_BINS) * sizeof(uint64_t));
    reader_close(reader);
    writer->close(writer);
    VEC_FREE(out.bytes);
    job_free(job);
}

TEST(a_cut_loses_only_what_follows_it)
{
    struct recording recording;
    const struct bytes *bytes = &recording.out.bytes;

    record(&recording, &small);
    for (size_t cut = 600; cut < bytes->count; cut += cut + 100 < bytes->count ? 37 : 1) {
        struct reader *reader = open_bytes(bytes->at, cut);
        size_t before = read_true_events(reader, &recording.truth);
        assert_int_equal(before, recording.truth.events.count - events_within(bytes, cut, SIZE_MAX));
        assert_has(reader_damage(reader), "calls after its end are missing");
        assert_int_equal(pwrite(file.fd, bytes->at, bytes->count, 0), bytes->count);
        assert_true(reader_refresh(reader));
        assert_int_equal(before + read_true_events(reader, &recording.truth), recording.truth.events.count);
        assert_null(reader_damage(reader));
        assert_int_equal(reader_job(reader)->flags, JOB_COMPLETE);
        reader_close(reader);
    }
    recording_free(&recording);
}

TEST(damage_loses_only_its_chunks)
{
    struct recording recording;
    const struct bytes *bytes = &recording.out.bytes;

    srandom(3);
    record(&recording, &small);
    for (size_t at = FILE_HEADER_BYTES; at + 8 < bytes->count; at += 1 + (size_t)random() % 40) {
        uint8_t *copy = alloc_copy(bytes->at, bytes->count);
        size_t removed = random() % 2 ? 0 : 7;
        if (removed)
            memmove(copy + at, copy + at + removed, bytes->count - at - removed);
        else
            copy[at] ^= (uint8_t)(1 << random() % 8);
        struct reader *reader = open_bytes(copy, bytes->count - removed);
        assert_int_equal(read_true_events(reader, &recording.truth),
                         recording.truth.events.count -
                             events_within(bytes, at, at + (removed ? removed : 1)));
        assert_non_null(reader_damage(reader));
        assert_string_equal(reader_job(reader)->sites.at[1].file, "ring.c");
        assert_string_equal(job_host_of(reader_job(reader), 2), "node0");
        reader_close(reader);
        free(copy);
    }
    recording_free(&recording);
}

TEST(recordings_are_never_mixed)
{
    struct recording first, second;

    record(&first, &small);
    record(&second, &small);
    struct reader *reader = open_bytes(first.out.bytes.at, first.out.bytes.count / 2);
    assert_int_equal(pwrite(file.fd, second.out.bytes.at, second.out.bytes.count, 0), second.out.bytes.count);
    assert_false(reader_refresh(reader));
    reader_close(reader);

    bytes_put(&first.out.bytes, second.out.bytes.at, second.out.bytes.count);
    reader = open_bytes(first.out.bytes.at, first.out.bytes.count);
    assert_int_equal(read_true_events(reader, &first.truth), first.truth.events.count);
    assert_has(reader_damage(reader), "another recording appended");
    reader_close(reader);
    recording_free(&first);
    recording_free(&second);
}

TEST(refusals_name_their_cause)
{
    struct recording recording;
    const struct bytes *bytes = &recording.out.bytes;
    char *error = NULL;

    record(&recording, &small);
    assert_refused("", 0, "is empty");
    assert_refused("some text of no interest\n", 25, "is not a recording");
    assert_refused(bytes->at, 70, "no chunk of it can be read");
    assert_refused("\x89MPITRACE\n\x1a\1\0\0\0 and so on", 25, "text mode");

    reader_close(open_bytes(bytes->at, bytes->count));
    assert_null(reader_open_within(file.path, 100, &error));
    assert_has(error, "need more than the limit");
    free(error);

    struct chunk_header header = header_at(bytes, FILE_HEADER_BYTES);
    header.version++;
    header.header_crc =
        (uint32_t)crc32(0, (const uint8_t *)&header, offsetof(struct chunk_header, header_crc));
    memcpy(bytes->at + FILE_HEADER_BYTES, &header, sizeof header);
    assert_refused(bytes->at, bytes->count, "a later mpitrace-bpf");
    recording_free(&recording);
}

TEST(a_pipe_can_be_read_twice)
{
    struct recording recording;
    char path[32], *error = NULL;
    int ends[2];

    record(&recording, &small);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], recording.out.bytes.at, recording.out.bytes.count),
                     recording.out.bytes.count);
    close(ends[1]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    struct reader *reader = reader_open(path, &error);
    assert_non_null(reader);
    for (int pass = 0; pass < 2; pass++, reader_rewind(reader))
        assert_int_equal(read_true_events(reader, &recording.truth), recording.truth.events.count);
    reader_close(reader);
    close(ends[0]);
    recording_free(&recording);
}

TEST(rows_that_the_disk_refuses_become_gaps)
{
    struct captured_output out;
    struct job *job = cluster_job(&small, 0);
    struct sink *writer = writer_open(job, capture_output(&out));
    uint64_t unrecorded = 0, next_ids[3] = {0};

    writer_count_unrecorded(writer, &unrecorded);
    for (int second = 0; second < 8; second++) {
        out.refusal = second == 0 || (second >= 3 && second <= 5) ? -ENOSPC : 0;
        for (int i = 0; i < 30; i++)
            writer->event(writer, &(struct mpitrace_event){.kind = MPITRACE_CALL,
                                                           .rank = i % 3,
                                                           .id = (uint64_t)(10 * second + i / 3)});
        writer->tick(writer, second * NS_PER_S);
    }
    assert_int_equal(writer->close(writer), -ENOSPC);
    assert_int_equal(unrecorded, 120);
    struct reader *reader = open_bytes(out.bytes.at, out.bytes.count);
    assert_has(reader_damage(reader), "lacks 120 rows");
    for (const struct mpitrace_event *event; (event = reader_next(reader));) {
        if (event->kind == MPITRACE_GAP)
            next_ids[event->rank] += (uint64_t)event->value;
        else
            assert_int_equal(event->id, next_ids[event->rank]++);
    }
    assert_memory_equal(next_ids, ((uint64_t[]){80, 80, 80}), sizeof next_ids);
    reader_close(reader);
    VEC_FREE(out.bytes);
    job_free(job);
}

TEST(a_call_takes_at_most_12_bytes)
{
    struct recording recording;

    record(&recording,
           &(struct cluster){.hosts = 1, .ranks_per_host = 4, .steps = 2000, .step_ns = NS_PER_MS});
    assert_in_range(recording.out.bytes.count, 1, 12 * 4 * 2000 * 6);
    recording_free(&recording);
}

/* Never write this file again: it stands for the recordings that users keep. */
TEST(format_1_still_opens)
{
    char *error = NULL;
    struct reader *reader = reader_open("tests/golden/format-1.mpitrace", &error);
    uint64_t calls[FN_LIMIT] = {0}, bytes = 0;

    assert_non_null(reader);
    const struct job *job = reader_job(reader);
    for (const struct mpitrace_event *event; (event = reader_next(reader));) {
        calls[event->function] += event->kind == MPITRACE_CALL;
        bytes += event->kind == MPITRACE_DONE ? (uint64_t)event->recv.bytes : 0;
        assert_int_equal(job->sites.at[event->site].line, event->function);
        if (event->function == FN_Irecv && event->tag == 0)
            assert_int_equal(event->enter_ns, cluster_step_ns(&small, event->rank, (int)event->value));
    }
    assert_null(reader_damage(reader));
    assert_int_equal(calls[FN_Send], 240);
    assert_int_equal(calls[FN_Allreduce], 120);
    assert_int_equal(bytes, 240 * 4096);
    assert_int_equal(job->ranks.at[2].counts[COUNT_CALLS], 240);
    assert_int_equal(job->ranks.at[2].end, RANK_FINALIZED);
    assert_string_equal(job_host_of(job, 1), "node0");
    reader_close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_events_come_back),
        cmocka_unit_test(tables_come_back_with_their_later_changes),
        cmocka_unit_test(a_cut_loses_only_what_follows_it),
        cmocka_unit_test(damage_loses_only_its_chunks),
        cmocka_unit_test(recordings_are_never_mixed),
        cmocka_unit_test(refusals_name_their_cause),
        cmocka_unit_test(a_pipe_can_be_read_twice),
        cmocka_unit_test(rows_that_the_disk_refuses_become_gaps),
        cmocka_unit_test(a_call_takes_at_most_12_bytes),
        cmocka_unit_test(format_1_still_opens),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
