/* JSON values. What is unknown is null. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "analysis/results.h"

/* Bytes that are no UTF-8 become \xNN. */
json_t *value_text(const char *text);
json_t *value_seconds(sum_ns ns, bool known);
json_t *value_count(uint64_t count);
/* null if it is negative. */
json_t *value_real(double value);
/* Takes over the values. After each key comes a json_t *, and after the last NULL. */
json_t *value_object(const char *key, ...) __attribute__((sentinel));
/* Adds "symbol", "file", "line", "module" and "offset" to object, and returns it. */
json_t *value_add_site(json_t *object, const struct job *job, uint32_t site);
/* Prints and frees it. */
void value_print(FILE *out, json_t *value);
