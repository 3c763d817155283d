#include "target/image.h"

#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

#define READ_LIMIT (256u << 20)
#define SORTED_TABLE_HEADER 0x3b031b01 /* version 1, with 32-bit entries from the header's address */

struct image {
    int fd;
    Elf *elf;
    VEC(GElf_Phdr) segments;
    VEC(struct image_symbol) symbols; /* by name, definitions first */
};

static int by_name(const void *a, const void *b)
{
    const struct image_symbol *left = a, *right = b;

    return strcmp(left->name, right->name) ?: right->defined - left->defined;
}

static void read_symbols(struct image *image, Elf_Scn *section, const GElf_Shdr *header)
{
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(image->elf, header->sh_link, symbol.st_name);
        if (name && *name)
            *VEC_PUSH(image->symbols) =
                (struct image_symbol){name, symbol.st_value, symbol.st_size, symbol.st_shndx != SHN_UNDEF,
                                      GELF_ST_TYPE(symbol.st_info) == STT_FUNC};
    }
}

struct image *image_open(int fd)
{
    struct image *image = alloc_zeroed(1, sizeof *image);
    GElf_Ehdr file;
    GElf_Shdr header;

    elf_version(EV_CURRENT);
    image->fd = fd;
    image->elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!gelf_getehdr(image->elf, &file) || file.e_machine != EM_X86_64) {
        image_close(image);
        return NULL;
    }
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++)
        *VEC_PUSH(image->segments) = segment;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_type == SHT_DYNSYM || header.sh_type == SHT_SYMTAB))
            read_symbols(image, section, &header);
    if (image->symbols.count)
        qsort(image->symbols.at, image->symbols.count, sizeof *image->symbols.at, by_name);
    return image;
}

void image_close(struct image *image)
{
    if (!image)
        return;
    elf_end(image->elf);
    VEC_FREE(image->segments);
    VEC_FREE(image->symbols);
    free(image);
}

const struct image_symbol *image_symbols(const struct image *image, size_t *count)
{
    *count = image->symbols.count;
    return image->symbols.at;
}

const struct image_symbol *image_find(const struct image *image, const char *name)
{
    size_t low = 0;

    for (size_t high = image->symbols.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(image->symbols.at[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < image->symbols.count && !strcmp(image->symbols.at[low].name, name) ? &image->symbols.at[low]
                                                                                    : NULL;
}

uint64_t image_address(const struct image *image, const char *name)
{
    const struct image_symbol *symbol = image_find(image, name);

    return symbol && symbol->defined ? symbol->address : 0;
}

uint64_t image_slot(const struct image *image, const char *name)
{
    GElf_Shdr header, table_header;
    GElf_Rela entry;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Scn *table = elf_getscn(image->elf, header.sh_link);
        Elf_Data *entries = elf_getdata(section, NULL), *symbols = elf_getdata(table, NULL);
        if (!entries || !symbols || !gelf_getshdr(table, &table_header))
            continue;
        for (int i = 0; gelf_getrela(entries, i, &entry); i++) {
            if (GELF_R_TYPE(entry.r_info) != R_X86_64_GLOB_DAT ||
                !gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
                continue;
            const char *found = elf_strptr(image->elf, table_header.sh_link, symbol.st_name);
            if (found && !strcmp(found, name))
                return entry.r_offset;
        }
    }
    return 0;
}

static const GElf_Phdr *segment_of_type(const struct image *image, uint32_t type)
{
    for (size_t i = 0; i < image->segments.count; i++)
        if (image->segments.at[i].p_type == type)
            return &image->segments.at[i];
    return NULL;
}

bool image_is_dynamic(const struct image *image)
{
    return segment_of_type(image, PT_INTERP) != NULL;
}

bool image_is_library(const struct image *image)
{
    return segment_of_type(image, PT_DYNAMIC) && !image_is_dynamic(image) && !image_address(image, "main");
}

struct image_segment image_code_at(const struct image *image, uint64_t address)
{
    VEC_EACH (at, image->segments)
        if (at->p_type == PT_LOAD && at->p_flags & PF_X && address - at->p_vaddr < at->p_filesz)
            return (struct image_segment){at->p_vaddr, at->p_offset, at->p_filesz};
    return (struct image_segment){0};
}

struct image_segment image_data(const struct image *image)
{
    struct image_segment data = {0};

    VEC_EACH (at, image->segments) {
        if (at->p_type != PT_LOAD || !(at->p_flags & PF_W))
            continue;
        /* Tools that edit search paths append a small segment far behind the real one. */
        if (at->p_memsz > data.size)
            data = (struct image_segment){at->p_vaddr, at->p_offset, at->p_memsz};
    }
    return data;
}

uint8_t *image_read(const struct image *image, uint64_t offset, size_t size)
{
    uint8_t *bytes = size && size <= READ_LIMIT ? alloc_zeroed(size, 1) : NULL;

    if (bytes && pread(image->fd, bytes, size, (off_t)offset) == (ssize_t)size)
        return bytes;
    free(bytes);
    return NULL;
}

uint64_t image_function_size(const struct image *image, uint64_t address)
{
    const GElf_Phdr *segment = segment_of_type(image, PT_GNU_EH_FRAME);
    int32_t *words = segment ? (int32_t *)image_read(image, segment->p_offset, segment->p_filesz) : NULL;
    size_t count = words ? segment->p_filesz / sizeof *words : 0;
    uint64_t size = 0;

    /* After three words come pairs of a function's start and its unwind entry. */
    for (size_t i = 3; i + 2 < count && words[0] == SORTED_TABLE_HEADER && !size; i += 2)
        if (segment->p_vaddr + words[i] == address && words[i + 2] > words[i])
            size = (uint64_t)((int64_t)words[i + 2] - words[i]);
    free(words);
    return size;
}
