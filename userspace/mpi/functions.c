#include "mpi/functions.h"

#include <strings.h>

const struct function function_table[FN_LIMIT] = {
    [FN_NONE] = {"MPI_unknown", CLASS_NONE, 0, ""},
#define FUNCTION(id, name, class, flags, arguments) [id] = {"MPI_" #name, CLASS_##class, flags, arguments},
#include "mpi/functions.def"
#undef FUNCTION
};

enum function_id function_find(const char *name)
{
    if (!strncasecmp(name, "MPI_", 4))
        name += 4;
    size_t length = strlen(name);
    if (length > 2 && !strcasecmp(name + length - 2, "_c"))
        length -= 2;
    for (unsigned id = 1; id < FN_LIMIT; id++) {
        const char *known = function_table[id].name;
        if (known && !strncasecmp(known + 4, name, length) && !known[4 + length])
            return (enum function_id)id;
    }
    return FN_NONE;
}
