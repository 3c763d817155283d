#include "symbols/module.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"

#define MAX_BUILD_ID 64
#define DEBUG_ROOT "/usr/lib/debug"

struct ranked_symbol {
    struct module_symbol symbol;
    int rank; /* of the names at one address, the highest is shown */
};

struct unit_range {
    uint64_t address, end;
    Dwarf_Die unit;
};

struct module {
    Dwfl *session;
    Dwfl_Module *handle;
    Elf *elf;
    Dwarf_Addr bias; /* libdwfl's addresses less the linker's */
    enum module_depth depth;
    char *path;
    char build_id[2 * MAX_BUILD_ID + 1];
    bool has_symbols, has_units;
    VEC(struct ranked_symbol) symbols;
    VEC(struct unit_range) units;
};

static void format_build_id(Elf *elf, char *text)
{
    const void *bytes = NULL;
    ssize_t length = elf ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;

    *text = '\0';
    for (ssize_t i = 0; i < length && length <= MAX_BUILD_ID; i++)
        sprintf(text + 2 * i, "%02x", ((const unsigned char *)bytes)[i]);
}

/* A debug file left from an earlier build would give wrong lines. */
static bool belongs_to(const struct module *module, int fd, GElf_Word checksum)
{
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    char build_id[sizeof module->build_id];
    size_t bytes = 0;
    bool belongs;

    if (*module->build_id) {
        format_build_id(elf, build_id);
        belongs = !strcmp(build_id, module->build_id);
    } else {
        const char *image = elf ? elf_rawfile(elf, &bytes) : NULL;
        belongs = image && crc32_z(0, (const Bytef *)image, bytes) == checksum;
    }
    elf_end(elf);
    return belongs;
}

static int open_debug_link(const struct module *module, const char *link, GElf_Word checksum, char **found)
{
    static const char *const places[][2] = {{"", ""}, {"", "/.debug"}, {DEBUG_ROOT, ""}};
    int folder_length = (int)(strrchr(module->path, '/') ? strrchr(module->path, '/') - module->path : 0);

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *path =
            alloc_printf("%s%.*s%s/%s", places[i][0], folder_length, module->path, places[i][1], link);
        int fd = strcmp(path, module->path) != 0 ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
        if (fd >= 0 && belongs_to(module, fd, checksum)) {
            *found = path;
            return fd;
        }
        if (fd >= 0)
            close(fd);
        free(path);
    }
    return -1;
}

/* In place of libdwfl's standard search, which would also ask debuginfod servers. */
static int find_debug_file(Dwfl_Module *handle, void **context, const char *name, Dwarf_Addr base,
                           const char *file, const char *link, GElf_Word checksum, char **found)
{
    const struct module *module = *context;

    if (!module || module->depth != MODULE_DEBUG_INFO)
        return -1;
    int fd = dwfl_build_id_find_debuginfo(handle, context, name, base, file, link, checksum, found);
    return fd < 0 && link ? open_debug_link(module, link, checksum, found) : fd;
}

struct module *module_open(int fd, const char *path, enum module_depth depth)
{
    static char *debug_path = DEBUG_ROOT;
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_debug_file,
                                             .debuginfo_path = &debug_path};
    struct module *module = alloc_zeroed(1, sizeof *module);
    void **context = NULL;
    GElf_Ehdr header;

    module->depth = depth;
    module->path = alloc_string(path);
    module->session = dwfl_begin(&callbacks);
    module->handle = module->session ? dwfl_report_elf(module->session, path, path, fd, 0, true) : NULL;
    if (module->handle) {
        dwfl_report_end(module->session, NULL, NULL);
        dwfl_module_info(module->handle, &context, NULL, NULL, NULL, NULL, NULL, NULL);
        *context = module;
        module->elf = dwfl_module_getelf(module->handle, &module->bias);
    } else {
        close(fd);
    }
    if (!module->elf || !gelf_getehdr(module->elf, &header) ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN)) {
        module_close(module);
        return NULL;
    }
    format_build_id(module->elf, module->build_id);
    return module;
}

void module_close(struct module *module)
{
    if (!module)
        return;
    dwfl_end(module->session);
    VEC_FREE(module->symbols);
    VEC_FREE(module->units);
    free(module->path);
    free(module);
}

Elf *module_elf(const struct module *module)
{
    return module->elf;
}

const char *module_build_id(const struct module *module)
{
    return module->build_id;
}

bool module_address(const struct module *module, uint64_t offset, uint64_t *address)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(module->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz) {
            *address = offset - segment.p_offset + segment.p_vaddr;
            return true;
        }
    }
    return false;
}

