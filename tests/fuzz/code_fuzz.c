/* Any bytes as machine code, and as a helper's plan. */
#include <assert.h>

#include "extras/code.h"
#include "extras/plan.h"
#include "target/probe_site.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct code_exits exits;
    struct plan plan;

    if (!size)
        return 0;
    assert(probe_site_find(data, size, data[0] & SITE_ALL_VALUES, 0).offset < size);
    struct probe_site apart = probe_site_apart(data, size, 0, 0);
    assert(!apart.probeable ||
           (apart.offset < size && apart.offset != probe_site_find(data, size, 0, 0).offset));
    code_find_exits(&exits, data, size);
    for (size_t i = 0; i < exits.rets.count; i++)
        assert(exits.rets.at[i] < size);
    VEC_FREE(exits.rets);
    assert(code_find_landing(data, size, size / 2) < (int)(size - size / 2));
    assert(code_find_lock_wait(data, size, 0, size / 2) < size);
    plan_unpack(&plan, data, size);
    plan_free(&plan);
    return 0;
}
