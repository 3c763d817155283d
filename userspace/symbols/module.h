/* An ELF file's symbols, lines and unwind tables. It parses users' files, so only helpers may call it. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

struct module;

enum module_depth {
    MODULE_DEBUG_INFO, /* DWARF, and separate debug files */
    MODULE_SYMBOLS,    /* the file's own symbol and unwind tables only */
};

/* Takes fd. path helps to find a separate debug file. NULL unless it is an executable or a library. */
struct module *module_open(int fd, const char *path, enum module_depth depth);
void module_close(struct module *module);
Elf *module_elf(const struct module *module);
/* In hexadecimal; empty if it has none. */
const char *module_build_id(const struct module *module);

/* From an offset in the file to the address that the linker gave it, which all calls below take. */
bool module_address(const struct module *module, uint64_t offset, uint64_t *address);

struct module_symbol {
    uint64_t address, size;
    const char *name; /* as in the file */
};

/* The function that holds the address, or NULL. Never just the nearest one. */
const struct module_symbol *module_symbol_at(struct module *module, uint64_t address);
/* The source file, to be freed, or NULL. */
char *module_line_at(struct module *module, uint64_t address, int *line);
/* The unwind rules at an address, to be freed, or NULL. */
Dwarf_Frame *module_frame_at(struct module *module, uint64_t address);
