/* Recordings pile up in a folder, and the one that is meant is the last. */
#pragma once

#include "input/files.h"

/*
 * Of the recordings that were found in one folder, makes those of earlier jobs and of earlier traces of the
 * last job FILE_OTHER, with a warning.
 */
void newest_keep(struct files *files);
