#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "base/io.h"
#include "base/result_file.h"
#include "export/packing.h"
#include "picture/base64.h"
#include "picture/matrix.h"
#include "picture/timeline.h"

static void base64_matches_the_standard(void **state)
{
    static const char *const expected[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};

    (void)state;
    for (size_t length = 0; length < COUNT_OF(expected); length++) {
        char *text;
        size_t bytes;
        FILE *out = open_memstream(&text, &bytes), *encoded = base64_open(out, "");
        for (size_t i = 0; i < length; i++) {
            fputc("foobar"[i], encoded);
            fflush(encoded);
        }
        fclose(encoded);
        fclose(out);
        assert_string_equal(text, expected[length]);
        free(text);
    }
}

/* The truth is painted one nanosecond at a time. Where spans overlap, the earlier one shows. */
static void shares_equal_a_count_of_nanoseconds(void **state)
{
    enum {
        LENGTH = 1400,
        PERIODS = 7
    };
    struct job *job = job_new();

    (void)state;
    for (unsigned seed = 0; seed < 200; seed++) {
        struct timeline *timeline = timeline_new(job);
        struct track *track = timeline_track(timeline, TRACK_CALLS, 0, 0, 0);
        float found[PERIODS * CALL_KINDS] = {0}, truth[PERIODS * CALL_KINDS] = {0};
        bool painted[LENGTH] = {0};
        srandom(seed);
        for (int64_t begin = -100; begin < LENGTH + 100; begin += random() % 150) {
            int64_t length = random() % (seed % 2 ? 500 : 60), waited = random() % (length + 1);
            int32_t kind = 1 + (int32_t)(random() % (CALL_KINDS - 1));
            *VEC_PUSH(track->spans) =
                (struct span){begin, begin + length, waited, timeline_shape(timeline, SHAPE(.kind = kind))};
            for (int64_t t = begin > 0 ? begin : 0; t < begin + length && t < LENGTH; painted[t++] = true)
                if (!painted[t])
                    truth[t * PERIODS / LENGTH * CALL_KINDS + (t < begin + waited ? KIND_WAITING : kind)] +=
                        (float)PERIODS / LENGTH;
        }
        shares_add_track(&(struct shares){0, LENGTH, PERIODS, CALL_KINDS, found}, timeline, track, 1);
        for (size_t i = 0; i < COUNT_OF(found); i++)
            assert_true(fabsf(found[i] - truth[i]) < 1e-4);
        timeline_free(timeline);
    }
    job_free(job);
}

static void packed_periods_never_overlap_and_rows_are_reused(void **state)
{
    (void)state;
    for (int64_t open = 1; open <= 1000; open *= 10) {
        struct packing packing = {0};
        int64_t free_from[1001] = {0};
        srandom((unsigned)open);
        for (int64_t end = open; end < 20 * open; end++) {
            int64_t begin = end - 1 - random() % open;
            size_t row = packing_take(&packing, begin, end);
            assert_in_range(row, 0, open);
            assert_true(free_from[row] <= begin);
            free_from[row] = end;
        }
        free(packing.rows.at);
    }
}

static void joined_cells_keep_every_byte_in_its_place(void **state)
{
    enum {
        RANKS = 37,
        HOSTS = 5
    };
    struct job *job = job_new();
    struct results results = {.job = job, .filter = &(struct filter){0}};

    (void)state;
    srandom(1);
    for (int32_t src = 0; src < RANKS; src++) {
        char host[] = {(char)('z' - src % HOSTS), 0};
        uint32_t index = job_intern_host(job, host);
        job_rank(job, src)->host = index;
        for (int32_t dst = 0; dst < RANKS; dst += 1 + (int32_t)(random() % 9))
            VEC_PUSH(results.pairs)->traffic =
                (struct job_pair){.src = src, .dst = dst, .count = 1, .bytes = 1 + random() % 1000};
    }
    for (size_t most = 1; most < 2 * RANKS; most++) {
        struct matrix matrix;
        matrix_make(&matrix, &results, &(struct map){0}, most % 2, most);
        assert_in_range(matrix.groups.count, 1, most);
        double all = 0, placed = 0;
        for (size_t i = 0; i < matrix.groups.count * matrix.groups.count; i++) {
            size_t row = i / matrix.groups.count, column = i % matrix.groups.count;
            double bytes = 0, value = matrix_value(&matrix, METRIC_BYTES, row, column);
            VEC_EACH (pair, results.pairs) {
                if (rank_set_has(&matrix.groups.at[row].ranks, pair->traffic.src) &&
                    rank_set_has(&matrix.groups.at[column].ranks, pair->traffic.dst))
                    bytes += (double)pair->traffic.bytes;
                all += i ? 0 : (double)pair->traffic.bytes;
            }
            assert_true(bytes ? value == bytes : isnan(value));
            placed += bytes;
        }
        assert_true(placed == all);
        matrix_free(&matrix);
    }
    free(results.pairs.at);
    job_free(job);
}

static void a_dropped_result_leaves_the_old_file(void **state)
{
    char folder[] = "/tmp/mpitrace-result.XXXXXX";
    struct result_file file;

    (void)state;
    assert_non_null(mkdtemp(folder));
    char *path = alloc_printf("%s/result", folder);

    for (int keep = 1; keep >= 0; keep--) {
        assert_true(result_file_open(&file, path));
        fputs(keep ? "old" : "new", file.stream);
        assert_int_equal(result_file_close(&file, keep), keep);
    }
    char *text = io_read_file(-1, path, 16, NULL);

    assert_string_equal(text, "old");
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
    free(text);
    free(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_matches_the_standard),
        cmocka_unit_test(shares_equal_a_count_of_nanoseconds),
        cmocka_unit_test(packed_periods_never_overlap_and_rows_are_reused),
        cmocka_unit_test(joined_cells_keep_every_byte_in_its_place),
        cmocka_unit_test(a_dropped_result_leaves_the_old_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
