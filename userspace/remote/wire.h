/*
 * Messages between the typed command and its agent on a host. Each is one line with a mark at its start, so
 * they pass through srun's line buffers, and what a login script prints does no harm.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/alloc.h"

/* Sent in WIRE_HELLO. Change it with any change to the messages. */
#define WIRE_VERSION 1
#define WIRE_PIECE_BYTES (64 << 10)

enum wire_kind {
    WIRE_NOISE = 0, /* a line that is no message */

    /* To the agent. */
    WIRE_ARGUMENT = 'a',
    WIRE_VARIABLE = 'v', /* NAME=VALUE */
    WIRE_FOLDER = 'c',   /* the working directory */
    WIRE_START = 's',    /* the session's number, the timeout in ns, NAME=VALUE that the ranks must have */
    WIRE_PONG = 'p',     /* the ping's time, the wall clock here */
    WIRE_SIGNAL = 'k',   /* "TERM" or "USR1", for the worker */
    WIRE_SUMMARY = 'u',  /* the job's start on the wall clock, 0, its key; the file follows */

    /* From the agent. */
    WIRE_HELLO = 'H',  /* version, what tells this host from others */
    WIRE_PING = 'P',   /* its wall clock */
    WIRE_OUTPUT = 'O', /* a piece of the worker's standard output */
    WIRE_ERRORS = 'E', /* and of its standard error */
    WIRE_BEGUN = 'B',  /* a job's key */
    WIRE_DIGEST = 'G', /* enum wire_digest, 0, the job's key; the file follows */
    WIRE_FILE = 'F', /* size, time of change in ns, name; the file follows, and is of the last digest's job */
    WIRE_ENDED = 'N', /* a job's key */
    WIRE_EXIT = 'X',  /* the worker's status; all that it left has been sent */

    /* Both ways. */
    WIRE_ORIGIN = 'o', /* a job's start on the leader's clock, the question's number, its key; the answer has
                          the first host's */
    WIRE_MEET = 'm',   /* 0, the question's number; the answer comes when all working hosts have asked */
    WIRE_DATA = '+',   /* a piece of a file; an empty one ends it */
};

enum wire_digest {
    DIGEST_WANTS_SUMMARY = 1,
    DIGEST_HAS_RANK_0 = 2,
};

struct wire_message {
    enum wire_kind kind;
    char *data; /* has a NUL after it, and is valid until its buffer is added to */
    size_t bytes;
};

struct bytes {
    char *at;
    size_t start, end, capacity;
};

void bytes_add(struct bytes *bytes, const void *data, size_t count);
/* Takes the next whole line out, without its end; NULL if there is none. A line above limit comes in parts.
 */
char *bytes_line(struct bytes *bytes, size_t limit, size_t *length);
/* Adds what one read gives. False at the end of the input, or on an error. */
bool bytes_read(struct bytes *bytes, int fd);
/* Writes what fd takes without blocking. False on an error. */
bool bytes_write(struct bytes *bytes, int fd);
void bytes_free(struct bytes *bytes);

static inline size_t bytes_count(const struct bytes *bytes)
{
    return bytes->end - bytes->start;
}

/* Data above WIRE_PIECE_BYTES goes as several messages. */
void wire_put(struct bytes *out, enum wire_kind kind, const void *data, size_t bytes);
void wire_put_text(struct bytes *out, enum wire_kind kind, const char *text);
/* Two numbers and a text. */
void wire_put_fields(struct bytes *out, enum wire_kind kind, int64_t first, int64_t second, const char *text);
/* Gives the text, or NULL if the message has another form. */
const char *wire_fields(const struct wire_message *message, int64_t *first, int64_t *second);
/* False when no whole line is left. */
bool wire_take(struct bytes *in, struct wire_message *message);
