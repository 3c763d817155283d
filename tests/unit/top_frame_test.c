#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "top/table.h"

static json_t *joined(void)
{
    static const char *const hosts[] = {
        "{\"jobs\":[{\"key\":\"k\",\"name\":\"a\\u001b[2J\",\"ranks\":[{\"rank\":2,\"mpi_percent\":null,"
        "\"host\":\"b\"}],"
        "\"functions\":[{\"name\":\"MPI_Send\",\"calls_per_s\":1,\"bytes_per_s\":8,\"time_s\":0.25}],"
        "\"pairs\":[{\"src\":0,\"dst\":2,\"bytes_per_s\":9,\"at_sender\":false}]}]}",
        "{\"jobs\":[{\"key\":\"k\",\"ranks\":[{\"rank\":1,\"mpi_percent\":90},{\"rank\":0,\"mpi_percent\":5}]"
        ","
        "\"functions\":[{\"name\":\"MPI_Recv\",\"calls_per_s\":1,\"bytes_per_s\":8,\"time_s\":0.4},"
        "{\"name\":\"MPI_Send\",\"calls_per_s\":2,\"bytes_per_s\":8,\"time_s\":0.25}],"
        "\"pairs\":[{\"src\":0,\"dst\":2,\"bytes_per_s\":10,\"at_sender\":true}]}]}"};
    json_t *frame = top_frame_new(1);

    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        json_t *part = json_loads(hosts[i], 0, NULL);
        top_frame_join(frame, part);
        json_decref(part);
    }
    return frame;
}

static json_t *list_of(json_t *frame, const char *name)
{
    return json_object_get(json_array_get(json_object_get(frame, "jobs"), 0), name);
}

static int value_of(json_t *frame, const char *list, size_t at, const char *key)
{
    return (int)top_number(json_array_get(list_of(frame, list), at), key);
}

static void joins_hosts_and_counts_a_message_once(void **state)
{
    json_t *frame = joined();

    (void)state;
    top_frame_sort(frame, top_orders, false);
    assert_int_equal(json_array_size(list_of(frame, "ranks")), 3);
    assert_int_equal(value_of(frame, "functions", 0, "calls_per_s"), 3);
    assert_int_equal(json_array_size(list_of(frame, "pairs")), 1);
    assert_int_equal(value_of(frame, "pairs", 0, "bytes_per_s"), 10);
    json_decref(frame);
}

static void sorts_unknown_values_last(void **state)
{
    json_t *frame = joined();

    (void)state;
    for (int reversed = 0; reversed < 2; reversed++) {
        top_frame_sort(frame, &top_orders[1], reversed);
        assert_int_equal(value_of(frame, "ranks", 0, "rank"), !reversed);
        assert_int_equal(value_of(frame, "ranks", 2, "rank"), 2);
    }
    json_decref(frame);
}

static void keeps_names_from_acting_on_the_terminal(void **state)
{
    json_t *frame = joined();
    struct top_table table = {0};

    (void)state;
    top_table_fill(&table, frame, 5);
    assert_string_equal(table.lines.at[0].text, "a\\x1b[2J: 3 of ? ranks, MPI");
    top_table_free(&table);
    json_decref(frame);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(joins_hosts_and_counts_a_message_once),
                                       cmocka_unit_test(sorts_unknown_values_last),
                                       cmocka_unit_test(keeps_names_from_acting_on_the_terminal)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
