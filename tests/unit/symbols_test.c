/* The symbolizer and its real helper, on libraries that are built here and tell their own lines. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "symbols/demangle.h"
#include "symbols/protocol.h"
#include "target/helper.h"
#include "target/maps.h"

#define CALL_LINE 3
#define PATIENCE_NS (60 * NS_PER_S)

static const char source[] = "static __attribute__((noinline)) int inner(void (*call)(void)) {\n"
                             "    volatile char room[200]; room[0] = 1;\n"
                             "    call();\n"
                             "    return room[0]; }\n"
                             "int outer(void (*call)(void)) { return inner(call) + 1; }\n";
static char folder[] = "/tmp/mpitrace-symbols-XXXXXX";
static char *call_address, *call_stack;

struct fixture {
    struct job *job;
    struct symbolizer *symbolizer;
    uint32_t module, site;
    uint64_t offset, caller_return;
    uint64_t stack[64];
};
static struct fixture fixture;

static __attribute__((noinline, no_sanitize("address"))) void note_caller(void)
{
    call_address = (char *)__builtin_return_address(0) - 1;
    call_stack = (char *)__builtin_frame_address(0) + 16;
    for (size_t i = 0; i < COUNT_OF(fixture.stack); i++)
        fixture.stack[i] = ((volatile uint64_t *)call_stack)[i];
}

static void shell(const char *commands)
{
    char *line = alloc_printf("cd %s && %s", folder, commands);

    assert_int_equal(system(line), 0);
    free(line);
}

/* Builds lib.so and makes a site of the call in it, without asking for its name yet. */
static void begin(const char *build)
{
    char *path = alloc_printf("%s/lib.so", folder);
    struct process self;
    struct maps maps;

    shell(build);
    void *library = dlopen(path, RTLD_NOW);
    assert_non_null(library);
    int (*outer)(void (*)(void)) = dlsym(library, "outer");
    outer(note_caller);
    fixture.caller_return = (uint64_t)outer;
    assert_int_equal(process_open(&self, getpid()), 0);
    assert_int_equal(maps_read(&maps, &self), 0);
    const struct mapping *mapping = maps_find(&maps, (uint64_t)call_address);
    fixture.offset = (uint64_t)call_address - mapping->start + mapping->offset;
    fixture.job = job_new();
    fixture.symbolizer = symbolizer_open(fixture.job, &self);
    int fd = open(path, O_RDONLY);
    fixture.module = symbolizer_add_module(fixture.symbolizer, fd, path);
    assert_int_equal(symbolizer_add_module(fixture.symbolizer, fd, path), fixture.module);
    fixture.site = job_intern_site(fixture.job, fixture.module, fixture.offset);
    close(fd);
    maps_free(&maps);
    process_close(&self);
    dlclose(library);
    free(path);
}

static void expect(const char *symbol, int line)
{
    assert_true(symbolizer_wait(fixture.symbolizer, PATIENCE_NS));
    symbolizer_close(fixture.symbolizer);
    const struct job_site *site = &fixture.job->sites.at[fixture.site];
    assert_string_equal(site->symbol ? site->symbol : "", symbol);
    assert_int_equal(site->line, line);
    if (line) {
        assert_memory_equal(site->file, folder, strlen(folder));
        assert_string_equal(site->file + strlen(folder), "/lib.c");
    }
    job_free(fixture.job);
}

#define BUILD "rm -f lib.so* && cc -O2 -shared -fPIC -o lib.so lib.c "
#define SPLIT " && objcopy --only-keep-debug lib.so lib.so.debug && strip lib.so"
#define LINK " && objcopy --add-gnu-debuglink=lib.so.debug lib.so"

