#include "extras/planner.h"

#include <gelf.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/map.h"
#include "bpf/extras.h"
#include "extras/code.h"
#include "symbols/demangle.h"
#include "target/helper.h"
#include "target/instruction.h"
#include "target/probe_site.h"

#define THREE_ARGUMENTS 7

struct extent {
    uint64_t offset, size;
};

struct planner {
    struct plan *plan;
    const struct wishes *wishes;
    Elf *elf;
    const uint8_t *file;
    size_t file_bytes;
    struct map functions; /* offset -> 1 + its index: aliases, and the two symbol tables, repeat functions */
    struct map awaited;   /* offset -> role */
    VEC(struct extent) extents; /* of plan->functions */
};

static bool find_extent(const struct planner *planner, const GElf_Sym *symbol, struct extent *extent)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(planner->elf, i, &segment); i++) {
        uint64_t inside = symbol->st_value - segment.p_vaddr;

        if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) || inside >= segment.p_filesz)
            continue;
        *extent = (struct extent){segment.p_offset + inside, symbol->st_size};
        return extent->offset < planner->file_bytes && extent->size <= planner->file_bytes - extent->offset;
    }
    return false;
}

static void add_point(struct plan *plan, uint64_t offset, uint32_t roles, size_t function)
{
    *VEC_PUSH(plan->points) = (struct plan_point){offset, roles, (uint32_t)function};
}

/* Where a probe runs once for each call, with the first arguments and rbp in their registers; or -1. */
static int64_t find_entry(const uint8_t *code, size_t size, bool with_values)
{
    unsigned values = with_values ? THREE_ARGUMENTS | 1 << SITE_CALLER_RBP : 0;
    struct probe_site site = probe_site_find(code, size, values, values);
    struct instructions first;

    if (site.repeats || !site.probeable)
        return -1;
    if (!with_values || (site.holder[0] == SITE_RDI && site.holder[1] == SITE_RSI &&
                         site.holder[2] == SITE_RDX && site.holder[SITE_CALLER_RBP] == SITE_RBP))
        return site.offset;
    instructions_decode(&first, code, site.offset);
    bool probeable = first.list.count && first.list.at[0].probeable;
    instructions_free(&first);
    return probeable ? 0 : -1;
}

static void add_awaited(struct planner *planner, struct extent extent, enum extras_role role)
{
    int64_t entry = find_entry(planner->file + extent.offset, extent.size, true);

    if (entry < 0 || map_get(&planner->awaited, extent.offset))
        return;
    map_put(&planner->awaited, extent.offset, role);
    add_point(planner->plan, extent.offset + (uint64_t)entry, role, 0);
}

static void try_as_runtime(struct planner *planner, const char *name, struct extent extent)
{
    static const struct {
        const char *name;
        enum extras_role role;
    } allocators[] = {{"malloc", EXTRAS_MALLOC},
                      {"valloc", EXTRAS_MALLOC},
                      {"calloc", EXTRAS_CALLOC},
                      {"realloc", EXTRAS_REALLOC},
                      {"memalign", EXTRAS_MEMALIGN},
                      {"aligned_alloc", EXTRAS_MEMALIGN},
                      {"posix_memalign", EXTRAS_POSIX_MEMALIGN},
                      {"free", EXTRAS_FREE}};

    for (size_t i = 0; planner->wishes->allocs && i < COUNT_OF(allocators); i++)
        if (!strcmp(name, allocators[i].name))
            add_awaited(planner, extent, allocators[i].role);
    if (planner->wishes->locks && !strcmp(name, "pthread_mutex_lock")) {
        uint64_t offset = code_find_lock_wait(planner->file, planner->file_bytes, extent.offset, extent.size);

        /* Its size is not known, so the probe stays at its very start. */
        if (offset && !map_get(&planner->awaited, offset)) {
            map_put(&planner->awaited, offset, EXTRAS_LOCK_WAIT);
            add_point(planner->plan, offset, EXTRAS_LOCK_WAIT, 0);
        }
    }
}

/* Pieces that the compiler has split off, and thunks, would count a call twice. */
static bool is_piece(const char *name)
{
    return strstr(name, ".cold") || strstr(name, ".part.") ||
           (!strncmp(name, "_ZT", 3) && strchr("hvc", name[3]));
}

