#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/io.h"
#include "remote/inbox.h"

/* The names with blanks between, or the error. */
static void expect(struct hosts *hosts, char *error, const char *expected, bool is_error)
{
    struct bytes text = {0};

    VEC_EACH (name, hosts->names) {
        bytes_add(&text, " ", text.end > 0);
        bytes_add(&text, *name, strlen(*name));
    }
    bytes_add(&text, "", 1);
    if (!is_error)
        assert_string_equal(error ?: text.at, expected);
    else if (!error || !strstr(error, expected))
        fail_msg("got '%s', and no error with '%s'", error ?: text.at, expected);
    bytes_free(&text);
    hosts_free(hosts);
    free(error);
}

static void check_list(const char *list, const char *expected, bool is_error)
{
    struct hosts hosts = {0};

    expect(&hosts, hosts_add_list(&hosts, list), expected, is_error);
}

static void check_file(const char *text, const char *expected, bool is_error)
{
    struct hosts hosts = {0};

    expect(&hosts, hosts_add_file(&hosts, text, strlen(text)), expected, is_error);
}

static void reads_lists(void **state)
{
    (void)state;
    check_list("a,b,node[08-10]", "a b node08 node09 node10", false);
    check_list("n[9-10,3].ib,r[1-2]c[1-2]", "n9.ib n10.ib n3.ib r1c1 r1c2 r2c1 r2c2", false);
    check_list(" a:4, b:*\nA,a,,", "a b", false);
    check_list("root@a,10.1.2.3:2,fe80::1", "root@a 10.1.2.3 fe80::1", false);
}

static void refuses_what_is_no_host(void **state)
{
    static const char *const names[] = {"-v", "a@-v", "-l@a", "a;b", "$(a)", "a'",
                                        "a@", "@a",   "4",    "a]",  "a:b",  "\xc3\xa4"};
    static const char *const ranges[] = {"n[",    "n[1",  "n[]",     "n[2-1]",        "n[1-]",
                                         "n[1,]", "n[a]", "n[1[2]]", "n[12345678901]"};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        check_list(names[i], "is not a host name", true);
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        check_list(ranges[i], "is not a range", true);
    check_list("n[1-999999999]", "more than 65536 hosts", true);
}

static void reads_hostfiles(void **state)
{
    struct hosts hosts = {0};

    (void)state;
    check_file("# ours\n\n  a slots=4 max_slots=8 # big\nb\tslots = 2\nme@c cpu=2\n", "a b me@c", false);
    check_file("a:4\nb : 2 binding=user:0,1\nc:1 ifhn=c-ib user=me\n", "a b me@c", false);
    check_file("a\na\nb\nb", "a b", false);
    check_file("\xef\xbb\xbf"
               "a slots=2\r\nb\r\n",
               "a b", false);
    check_file("a\rb\r", "a b", false);
    check_file("rank 0=a slot=0:1\nrank 1 = b slot=1\n", "a b", false);
    check_file("a 4 all.q@a UNDEFINED\n", "a", false);
    check_file("n[1-3] slots=2\n^n2\n", "n1 n3", false);
    check_file("a\nour hosts\n", "line 2: 'hosts' is not a setting", true);
    check_file("a,4\n", "line 1: '4' is not a host name", true);
    check_file("a user=-v\n", "is not a host name", true);
    check_file("# none\n", "names no host", true);
    expect(&hosts,
           hosts_add_file(&hosts,
                          "\xff\xfe"
                          "a\0",
                          4),
           "UTF-16", true);
}

static void a_range_gives_what_its_names_would(void **state)
{
    (void)state;
    srandom(1);
    for (int round = 0; round < 500; round++) {
        int width = (int)(random() % 4), first = (int)(random() % 120), last = first + (int)(random() % 20);
        char *range = alloc_printf("n[%0*d-%0*d]x", width, first, width, last), names[512] = "";
        for (int number = first; number <= last; number++)
            sprintf(names + strlen(names), "%sn%0*dx", *names ? " " : "", width, number);
        check_list(range, names, false);
        free(range);
    }
}

