/* Reads a summary, ours or the original's. */
#pragma once

#include "event/job.h"
#include "input/files.h"

/* Gives job the hosts, and with_pairs the pairs too. Returns NULL, or a sentence that the caller frees. */
char *text_summary_read(struct job *job, const struct file *file, struct files *files, bool with_pairs);
