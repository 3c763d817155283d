/* Hostfiles and lists of hosts. No name that comes out may mean anything to ssh or to a shell. */
#include <assert.h>
#include <string.h>

#include "remote/hosts.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct hosts hosts = {0};
    char *list = alloc_printf("%.*s", (int)size, size ? (const char *)data : "");

    free(hosts_add_file(&hosts, (const char *)data, size));
    free(hosts_add_list(&hosts, list));
    VEC_EACH (name, hosts.names)
        assert(**name && **name != '-' && *hosts_machine(*name) != '-' &&
               !strpbrk(*name, " \n\t'\"`$;&|<>()\\*"));
    hosts_free(&hosts);
    free(list);
    return 0;
}
