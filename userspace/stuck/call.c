#include "stuck/call.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "mpi/functions.h"

#define MAX_STUB_BYTES 64

enum layer {
    LAYER_PROGRAM,
    LAYER_MPI,
    LAYER_BINDING,
    LAYER_RUNTIME, /* what MPI and mathematical libraries are built on; its threads make no MPI calls */
    LAYER_SYSTEM,
};

static enum layer layer_of(const struct stack *stack, size_t frame)
{
    static const char runtime[] = "@(mca_*|lib@(open-pal|open-rte|pmix|prrte|pmi?(2)|uc[cmpst]|fabric|psm2|"
                                  "psm_infinipath|ibverbs|rdmacm|mlx5|"
                                  "hcoll|mca_common|*-fi|*openblas|cuda)?([-_p64]*)).so*";
    static const char system[] = "@(ld-linux*|lib@(c|m|pthread|rt|dl|stdc++|gcc_s|gfortran|event*)?(-*)).so*";
    const struct mapping *mapping = maps_find(&stack->space->maps, stack->frames.at[frame].inside);
    const char *name = mapping ? mapping_name(mapping) : "";

    if (!mapping || !fnmatch(system, name, FNM_EXTMATCH))
        return LAYER_SYSTEM;
    if (maps_names_mpi(name))
        return LAYER_MPI;
    if (maps_names_binding(name))
        return LAYER_BINDING;
    return fnmatch(runtime, name, FNM_EXTMATCH) ? LAYER_PROGRAM : LAYER_RUNTIME;
}

static const uint8_t *code_at(const void *space, uint64_t address, size_t *bytes)
{
    return space_code(space, address, bytes);
}

/* NULL if the frame does not belong to the function. Ranks share files, and so these results. */
static const struct flow_state *follow(const struct space *space, uint64_t entry, const struct frame *frame)
{
    static struct map results;
    static struct flow_state unreachable;
    uint64_t goal = frame->registers.value[GLIMPSE_RIP];
    size_t bytes;
    uint64_t key = map_mix((uintptr_t)space_code(space, entry, &bytes), goal - entry);
    struct flow_state *state = map_get_pointer(&results, key), found;

    if (!state) {
        state = flow_follow(&(struct flow_code){code_at, space}, entry, goal, &found)
                    ? alloc_copy(&found, sizeof found)
                    : &unreachable;
        map_put_pointer(&results, key, state);
    }
    return state == &unreachable ? NULL : state;
}

/* The address in an instruction that ends at `end` with a 32-bit distance, after these opcode bytes; or 0. */
static uint64_t operand_before(const struct space *space, uint64_t end, const char *opcode)
{
    size_t length = strlen(opcode), bytes = 0;
    const uint8_t *code = space_code(space, end - 4 - length, &bytes);
    int32_t distance;

    if (!code || bytes < length + 4 || memcmp(code, opcode, length) != 0)
        return 0;
    memcpy(&distance, code + length, sizeof distance);
    return end + (uint64_t)distance;
}

/* What the instruction before a return address calls, through the PLT or the GOT; or 0. */
static uint64_t callee_before(const struct space *space, uint64_t return_address)
{
    /* jmp *slot: plain, with bnd, after endbr64, and with both. */
    static const char *const stubs[] = {"\xff\x25", "\xf2\xff\x25", "\xf3\x0f\x1e\xfa\xff\x25",
                                        "\xf3\x0f\x1e\xfa\xf2\xff\x25"};
    uint64_t target = operand_before(space, return_address, "\xe8");
    uint64_t slot = target ? 0 : operand_before(space, return_address, "\xff\x15");

    for (size_t i = 0; target && !slot && i < COUNT_OF(stubs); i++)
        slot = operand_before(space, target + strlen(stubs[i]) + 4, stubs[i]);
    return slot ? space_word(space, slot) : target;
}

struct naming {
    const struct space *space;
    const struct frame *frame;
    uint64_t callee;
    bool try_stubs;
    const char *name;
    uint64_t entry;
    int strength;
    bool ambiguous;
};

/* An entry may be a bare jump, which leaves no frame: then the caller's instruction or the jump tells. */
static void consider(void *context, const char *name, uint64_t address, uint64_t size)
{
    struct naming *naming = context;
    int strength = 0;

    if (strncmp(name, "PMPI_", strlen("PMPI_")) != 0)
        return;
    if (address == naming->callee)
        strength = 3;
    else if (naming->frame->inside - address < size)
        strength = 2;
    else if (naming->try_stubs && size <= MAX_STUB_BYTES && function_find(name + 1) &&
             follow(naming->space, address, naming->frame))
        strength = 1;
    if (!strength || strength < naming->strength)
        return;
    naming->ambiguous = strength == naming->strength;
    naming->strength = strength;
    naming->name = name + 1;
    naming->entry = address;
}

/* Copies that disagree show that one was changed by code that we have not seen. */
static void note_copy(struct call *call, struct flow_value copy, uint64_t value, uint32_t *doubted)
{
    uint8_t *bytes = &call->known_bytes[copy.number];
    uint64_t difference = call->arguments[copy.number] ^ value;

    if (*bytes && (*bytes == 8 && copy.bytes == 8 ? difference : (uint32_t)difference))
        *doubted |= 1u << copy.number;
    if (copy.bytes > *bytes) {
        *bytes = copy.bytes;
        call->arguments[copy.number] = value;
    }
}

