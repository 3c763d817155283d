/* The rows of one per-rank log, in the file's order. */
#pragma once

#include "event/event.h"
#include "input/files.h"

struct log_rows;

/* Warnings go to files, unless that is NULL. Returns NULL with errno set on failure. */
struct log_rows *log_rows_open(const struct file *file, struct files *files);
/* Returns NULL, or a sentence on why the rows ended early, which the caller frees. */
char *log_rows_close(struct log_rows *rows);

/*
 * Gives the next row as a CALL without rank, part and comm; false at the end. A non-blocking one has
 * MPITRACE_PENDING together with all that its DONE will hold.
 */
bool log_rows_next(struct log_rows *rows, struct mpitrace_event *row);
