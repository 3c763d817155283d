/* Any text as a process's list of mappings, as a list of ranks, as a number, and as a name to be shown. */
#include <assert.h>
#include <string.h>

#include "base/escape.h"
#include "base/rank_set.h"
#include "base/units.h"
#include "target/maps.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memcpy(alloc_zeroed(size + 1, 1), data, size), shown[64];
    struct rank_set ranks = {0};
    struct maps maps;
    int64_t value;

    assert(!units_parse_bytes(text, &value) || value >= 0);
    assert(!units_parse_duration(text, &value) || value >= 0);
    assert(!units_parse_integer(text, -5, 5, &value) || (value >= -5 && value <= 5));
    if (rank_set_parse(&ranks, text))
        free(rank_set_format(&ranks));
    rank_set_free(&ranks);
    assert(!strpbrk(escape_terminal(text, shown, sizeof shown), "\033\a\r\n"));
    maps_parse(&maps, text);
    VEC_EACH (mapping, maps.list)
        maps_names_mpi(mapping_name(mapping));
    maps_free(&maps);
    free(text);
    return 0;
}