static void try_as_zone(struct planner *planner, const char *symbol, struct extent extent, bool chooses)
{
    const struct wishes *wishes = planner->wishes;
    struct plan *plan = planner->plan;
    uint64_t patterns = 0, known = map_get(&planner->functions, extent.offset);
    char *name = demangle(symbol);

    for (size_t i = 0; i < wishes->pattern_count; i++)
        if (plan_matches(wishes->patterns[i], name) || !strcmp(wishes->patterns[i], symbol))
            patterns |= 1ULL << i;
    if (known) {
        plan->functions.at[known - 1].patterns |= patterns;
    } else if (patterns && plan->functions.count <= PLAN_MAX_FUNCTIONS) {
        struct plan_function *function = VEC_PUSH(plan->functions);

        *function = (struct plan_function){.patterns = patterns, .flags = chooses ? PLAN_REFUSED : 0};
        snprintf(function->name, sizeof function->name, "%s", name);
        *VEC_PUSH(planner->extents) = extent;
        map_put(&planner->functions, extent.offset, plan->functions.count);
    }
    free(name);
}

static void read_table(struct planner *planner, Elf_Scn *section, const GElf_Shdr *header)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    struct extent extent;

    for (int i = 1; data && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);

        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF || !symbol.st_size)
            continue;
        const char *name = elf_strptr(planner->elf, header->sh_link, symbol.st_name);
        if (!name || !find_extent(planner, &symbol, &extent))
            continue;
        if (type == STT_FUNC && GELF_ST_BIND(symbol.st_info) != STB_LOCAL)
            try_as_runtime(planner, name, extent);
        /* An indirect function's symbol is the code that chooses it, at load time. */
        if (planner->wishes->pattern_count && !is_piece(name))
            try_as_zone(planner, name, extent, type == STT_GNU_IFUNC);
    }
}

static void place_function(struct planner *planner, size_t index)
{
    struct plan *plan = planner->plan;
    struct plan_function *function = &plan->functions.at[index];
    struct extent extent = planner->extents.at[index];
    uint32_t roles = (function->patterns & planner->wishes->zones ? EXTRAS_ZONE : 0) |
                     (function->patterns & planner->wishes->frames ? EXTRAS_FRAME : 0);
    int64_t entry = find_entry(planner->file + extent.offset, extent.size, false);
    struct code_exits exits = {0};

    if (roles & EXTRAS_ZONE)
        code_find_exits(&exits, planner->file + extent.offset, extent.size);
    if (entry < 0 || plan->points.count + exits.rets.count >= PLAN_MAX_POINTS)
        function->flags |= PLAN_REFUSED;
    if (!(function->flags & PLAN_REFUSED)) {
        for (size_t i = 0; i < exits.rets.count; i++) {
            if (exits.rets.at[i] == entry)
                roles |= EXTRAS_RET;
            else
                add_point(plan, extent.offset + exits.rets.at[i], EXTRAS_RET, index);
        }
        add_point(plan, extent.offset + (uint64_t)entry, roles, index);
        function->flags |= exits.jumps_out ? PLAN_JUMPS_OUT : 0;
    }
    VEC_FREE(exits.rets);
}

void planner_make(struct plan *plan, Elf *elf, const struct wishes *wishes)
{
    struct planner planner = {.plan = plan, .wishes = wishes, .elf = elf};
    GElf_Ehdr file;
    GElf_Shdr header;

    *plan = (struct plan){0};
    planner.file = (const uint8_t *)elf_rawfile(elf, &planner.file_bytes);
    if (!planner.file || !gelf_getehdr(elf, &file) || file.e_machine != EM_X86_64)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
            read_table(&planner, section, &header);
    for (size_t i = 0; i < planner.extents.count && planner.extents.count <= PLAN_MAX_FUNCTIONS; i++)
        place_function(&planner, i);
    map_free(&planner.functions);
    map_free(&planner.awaited);
    VEC_FREE(planner.extents);
}

static int answer(const struct plan_question *question, Elf *elf, const struct wishes *wishes)
{
    struct plan plan;
    size_t bytes = 0;

    if (question->landing) {
        const char *file = elf_rawfile(elf, &bytes);
        int distance = file ? code_find_landing((const uint8_t *)file, bytes, question->landing) : -1;

        return helper_send(HELPER_SOCKET, &(uint8_t){(uint8_t)distance}, distance >= 0, -1, -1);
    }
    planner_make(&plan, elf, wishes);
    void *message = plan_pack(&plan, &bytes);
    int err = helper_send(HELPER_SOCKET, message, bytes, -1, -1);
    free(message);
    plan_free(&plan);
    return err;
}

int extras_serve(void)
{
    size_t bytes = 0;
    struct wishes *wishes = helper_receive(HELPER_SOCKET, sizeof *wishes, &bytes, NULL, -1);
    struct plan_question *question;
    int file, err = !wishes || bytes != sizeof *wishes;

    elf_version(EV_CURRENT);
    while (!err && (question = helper_receive(HELPER_SOCKET, sizeof *question, &bytes, &file, -1))) {
        Elf *elf = elf_begin(file, ELF_C_READ_MMAP, NULL);

        err = bytes != sizeof *question || answer(question, elf, wishes);
        elf_end(elf);
        io_close(&file);
        free(question);
    }
    free(wishes);
    return err;
}