static void read_arguments(struct call *call, const struct stack *stack, const struct flow_state *state)
{
    const struct frame *frame = &stack->frames.at[call->frame];
    struct flow_value rsp = state->registers[GLIMPSE_RSP];
    uint64_t origin = frame->registers.value[GLIMPSE_RSP] - (uint64_t)rsp.number;
    uint32_t doubted = 0;

    if (!frame->end || (rsp.kind == FLOW_STACK && origin != frame->end - 8))
        return;
    for (int i = 0; i < GLIMPSE_RIP; i++)
        if (state->registers[i].kind == FLOW_ARGUMENT &&
            (frame->registers.known & GLIMPSE_CALLEE_SAVED) >> i & 1)
            note_copy(call, state->registers[i], frame->registers.value[i], &doubted);
    for (const struct flow_slot *slot = state->slots; slot < state->slots + state->slot_count; slot++) {
        uint64_t value = 0, base = slot->address.kind == FLOW_STACK ? frame->end - 8 : origin;
        uint64_t address = base + (uint64_t)slot->address.number;
        if ((slot->address.kind == FLOW_STACK || rsp.kind == FLOW_ALIGNED) &&
            address >= frame->registers.value[GLIMPSE_RSP] &&
            stack_read(stack, address, &value, slot->value.bytes))
            note_copy(call, slot->value, value, &doubted);
    }
    for (int i = 0; i < FLOW_ARGUMENTS; i++)
        if (doubted >> i & 1)
            call->known_bytes[i] = 0;
}

/* A library may have no more use for an argument, but the caller's code still shows those that are constant.
 */
static void read_constants(struct call *call, const struct stack *stack)
{
    const struct frame *caller = &stack->frames.at[call->frame + 1];
    struct place place;
    const struct module_symbol *function = space_place(stack->space, caller->inside, &place)
                                               ? module_symbol_at(place.module, place.address)
                                               : NULL;
    /* gcc enters a function's cold part in the middle. */
    const struct flow_state *state =
        function && !strstr(function->name, ".cold")
            ? follow(stack->space, caller->inside - place.address + function->address, caller)
            : NULL;

    for (int i = 0; state && i < FLOW_ARGUMENTS; i++) {
        struct flow_value passed = flow_passed(state, i);
        if (passed.kind == FLOW_CONSTANT && passed.bytes > call->known_bytes[i]) {
            call->known_bytes[i] = passed.bytes;
            call->arguments[i] = (uint32_t)passed.number;
        }
    }
}

static void name_call(struct call *call, const struct stack *stack)
{
    const struct space *space = stack->space;
    const struct frame *frame = &stack->frames.at[call->frame];
    const struct mapping *library = maps_find(&space->maps, frame->inside);
    struct naming naming = {.space = space, .frame = frame, .callee = callee_before(space, call->way_out)};

    space_each_export(space, library, consider, &naming);
    naming.try_stubs = !naming.name;
    if (naming.try_stubs)
        space_each_export(space, library, consider, &naming);
    if (!naming.name || naming.ambiguous)
        return;
    enum function_id id = function_find(naming.name);
    snprintf(call->name, sizeof call->name, "%s", id ? function_get(id)->name : naming.name);
    const struct flow_state *state = call->frame ? follow(space, naming.entry, frame) : NULL;
    if (state)
        read_arguments(call, stack, state);
    if (naming.entry == naming.callee)
        read_constants(call, stack);
}

void call_find(struct call *call, const struct stack *stack)
{
    size_t count = stack->frames.count, first_of_program = count;
    bool in_runtime = false;

    *call = (struct call){0};
    for (size_t i = 0; i < count; i++) {
        enum layer layer = layer_of(stack, i);
        /* A guess may have run into the remains of a call that has returned. */
        if (layer == LAYER_MPI && i >= stack->sure_count && !call->in_mpi)
            return;
        in_runtime |= layer == LAYER_RUNTIME || layer == LAYER_MPI;
        if (layer == LAYER_MPI) {
            call->in_mpi = true;
            call->in_callback = first_of_program < i;
            call->frame = i;
            call->site = 0;
        } else if (layer == LAYER_PROGRAM) {
            first_of_program = first_of_program < i ? first_of_program : i;
            call->site = call->site ? call->site : stack->frames.at[i].inside;
        }
    }
    if (call->in_mpi && call->frame + 1 < count)
        call->way_out = stack->frames.at[call->frame + 1].registers.value[GLIMPSE_RIP];
    if (call->in_mpi)
        name_call(call, stack);
    call->of_library = in_runtime && first_of_program == count && !*call->name && stack->whole;
}

bool call_argument(const struct call *call, char role, unsigned bytes, uint64_t *value)
{
    const char *roles = function_get(function_find(call->name))->arguments;
    const char *found = roles ? strchr(roles, role) : NULL;

    if (!found || found - roles >= FLOW_ARGUMENTS || call->known_bytes[found - roles] < bytes)
        return false;
    *value = bytes == 4 ? (uint32_t)call->arguments[found - roles] : call->arguments[found - roles];
    return true;
}
