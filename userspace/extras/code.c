#include "extras/code.h"

#include <string.h>

#include "target/instruction.h"

#define LONGEST_CALL 7 /* without prefixes */
#define LANDING_BYTES 64
#define LOCK_WAIT_BYTES 128

static int compare_offset(const void *key, const void *entry)
{
    int64_t offset = *(const int64_t *)key, own = ((const struct instruction *)entry)->offset;

    return (offset > own) - (offset < own);
}

static const struct instruction *instruction_at(const struct instructions *all, int64_t offset)
{
    return all->list.count
               ? bsearch(&offset, all->list.at, all->list.count, sizeof *all->list.at, compare_offset)
               : NULL;
}

void code_find_exits(struct code_exits *exits, const uint8_t *code, size_t size)
{
    struct instructions all;
    VEC(int64_t) due = {0};

    instructions_decode(&all, code, size);
    bool *seen = alloc_zeroed(all.list.count + 1, sizeof *seen);
    *exits = (struct code_exits){.jumps_out = !all.whole};
    *VEC_PUSH(due) = 0;
    while (due.count) {
        const struct instruction *each = instruction_at(&all, due.at[--due.count]);

        if (!each || seen[each - all.list.at])
            continue;
        seen[each - all.list.at] = true;
        switch (each->kind) {
        case INSTRUCTION_RETURN:
            if (each->probeable)
                *VEC_PUSH(exits->rets) = each->offset;
            exits->jumps_out |= !each->probeable;
            break;
        case INSTRUCTION_JUMP_SLOT:
        case INSTRUCTION_JUMP_COMPUTED:
            exits->jumps_out = true;
            break;
        case INSTRUCTION_JUMP:
            exits->jumps_out |= !instruction_at(&all, each->target);
            *VEC_PUSH(due) = each->target;
            break;
        case INSTRUCTION_BRANCH: /* one that leads outside nearly always goes to the function's cold part */
            *VEC_PUSH(due) = each->target;
            /* fall through */
        default:
            /* What cannot take a probe includes the traps, which data may follow. */
            if (each->probeable || (code[each->offset] != 0xcc && code[each->offset] != 0xf4 &&
                                    (code[each->offset] != 0x0f || code[each->offset + 1] != 0x0b)))
                *VEC_PUSH(due) = (int64_t)each->offset + each->length;
        }
    }
    free(seen);
    VEC_FREE(due);
    instructions_free(&all);
}

static bool follows_call(const uint8_t *file, uint64_t offset)
{
    bool found = false;

    for (size_t length = 2; !found && length <= LONGEST_CALL && length <= offset; length++) {
        const uint8_t *start = file + offset - length;
        struct instructions all;

        if (start[0] != 0xe8 && (start[0] != 0xff || (start[1] & 0x38) != 0x10))
            continue;
        instructions_decode(&all, start, length);
        found = all.whole && all.list.count == 1;
        instructions_free(&all);
    }
    return found;
}

int code_find_landing(const uint8_t *file, size_t size, uint64_t offset)
{
    struct instructions all;
    int found = -1;

    if (offset >= size || !follows_call(file, offset))
        return -1;
    instructions_decode(&all, file + offset, size - offset < LANDING_BYTES ? size - offset : LANDING_BYTES);
    for (size_t i = 0; i < all.list.count; i++) {
        uint8_t first = file[offset + all.list.at[i].offset];

        if (all.list.at[i].probeable)
            found = (int)all.list.at[i].offset;
        /* Vector instructions take no probe, but they neither branch nor move the stack. */
        if (first != 0xc4 && first != 0xc5 && first != 0x62)
            break;
    }
    instructions_free(&all);
    return found;
}

/* It swaps the word that its first argument points to, and sleeps in futex, all before its first ret. */
static bool is_lock_wait(const uint8_t *code, size_t size)
{
    static const char *const signs[] = {"\x87\x07", "\xb8\xca", "\x0f\x05"}; /* xchg; mov $202; syscall */
    struct instructions all;
    unsigned found = 0;

    instructions_decode(&all, code, size < LOCK_WAIT_BYTES ? size : LOCK_WAIT_BYTES);
    for (size_t i = 0; i < all.list.count && all.list.at[i].kind != INSTRUCTION_RETURN; i++)
        for (size_t sign = 0; sign < COUNT_OF(signs) && all.list.at[i].length >= 2; sign++)
            found |= !memcmp(code + all.list.at[i].offset, signs[sign], 2) << sign;
    instructions_free(&all);
    return found == (1 << COUNT_OF(signs)) - 1;
}

uint64_t code_find_lock_wait(const uint8_t *file, size_t size, uint64_t mutex_lock, size_t mutex_lock_size)
{
    struct instructions all;
    uint64_t found = 0;

    instructions_decode(&all, file + mutex_lock, mutex_lock_size);
    for (size_t i = 0; !found && i < all.list.count; i++) {
        uint64_t callee = mutex_lock + (uint64_t)all.list.at[i].target;

        if (all.list.at[i].kind == INSTRUCTION_CALL && callee < size &&
            is_lock_wait(file + callee, size - callee))
            found = callee;
    }
    instructions_free(&all);
    return found;
}
