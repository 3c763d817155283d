/* The symbolizer's helper. */
#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "symbols/demangle.h"
#include "symbols/module.h"
#include "symbols/protocol.h"
#include "target/helper.h"

enum {
    DWARF_RBP = 6,
    DWARF_RSP = 7,
    DWARF_RETURN = 16
};

static void put_text(FILE *reply, const char *text)
{
    fprintf(reply, "%.*s%c", SYMBOLS_MAX_TEXT, text ? text : "", 0);
}

static void put_names(FILE *reply, struct module *module, uint64_t offset)
{
    uint64_t address = 0;
    int line = 0;
    bool mapped = module && module_address(module, offset, &address);
    const struct module_symbol *symbol = mapped ? module_symbol_at(module, address) : NULL;
    char *name = symbol ? demangle(symbol->name) : NULL;
    char *file = mapped ? module_line_at(module, address, &line) : NULL;

    put_text(reply, name);
    fprintf(reply, "%" PRIu64 "%c", symbol ? address - symbol->address : 0, 0);
    put_text(reply, file);
    fprintf(reply, "%d%c", file && line > 0 ? line : 0, 0);
    free(name);
    free(file);
}

/* Where a register is saved, from the frame address; 0 if it is unchanged. False for any other rule. */
static bool saved_at(Dwarf_Frame *frame, int number, int32_t *offset)
{
    Dwarf_Op space[3], *steps;
    size_t count;

    *offset = 0;
    if (dwarf_frame_register(frame, number, space, &steps, &count))
        return false;
    if (count == 2 && steps[0].atom == DW_OP_call_frame_cfa && steps[1].atom == DW_OP_plus_uconst)
        *offset = (int32_t)steps[1].number;
    return count == 0 || *offset;
}

/* The linker describes all PLT entries by one expression: rsp + 8, and 8 more from some byte of each on. */
static bool plt_offset(const Dwarf_Op *steps, size_t count, uint64_t address, int32_t *offset)
{
    if (count != 9 || steps[0].atom != DW_OP_breg7 || steps[1].atom != DW_OP_breg16 ||
        steps[2].atom != DW_OP_lit15 || steps[5].atom != DW_OP_ge)
        return false;
    *offset = (int32_t)steps[0].number + ((int)(address & 15) >= steps[4].atom - DW_OP_lit0 ? 8 : 0);
    return true;
}

static bool simplify(Dwarf_Frame *frame, uint64_t address, struct symbols_rule *rule)
{
    Dwarf_Op *steps;
    size_t count;
    int32_t return_offset;

    if (!saved_at(frame, DWARF_RETURN, &return_offset) || return_offset != -8 ||
        !saved_at(frame, DWARF_RBP, &rule->rbp_offset) || dwarf_frame_cfa(frame, &steps, &count))
        return false;
    if (count != 1 || steps->atom != DW_OP_bregx)
        return plt_offset(steps, count, address, &rule->offset);
    rule->from_rbp = steps->number == DWARF_RBP;
    rule->offset = (int32_t)steps->number2;
    return rule->from_rbp || steps->number == DWARF_RSP;
}

static void put_rule(FILE *reply, struct module *module, uint64_t offset)
{
    struct symbols_rule rule = {0};
    uint64_t address;
    Dwarf_Frame *frame =
        module && module_address(module, offset, &address) ? module_frame_at(module, address) : NULL;

    if (frame && simplify(frame, address, &rule))
        fwrite(&rule, sizeof rule, 1, reply);
    free(frame);
}

static int answer(enum symbols_kind kind, struct module *module, const uint64_t *offsets, size_t count)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *reply = open_memstream(&text, &bytes);

    if (!reply)
        return -1;
    if (kind == SYMBOLS_NAMES)
        put_text(reply, module ? module_build_id(module) : NULL);
    for (size_t i = 0; i < count; i++)
        (kind == SYMBOLS_NAMES ? put_names : put_rule)(reply, module, offsets[i]);
    int err = fclose(reply) ? -1 : helper_send(HELPER_SOCKET, text, bytes, -1, -1);
    free(text);
    return err;
}

int symbols_serve(void)
{
    static struct module *modules[SYMBOLS_MAX_MODULES];
    struct symbols_request *request;
    size_t bytes;
    int file, err = 0;

    while (!err && (request = helper_receive(HELPER_SOCKET, 1 << 20, &bytes, &file, -1))) {
        const void *body = request + 1;
        if (bytes < sizeof *request || request->module >= SYMBOLS_MAX_MODULES)
            err = -1;
        else if (request->kind == SYMBOLS_OPEN)
            modules[request->module] = module_open(file, body, request->depth);
        else
            err = answer(request->kind, modules[request->module], body,
                         (bytes - sizeof *request) / sizeof(uint64_t));
        free(request);
    }
    return err ? 1 : 0;
}
