/* The frames of top, as another host sends them. */
#include <stdint.h>

#include "top/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *part = json_loadb((const char *)data, size, 0, NULL), *frame = top_frame_new(1);
    struct top_table table = {0};

    top_frame_join(frame, part);
    top_frame_join(frame, part);
    top_frame_sort(frame, &top_orders[size % 5], size % 2);
    top_table_fill(&table, frame, 5);
    top_table_free(&table);
    json_decref(frame);
    json_decref(part);
    return 0;
}
