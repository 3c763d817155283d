/* Units, rank sets and escaping: what people type, and what they are shown. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/escape.h"
#include "base/rank_set.h"
#include "base/units.h"

static void integers_are_whole_and_in_range(void **state __attribute__((unused)))
{
    static const char *const refused[] = {"",    " ",   "x",  "1x", "1 2",
                                          "1.0", "0x1", "-6", "11", "9223372036854775808"};
    int64_t value = 99;

    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(units_parse_integer(refused[i], -5, 10, &value));
    assert_int_equal(value, 99);
    assert_false(units_parse_integer("9223372036854775808", INT64_MIN, INT64_MAX, &value));
    assert_true(units_parse_integer(" 010 ", -5, 10, &value));
    assert_int_equal(value, 10);
    assert_true(units_parse_integer("-5", -5, 10, &value));
    assert_int_equal(value, -5);
}

static void sizes_and_durations_take_units(void **state __attribute__((unused)))
{
    static const struct {
        bool (*parse)(const char *text, int64_t *value);
        const char *text;
        int64_t value;
    } cases[] = {
        {units_parse_bytes, "0", 0},
        {units_parse_bytes, "64k", 65536},
        {units_parse_bytes, "1.5G", 1610612736},
        {units_parse_bytes, " 16 MiB ", 16777216},
        {units_parse_bytes, "2tb", 2199023255552},
        {units_parse_duration, "0.3", 300000000},
        {units_parse_duration, "7ns", 7},
        {units_parse_duration, "1.001us", 1001},
        {units_parse_duration, "250 ms", 250000000},
        {units_parse_duration, "2m", 120000000000},
        {units_parse_duration, "1h", 3600000000000},
    };
    static const char *const refused[] = {"", "k", "s", "-1", "nan", "inf", "1e30", "1q", "1 m m", "1mm"};
    int64_t value;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(cases[i].parse(cases[i].text, &value));
        assert_int_equal(value, cases[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_false(units_parse_bytes(refused[i], &value));
        assert_false(units_parse_duration(refused[i], &value));
    }
}

static void numbers_are_shown_with_three_digits(void **state __attribute__((unused)))
{
    assert_string_equal(units_bytes(1023).text, "1023 B");
    assert_string_equal(units_bytes(1536).text, "1.50 KiB");
    assert_string_equal(units_duration(9996).text, "10.0 us");
    assert_string_equal(units_duration(123456789).text, "123 ms");
    assert_string_equal(units_count(0).text, "0");
    assert_string_equal(units_count(999).text, "999");
    assert_string_equal(units_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void what_is_shown_reads_back_within_its_precision(void **state __attribute__((unused)))
{
    srandom(1);
    for (int i = 0; i < 5000; i++) {
        int64_t value = (random() << 20) >> (random() % 51), bytes, ns;
        assert_true(units_parse_bytes(units_bytes((double)value).text, &bytes));
        assert_true(units_parse_duration(units_duration((double)value).text, &ns));
        assert_in_range(llabs(bytes - value), 0, value / 199);
        assert_in_range(llabs(ns - value), 0, value / 199);
    }
}

static void rank_lists_are_read_strictly(void **state __attribute__((unused)))
{
    static const char *const refused[] = {"",    ",",     "1,",  "-1", "1-",
                                          "3-2", "1-2-3", "1 2", "a",  "4294967297"};
    struct rank_set set = {0};

    assert_true(rank_set_parse(&set, " 0 - 61 , 63"));
    char *text = rank_set_format(&set);
    assert_string_equal(text, "0-61,63");
    free(text);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(rank_set_parse(&set, refused[i]));
    rank_set_free(&set);
}

static void rank_sets_survive_their_text(void **state __attribute__((unused)))
{
    srandom(2);
    for (int round = 0; round < 500; round++) {
        uint32_t members = (uint32_t)random() | 1U << round % 31;
        struct rank_set set = {0}, again = {0};
        for (int rank = 0; rank < 32; rank++)
            if (members >> rank & 1)
                rank_set_add(&set, rank);
        assert_int_equal(set.ranges.count, __builtin_popcount(members & ~(members << 1)));
        char *text = rank_set_format(&set);
        assert_true(rank_set_parse(&again, text));
        for (int rank = 0; rank < 32; rank++)
            assert_int_equal(rank_set_has(&again, rank), members >> rank & 1);
        free(text);
        rank_set_free(&set);
        rank_set_free(&again);
    }
}

static void controls_and_broken_utf8_are_made_visible(void **state __attribute__((unused)))
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x99\x82", "caf\xc3\xa9 \xf0\x9f\x99\x82"},
        {"\033[2J\n\x7f", "\\x1b[2J\\x0a\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},
        {"\xe2\x81\xa9", "\\xe2\\x81\\xa9"},
        {"\xc0\xaf", "\\xc0\\xaf"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
        {"\xe2\x82", "\\xe2\\x82"},
    };
    char out[64];

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(escape_terminal(cases[i][0], out, sizeof out), cases[i][1]);
    assert_string_equal(escape_word("a b\tc", out, sizeof out), "a\\x20b\\x09c");
}

static void escaped_text_fits_and_is_printable(void **state __attribute__((unused)))
{
    srandom(3);
    for (int round = 0; round < 20000; round++) {
        char text[12] = {0}, whole[4 * sizeof text];
        for (size_t i = 0; i < sizeof text - 1; i++)
            text[i] = (char)random();
        size_t size = 1 + (size_t)random() % sizeof whole;
        char *cut = alloc_zeroed(size, 1);
        escape_word(text, whole, sizeof whole);
        escape_word(text, cut, size);
        assert_memory_equal(cut, whole, strlen(cut));
        assert_true(strlen(cut) + 4 >= size || !strcmp(cut, whole));
        for (const char *at = cut; *at; at += escape_printable_length(at))
            assert_true((unsigned char)*at > ' ' && escape_printable_length(at));
        free(cut);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_are_whole_and_in_range),
        cmocka_unit_test(sizes_and_durations_take_units),
        cmocka_unit_test(numbers_are_shown_with_three_digits),
        cmocka_unit_test(what_is_shown_reads_back_within_its_precision),
        cmocka_unit_test(rank_lists_are_read_strictly),
        cmocka_unit_test(rank_sets_survive_their_text),
        cmocka_unit_test(controls_and_broken_utf8_are_made_visible),
        cmocka_unit_test(escaped_text_fits_and_is_printable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
