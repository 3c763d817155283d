/* A process's memory and the code in it. It parses users' files, so only helpers may call it. */
#pragma once

#include "symbols/module.h"
#include "target/maps.h"

/* A file that several processes may have mapped. */
struct space_file {
    uint64_t device, inode;
    int fd;
    bool opened;
    struct module *module;
};

struct space_files {
    VEC(struct space_file) list;
};

struct space {
    int memory;
    struct maps maps;
    uint64_t program_inode;
    struct space_files *files;
};

/* An address in terms of its file. */
struct place {
    const struct mapping *mapping;
    struct module *module;
    uint64_t address; /* as the linker gave it */
};

bool space_read(const struct space *space, uint64_t address, void *data, size_t bytes);
/* 0 when it cannot be read. */
uint64_t space_word(const struct space *space, uint64_t address);
/* False unless the address is in an ELF file; mapping may be set even so. */
bool space_place(const struct space *space, uint64_t address, struct place *place);
/* The code or constants from an address on, from the file: in memory, uprobes may have changed it. */
const uint8_t *space_code(const struct space *space, uint64_t address, size_t *bytes);
/* The mapping of the MPI library's code, or NULL. */
const struct mapping *space_mpi(const struct space *space);
/* The file's addresses in the process, less the linker's. place->module is NULL on failure. */
uint64_t space_bias(const struct space *space, const struct mapping *mapping, struct place *place);
/* Calls visit for each symbol that the mapped file defines for others, with its address in the process. */
void space_each_export(const struct space *space, const struct mapping *mapping,
                       void (*visit)(void *context, const char *name, uint64_t address, uint64_t size),
                       void *context);
/* The address of one of the MPI library's variables, which the program may hold a copy of; or 0. */
uint64_t space_variable(const struct space *space, const char *name);
/* The same for one that it does not export; 0 if the library is stripped. */
uint64_t space_private_variable(const struct space *space, const char *name, uint64_t *size);
