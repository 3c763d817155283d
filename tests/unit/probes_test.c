/* Real probes on children of this test, of both kinds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <bpf/bpf.h>
#include <cmocka.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect/features.h"
#include "collect/probes.h"
#include "target/maps.h"

#define CALLS 100

struct child {
    pid_t pid;
    int go;
};

static __attribute__((noinline)) void first(void)
{
    __asm__ volatile("nop");
}

static __attribute__((noinline)) void second(void)
{
    __asm__ volatile("nop; nop");
}

static void *call_both(void *unused)
{
    for (int i = 0; i < CALLS; i++) {
        first();
        second();
        second();
    }
    return unused;
}

/* On the word, it calls both functions on its first thread and on one that is younger than the probes. */
static struct child start_child(void)
{
    int ends[2];
    char byte;
    pthread_t thread;

    assert_int_equal(pipe(ends), 0);
    pid_t pid = fork();
    if (!pid) {
        alarm(60);
        if (read(ends[0], &byte, 1) != 1 || pthread_create(&thread, NULL, call_both, NULL))
            _exit(1);
        call_both(NULL);
        _exit(pthread_join(thread, NULL));
    }
    close(ends[0]);
    return (struct child){pid, ends[1]};
}

static void finish_child(struct child child)
{
    int status = -1;

    assert_int_equal(write(child.go, "", 1), 1);
    close(child.go);
    waitpid(child.pid, &status, 0);
    assert_int_equal(status, 0);
}

static uint64_t file_offset(void (*function)(void))
{
    struct process self;
    struct maps maps = {0};

    assert_int_equal(process_open(&self, getpid()), 0);
    assert_int_equal(maps_read(&maps, &self), 0);
    const struct mapping *text = maps_find(&maps, (uintptr_t)function);
    uint64_t offset = (uintptr_t)function - text->start + text->offset;
    maps_free(&maps);
    process_close(&self);
    return offset;
}

/* Adds the cookie to the map's only value. */
static int load_adder(int map)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options,
                .expected_attach_type = features_use_multi() ? PROBES_MULTI_ATTACH_TYPE : 0);
    const struct bpf_insn code[] = {
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_attach_cookie},
        {.code = BPF_LD | BPF_DW, .dst_reg = 1, .src_reg = BPF_PSEUDO_MAP_VALUE, .imm = map},
        {0},
        {.code = BPF_STX | BPF_DW | BPF_ATOMIC, .dst_reg = 1, .src_reg = 0},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = 0},
        {.code = BPF_JMP | BPF_EXIT}};

    return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", code, COUNT_OF(code), &options);
}

static size_t open_files(void)
{
    DIR *folder = opendir("/proc/self/fd");
    size_t count = 0;

    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static void check_counts(bool at_return)
{
    if (features_obstacle() && !getenv("CI"))
        skip();
    size_t files = open_files();
    const struct probe_point points[] = {{file_offset(first), 1}, {file_offset(second), 1ULL << 32}};
    struct child traced = start_child(), bystander = start_child(), detached = start_child();
    int map = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, 4, 8, 1, NULL), key = 0;
    struct probe_request request = {
        load_adder(map), open("/proc/self/exe", O_RDONLY), detached.pid, at_return, points, COUNT_OF(points)};
    struct probes probes = {0};
    uint64_t sum = 0;

    assert_int_equal(probes_attach(&probes, &request), 0);
    probes_close_async(&probes);
    probes_wait();
    request.pid = traced.pid;
    assert_int_equal(probes_attach(&probes, &request), 0);
    assert_int_equal(probes.links.count, features_use_multi() ? 1 : 2);
    finish_child(traced);
    finish_child(bystander);
    finish_child(detached);
    assert_int_equal(bpf_map_lookup_elem(map, &key, &sum), 0);
    assert_int_equal(sum, 2 * CALLS + ((uint64_t)(4 * CALLS) << 32));
    assert_int_equal(probes_attach(&probes, &request), -ESRCH);
    probes_close_async(&probes);
    probes_wait();
    assert_int_equal(probes_closing(), 0);
    close(map);
    close(request.program);
    close(request.file);
    assert_int_equal(open_files(), files);
}

static void best_kind_sees_all_threads_of_one_process(void **state)
{
    (void)state;
    unsetenv("MPITRACE_BPF_PROBES");
    check_counts(false);
    check_counts(true);
}

static void perf_events_see_all_threads_of_one_process(void **state)
{
    (void)state;
    setenv("MPITRACE_BPF_PROBES", "perf", 1);
    assert_false(features_use_multi());
    check_counts(false);
    check_counts(true);
}

static void a_probe_needs_a_pid(void **state)
{
    const struct probe_point point = {0};
    struct probes probes = {0};

    (void)state;
    for (pid_t pid = -1; pid <= 0; pid++)
        assert_int_equal(probes_attach(&probes, &(struct probe_request){-1, -1, pid, false, &point, 1}),
                         -EINVAL);
}

static void an_ordinary_user_is_told_to_use_sudo(void **state)
{
    int status = -1;

    (void)state;
    pid_t child = fork();
    if (!child) {
        const struct feature *obstacle = geteuid() || !setuid(65534) ? features_obstacle() : NULL;

        _exit(obstacle != features_get(FEATURE_PRIVILEGES) || !features_get(FEATURE_COOKIES)->untried);
    }
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void root_can_try_every_feature(void **state)
{
    (void)state;
    if (features_obstacle() && !getenv("CI"))
        skip();
    assert_null(features_obstacle());
    assert_false(features_get(FEATURE_SECCOMP_RETURN)->untried);
    for (int id = 0; id < FEATURE_LIMIT; id++)
        print_message("%s: %s\n", features_get(id)->name, features_get(id)->present ? "yes" : "no");
    probes_wait();
}

int main(void)
{
    /* The first test must run before any feature is known. */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_ordinary_user_is_told_to_use_sudo), cmocka_unit_test(root_can_try_every_feature),
        cmocka_unit_test(best_kind_sees_all_threads_of_one_process),
        cmocka_unit_test(perf_events_see_all_threads_of_one_process), cmocka_unit_test(a_probe_needs_a_pid)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
