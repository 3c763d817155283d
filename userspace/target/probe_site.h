/*
 * Where in a function its entry and return probes sit. The kernel emulates a few instructions and
 * single-steps the rest, at eight times the cost, so a probe moves past the first instructions when that
 * provably changes nothing. Decodes users' code: for helpers only.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* In the order of the kernel's struct pt_regs, so that each is an index into its 64-bit words. */
enum site_register {
    SITE_R15,
    SITE_R14,
    SITE_R13,
    SITE_R12,
    SITE_RBP,
    SITE_RBX,
    SITE_R11,
    SITE_R10,
    SITE_R9,
    SITE_R8,
    SITE_RAX,
    SITE_RCX,
    SITE_RDX,
    SITE_RSI,
    SITE_RDI,
    SITE_REGISTERS,
    SITE_LOST = 0xff
};

/* The values that are followed: the six arguments that come in registers, then the caller's rbp. */
#define SITE_CALLER_RBP 6
#define SITE_VALUES 7
#define SITE_ALL_VALUES 0x7f

struct probe_site {
    uint32_t offset;             /* from the function's start */
    uint8_t pushed;              /* words by which rsp has sunk there; never any for a return probe */
    uint8_t holder[SITE_VALUES]; /* enum site_register; a value that is not needed may be SITE_LOST */
    uint8_t narrow;              /* bit n: of value n only the low 32 bits are left */
    bool emulated;
    bool probeable; /* false: attach nothing, since the kernel would refuse the instruction or misread it */
    bool repeats;   /* a loop leads back to the very first byte: no place runs exactly once a call */
};

/*
 * code is the whole function. Bit n of needed: value n must be in some register at the site; of wide: with
 * all its 64 bits. Where no later place is proven safe, the site is the function's start.
 */
struct probe_site probe_site_find(const uint8_t *code, size_t size, unsigned needed, unsigned wide);
/*
 * Another place than probe_site_find's, for a process that must have no return probe. The kernel runs all
 * probes of one place for whichever process hits it, so there it would get those of every other traced job.
 */
struct probe_site probe_site_apart(const uint8_t *code, size_t size, unsigned needed, unsigned wide);
/* If the function is only a jump to another, the distance to that one; else 0. */
int64_t probe_site_forward(const uint8_t *code, size_t size);
