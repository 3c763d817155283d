/* The MPITRACER_ settings, as a job's environment gives them. */
#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "checks.h"
#include "mpi/functions.h"
#include "trace/variables.h"

static struct variables of_job(const char *assignment)
{
    struct process process = {.environment = (char *)assignment, .environment_bytes = strlen(assignment) + 1};
    struct variables variables;

    assert_true(variables_read(&variables, &(struct settings){0}, &process));
    return variables;
}

TEST(ignore_takes_any_list_in_any_case_and_spacing)
{
    static const char *const gaps[] = {",", ", ", " , ", " ", ",,", "\t"};

    srandom(1);
    for (int round = 0; round < 300; round++) {
        char text[4096] = "MPITRACER_IGNORE=", *at = text + strlen(text);
        uint8_t wanted[MAX_FUNCTIONS] = {0};
        for (long left = random() % 40; left; left--) {
            unsigned id = 1 + random() % (MAX_FUNCTIONS - 1);
            const struct function *function = function_get(id);
            if (function->class == CLASS_NONE)
                continue;
            wanted[id] = !(function->flags & FN_QUIET);
            for (const char *letter = function->name; *letter; letter++)
                *at++ = (char)(random() % 2 ? toupper(*letter) : tolower(*letter));
            at = stpcpy(at, gaps[random() % COUNT_OF(gaps)]);
        }
        struct variables variables = of_job(text);
        assert_memory_equal(variables.ignored, wanted, sizeof wanted);
        variables_free(&variables);
    }
}

TEST(a_bad_value_in_the_job_leaves_the_default)
{
    static const char *const bad[] = {"MPITRACER_IGNORE=MPI_Send,MPI_Sned",
                                      "MPITRACER_THRESHOLD=12 apples",
                                      "MPITRACER_THRESHOLD=99999999999999999999",
                                      "MPITRACER_LOG_PREFIX=../x",
                                      "MPITRACER_LOG_SIZE=1e99",
                                      "MPITRACER_DELAY_WRITER=2"};

    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct variables variables = of_job(bad[i]);
        assert_true(!variables.ignored[FN_Send] && !variables.threshold && !variables.delay);
        assert_int_equal(variables.log_size, 100000);
        assert_string_equal(variables.log_prefix, "mpi_trace");
        variables_free(&variables);
    }
}

TEST(sizes_follow_the_original_but_a_job_cannot_ask_for_all_memory)
{
    static const struct {
        const char *assignment;
        int64_t threshold, log_size;
    } cases[] = {{"MPITRACER_THRESHOLD=64K", 65536, 100000},
                 {"MPITRACER_THRESHOLD=-1", -1, 100000},
                 {"MPITRACER_LOG_SIZE=0", 0, 100000},
                 {"MPITRACER_LOG_SIZE=7", 0, 7},
                 {"MPITRACER_LOG_SIZE=50000000", 0, 1000000}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct variables variables = of_job(cases[i].assignment);
        assert_int_equal(variables.threshold, cases[i].threshold);
        assert_int_equal(variables.log_size, cases[i].log_size);
        variables_free(&variables);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ignore_takes_any_list_in_any_case_and_spacing),
        cmocka_unit_test(a_bad_value_in_the_job_leaves_the_default),
        cmocka_unit_test(sizes_follow_the_original_but_a_job_cannot_ask_for_all_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
