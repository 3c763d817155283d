#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <sys/mman.h>

#include "target/instruction.h"
#include "target/probe_site.h"

#define ENDBR "\xf3\x0f\x1e\xfa"
#define LOAD_RAX "\x48\x8b\x05\x00\x10\x00\x00" /* mov 0x1000(%rip),%rax */
#define LOAD_EDI "\x8b\x3d\x00\x10\x00\x00"
#define PUSH_POP_RET "\x53\x5b\xc3"
#define FIND(code, needed, wide) probe_site_find((const uint8_t *)(code), sizeof(code) - 1, needed, wide)
#define OFFSET(code) FIND(code, SITE_ALL_VALUES, SITE_ALL_VALUES).offset

static void moves_to_the_first_emulated_instruction(void **state)
{
    (void)state;
    assert_true(FIND(PUSH_POP_RET, 0, 0).emulated);
    assert_int_equal(OFFSET(PUSH_POP_RET), 0);
    assert_int_equal(OFFSET(ENDBR PUSH_POP_RET), 4);
    assert_int_equal(OFFSET(ENDBR LOAD_RAX "\x41\x54\x41\x5c\xc3"), 11);
    assert_int_equal(OFFSET("\x85\xff\x74\x01\xc3\xc3"), 2);                  /* test; je */
    assert_int_equal(OFFSET(ENDBR "\xe9\x00\x10\x00\x00\x06"), 4);            /* a stub, then junk */
    assert_int_equal(OFFSET("\x48\x8d\x05\0\0\0\0\x8b\x00" PUSH_POP_RET), 9); /* lea; a load through it */
}

#define APART(code)                                                                                          \
    probe_site_apart((const uint8_t *)(code), sizeof(code) - 1, SITE_ALL_VALUES, SITE_ALL_VALUES)

static void finds_a_second_place_without_return_probes(void **state)
{
    (void)state;
    struct probe_site site = APART(ENDBR "\x53\x55\x5d\x5b\xc3"); /* two pushes */
    assert_true(site.probeable && site.emulated);
    assert_int_equal(site.offset, 5);
    assert_int_equal(site.pushed, 1);

    site = APART("\x48\x83\xec\x18\x48\x83\xc4\x18\xc3"); /* sub $24,%rsp; add */
    assert_int_equal(site.offset, 4);
    assert_int_equal(site.pushed, 3);

    site = APART("\x55\x48\x89\xe5\x53\x5b\x5d\xc3"); /* past mov %rsp,%rbp, the caller's rbp is gone */
    assert_int_equal(site.offset, 1);
    assert_false(APART("\x53\x85\xff\x75\xfc\x5b\xc3").probeable); /* a loop to the second instruction */
    assert_false(APART("\xe9\x00\x10\x00\x00").probeable);
    assert_int_equal(probe_site_forward((const uint8_t *)"\xe9\x00\x10\x00\x00", 5), 0x1005);
}

static void follows_arguments_between_registers(void **state)
{
    (void)state;
    struct probe_site site = FIND("\x48\x89\xf8" LOAD_EDI PUSH_POP_RET, SITE_ALL_VALUES, SITE_ALL_VALUES);
    assert_int_equal(site.offset, 9);
    assert_int_equal(site.holder[0], SITE_RAX);
    assert_int_equal(site.holder[1], SITE_RSI);
    assert_int_equal(site.holder[SITE_CALLER_RBP], SITE_RBP);
    assert_int_equal(site.narrow, 0);

    site = FIND("\x89\xf8" LOAD_EDI PUSH_POP_RET, SITE_ALL_VALUES, 0); /* mov %edi,%eax */
    assert_int_equal(site.offset, 8);
    assert_int_equal(site.narrow, 1);
    assert_int_equal(OFFSET("\x89\xf8" LOAD_EDI PUSH_POP_RET), 0);

    assert_int_equal(OFFSET(LOAD_EDI PUSH_POP_RET), 0);
    assert_int_equal(FIND(LOAD_EDI PUSH_POP_RET, 2, 2).holder[0], SITE_LOST);
}

