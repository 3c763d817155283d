/* Messages for people. All go to standard error, one line each, with control characters made visible. */
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warn(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);
/* Prints only after log_set_verbose(true). */
void log_debug(const char *format, ...) PRINTF_LIKE(1);
void log_set_verbose(bool on);
bool log_is_verbose(void);
