#include "target/survey.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "mpi/functions.h"
#include "target/helper.h"

#define REGISTER_ARGUMENTS 6

static enum abi abi_of(const struct image *image)
{
    if (image_address(image, "ompi_mpi_comm_world"))
        return ABI_OPENMPI;
    /* The standard ABI has constants where MPICH's has variables. */
    if (image_address(image, "MPI_UNWEIGHTED"))
        return ABI_MPICH;
    if (image_address(image, "PMPI_Abi_get_version"))
        return ABI_STANDARD;
    return image_address(image, "MPIR_Err_create_code") ? ABI_MPICH : ABI_UNKNOWN;
}

// NOLINTNEXTLINE(misc-no-recursion)
bool survey_place(struct survey_point *point, const struct image *image, uint64_t address, uint64_t size,
                  unsigned needed, unsigned wide)
{
    struct image_segment code = image_code_at(image, address);
    uint64_t offset = address - code.address + code.offset;
    uint8_t *bytes =
        code.size && size <= code.address + code.size - address ? image_read(image, offset, size) : NULL;

    if (!bytes)
        return false;
    struct probe_site site = (point->apart ? probe_site_apart : probe_site_find)(bytes, size, needed, wide);
    int64_t forward = point->apart && !site.probeable ? probe_site_forward(bytes, size) : 0;
    free(bytes);
    /* A stub has one place only. The function behind it has no probe of its own, so its usual place serves.
     */
    if (forward) {
        point->apart = false;
        bool placed = survey_place(point, image, address + forward,
                                   image_function_size(image, address + forward), needed, wide);
        point->apart = true;
        return placed;
    }
    point->pushed = site.pushed;
    point->offset = offset + site.offset;
    point->emulated = site.emulated;
    memcpy(point->holder, site.holder, sizeof point->holder);
    return site.probeable && !site.repeats;
}

static bool is_narrow(const struct function *function, char role, bool large, enum abi abi)
{
    if (role == 'n' || role == 'N')
        return !large && !function_takes(function, 'p');
    if (role == 'x' && function->class == CLASS_FILE)
        return false;
    return strchr("gGdsrpk", role) || (abi == ABI_MPICH && strchr("tTcxa", role));
}

static void add_function(struct survey *survey, const struct image *image, unsigned id, bool large)
{
    const struct function *function = function_get(id);
    unsigned needed = 1u << SITE_CALLER_RBP, wide = needed;
    char name[64];

    snprintf(name, sizeof name, "P%s%s", function->name, large ? "_c" : "");
    const struct image_symbol *symbol = image_find(image, name);
    if (!symbol || !symbol->defined)
        symbol = image_find(image, name + 1);
    if (!symbol || !symbol->defined || !symbol->function || survey->count == SURVEY_MAX_POINTS)
        return;
    for (unsigned i = 0; i < REGISTER_ARGUMENTS && function->arguments[i]; i++) {
        needed |= (function->arguments[i] != '.') << i;
        wide |= !is_narrow(function, function->arguments[i], large, survey->abi) << i;
    }
    struct survey_point point = {.function = id, .large = large};
    if (!survey_place(&point, image, symbol->address, symbol->size, needed, wide & needed)) {
        survey->refused++;
        return;
    }
    /* A linker may fold functions with equal code; a second probe there would double each call. */
    for (size_t i = 0; i < survey->count; i++)
        if (survey->points[i].offset == point.offset)
            return;
    survey->code = image_code_at(image, symbol->address);
    struct survey_point apart = {.function = id, .large = large, .apart = true};
    if (survey_place(&apart, image, symbol->address, symbol->size, needed, wide & needed))
        survey->apart[survey->count] = apart;
    survey->points[survey->count++] = point;
}

/* Stubs may lead to another MPI function, or several to one. */
static void drop_shared_places(struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct survey_point *apart = &survey->apart[i];
        for (size_t other = 0; other < survey->count; other++)
            if (apart->offset == survey->points[other].offset ||
                (other != i && apart->offset == survey->apart[other].offset) ||
                apart->offset - survey->code.offset >= survey->code.size)
                apart->function = 0;
    }
}

void survey_image(struct survey *survey, const struct image *image)
{
    memset(survey, 0, sizeof *survey);
    /* A profiler defines the MPI_ names too, and imports these. */
    if (!image_address(image, "PMPI_Init") && !image_address(image, "PMPI_Init_thread") &&
        !image_address(image, "PMPI_Session_init"))
        return;
    survey->abi = abi_of(image);
    survey->is_library = image_is_library(image);
    survey->has_fortran = image_address(image, "mpi_init_") != 0;
    for (unsigned id = 1; id < FN_LIMIT; id++) {
        if (function_get(id)->class == CLASS_NONE)
            continue;
        add_function(survey, image, id, false);
        add_function(survey, image, id, true);
    }
    drop_shared_places(survey);
}

int survey_task(void)
{
    static struct survey survey;
    struct image *image = image_open(HELPER_FIRST_FILE);

    if (image)
        survey_image(&survey, image);
    image_close(image);
    return helper_send(HELPER_SOCKET, &survey, sizeof survey, -1, -1) != 0;
}
