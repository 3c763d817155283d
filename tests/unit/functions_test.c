/* The function table's own rules. tests/e2e/table.bats checks it against the libraries. */
#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "mpi/functions.h"

static const unsigned ids[] = {
#define FUNCTION(id, name, class, flags, arguments) id,
#include "mpi/functions.def"
#undef FUNCTION
};
enum {
    FUNCTIONS = sizeof ids / sizeof *ids
};

static void every_name_is_found_in_any_spelling(void **state __attribute__((unused)))
{
    srandom(1);
    for (unsigned i = 0; i < FUNCTIONS; i++) {
        for (int form = 0; form < 4; form++) {
            char name[64];
            snprintf(name, sizeof name, "%s%s", function_get(ids[i])->name + (form & 1 ? 4 : 0),
                     form & 2 ? "_c" : "");
            for (char *at = name; *at; at++)
                *at = (char)(random() % 2 ? toupper(*at) : tolower(*at));
            assert_int_equal(function_find(name), ids[i]);
        }
    }
}

static void other_names_and_ids_are_unknown(void **state __attribute__((unused)))
{
    static const char *const names[] = {"",        "_c",        "MPI_",      "MPI__c",
                                        "MPI_Sen", "MPI_Sendx", "MPI_Wtime", "unknown"};

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        assert_int_equal(function_find(names[i]), FN_NONE);
    assert_string_equal(function_get(FN_LIMIT - 1)->name, "MPI_unknown");
    assert_int_equal(function_get(UINT32_MAX)->class, CLASS_NONE);
}

/* Recordings store the ids, so the released ones must keep their names. */
static void released_ids_never_change(void **state __attribute__((unused)))
{
    uint32_t hash = 0;

    for (unsigned id = 1; id <= 228; id++)
        for (const char *at = function_get(id)->name; *at; at++)
            hash = hash * 31 + (unsigned char)*at;
    assert_int_equal(hash, 0x497c577e);
    for (unsigned i = 1; i < FUNCTIONS; i++)
        for (unsigned k = 0; k < i; k++)
            assert_int_not_equal(ids[i], ids[k]);
}

static void roles_fit_flags_and_classes(void **state __attribute__((unused)))
{
    for (unsigned i = 0; i < FUNCTIONS; i++) {
        const struct function *function = function_get(ids[i]);
        for (const char *role = function->arguments; *role; role++)
            assert_true(*role == '.' || !strchr(role + 1, *role));
        assert_true(!(function->flags & FN_PERSISTENT) || function_takes(function, 'q'));
        assert_true(!(function->flags & FN_POLL) || strpbrk(function->arguments, "lo"));
        assert_true(!function_is_collective(function) || function_takes(function, 'c'));
        assert_int_equal(function->class == CLASS_COMM_MAKE, function_takes(function, 'C'));
        assert_int_equal(function->class >= CLASS_BCAST && function->class <= CLASS_GATHER,
                         function_takes(function, 'r'));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_name_is_found_in_any_spelling),
        cmocka_unit_test(other_names_and_ids_are_unknown),
        cmocka_unit_test(released_ids_never_change),
        cmocka_unit_test(roles_fit_flags_and_classes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
