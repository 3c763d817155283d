/* printf would take most of the tracer's time, so the fields are written by hand. */
#include "sink/row.h"

#include <stdio.h>

#include "base/clock.h"
#include "mpi/functions.h"
#include "sink/tally.h"

#define NEVER_ENDED_NS (999 * NS_PER_S)
#define NAME_WIDTH 25
#define MAX_WIDTH 32

size_t row_format_header(char *out, bool tabs)
{
    static const struct {
        const char *name;
        int width, tab_width;
    } columns[] = {
        {"ID", 9, 9},     {"MPI_TYPE", 25, 25}, {"TimeStamp", 11, 17}, {"Call", 9, 9},     {"Elapse", 10, 10},
        {"Comm", 8, 10},  {"Tag", 7, 7},        {"SRC", 7, 7},         {"DST", 7, 7},      {"GSRC", 7, 7},
        {"GDST", 7, 7},   {"SCount", 9, 9},     {"SBuf_B", 8, 8},      {"SLen_B", 8, 8},   {"SBW_Gbps", 7, 7},
        {"RCount", 9, 9}, {"RBuf_B", 8, 8},     {"RLen_B", 8, 8},      {"RBW_Gbps", 7, 7},
    };
    size_t used = 0;

    for (size_t i = 0; i < COUNT_OF(columns); i++)
        used += (size_t)snprintf(out + used, ROW_MAX_BYTES - used, "%*s%c",
                                 tabs ? columns[i].tab_width : columns[i].width, columns[i].name,
                                 tabs ? '\t' : ' ');
    out[used - 1] = '\n';
    return used;
}

static inline size_t digit_count(uint64_t value)
{
    static const uint64_t powers[] = {0,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                      1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19};
    /* 1233 / 4096 is log10(2). */
    size_t guess = (size_t)(64 - __builtin_clzll(value | 1)) * 1233 >> 12;

    return guess + (value >= powers[guess]);
}

/* Writes count digits that end before end, and returns their start. */
static inline char *put_digits(char *end, uint64_t value, size_t count)
{
    static const char pairs[] =
        "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
        "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
        "8081828384858687888990919293949596979899";

    for (; count >= 2; count -= 2, value /= 100)
        memcpy(end -= 2, pairs + 2 * (value % 100), 2);
    if (count)
        *--end = (char)('0' + value);
    return end;
}

/* Blanks a field for length characters, and the space after it. Returns where those characters end. */
static inline char *blank_field(char *out, size_t width, size_t length)
{
    memset(out, ' ', MAX_WIDTH);
    out += length > width ? length : width;
    *out = ' ';
    return out;
}

static inline uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

/* Each of these writes a right-aligned field and a space, and returns the place behind them. */
static char *put_number(char *out, size_t width, bool negative, uint64_t whole, size_t decimals,
                        uint64_t fraction)
{
    size_t digits = digit_count(whole);
    char *end = blank_field(out, width, negative + digits + (decimals ? decimals + 1 : 0));
    char *at = end;

    if (decimals) {
        at = put_digits(at, fraction, decimals);
        *--at = '.';
    }
    at = put_digits(at, whole, digits);
    if (negative)
        at[-1] = '-';
    return end + 1;
}

/* The eight digits of a value below 10^8, one in each byte, in the order of writing. Halves, then quarters.
 */
static inline uint64_t spread_digits(uint64_t value)
{
    uint64_t halves = value / 10000 | value % 10000 << 32;
    uint64_t hundreds = halves * 10486 >> 20 & 0x0000007f0000007f;
    uint64_t quarters = hundreds | (halves - 100 * hundreds) << 16;
    uint64_t tens = quarters * 103 >> 10 & 0x000f000f000f000f;

    return tens | (quarters - 10 * tens) << 8;
}

/* Those digits as text, with blanks for the leading zeroes ahead of the last kept ones. */
static inline uint64_t padded_digits(uint64_t value, unsigned kept)
{
    uint64_t digits = spread_digits(value);
    unsigned blank_bits = (unsigned)__builtin_ctzll(digits | 1ULL << 8 * (8 - kept)) & ~7U;

    return digits | 0x2020202020202020 | 0x1010101010101010ULL << blank_bits;
}

static inline void store(char *out, uint64_t text)
{
    memcpy(out, &text, sizeof text);
}

/* width is 7 to 9. Nearly every value takes one of the short ways. */
static inline __attribute__((always_inline)) char *put_integer(char *out, size_t width, int64_t value)
{
    uint64_t text = 0x312d202020202020; /* -1 */

    if (value < -1 || value >= (width < 8 ? 10000000 : 100000000))
        return put_number(out, width, value < 0, magnitude(value), 0, 0);
    if (value >= 0)
        text = value < 10 ? 0x3020202020202020 | (uint64_t)value << 56 : padded_digits((uint64_t)value, 1);
    out[0] = ' ';
    store(out + (width > 8), width < 8 ? text >> 8 : text);
    out[width] = ' ';
    return out + width + 1;
}

