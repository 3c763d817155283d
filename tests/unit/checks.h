/* Shared by cmocka programs. Include it after cmocka.h. */
#pragma once

#include <string.h>

#include "event/event.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_has(text, part)                                                                               \
    do {                                                                                                     \
        const char *whole = (text);                                                                          \
        if (!whole || !strstr(whole, (part)))                                                                \
            fail_msg("\"%s\" lacks \"%s\"", whole ? whole : "(none)", (part));                               \
    } while (0)

/* In pieces, since an event has padding after name. */
static inline int same_event(const struct mpitrace_event *a, const struct mpitrace_event *b)
{
    const size_t head = offsetof(struct mpitrace_event, name) + sizeof a->name;

    return !memcmp(a, b, head) && !memcmp(&a->send, &b->send, sizeof a->send) &&
           !memcmp(&a->recv, &b->recv, sizeof a->recv) && a->value == b->value;
}
