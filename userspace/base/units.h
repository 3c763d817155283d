/* Numbers as people type and read them. Parsers return false unless the whole text is a valid value. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool units_parse_integer(const char *text, int64_t least, int64_t most, int64_t *value);
/* "4096", "64k", "1.5G", "16MiB": powers of 1024. */
bool units_parse_bytes(const char *text, int64_t *bytes);
/* Seconds, or a number with ns, us, ms, s, m or h. */
bool units_parse_duration(const char *text, int64_t *ns);

struct units_text {
    char text[32];
};

/* For use inside one call: printf("%s", units_bytes(n).text). */
struct units_text units_bytes(double bytes);
struct units_text units_duration(double ns);
/* With thousands separators. */
struct units_text units_count(uint64_t count);