static void stays_when_skipping_is_not_safe(void **state)
{
    (void)state;
    assert_int_equal(OFFSET("\x48\x83\xec\x08" PUSH_POP_RET), 0);      /* sub $8,%rsp */
    assert_int_equal(OFFSET("\x8b\x07" PUSH_POP_RET), 0);              /* a load through an argument */
    assert_int_equal(OFFSET("\x89\x3d\0\x10\0\0" PUSH_POP_RET), 0);    /* a store */
    assert_int_equal(OFFSET("\x40\xb7\x01" PUSH_POP_RET), 0);          /* mov $1,%dil */
    assert_int_equal(OFFSET(ENDBR "\xc3" PUSH_POP_RET), 0);            /* returns first */
    assert_int_equal(OFFSET(ENDBR "\x53\x5b\x75\xfc\xc3"), 0);         /* a loop to the site */
    assert_int_equal(OFFSET(ENDBR "\x85\xff\x75\xfc\xc3"), 0);         /* a loop to a skipped byte */
    assert_int_equal(OFFSET(ENDBR "\x85\xff\x74\x02\xff\xe0\xc3"), 0); /* jmp *%rax, with no frame */
    assert_int_equal(OFFSET(ENDBR "\x53\xff\xe0\xc3"), 4);             /* and with one */
    assert_int_equal(OFFSET(ENDBR PUSH_POP_RET "\x06"), 0);            /* not all can be decoded */
}

static void tells_what_cannot_be_probed(void **state)
{
    (void)state;
    assert_true(FIND("\xff\xcf\x75\xfc\xc3", 0, 0).repeats);
    assert_false(FIND("\x53\xe8\xfa\xff\xff\xff\x5b\xc3", 0, 0).repeats); /* recursion */
    assert_false(FIND("\xc5\xf9\x7e\xc0\xc3", 0, 0).probeable);           /* vmovd */
    assert_false(FIND("\xf0\xff\x07\xc3", 0, 0).probeable);               /* lock */
    assert_false(FIND("", 0, 0).probeable);
    assert_true(FIND("\xc3", 0, 0).probeable);
}

static uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return *seed >> 33;
}

static const uint8_t encodings[SITE_REGISTERS] = {15, 14, 13, 12, 5, 3, 11, 10, 9, 8, 0, 1, 2, 6, 7};

/* Moves and arithmetic between the registers that a function may change. */
static size_t random_prologue(uint8_t *code, uint64_t *seed)
{
    static const uint8_t opcodes[] = {0x89, 0x89, 0x8b, 0x63, 0x31, 0x01, 0x39, 0x87};
    size_t size = 0;

    for (unsigned count = next_random(seed) % 8; count; count--) {
        unsigned a = encodings[SITE_R11 + next_random(seed) % 9],
                 b = encodings[SITE_R11 + next_random(seed) % 9];

        code[size++] = 0x40 | (next_random(seed) & 8) | (a >> 3) << 2 | b >> 3;
        code[size++] = opcodes[next_random(seed) % sizeof opcodes];
        code[size++] = 0xc0 | (a & 7) << 3 | (b & 7);
    }
    return size;
}

/* The processor is the judge: run the skipped bytes, then return the register that should hold the argument.
 */
static void claimed_registers_hold_the_arguments(void **state)
{
    typedef uint64_t function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    uint8_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 1, in[6];
    unsigned moved = 0;

    (void)state;
    for (int round = 0; round < 2000; round++) {
        size_t size = random_prologue(code, &seed);

        code[size] = 0x53;
        struct probe_site site = probe_site_find(code, size + 1, 0, 0);
        for (int i = 0; i < 6; i++)
            in[i] = (uint64_t)next_random(&seed) << 33 ^ next_random(&seed);
        for (int i = 0; site.offset && i < 6; i++) {
            if (site.holder[i] == SITE_LOST)
                continue;
            unsigned from = encodings[site.holder[i]];
            const uint8_t give[] = {0x48 | (from >> 3) << 2, 0x89, 0xc0 | (from & 7) << 3, 0xc3};
            uint64_t mask = site.narrow >> i & 1 ? UINT32_MAX : UINT64_MAX;

            memcpy(code + site.offset, give, sizeof give);
            assert_int_equal(((function *)code)(in[0], in[1], in[2], in[3], in[4], in[5]) & mask,
                             in[i] & mask);
            moved++;
        }
    }
    assert_true(moved > 3000);
    munmap(code, 4096);
}

static void any_bytes_give_a_site_inside_them(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (int round = 0; round < 5000; round++) {
        size_t size = 1 + next_random(&seed) % 40;
        uint8_t *code = alloc_zeroed(size, 1);

        for (size_t i = 0; i < size; i++)
            code[i] = (uint8_t)next_random(&seed);
        assert_true(probe_site_find(code, size, 0, 0).offset < size);
        free(code);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(moves_to_the_first_emulated_instruction),
                                       cmocka_unit_test(finds_a_second_place_without_return_probes),
                                       cmocka_unit_test(follows_arguments_between_registers),
                                       cmocka_unit_test(stays_when_skipping_is_not_safe),
                                       cmocka_unit_test(tells_what_cannot_be_probed),
                                       cmocka_unit_test(claimed_registers_hold_the_arguments),
                                       cmocka_unit_test(any_bytes_give_a_site_inside_them)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
