/* Names for the entries of a job's tables. They hold users' text as it is: escape it for the medium. */
#pragma once

#include "event/job.h"

struct name_text {
    char text[512];
};

/* For use inside one call: printf("%s", name_of_line(job, site).text). Long names are cut. */

/* "halo.c:88"; without a line "exchange+0x1c"; without a symbol "app+0x11a0"; else "unknown". */
struct name_text name_of_line(const struct job *job, uint32_t site);
/* "exchange", without C++ parameters; without a symbol "[app]"; else "[unknown]". */
struct name_text name_of_symbol(const struct job *job, uint32_t site);
/* "halo.c:88 (exchange)", or as much as is known. */
struct name_text name_of_site(const struct job *job, uint32_t site);
/* Its name, or "communicator 3". */
struct name_text name_of_comm(const struct job *job, uint32_t comm);
/* A zone's, frame's or counter's name, or "unknown". */
const char *name_of_text(const struct job *job, uint32_t name);
