#include "base/escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* C1 controls, line separators, and the marks that reorder text on screen. */
static bool is_control(uint32_t c)
{
    return c < 0xa0 || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

size_t escape_printable_length(const char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *s = (const unsigned char *)text;

    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;
    if (s[0] < 0xc0 || s[0] > 0xf4)
        return 0;
    size_t length = s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : 2;
    uint32_t c = s[0] & (0x7f >> length);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        c = c << 6 | (s[i] & 0x3f);
    }
    bool valid = c >= smallest[length] && c <= 0x10ffff && (c < 0xd800 || c > 0xdfff);
    return valid && !is_control(c) ? length : 0;
}

static const char *escape(const char *text, char *out, size_t size, bool blanks)
{
    size_t used = 0;

    while (*text) {
        size_t length = blanks && *text == ' ' ? 0 : escape_printable_length(text);
        if (used + (length ? length : 4) >= size)
            break;
        if (length) {
            memcpy(out + used, text, length);
            used += length;
            text += length;
        } else {
            used += (size_t)snprintf(out + used, 5, "\\x%02x", (unsigned char)*text++);
        }
    }
    out[used] = '\0';
    return out;
}

const char *escape_terminal(const char *text, char *out, size_t size)
{
    return escape(text, out, size, false);
}

const char *escape_word(const char *text, char *out, size_t size)
{
    return escape(text, out, size, true);
}
