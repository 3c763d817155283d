/* Any bytes as an ELF file to be searched for zones, locks and allocators. */
#include <assert.h>

#include "extras/planner.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct wishes wishes = {.zones = 1,
                                         .frames = 2,
                                         .locks = true,
                                         .allocs = true,
                                         .pattern_count = 2,
                                         .patterns = {"*", "step"}};
    char *copy = alloc_copy(data, size);
    struct plan plan;

    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(copy, size);
    planner_make(&plan, elf, &wishes);
    for (size_t i = 0; i < plan.points.count; i++)
        assert(plan.points.at[i].offset < size);
    plan_free(&plan);
    elf_end(elf);
    free(copy);
    return 0;
}
