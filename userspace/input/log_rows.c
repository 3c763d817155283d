#include "input/log_rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "event/job.h"
#include "input/lines.h"
#include "mpi/functions.h"

#define NEVER_SEEN_NS (999 * NS_PER_S)
#define LONGEST_CALL_NS (100000000 * NS_PER_S)
#define MOST_BYTES (1LL << 50)

/* clang-format off */
enum column { ID, TYPE, TIMESTAMP, CALL, ELAPSE, COMM, TAG, SRC, DST, GSRC, GDST,
              SCOUNT, SBUF, SLEN, SBW, RCOUNT, RBUF, RLEN, RBW, COLUMNS };
static const char *const names[COLUMNS] = {
    "ID", "MPI_TYPE", "TimeStamp", "Call", "Elapse", "Comm", "Tag", "SRC", "DST", "GSRC", "GDST",
    "SCount", "SBuf_B", "SLen_B", "SBW_Gbps", "RCount", "RBuf_B", "RLen_B", "RBW_Gbps"};
/* clang-format on */

struct log_rows {
    const struct file *file;
    struct files *files;
    struct lines *lines;
    char *error;
    size_t width; /* of the header; 0 before it */
    int columns[COLUMNS];
    struct map functions; /* hash of a name -> its id + 1 */
    bool after_header, any_row;
    uint64_t first_id;
    uint64_t bad_rows, first_bad_line, last_bad_line;
    char first_fault[160];
};

struct log_rows *log_rows_open(const struct file *file, struct files *files)
{
    struct lines *lines = lines_open(file->path);

    if (!lines)
        return NULL;
    struct log_rows *rows = alloc_zeroed(1, sizeof *rows);
    *rows = (struct log_rows){.file = file, .files = files, .lines = lines};
    return rows;
}

char *log_rows_close(struct log_rows *rows)
{
    char *error = rows->error;
    const char *name = rows->file->name;

    if (!error && rows->bad_rows > 1 && !rows->any_row)
        error = alloc_printf("%s has no row that can be read: line %" PRIu64 " %s", name,
                             rows->first_bad_line, rows->first_fault);
    if (rows->files && rows->bad_rows == 1)
        files_warn(rows->files, "%s: line %" PRIu64 " %s, and was left out", name, rows->first_bad_line,
                   rows->first_fault);
    else if (rows->files && rows->bad_rows)
        files_warn(rows->files,
                   "%s: line %" PRIu64 " %s; %" PRIu64 " lines up to line %" PRIu64 " were left out", name,
                   rows->first_bad_line, rows->first_fault, rows->bad_rows, rows->last_bad_line);
    if (rows->files && lines_damage(rows->lines))
        files_warn(rows->files, "%s ends early: %s", name, lines_damage(rows->lines));
    lines_close(rows->lines);
    map_free(&rows->functions);
    free(rows);
    return error;
}