static void names_what_each_build_allows(void **state)
{
    static const struct {
        const char *build, *symbol;
        int line;
    } cases[] = {
        {BUILD "-g", "inner", CALL_LINE},
        {BUILD "-gdwarf-4 -gz", "inner", CALL_LINE},
        {BUILD "-g && objcopy -R .debug_aranges lib.so", "inner", CALL_LINE},
        {BUILD "-g -Wl,-Ttext-segment=0x7000000", "inner", CALL_LINE},
        {BUILD, "inner", 0},
        {BUILD "-s", "", 0},
        {BUILD "-s -Dstatic=", "inner", 0},
        {BUILD "-g" SPLIT LINK, "inner", CALL_LINE},
        {BUILD "-g -Wl,--build-id=none" SPLIT LINK, "inner", CALL_LINE},
        {BUILD "-g" SPLIT LINK " && cc -g -shared -fPIC -o lib.so.debug lib.c", "", 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        begin(cases[i].build);
        expect(cases[i].symbol, cases[i].line);
    }
}

static void gives_the_build_id(void **state)
{
    (void)state;
    begin(BUILD "-Wl,--build-id=0x0123456789abcdef");
    assert_true(symbolizer_wait(fixture.symbolizer, PATIENCE_NS));
    assert_string_equal(fixture.job->modules.at[fixture.module].build_id, "0123456789abcdef");
    expect("inner", 0);
}

static void frame_rule_leads_to_the_caller(void **state)
{
    struct frame_rule rule;

    (void)state;
    begin(BUILD "-fomit-frame-pointer");
    assert_true(symbolizer_frame_rule(fixture.symbolizer, fixture.module, fixture.offset, &rule));
    assert_false(rule.from_rbp);
    assert_in_range(rule.offset, 200, sizeof fixture.stack);
    assert_in_range(fixture.stack[rule.offset / 8 - 1], fixture.caller_return, fixture.caller_return + 32);
    assert_false(symbolizer_frame_rule(fixture.symbolizer, fixture.module, 1, &rule));
    expect("inner", 0);
    begin(BUILD "-fno-omit-frame-pointer");
    assert_true(symbolizer_frame_rule(fixture.symbolizer, fixture.module, fixture.offset, &rule));
    assert_true(rule.from_rbp && rule.offset == 16 && rule.rbp_offset == -16);
    expect("inner", 0);
}

static pid_t only_child(void)
{
    char *children = io_read_file(AT_FDCWD, "/proc/thread-self/children", 4096, NULL);

    if (!children)
        skip();
    pid_t child = children ? (pid_t)strtol(children, NULL, 10) : 0;
    free(children);
    assert_true(child > 0);
    return child;
}

static void outlives_a_helper_that_hangs_and_dies(void **state)
{
    (void)state;
    begin(BUILD "-g");
    pid_t helper = only_child();
    kill(helper, SIGSTOP);
    assert_false(symbolizer_wait(fixture.symbolizer, 20 * NS_PER_MS));
    kill(helper, SIGKILL);
    expect("inner", CALL_LINE);
}

static void a_bad_file_costs_only_its_own_names(void **state)
{
    unsigned seed = 1;
    size_t bytes = 0;

    (void)state;
    begin(BUILD "-g");
    char *path = alloc_printf("%s/lib.so", folder);
    char *image = io_read_file(AT_FDCWD, path, 1 << 20, &bytes);
    for (int round = 0; round < 40; round++) {
        FILE *copy = tmpfile();
        image[(size_t)rand_r(&seed) % bytes] = (char)rand_r(&seed);
        image[bytes - 1 - (size_t)rand_r(&seed) % 4000] = (char)rand_r(&seed);
        fwrite(image, 1, round % 4 ? bytes : (size_t)rand_r(&seed) % bytes, copy);
        fflush(copy);
        uint32_t module = symbolizer_add_module(fixture.symbolizer, fileno(copy), "/bad");
        job_intern_site(fixture.job, module, fixture.offset);
        fclose(copy);
    }
    free(image);
    free(path);
    expect("inner", CALL_LINE);
}

static void demangles(void **state)
{
    static const char *const cases[][2] = {
        {"_ZN9LAMMPS_NS9PairLJCut7computeEii", "LAMMPS_NS::PairLJCut::compute"},
        {"__solver_MOD_exchange", "solver::exchange"},
        {"halo.constprop.0", "halo"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"main._omp_fn.0", "main._omp_fn.0"},
        {"_Z", "_Z"}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *name = demangle(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
        free(name);
    }
}

static int make_folder(void **state)
{
    (void)state;
    if (!mkdtemp(folder))
        return -1;
    char *path = alloc_printf("%s/lib.c", folder);
    FILE *file = fopen(path, "w");
    free(path);
    return !file || fputs(source, file) < 0 || fclose(file);
}

static int remove_folder(void **state)
{
    (void)state;
    shell("rm -f lib.*");
    return rmdir(folder);
}

int main(int argc, char **argv)
{
    static const struct helper_task task = {SYMBOLS_TASK, CELL_READ, symbols_serve};
    const struct CMUnitTest tests[] = {cmocka_unit_test(names_what_each_build_allows),
                                       cmocka_unit_test(gives_the_build_id),
                                       cmocka_unit_test(frame_rule_leads_to_the_caller),
                                       cmocka_unit_test(outlives_a_helper_that_hangs_and_dies),
                                       cmocka_unit_test(a_bad_file_costs_only_its_own_names),
                                       cmocka_unit_test(demangles)};

    helper_main(argc, argv, &task, 1);
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