static inline char *put_seconds(char *out, size_t width, int64_t ns)
{
    uint64_t us = (magnitude(ns) + 500) / 1000;

    if (ns < 0 || us >= 100000000)
        return put_number(out, width, ns < 0 && us, us / 1000000, 6, us % 1000000);
    uint64_t text = padded_digits(us, 7);
    char *end = blank_field(out, width, 0);
    store(end - 8, (text & ~0xffffULL) | '.' << 8);
    memcpy(end - 9, &text, 2);
    return end + 1;
}

static inline char *put_text(char *out, size_t width, const char *text, size_t length)
{
    char *end = blank_field(out, width, length);

    memcpy(end - length, text, length);
    return end + 1;
}

/* The eight hexadecimal digits of a 32-bit value, as text. */
static inline uint64_t hex_digits(uint64_t value)
{
    value = (value | value << 16) & 0x0000ffff0000ffff;
    value = (value | value << 8) & 0x00ff00ff00ff00ff;
    value = __builtin_bswap64((value | value << 4) & 0x0f0f0f0f0f0f0f0f);
    uint64_t letters = (value + 0x0606060606060606) >> 4 & 0x0101010101010101;

    return value + 0x3030303030303030 + letters * ('a' - '0' - 10);
}

static char *put_handle(char *out, uint64_t handle)
{
    if (!handle)
        return put_text(out, 10, "(nil)", 5);
    size_t digits = (size_t)(67 - __builtin_clzll(handle)) / 4;
    char *end = blank_field(out, 10, 2 + digits), *at = mempcpy(end - digits - 2, "0x", 2);

    handle <<= 64 - 4 * digits;
    store(at, hex_digits(handle >> 32));
    store(at + 8, hex_digits(handle & UINT32_MAX));
    *end = ' ';
    return end + 1;
}

static char *put_gbps(char *out, double gbps)
{
    double scaled = gbps * 1000 + 0.5;
    uint64_t rounded = scaled < 1e9 ? (uint64_t)scaled : 0;
    double rest = scaled - (double)rounded;

    /* Near a tie, only the exact value tells which way it rounds. */
    if (rest < 1e-6 || rest > 1 - 1e-6)
        return out + snprintf(out, MAX_WIDTH, "%7.3f ", gbps);
    if (rounded >= 1000000)
        return put_number(out, 7, false, rounded / 1000, 3, rounded % 1000);
    uint64_t text = padded_digits(rounded, 4);
    store(out, (text >> 16 & 0xffffff) | (uint64_t)'.' << 24 | text >> 40 << 32 | (uint64_t)' ' << 56);
    return out + 8;
}

static char *put_amount(char *out, const struct mpitrace_amount *amount, int64_t elapsed_ns)
{
    static const char nothing[] = "        0        0        0   0.000 ";

    if (!(amount->count | amount->element_bytes | amount->bytes))
        return mempcpy(out, nothing, sizeof nothing - 1);
    out = put_integer(out, 9, amount->count);
    out = put_integer(out, 8, amount->element_bytes);
    out = put_integer(out, 8, amount->bytes);
    return put_gbps(out, amount->bytes > 0 ? tally_gbps((uint64_t)amount->bytes, elapsed_ns) : 0);
}

size_t row_format(char *out, const struct mpitrace_event *event, int64_t zero_ns)
{
    const char *name = function_get(event->function)->name;
    bool ended =
        !(event->flags & (MPITRACE_PENDING | MPITRACE_UNSEEN | MPITRACE_IN_PROGRESS | MPITRACE_UNTIMED));
    int64_t elapsed_ns =
        ended ? (event->kind == MPITRACE_DONE ? event->done_ns : event->exit_ns) - event->enter_ns : 0;
    char *at = event->id <= INT64_MAX ? put_integer(out, 9, (int64_t)event->id)
                                      : put_number(out, 9, false, event->id, 0, 0);

    at = put_text(at, NAME_WIDTH, name, strlen(name));
    at = put_seconds(at, 17, (int64_t)((uint64_t)event->enter_ns - (uint64_t)zero_ns));
    at = put_seconds(at, 9, event->exit_ns - event->enter_ns);
    at = put_seconds(at, 10, ended ? elapsed_ns : NEVER_ENDED_NS);
    at = put_handle(at, event->handle);
    at = put_integer(at, 7, event->tag);
    at = put_integer(at, 7, event->src);
    at = put_integer(at, 7, event->dst);
    at = put_integer(at, 7, event->gsrc);
    at = put_integer(at, 7, event->gdst);
    at = put_amount(at, &event->send, elapsed_ns);
    at = put_amount(at, &event->recv, elapsed_ns);
    *at++ = '\n';
    return (size_t)(at - out);
}
