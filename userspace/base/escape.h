/* Keeps text that users chose (process, host, thread, communicator and symbol names) from acting as code. */
#pragma once

#include <stddef.h>

/* Length of the valid, printable UTF-8 character at text, or 0. */
size_t escape_printable_length(const char *text);

/* Each copies text into out, cut to fit, and returns out. Other bytes than printable UTF-8 become \xNN. */
const char *escape_terminal(const char *text, char *out, size_t size);
/* For files that are split on white space: blanks become \x20 too. */
const char *escape_word(const char *text, char *out, size_t size);
