#include "extras/unwind.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/io.h"

struct walk {
    uint64_t frames[EXTRAS_MAX_FRAMES];
    size_t count;
    uint64_t sp, bp;
    const char *copy;
    uint64_t copy_start, copy_bytes;
};

/* The kernel's code for reading clocks is in no file, but ours is the same as the rank's. */
static int open_vdso(uint64_t *bytes)
{
    static int file = -1;
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    *bytes = image ? image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr) : 0;
    if (image && file < 0 && (file = memfd_create("vdso", MFD_CLOEXEC | MFD_ALLOW_SEALING)) >= 0 &&
        (io_write_all(file, image, *bytes) ||
         fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW)))
        io_close(&file);
    return file;
}

void unwinder_open(struct unwinder *unwinder, struct tracee *tracee, int rules, uint64_t space)
{
    size_t bytes = 0;
    Elf64_auxv_t *entries = (Elf64_auxv_t *)io_read_file(tracee->process.dir_fd, "auxv", 4096, &bytes);

    *unwinder = (struct unwinder){.tracee = tracee, .rules = rules, .space = space};
    int vdso = open_vdso(&unwinder->vdso_bytes);
    for (size_t i = 0; entries && vdso >= 0 && i < bytes / sizeof *entries; i++) {
        if (entries[i].a_type == AT_SYSINFO_EHDR) {
            unwinder->vdso_start = entries[i].a_un.a_val;
            unwinder->vdso_module = symbolizer_add_module(tracee->symbolizer, vdso, "[vdso]");
        }
    }
    free(entries);
}

static uint32_t site_of(const struct unwinder *unwinder, uint64_t address)
{
    if (unwinder->vdso_start && address - unwinder->vdso_start < unwinder->vdso_bytes)
        return job_intern_site(unwinder->tracee->job, unwinder->vdso_module, address - unwinder->vdso_start);
    return tracee_site(unwinder->tracee, address);
}

static bool learn_rule(const struct unwinder *unwinder, uint64_t address, struct frame_rule *rule)
{
    uint32_t index = site_of(unwinder, address);
    const struct job_site *site = &unwinder->tracee->job->sites.at[index];
    struct extras_rule_key key = {unwinder->space, address};
    struct extras_rule value = {EXTRAS_NO_CALLER, 0, 0};
    bool found = symbolizer_frame_rule(unwinder->tracee->symbolizer, site->module, site->offset, rule);

    if (found)
        value = (struct extras_rule){rule->from_rbp ? EXTRAS_FROM_RBP : EXTRAS_FROM_RSP, rule->offset,
                                     rule->rbp_offset};
    if (found || errno != EAGAIN)
        bpf_map_update_elem(unwinder->rules, &key, &value, BPF_NOEXIST);
    return found;
}

static bool read_word(const struct walk *walk, uint64_t address, uint64_t *word)
{
    uint64_t at = address - walk->copy_start;

    if (at >= walk->copy_bytes || walk->copy_bytes - at < sizeof *word)
        return false;
    memcpy(word, walk->copy + at, sizeof *word);
    return true;
}

/* The same steps as the kernel's walk. */
static enum extras_walk finish(const struct unwinder *unwinder, struct walk *walk)
{
    struct frame_rule rule;

    while (learn_rule(unwinder, walk->frames[walk->count - 1], &rule)) {
        uint64_t frame = (rule.from_rbp ? walk->bp : walk->sp) + (uint64_t)(int64_t)rule.offset, caller = 0;

        if (walk->count == EXTRAS_MAX_FRAMES || frame <= walk->sp || !read_word(walk, frame - 8, &caller) ||
            !caller ||
            (rule.rbp_offset && !read_word(walk, frame + (uint64_t)(int64_t)rule.rbp_offset, &walk->bp)))
            return EXTRAS_WALK_CUT;
        walk->sp = frame;
        walk->frames[walk->count++] = caller - 1;
    }
    return EXTRAS_WALK_ENDED;
}

uint32_t unwinder_take(struct unwinder *unwinder, const struct extras_stack *record, size_t bytes)
{
    struct job *job = unwinder->tracee->job;
    struct walk walk = {.count = record->count,
                        .sp = record->sp,
                        .bp = record->bp,
                        .copy = (const char *)(record + 1),
                        .copy_start = record->copy_start,
                        .copy_bytes = bytes - sizeof *record};
    uint32_t sites[EXTRAS_MAX_FRAMES], stack = 0;
    size_t known = 0;

    memcpy(walk.frames, record->frames, walk.count * sizeof *walk.frames);
    enum extras_walk end = record->walk == EXTRAS_WALK_NO_RULE ? finish(unwinder, &walk) : record->walk;
    /* A caller outside every file is generated code, or a wrong turn: nothing beyond it can be trusted. */
    for (; known < walk.count; known++) {
        sites[known] = site_of(unwinder, walk.frames[known]);
        if (known && !job->sites.at[sites[known]].module)
            break;
    }
    unwinder->stacks++;
    /* The ABI has the outermost frame of each thread clear rbp. */
    unwinder->cut_stacks += end == EXTRAS_WALK_CUT || known < walk.count || walk.bp;
    /* A wait belongs to the code that called pthread_mutex_lock. */
    size_t first = record->head.roles & EXTRAS_LOCK_WAIT && known > 1;
    while (known > first)
        stack = job_intern_stack(job, sites[--known], stack);
    return stack;
}
