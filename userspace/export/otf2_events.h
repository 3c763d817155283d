#pragma once

#include "export/otf2_archive.h"
#include "input/input.h"

/* One pass over the input. Fills in the locations, communicators and regions that it used. */
void archive_write_events(struct archive *archive, struct input *input);
