/* Any bytes as an ELF file to be searched for MPI functions, and for what forbids return probes. */
#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "target/risks.h"
#include "target/survey.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct survey survey;
    int file = memfd_create("library", 0);

    io_write_all(file, data, size);
    risks_of(file);
    struct image *image = image_open(file);
    if (image) {
        survey_image(&survey, image);
        image_slot(image, "ompi_mpi_comm_world");
        for (size_t i = 0; i < survey.count; i++)
            assert(survey.points[i].offset < size &&
                   (!survey.apart[i].function || survey.apart[i].offset != survey.points[i].offset));
    }
    image_close(image);
    close(file);
    return 0;
}
