#include "symbols/demangle.h"

#include <libiberty/demangle.h>
#include <string.h>

#include "base/alloc.h"

char *demangle(const char *symbol)
{
    /* A version, and the marks of a whole function that the compiler has specialized. */
    static const char *const suffixes[] = {"@", ".constprop.", ".isra.", ".lto_priv.", ".llvm."};
    char *bare = alloc_string(symbol), *cut;

    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if ((cut = strstr(bare, suffixes[i])) && cut != bare)
            *cut = '\0';
    char *name = cplus_demangle(bare, DMGL_AUTO | DMGL_ANSI);
    if (!name && !strncmp(bare, "__", 2) && (cut = strstr(bare + 2, "_MOD_")))
        name = alloc_printf("%.*s::%s", (int)(cut - bare - 2), bare + 2, cut + strlen("_MOD_"));
    if (!name)
        return bare;
    free(bare);
    return name;
}
