/*
 * placement LIBRARY: calls every function of an MPI library that gets a probe, stops it at the probe's
 * place, and checks the registers there. Prints for each: name, distance of the probe, emulated, code.
 */
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mpi/functions.h"
#include "target/abi.h"
#include "target/survey.h"

#define INT3 0xcc

static sigjmp_buf back;
static mcontext_t stopped;

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    stopped = ((ucontext_t *)context)->uc_mcontext;
    siglongjmp(back, 1);
}

/* Runs from start, with the values in the argument registers and rbp, until a trap at place. */
static void run_to(uint8_t *start, uint8_t *place, const uint64_t *values)
{
    uint8_t original = *place;

    if (mprotect(place - (uintptr_t)place % 4096, 4096, PROT_READ | PROT_WRITE | PROT_EXEC))
        err(1, "mprotect");
    *place = INT3;
    if (!sigsetjmp(back, 1))
        __asm__ volatile(
            "mov (%%rbx), %%rdi; mov 8(%%rbx), %%rsi; mov 16(%%rbx), %%rdx; mov 24(%%rbx), %%rcx;"
            "mov 32(%%rbx), %%r8; mov 40(%%rbx), %%r9; mov 48(%%rbx), %%rbp; call *%%rax; ud2"
            :
            : "a"(start), "b"(values)
            : "memory");
    *place = original;
    if (stopped.gregs[REG_RIP] != (greg_t)(place + 1))
        errx(1, "stopped at another place");
}

static bool is_int(const struct function *function, char role, bool large, enum abi abi)
{
    return strchr("gGdsrpkeED", role) || (strchr("nN", role) && !large && !function_takes(function, 'p')) ||
           (abi == ABI_MPICH && strchr(function->class == CLASS_FILE ? "tTca" : "tTcax", role));
}

static void check(const struct survey_point *point, const char *name, uint8_t *start, uint8_t *place,
                  enum abi abi)
{
    static const int registers[SITE_REGISTERS] = {REG_R15, REG_R14, REG_R13, REG_R12, REG_RBP,
                                                  REG_RBX, REG_R11, REG_R10, REG_R9,  REG_R8,
                                                  REG_RAX, REG_RCX, REG_RDX, REG_RSI, REG_RDI};
    const struct function *function = function_get(point->function);
    uint64_t values[SITE_VALUES];

    /* No valid addresses, so that an instruction before the probe that reads through one is caught too. */
    for (size_t i = 0; i < SITE_VALUES; i++)
        values[i] = 0x8101010181010101 + 0x0102030405060708 * i;
    run_to(start, start, values);
    greg_t entry_rsp = stopped.gregs[REG_RSP];
    run_to(start, place, values);
    if (stopped.gregs[REG_RSP] != entry_rsp)
        errx(1, "%s: the stack has moved", name);
    for (size_t i = 0; i < SITE_VALUES; i++) {
        char role = i == SITE_CALLER_RBP              ? 'b'
                    : i < strlen(function->arguments) ? function->arguments[i]
                                                      : '.';
        uint64_t mask = is_int(function, role, point->large, abi) ? UINT32_MAX : UINT64_MAX;

        if (role != '.' && (point->holder[i] >= SITE_REGISTERS ||
                            ((uint64_t)stopped.gregs[registers[point->holder[i]]] ^ values[i]) & mask))
            errx(1, "%s: value %zu is not where the probe looks for it", name, i);
    }
}

int main(int argc, char **argv)
{
    static struct survey survey;
    void *library = argc == 2 ? dlopen(argv[1], RTLD_LAZY) : NULL;
    struct image *image = library ? image_open(open(argv[1], O_RDONLY)) : NULL;

    if (!image)
        errx(1, "cannot load the library: %s", dlerror());
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    survey_image(&survey, image);
    if (survey.refused)
        errx(1, "%u functions take no probe", survey.refused);
    for (const struct survey_point *point = survey.points; point < survey.points + survey.count; point++) {
        char name[64];

        snprintf(name, sizeof name, "P%s%s", function_get(point->function)->name, point->large ? "_c" : "");
        const struct image_symbol *symbol = image_find(image, name);
        struct image_segment code = image_code_at(image, symbol->address);
        uint64_t distance = point->offset - (symbol->address - code.address + code.offset);
        uint8_t *start = dlsym(library, name);
        if (!start || distance >= symbol->size)
            errx(1, "%s: the probe is outside the function", name);
        check(point, name, start, start + distance, survey.abi);
        printf("%s %u %u ", name, (unsigned)distance, point->emulated);
        for (size_t i = 0; i < symbol->size; i++)
            printf("%02x", start[i]);
        putchar('\n');
    }
    return 0;
}
