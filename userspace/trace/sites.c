#include "trace/sites.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"

#define MOST_SITES (1 << 20) /* of one job: generated code could bring new ones for ever */
#define MOST_MODULES 1024
#define MOST_FRAMES 6
#define REREAD_NS (20 * NS_PER_MS)

struct module {
    int fd; /* until the symbolizer has it */
    uint32_t index;
};

static struct module *module_of(struct sites *sites, const struct mapping *mapping)
{
    uint64_t key = map_mix(mapping->device, mapping->inode);
    struct module *module = map_get_pointer(&sites->modules->by_file, key);
    int fd =
        module || sites->modules->by_file.count >= MOST_MODULES ? -1 : maps_open(sites->process, mapping);

    if (fd >= 0) {
        module = alloc_copy(&(struct module){.fd = fd}, sizeof *module);
        map_put_pointer(&sites->modules->by_file, key, module);
    }
    return module;
}

/* A preloaded profiler stands between the program and MPI just as a binding does. */
static bool is_binding(struct sites *sites, const struct mapping *mapping)
{
    const char *preload = process_getenv(sites->process, "LD_PRELOAD"), *name = mapping_name(mapping);

    return maps_names_binding(name) || (preload && strstr(preload, name) && strstr(name, ".so")) ||
           (sites->own_binding.start < mapping->end && mapping->start < sites->own_binding.end);
}

void sites_refresh(struct sites *sites)
{
    struct maps maps;
    size_t bindings = 0;

    sites->read_ns = clock_now_ns();
    if (maps_read(&maps, sites->process)) {
        maps_free(&maps);
        return;
    }
    maps_free(&sites->maps);
    for (size_t i = 0; i < maps.list.count; i++) {
        struct mapping *mapping = &maps.list.at[i];
        if (!mapping->executable) {
            free(mapping->path);
            continue;
        }
        *VEC_PUSH(sites->maps.list) = *mapping;
        module_of(sites, mapping);
        if (bindings < MAX_BINDINGS && is_binding(sites, mapping))
            sites->bindings[bindings++] = (struct range){mapping->start, mapping->end};
    }
    VEC_FREE(maps.list);
}

uint32_t sites_find(struct sites *sites, uint64_t address)
{
    struct job *job = sites->modules->job;
    uint32_t site = map_get(&sites->by_address, address);

    if (site || job->sites.count >= MOST_SITES)
        return site;
    if (!maps_find(&sites->maps, address) && clock_now_ns() - sites->read_ns > REREAD_NS)
        sites_refresh(sites);
    const struct mapping *mapping = maps_find(&sites->maps, address);
    struct module *module = mapping ? module_of(sites, mapping) : NULL;
    if (module && module->fd >= 0) {
        module->index = symbolizer_add_module(sites->modules->symbolizer, module->fd, mapping->path);
        io_close(&module->fd);
    }
    site = module ? job_intern_site(job, module->index, address - mapping->start + mapping->offset)
                  : job_intern_site(job, 0, address);
    if (module)
        map_put(&sites->by_address, address, site);
    return site;
}

static bool in_binding(const struct sites *sites, uint64_t address)
{
    for (size_t i = 0; i < MAX_BINDINGS; i++)
        if (address >= sites->bindings[i].start && address < sites->bindings[i].end)
            return true;
    return false;
}

static bool stack_word(const struct record_stack *stack, uint64_t address, uint64_t *word)
{
    if (address - stack->rsp > STACK_BYTES - sizeof *word)
        return false;
    memcpy(word, stack->bytes + (address - stack->rsp), sizeof *word);
    return true;
}

uint32_t sites_of_call(struct sites *sites, uint64_t return_address, const struct record_stack *stack)
{
    uint32_t site = sites_find(sites, return_address - 1);
    uint64_t rsp = stack ? stack->rsp : 0, rbp = stack ? stack->rbp : 0;
    struct frame_rule rule;

    for (int frames = 0; stack && frames < MOST_FRAMES && in_binding(sites, return_address); frames++) {
        const struct job_site *place = &sites->modules->job->sites.at[site];
        if (!symbolizer_frame_rule(sites->modules->symbolizer, place->module, place->offset, &rule))
            break;
        rsp = (rule.from_rbp ? rbp : rsp) + rule.offset;
        if (!stack_word(stack, rsp - 8, &return_address) || !maps_find(&sites->maps, return_address) ||
            (rule.rbp_offset && !stack_word(stack, rsp + rule.rbp_offset, &rbp)))
            break;
        site = sites_find(sites, return_address - 1);
    }
    return site;
}

void sites_free(struct sites *sites)
{
    maps_free(&sites->maps);
    map_free(&sites->by_address);
}

void modules_free(struct modules *modules)
{
    MAP_EACH (entry, &modules->by_file) {
        struct module *module = (struct module *)(uintptr_t)entry->value;
        io_close(&module->fd);
        free(module);
    }
    map_free(&modules->by_file);
}