/* Both tables start their entries with an address. Gives the last entry at or before it. */
static const void *last_before(const void *entries, size_t count, size_t size, uint64_t address)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = (low + count) / 2;
        if (*(const uint64_t *)((const char *)entries + middle * size) <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low ? (const char *)entries + (low - 1) * size : NULL;
}

static int compare_addresses(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

static int compare_symbols(const void *left, const void *right)
{
    const struct ranked_symbol *a = left, *b = right;
    int order = compare_addresses(left, right);

    return order ? order : a->rank != b->rank ? a->rank - b->rank : strcmp(b->symbol.name, a->symbol.name);
}

/* Prefers the name that a programmer writes: malloc to __libc_malloc, MPI_Send to PMPI_Send. */
static int rank_of(const char *name, const GElf_Sym *entry)
{
    return -(GELF_ST_BIND(entry->st_info) == STB_LOCAL) * 4096 - (int)strspn(name, "_") * 256 -
           (int)strnlen(name, 255);
}

/* libdwfl's own look-up walks the whole table each time. */
static void load_symbols(struct module *module)
{
    int count = dwfl_module_getsymtab(module->handle);

    module->has_symbols = true;
    for (int i = 1; i < count; i++) {
        GElf_Sym entry;
        GElf_Addr address;
        GElf_Word section;
        const char *name = dwfl_module_getsym_info(module->handle, i, &entry, &address, &section, NULL, NULL);
        if (!name || !*name || !entry.st_size || section == SHN_UNDEF)
            continue;
        int type = GELF_ST_TYPE(entry.st_info);
        if (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE)
            *VEC_PUSH(module->symbols) =
                (struct ranked_symbol){{address - module->bias, entry.st_size, name}, rank_of(name, &entry)};
    }
    if (module->symbols.count)
        qsort(module->symbols.at, module->symbols.count, sizeof *module->symbols.at, compare_symbols);
}

const struct module_symbol *module_symbol_at(struct module *module, uint64_t address)
{
    if (!module->has_symbols)
        load_symbols(module);
    const struct module_symbol *symbol =
        last_before(module->symbols.at, module->symbols.count, sizeof *module->symbols.at, address);
    return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

/* From the units themselves: clang and flang write no .debug_aranges, on which libdw's look-up relies. */
static void load_units(struct module *module)
{
    Dwarf_Addr bias, base, start, end;
    Dwarf *dwarf = module->depth == MODULE_DEBUG_INFO ? dwfl_module_getdwarf(module->handle, &bias) : NULL;
    Dwarf_Die unit;

    module->has_units = true;
    for (Dwarf_CU *cursor = NULL; dwarf && !dwarf_get_units(dwarf, cursor, &cursor, NULL, NULL, &unit, NULL);)
        for (ptrdiff_t next = 0; (next = dwarf_ranges(&unit, next, &base, &start, &end)) > 0;)
            if (start && start < end) /* the linker moves discarded code to 0 */
                *VEC_PUSH(module->units) = (struct unit_range){start, end, unit};
    if (module->units.count)
        qsort(module->units.at, module->units.count, sizeof *module->units.at, compare_addresses);
}

char *module_line_at(struct module *module, uint64_t address, int *line)
{
    Dwarf_Attribute attribute;

    *line = 0;
    if (!module->has_units)
        load_units(module);
    const struct unit_range *range =
        last_before(module->units.at, module->units.count, sizeof *module->units.at, address);
    if (!range || address >= range->end)
        return NULL;
    Dwarf_Die unit = range->unit;
    Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    if (!file || dwarf_lineno(row, line))
        return NULL;
    const char *folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
    return *file != '/' && folder && *folder == '/' ? alloc_printf("%s/%s", folder, file)
                                                    : alloc_string(file);
}

static bool has_debug_frame(Elf *elf)
{
    GElf_Shdr header;
    size_t names = 0;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (name && !strcmp(name, ".debug_frame"))
            return true;
    }
    return false;
}

Dwarf_Frame *module_frame_at(struct module *module, uint64_t address)
{
    Dwarf_Addr bias;
    Dwarf_Frame *frame = NULL;
    Dwarf_CFI *table = dwfl_module_eh_cfi(module->handle, &bias);

    if (table && !dwarf_cfi_addrframe(table, address, &frame))
        return frame;
    /* -fno-asynchronous-unwind-tables leaves the rules in .debug_frame. Loading DWARF in vain can take
     * seconds. */
    table = module->depth == MODULE_DEBUG_INFO && has_debug_frame(module->elf)
                ? dwfl_module_dwarf_cfi(module->handle, &bias)
                : NULL;
    return table && !dwarf_cfi_addrframe(table, address, &frame) ? frame : NULL;
}
