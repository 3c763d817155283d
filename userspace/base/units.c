#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"

struct unit {
    const char *name;
    double scale;
};

static const char *skip_blanks(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

bool units_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value)
{
    char *end;

    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (errno || end == text || *skip_blanks(end) || parsed < least || parsed > most)
        return false;
    *value = parsed;
    return true;
}

static bool parse_scaled(const char *text, const struct unit *units, size_t count, int64_t *value)
{
    char *end;
    double number = strtod(text, &end);
    const char *suffix = skip_blanks(end);
    size_t length = strcspn(suffix, " \t\r\n");

    if (end == text || *skip_blanks(suffix + length))
        return false;
    for (size_t i = 0; i < count; i++) {
        double scaled = number * units[i].scale;
        if (strlen(units[i].name) == length && !strncasecmp(suffix, units[i].name, length) && scaled >= 0 &&
            scaled < 4e18) {
            *value = (int64_t)(scaled + 0.49);
            return true;
        }
    }
    return false;
}

bool units_parse_bytes(const char *text, int64_t *bytes)
{
    static const struct unit units[] = {
        {"", 1},         {"b", 1},       {"k", 0x1p10},   {"kb", 0x1p10},  {"kib", 0x1p10},
        {"m", 0x1p20},   {"mb", 0x1p20}, {"mib", 0x1p20}, {"g", 0x1p30},   {"gb", 0x1p30},
        {"gib", 0x1p30}, {"t", 0x1p40},  {"tb", 0x1p40},  {"tib", 0x1p40},
    };

    return parse_scaled(text, units, COUNT_OF(units), bytes);
}

bool units_parse_duration(const char *text, int64_t *ns)
{
    static const struct unit units[] = {{"", 1e9},  {"ns", 1},   {"us", 1e3},   {"ms", 1e6},
                                        {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}};

    return parse_scaled(text, units, COUNT_OF(units), ns);
}

/* Three significant digits in the largest unit that the value reaches. */
static struct units_text format_scaled(double value, const struct unit *units, size_t count)
{
    struct units_text out;
    size_t i = 0;

    while (i + 1 < count && value >= units[i + 1].scale)
        i++;
    value /= units[i].scale;
    int decimals = i == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, value, units[i].name);
    return out;
}

struct units_text units_bytes(double bytes)
{
    static const struct unit units[] = {
        {"B", 1}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};

    return format_scaled(bytes, units, COUNT_OF(units));
}

struct units_text units_duration(double ns)
{
    static const struct unit units[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}};

    return format_scaled(ns, units, COUNT_OF(units));
}

struct units_text units_count(uint64_t count)
{
    struct units_text out = {{0}};
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%llu", (unsigned long long)count);

    for (int i = 0, used = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            out.text[used++] = ',';
        out.text[used++] = digits[i];
    }
    return out;
}
