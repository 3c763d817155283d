#include "stuck/space.h"

#include <gelf.h>
#include <string.h>
#include <unistd.h>

bool space_read(const struct space *space, uint64_t address, void *data, size_t bytes)
{
    return address <= INT64_MAX && pread(space->memory, data, bytes, (off_t)address) == (ssize_t)bytes;
}

uint64_t space_word(const struct space *space, uint64_t address)
{
    uint64_t word;

    return space_read(space, address, &word, sizeof word) ? word : 0;
}

static struct module *module_of(const struct space *space, const struct mapping *mapping)
{
    for (size_t i = 0; i < space->files->list.count; i++) {
        struct space_file *file = &space->files->list.at[i];
        if (file->device != mapping->device || file->inode != mapping->inode)
            continue;
        if (!file->opened)
            file->module = module_open(file->fd, mapping->path, MODULE_SYMBOLS);
        file->opened = true;
        return file->module;
    }
    return NULL;
}

bool space_place(const struct space *space, uint64_t address, struct place *place)
{
    const struct mapping *mapping = maps_find(&space->maps, address);

    *place = (struct place){.mapping = mapping, .module = mapping ? module_of(space, mapping) : NULL};
    return place->module &&
           module_address(place->module, address - mapping->start + mapping->offset, &place->address);
}

const uint8_t *space_code(const struct space *space, uint64_t address, size_t *bytes)
{
    struct place place;
    size_t size = 0;

    if (!space_place(space, address, &place))
        return NULL;
    const uint8_t *image = (const uint8_t *)elf_rawfile(module_elf(place.module), &size);
    uint64_t offset = address - place.mapping->start + place.mapping->offset;
    if (!image || offset >= size)
        return NULL;
    *bytes = size - offset;
    return image + offset;
}

const struct mapping *space_mpi(const struct space *space)
{
    for (size_t i = 0; i < space->maps.list.count; i++) {
        const struct mapping *mapping = &space->maps.list.at[i];
        if (mapping->executable && maps_names_mpi(mapping_name(mapping)))
            return mapping;
    }
    return NULL;
}

uint64_t space_bias(const struct space *space, const struct mapping *mapping, struct place *place)
{
    /* A mapping's first and last page may begin or end outside its segment. */
    uint64_t inside = mapping->start + (mapping->end - mapping->start) / 2;

    if (space_place(space, inside, place) || space_place(space, inside = mapping->start, place))
        return inside - place->address;
    place->module = NULL;
    return 0;
}

static void each_symbol(const struct space *space, const struct mapping *mapping, unsigned table_type,
                        void (*visit)(void *context, const char *name, uint64_t address, uint64_t size),
                        void *context)
{
    struct place place;
    GElf_Shdr header;
    GElf_Sym symbol;

    uint64_t bias = space_bias(space, mapping, &place);
    if (!place.module)
        return;
    Elf *elf = module_elf(place.module);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != table_type)
            continue;
        Elf_Data *table = elf_getdata(section, NULL);
        for (int i = 1; gelf_getsym(table, i, &symbol); i++) {
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name && symbol.st_shndx != SHN_UNDEF)
                visit(context, name, bias + symbol.st_value, symbol.st_size);
        }
    }
}

void space_each_export(const struct space *space, const struct mapping *mapping,
                       void (*visit)(void *context, const char *name, uint64_t address, uint64_t size),
                       void *context)
{
    each_symbol(space, mapping, SHT_DYNSYM, visit, context);
}

struct search {
    const char *name;
    uint64_t address, size;
};

static void compare_name(void *context, const char *name, uint64_t address, uint64_t size)
{
    struct search *search = context;

    if (!search->address && !strcmp(name, search->name))
        *search = (struct search){search->name, address, size};
}

uint64_t space_variable(const struct space *space, const char *name)
{
    struct search search = {.name = name};

    for (size_t i = 0; i < space->maps.list.count; i++) {
        const struct mapping *mapping = &space->maps.list.at[i];
        if (mapping->executable && mapping->inode == space->program_inode)
            space_each_export(space, mapping, compare_name, &search);
    }
    if (!search.address && space_mpi(space))
        space_each_export(space, space_mpi(space), compare_name, &search);
    return search.address;
}

uint64_t space_private_variable(const struct space *space, const char *name, uint64_t *size)
{
    struct search search = {.name = name};

    if (space_mpi(space))
        each_symbol(space, space_mpi(space), SHT_SYMTAB, compare_name, &search);
    *size = search.size;
    return search.address;
}
