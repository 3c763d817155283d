#include "input/selection.h"

#include <fnmatch.h>

static bool add_pattern(struct filter *filter, const char *pattern)
{
    enum function_id exact = function_find(pattern);
    bool found = exact != FN_NONE;

    filter->functions[exact] |= found;
    for (unsigned id = 1; id < FN_LIMIT; id++) {
        const char *name = function_table[id].name;
        if (name && (!fnmatch(pattern, name, FNM_CASEFOLD) || !fnmatch(pattern, name + 4, FNM_CASEFOLD)))
            filter->functions[id] = found = true;
    }
    return found;
}

char *selection_add_functions(struct filter *filter, const char *list)
{
    char *copy = alloc_string(list), *rest, *error = NULL;
    char *name = strtok_r(copy, ", \t", &rest);

    if (!name)
        error = alloc_string("the list of functions is empty; give names such as Send,Recv");
    for (; name && !error; name = strtok_r(NULL, ", \t", &rest))
        if (!add_pattern(filter, name))
            error = alloc_printf("no traced MPI function is called '%s'; give names such as Send,Recv or "
                                 "patterns such as 'Wait*'",
                                 name);
    filter->by_function = true;
    free(copy);
    return error;
}
