#include "extras/plan.h"

#include <fnmatch.h>
#include <string.h>

#include "bpf/extras.h"

/* People leave out namespaces and modules, and the underscore that Fortran compilers add. */
bool plan_matches(const char *pattern, const char *name)
{
    size_t length = strlen(pattern);
    int nesting = 0;

    for (const char *at = name; *at; at++) {
        bool starts_part = at == name || (!nesting && at - name >= 2 && at[-1] == ':' && at[-2] == ':');

        if (starts_part && !fnmatch(pattern, at, 0))
            return true;
        if (starts_part && !strncmp(pattern, at, length) && (!at[length] || !strcmp(at + length, "_")))
            return true;
        nesting += (*at == '<') - (*at == '>');
    }
    return false;
}

void *plan_pack(const struct plan *plan, size_t *bytes)
{
    const uint64_t counts[] = {plan->functions.count, plan->points.count};
    size_t function_bytes = counts[0] * sizeof *plan->functions.at;

    *bytes = sizeof counts + function_bytes + counts[1] * sizeof *plan->points.at;
    char *message = alloc_zeroed(*bytes, 1), *at = mempcpy(message, counts, sizeof counts);
    if (counts[0])
        memcpy(at, plan->functions.at, function_bytes);
    if (counts[1])
        memcpy(at + function_bytes, plan->points.at, counts[1] * sizeof *plan->points.at);
    return message;
}

static bool is_valid(const struct plan_point *point, size_t functions)
{
    uint32_t roles = point->roles;

    if (roles & (EXTRAS_AWAITED | EXTRAS_FREE))
        return !(roles & (roles - 1));
    return roles && !(roles & ~(EXTRAS_ZONE | EXTRAS_FRAME | EXTRAS_RET)) && point->function < functions;
}

bool plan_unpack(struct plan *plan, const void *message, size_t bytes)
{
    uint64_t counts[2];

    *plan = (struct plan){0};
    if (bytes < sizeof counts)
        return false;
    memcpy(counts, message, sizeof counts);
    if (counts[0] > PLAN_MAX_FUNCTIONS + 1 || counts[1] > PLAN_MAX_POINTS ||
        bytes != sizeof counts + counts[0] * sizeof *plan->functions.at + counts[1] * sizeof *plan->points.at)
        return false;
    const char *at = (const char *)message + sizeof counts;
    for (size_t i = 0; i < counts[0]; i++, at += sizeof *plan->functions.at) {
        struct plan_function *function = memcpy(VEC_PUSH(plan->functions), at, sizeof *function);

        function->name[PLAN_NAME_BYTES - 1] = '\0';
    }
    for (size_t i = 0; i < counts[1]; i++, at += sizeof *plan->points.at) {
        if (!is_valid(memcpy(VEC_PUSH(plan->points), at, sizeof *plan->points.at), counts[0])) {
            plan_free(plan);
            return false;
        }
    }
    return true;
}

void plan_free(struct plan *plan)
{
    VEC_FREE(plan->functions);
    VEC_FREE(plan->points);
}