static uint16_t function_named(struct log_rows *rows, const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (const char *at = name; *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
    uint64_t known = map_get(&rows->functions, hash);
    if (!known && (known = function_find(name) + 1) > 1)
        map_put(&rows->functions, hash, known);
    return (uint16_t)(known - 1);
}

static bool parse_field(struct log_rows *rows, enum column column, const char *field, int64_t *value)
{
    char *end;

    switch (column) {
    case ID:
        return line_integer(field, 0, INT64_MAX, value);
    case TYPE:
        return (*value = function_named(rows, field)) != FN_NONE;
    case TIMESTAMP:
        return line_billionths(field, value) && *value > -LONGEST_CALL_NS;
    case CALL:
    case ELAPSE:
        return line_billionths(field, value) && llabs(*value) < LONGEST_CALL_NS;
    case SBW:
    case RBW:
        /* Bandwidths only refine the times, so "inf" does no harm. */
        if (!line_billionths(field, value))
            *value = 0;
        return true;
    case COMM:
        *value = (int64_t)strtoull(field, &end, 16);
        return !*end || !strcasecmp(field, "(nil)");
    case TAG:
        return line_integer(field, INT32_MIN, INT32_MAX, value);
    case SRC:
    case DST:
    case GSRC:
    case GDST:
        return line_integer(field, INT32_MIN, JOB_MAX_RANKS - 1, value);
    default:
        return line_integer(field, -MOST_BYTES, MOST_BYTES, value);
    }
}

/* From 2 GiB on, the original's lengths wrap around in 32 bits. */
static struct mpitrace_amount amount_of(const int64_t *value)
{
    struct mpitrace_amount amount = {value[0], value[1], value[2]};
    int64_t product;

    if (amount.count > 0 && amount.element_bytes > 0 &&
        !__builtin_mul_overflow(amount.count, amount.element_bytes, &product) && product <= MOST_BYTES &&
        (int32_t)product == amount.bytes)
        amount.bytes = product;
    if (amount.bytes < 0)
        amount.bytes = MPITRACE_UNKNOWN;
    return amount;
}

/* Elapse is rounded to a microsecond, but the bandwidth was taken before that, and so tells more. */
static int64_t refine(int64_t elapse_ns, int64_t bytes, int64_t bits_per_s)
{
    if (bytes <= 0 || bits_per_s <= 0)
        return elapse_ns;
    double bits = (double)bytes * 8e9;
    double least = bits / ((double)bits_per_s + 5e5), most = bits / ((double)bits_per_s - 5e5);
    least = least > (double)elapse_ns - 499 ? least : (double)elapse_ns - 499;
    most = most < (double)elapse_ns + 499 ? most : (double)elapse_ns + 499;
    return least > 0 && least <= most ? (int64_t)((least + most) / 2 + 0.5) : elapse_ns;
}

static int32_t rank_or_none(int64_t value)
{
    return value < 0 ? -1 : (int32_t)value;
}

static void make_event(const int64_t *value, struct mpitrace_event *row)
{
    const struct function *function = function_get((unsigned)value[TYPE]);
    bool request = function_takes(function, 'q') && !(function->flags & FN_PERSISTENT);
    int64_t call_ns = value[CALL] > 0 ? value[CALL] : 0;

    *row = (struct mpitrace_event){
        .kind = MPITRACE_CALL,
        .function = (uint16_t)value[TYPE],
        .operation = (uint16_t)value[TYPE],
        .id = (uint64_t)value[ID],
        .enter_ns = value[TIMESTAMP],
        .done_id = MPITRACE_NO_ID,
        .handle = (uint64_t)value[COMM],
        .tag = rank_or_none(value[TAG]),
        .src = rank_or_none(value[SRC]),
        .dst = rank_or_none(value[DST]),
        .gsrc = rank_or_none(value[GSRC]),
        .gdst = rank_or_none(value[GDST]),
        .send = amount_of(&value[SCOUNT]),
        .recv = amount_of(&value[RCOUNT]),
    };
    /* Open MPI's null peer, which the original prints as it is, with the lengths of the arguments. */
    if (value[SRC] == -2 || value[DST] == -2)
        row->send = row->recv = (struct mpitrace_amount){0};
    int64_t elapse_ns = value[ELAPSE] > call_ns ? value[ELAPSE] : call_ns;
    elapse_ns = value[SBW] > value[RBW] ? refine(elapse_ns, row->send.bytes, value[SBW])
                                        : refine(elapse_ns, row->recv.bytes, value[RBW]);
    if (!request && function->class != CLASS_START) {
        row->exit_ns = row->enter_ns + (value[ELAPSE] == call_ns ? elapse_ns : call_ns);
        return;
    }
    row->flags = MPITRACE_PENDING | (value[ELAPSE] == NEVER_SEEN_NS ? MPITRACE_UNSEEN : 0);
    row->exit_ns = row->enter_ns + (call_ns < elapse_ns ? call_ns : elapse_ns);
    row->done_ns = row->flags & MPITRACE_UNSEEN ? row->exit_ns : row->enter_ns + elapse_ns;
}

static bool reject(struct log_rows *rows, const struct line *line, int column)
{
    rows->last_bad_line = line->number;
    if (rows->bad_rows++)
        return false;
    rows->first_bad_line = line->number;
    if (column >= 0)
        snprintf(rows->first_fault, sizeof rows->first_fault, "has '%.60s' as its %s",
                 line->fields[rows->columns[column]], names[column]);
    else if (line->count > rows->width)
        snprintf(rows->first_fault, sizeof rows->first_fault, "has more columns than the header");
    else
        snprintf(rows->first_fault, sizeof rows->first_fault, "is cut short");
    return false;
}

static bool parse_row(struct log_rows *rows, const struct line *line, struct mpitrace_event *row)
{
    const char *dot = strpbrk(line->fields[line->count - 1], ".,");
    int64_t value[COLUMNS];

    if (line->count != rows->width ||
        (line->cut && rows->columns[RBW] == (int)line->count - 1 && (!dot || strlen(dot) < 4)))
        return reject(rows, line, -1);
    for (int column = 0; column < COLUMNS; column++)
        if (!parse_field(rows, column, line->fields[rows->columns[column]], &value[column]))
            return reject(rows, line, column);
    make_event(value, row);
    if (rows->after_header && rows->any_row && row->id <= rows->first_id)
        rows->error = alloc_printf("%s holds a second log from line %" PRIu64 " on; give each rank's log as "
                                   "a file of its own",
                                   rows->file->name, line->number);
    if (!rows->any_row)
        rows->first_id = row->id;
    rows->any_row = true;
    rows->after_header = false;
    return !rows->error;
}

static bool parse_header(struct log_rows *rows, const struct line *line)
{
    const char *missing = NULL;

    if (line_find(line, names[TYPE]) < 0 || line_find(line, names[TIMESTAMP]) < 0)
        return false;
    if (line_find_all(line, names, COLUMNS, rows->columns, &missing) < COLUMNS)
        rows->error = alloc_printf("%s: the header in line %" PRIu64 " has no column %s; a log needs all 19",
                                   rows->file->name, line->number, missing);
    rows->width = line->count;
    rows->after_header = true;
    return true;
}

bool log_rows_next(struct log_rows *rows, struct mpitrace_event *row)
{
    const struct line *line;

    while (!rows->error && (line = lines_next(rows->lines))) {
        char first = line->fields[0][0];
        if ((first < '0' || first > '9') && (first == '#' || parse_header(rows, line)))
            continue;
        if (rows->width && parse_row(rows, line, row))
            return true;
    }
    return false;
}
