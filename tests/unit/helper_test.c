/* What each cell lets a helper do, and the messages between the two sides. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "target/cell.h"
#include "target/helper.h"

#define NOBODY 65534

struct abilities {
    uid_t uid;
    pid_t pid;
    bool has_capabilities, has_environment, has_stray_file;
    bool reads_handed_file, creates_file, creates_scratch, makes_socket, traces_fork, traces_exec;
};

static bool traces_child(bool exec)
{
    static long word = 42;
    int status = 0;
    pid_t child = fork();

    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        if (exec)
            execl("/bin/true", "true", NULL);
        else
            raise(SIGTRAP);
        _exit(1);
    }
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFSTOPPED(status))
        return false;
    bool traced = exec || ptrace(PTRACE_PEEKDATA, child, &word, 0) == word;
    kill(child, SIGKILL);
    return traced;
}

static int report_abilities(void)
{
    char *path = helper_receive(HELPER_SOCKET, 4096, NULL, NULL, -1);
    char *status = io_read_file(AT_FDCWD, "/proc/self/status", 65536, NULL);
    char first = 0;

    if (!path || !status)
        return 1;
    struct abilities can = {.uid = (uid_t)strtoul(strstr(status, "\nUid:") + 5, NULL, 10),
                            .pid = getpid(),
                            .has_capabilities = !strstr(status, "CapPrm:\t0000000000000000"),
                            .has_environment = environ[0],
                            .reads_handed_file = pread(HELPER_FIRST_FILE, &first, 1, 1) == 1 && first == 'E'};
    for (int fd = HELPER_FIRST_FILE + HELPER_MAX_FILES; fd < 256; fd++)
        can.has_stray_file |= fcntl(fd, F_GETFD) >= 0;
    can.creates_file = open(path, O_WRONLY | O_CREAT, 0600) >= 0;
    can.creates_scratch = can.pid == 1 && open(CELL_SCRATCH "/made", O_WRONLY | O_CREAT, 0600) >= 0;
    can.makes_socket = socket(AF_UNIX, SOCK_STREAM, 0) >= 0;
    can.traces_fork = traces_child(false);
    can.traces_exec = traces_child(true);
    return helper_send(HELPER_SOCKET, &can, sizeof can, -1, -1);
}

static struct abilities abilities_in(const char *task, uid_t uid)
{
    char folder[] = "/tmp/mpitrace-cell-XXXXXX";
    struct process self;
    struct helper helper;
    size_t bytes = 0;

    if (geteuid() != 0)
        skip();
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chmod(folder, 0777), 0);
    char *path = alloc_printf("%s/made", folder);
    int file = open("/proc/self/exe", O_RDONLY), stray = fcntl(file, F_DUPFD, 100);
    assert_int_equal(process_open(&self, getpid()), 0);
    self.owner = (struct owner){.uid = uid, .gid = uid};
    assert_int_equal(helper_start(&helper, task, &self, &file, 1), 0);
    assert_int_equal(helper_send(helper.socket, path, strlen(path), -1, 30000), 0);
    struct abilities *reply = helper_receive(helper.socket, sizeof *reply, &bytes, NULL, 30000);
    assert_int_equal(bytes, sizeof *reply);
    struct abilities can = *reply;
    helper_stop(&helper);
    process_close(&self);
    close(file);
    close(stray);
    unlink(path);
    rmdir(folder);
    free(path);
    free(reply);
    assert_int_equal(can.uid, uid);
    assert_true(can.reads_handed_file);
    assert_false(can.has_capabilities || can.has_environment || can.has_stray_file || can.creates_file);
    return can;
}

static void reading_cell_only_reads(void **state)
{
    (void)state;
    for (uid_t uid = 0; uid <= NOBODY; uid += NOBODY) {
        struct abilities can = abilities_in("read", uid);
        assert_false(can.makes_socket || can.traces_fork || can.traces_exec);
    }
}

static void shadow_cell_traces_a_fork(void **state)
{
    (void)state;
    for (uid_t uid = 0; uid <= NOBODY; uid += NOBODY) {
        struct abilities can = abilities_in("shadow", uid);
        assert_true(can.traces_fork);
        assert_false(can.makes_socket || can.traces_exec);
    }
}

static void executing_cell_runs_programs_apart(void **state)
{
    (void)state;
    for (uid_t uid = 0; uid <= NOBODY; uid += NOBODY) {
        struct abilities can = abilities_in("execute", uid);
        assert_true(can.traces_fork && can.traces_exec && can.creates_scratch);
        assert_int_equal(can.pid, 1);
    }
}

static void collect_takes_a_message_byte_by_byte(void **state)
{
    static const char message[] = "\3\0\0\0\0\0\0\0abc";
    struct helper_inbox inbox = {0};
    size_t bytes = 0;
    int pair[2];

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    for (size_t i = 0; i < sizeof message - 1; i++) {
        assert_null(helper_collect(pair[0], &inbox, 3, &bytes));
        assert_int_equal(errno, EAGAIN);
        assert_int_equal(write(pair[1], &message[i], 1), 1);
    }
    char *text = helper_collect(pair[0], &inbox, 3, &bytes);
    assert_string_equal(text, "abc");
    free(text);
    assert_int_equal(helper_send(pair[1], "abcd", 4, -1, 0), 0);
    assert_null(helper_collect(pair[0], &inbox, 3, &bytes));
    assert_int_equal(errno, EMSGSIZE);
    close(pair[0]);
    close(pair[1]);
}

int main(int argc, char **argv)
{
    static const struct helper_task tasks[] = {{"read", CELL_READ, report_abilities},
                                               {"shadow", CELL_SHADOW, report_abilities},
                                               {"execute", CELL_EXECUTE, report_abilities}};
    const struct CMUnitTest tests[] = {cmocka_unit_test(reading_cell_only_reads),
                                       cmocka_unit_test(shadow_cell_traces_a_fork),
                                       cmocka_unit_test(executing_cell_runs_programs_apart),
                                       cmocka_unit_test(collect_takes_a_message_byte_by_byte)};

    helper_main(argc, argv, tasks, COUNT_OF(tasks));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
