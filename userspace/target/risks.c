#include "target/risks.h"

#include <fnmatch.h>
#include <gelf.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "target/helper.h"

enum sign {
    SIGN_MPI = 1 << 0,
    SIGN_HANDLER = 1 << 1,
    SIGN_THROW = 1 << 2,
    SIGN_BINDING = 1 << 3,
    SIGN_SWITCH = 1 << 4,
};

static const struct {
    const char *prefix, *rest;
    enum sign sign;
} signs[] = {
    {"MPI_", "*", SIGN_MPI},
    {"mpi_", "@(init|send|recv|wait)*_", SIGN_MPI},
    {"opal_progress", "", SIGN_MPI},
    {"MPI_", "@(*_create_errhandler|Errhandler_create)", SIGN_HANDLER},
    {"_ZN3MPI", "*Create_errhandler*", SIGN_HANDLER},
    {"__cxa_throw", "", SIGN_THROW},
    {"__cxa_rethrow", "", SIGN_THROW},
    {"_Unwind_RaiseException", "", SIGN_THROW},
    {"_ZN3MPI23ERRORS_THROW_EXCEPTIONSE", "", SIGN_BINDING},
    {"swapcontext", "", SIGN_SWITCH},
    {"setcontext", "", SIGN_SWITCH},
    {"jump_fcontext", "", SIGN_SWITCH},
    {"_ZN5boost", "@(6fibers|7context)*", SIGN_SWITCH},
    {"ABT_", "*yield", SIGN_SWITCH},
    {"qthread_yield", "*", SIGN_SWITCH},
};

static unsigned signs_of_name(const char *name)
{
    unsigned found = 0;

    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        size_t length = strlen(signs[i].prefix);
        if (!strncmp(name, signs[i].prefix, length) && !fnmatch(signs[i].rest, name + length, FNM_EXTMATCH))
            found |= signs[i].sign;
    }
    return found;
}

static bool is_program(Elf *elf)
{
    GElf_Ehdr file;
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return true;
    return gelf_getehdr(elf, &file) && file.e_type == ET_EXEC;
}

static unsigned signs_of_table(Elf *elf, Elf_Scn *section, const GElf_Shdr *header)
{
    /* A library that defines a handler's maker is MPI or a profiler. A program that does has MPI linked in.
     */
    unsigned when_defined = is_program(elf) ? ~0u : SIGN_MPI | SIGN_SWITCH, found = 0;
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;

    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header->sh_link, symbol.st_name);
        if (name)
            found |= signs_of_name(name) & (symbol.st_shndx == SHN_UNDEF ? ~0u : when_defined);
    }
    return found;
}

uint32_t risks_of(int file)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    unsigned found = 0;
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_DYNSYM || (header.sh_type == SHT_SYMTAB && is_program(elf))))
            found |= signs_of_table(elf, section, &header);
    elf_end(elf);
    return (found & SIGN_HANDLER && found & SIGN_THROW ? RISK_THROWS : 0) |
           (found & SIGN_BINDING ? RISK_THROWS_BINDING : 0) |
           (found & SIGN_MPI && found & SIGN_SWITCH ? RISK_SWITCHES_STACKS : 0);
}

int risks_task(void)
{
    int file;

    for (void *message; (message = helper_receive(HELPER_SOCKET, 0, NULL, &file, -1)); free(message)) {
        uint32_t risks = risks_of(file);
        io_close(&file);
        helper_send(HELPER_SOCKET, &risks, sizeof risks, -1, -1);
    }
    return 0;
}