static void any_bytes_pass_whole_among_noise_and_in_any_pieces(void **state)
{
    static char data[3 * WIRE_PIECE_BYTES];

    (void)state;
    srandom(2);
    for (int round = 0; round < 200; round++) {
        struct bytes sent = {0}, in = {0}, got = {0};
        struct wire_message message;
        size_t size = (size_t)random() % (round % 10 ? 100 : sizeof data), count = 0;
        for (size_t i = 0; i < size; i++)
            data[i] = (char)(round % 20 ? random() % 256 : '\n');
        bytes_add(&sent, "Welcome\nto", 10);
        wire_put(&sent, WIRE_DATA, data, size);
        bytes_add(&got, "", 0);
        for (size_t at = 0, piece; at < sent.end; at += piece) {
            piece = 1 + (size_t)random() % (size + 1);
            bytes_add(&in, sent.at + at, piece = MIN(piece, sent.end - at));
            for (; wire_take(&in, &message); count++) {
                assert_int_equal(message.kind, count ? WIRE_DATA : WIRE_NOISE);
                bytes_add(&got, message.data, count ? message.bytes : 0);
            }
        }
        assert_true(count > 1);
        assert_int_equal(got.end, size);
        assert_memory_equal(got.at, data, size);
        bytes_free(&sent);
        bytes_free(&in);
        bytes_free(&got);
    }
}

static void tell(struct inbox *inbox, enum wire_kind kind, const char *text)
{
    inbox_receive(inbox, inbox->fleet->links, &(struct wire_message){kind, (char *)text, strlen(text)});
}

static void send_file(struct inbox *inbox, const char *head, const char *text)
{
    tell(inbox, WIRE_FILE, head);
    tell(inbox, WIRE_DATA, text);
    tell(inbox, WIRE_DATA, "");
}

static void gathers_only_whole_files_into_its_folder(void **state)
{
    char top[] = "/tmp/remote_test.XXXXXX";
    struct link link = {.host = "a", .state = LINK_WORKING};
    struct fleet fleet = {.options = &(struct remote_options){.gather = true}, .links = &link, .count = 1};
    struct inbox inbox = {.fleet = &fleet, .path = "out", .prefix = "p"};

    (void)state;
    assert_int_equal(chdir(mkdtemp(top)), 0);
    assert_true(inbox_open(&inbox));
    tell(&inbox, WIRE_BEGUN, "key");
    tell(&inbox, WIRE_DIGEST, "0 0 key");
    send_file(&inbox, "3 0 p_0.log", "abc");
    assert_false(inbox.failed || link.failed);
    send_file(&inbox, "3 0 ../p_1.log", "abc");
    send_file(&inbox, "3 0 notes.txt", "abc");
    send_file(&inbox, "9 0 p_0.log", "short");
    send_file(&inbox, "1 0 p_2.log", "long");
    assert_true(inbox.failed && link.failed);
    tell(&inbox, WIRE_FILE, "9 0 p_3.log");
    assert_null(inbox_take_ended(&inbox, 0));
    link.state = LINK_GONE;
    struct inbox_job *job = inbox_take_ended(&inbox, 0);
    assert_int_equal(job->gathered, 1);
    inbox_job_free(job);
    inbox_close(&inbox);

    char *text = io_read_file(AT_FDCWD, "out/p_0.log", 99, NULL);
    assert_string_equal(text, "abc");
    free(text);
    /* Only empty folders can be removed. */
    assert_false(unlink("out/p_0.log") || rmdir("out") || chdir("/") || rmdir(top));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(reads_lists),
                                       cmocka_unit_test(refuses_what_is_no_host),
                                       cmocka_unit_test(reads_hostfiles),
                                       cmocka_unit_test(a_range_gives_what_its_names_would),
                                       cmocka_unit_test(any_bytes_pass_whole_among_noise_and_in_any_pieces),
                                       cmocka_unit_test(gathers_only_whole_files_into_its_folder)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
