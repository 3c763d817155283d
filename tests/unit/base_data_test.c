/* Containers, whole reads and writes, and acting as another user. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/map.h"
#include "base/output.h"
#include "base/owner.h"

static void a_map_agrees_with_an_array(void **state __attribute__((unused)))
{
    srandom(1);
    for (size_t keys = 3; keys < 3000; keys *= 3) {
        uint64_t *model = alloc_zeroed(keys, sizeof *model);
        struct map map = {0};
        for (int step = 0; step < 20000; step++) {
            uint64_t key = (uint64_t)random() % keys, other = (uint64_t)random() % keys;
            model[key] = random() % 2 ? (uint64_t)step : 0;
            if (model[key])
                map_put(&map, key << 32, model[key]);
            else
                map_remove(&map, key << 32);
            assert_int_equal(map_get(&map, other << 32), model[other]);
        }
        size_t expected = 0, visited = 0;
        for (size_t key = 0; key < keys; key++)
            expected += model[key] != 0;
        MAP_EACH (slot, &map) {
            assert_int_equal(slot->value, model[slot->key >> 32]);
            visited++;
        }
        assert_int_equal(visited, expected);
        assert_int_equal(map.count, expected);
        map_free(&map);
        free(model);
    }
}

static void a_vector_grows_with_zeroed_items(void **state __attribute__((unused)))
{
    VEC(int) numbers = {0};

    for (int i = 0; i < 1000; i++)
        *VEC_PUSH(numbers) += i;
    for (int i = 0; i < 1000; i++)
        assert_int_equal(numbers.at[i], i);
    numbers.count = 5;
    int reused = *VEC_PUSH(numbers);
    assert_int_equal(reused, 0);
    VEC_FREE(numbers);
}

static void a_file_is_read_up_to_its_limit(void **state __attribute__((unused)))
{
    static char data[20000];
    int fd = memfd_create("data", 0);
    char *path = alloc_printf("/proc/self/fd/%d", fd);
    static const size_t limits[] = {0, 1, 4096, 4097, sizeof data, SIZE_MAX / 2};

    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)(i % 251);
    assert_int_equal(io_write_all(fd, data, sizeof data), 0);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        size_t bytes;
        char *text = io_read_file(AT_FDCWD, path, limits[i], &bytes);
        assert_int_equal(bytes, limits[i] < sizeof data ? limits[i] : sizeof data);
        assert_memory_equal(text, data, bytes);
        assert_int_equal(text[bytes], 0);
        free(text);
    }
    lseek(fd, 1, SEEK_SET);
    assert_int_equal(io_read_all(fd, data, sizeof data), -ENODATA);
    io_close(&fd);
    assert_int_equal(io_write_all(fd, data, 1), -EBADF);
    assert_null(io_read_file(AT_FDCWD, "/", 10, NULL));
    assert_int_equal(errno, EISDIR);
    free(path);
}

static void a_write_that_fails_part_way_leaves_nothing(void **state __attribute__((unused)))
{
    int fd = memfd_create("output", 0);
    struct output *output = output_to_fd(fd);
    struct rlimit old;
    char text[16] = {0};

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &old);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){8, old.rlim_max});
    int first = output->write(output, "12345", 5), second = output->write(output, "abcde", 5);
    int third = output->write(output, "67", 2);
    setrlimit(RLIMIT_FSIZE, &old);
    assert_int_equal(first, 0);
    assert_int_equal(second, -EFBIG);
    assert_int_equal(third, 0);
    assert_int_equal(pread(fd, text, sizeof text, 0), 7);
    assert_string_equal(text, "1234567");
    assert_int_equal(output->close(output), 0);
}

static int open_for_reading(void *path)
{
    int fd = open(path, O_RDONLY);

    return fd < 0 ? -errno : close(fd);
}

static void an_errand_has_only_the_owners_rights(void **state __attribute__((unused)))
{
    char path[] = "/tmp/mpitrace-owner.XXXXXX";
    struct owner self, other = {.uid = 65534, .gid = 65534};

    owner_of_self(&self);
    close(mkstemp(path));
    int as_other = owner_run(&other, open_for_reading, path),
        as_self = owner_run(&self, open_for_reading, path);
    int afterwards = open_for_reading(path);
    unlink(path);
    assert_int_equal(as_other, self.uid == 0 ? -EACCES : -EPERM);
    assert_int_equal(as_self, 0);
    assert_int_equal(afterwards, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_agrees_with_an_array),
        cmocka_unit_test(a_vector_grows_with_zeroed_items),
        cmocka_unit_test(a_file_is_read_up_to_its_limit),
        cmocka_unit_test(a_write_that_fails_part_way_leaves_nothing),
        cmocka_unit_test(an_errand_has_only_the_owners_rights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
