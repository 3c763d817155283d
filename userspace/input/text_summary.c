#include "input/text_summary.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "input/lines.h"

/* clang-format off */
enum column { SHOST, DHOST, SRC, DST, COUNT, BYTES, MAX_MSG, MIN_MSG, START, ELAPSE, MAX_BW, MIN_BW, MEAN_BW,
              COLUMNS };
static const char *const names[COLUMNS] = {
    "SHost", "DHost", "SRC", "DST", "TotalCount", "TotalBytes", "Max_msg", "Min_msg", "Start", "Elapse",
    "Max_bw", "Min_bw", "Bw_mean"};
/* clang-format on */

struct parser {
    struct job *job;
    bool with_pairs;
    int columns[COLUMNS];
    size_t width;
    struct map places; /* pair of ranks -> its position + 1 */
};

static int64_t positive(int64_t value)
{
    return value > 0 ? value : 0;
}

static void place_rank(struct parser *parser, int64_t rank, const char *host)
{
    uint32_t index = job_intern_host(parser->job, host);
    struct job_rank *entry = job_rank(parser->job, (int32_t)rank);

    entry->host = index;
    entry->traced |= parser->with_pairs;
}

static void add_pair(struct parser *parser, const int64_t *value)
{
    struct job *job = parser->job;
    uint64_t key = (uint64_t)value[SRC] << 32 | (uint64_t)value[DST], place = map_get(&parser->places, key);
    struct job_pair pair = {
        .src = (int32_t)value[SRC],
        .dst = (int32_t)value[DST],
        .at_sender = true,
        .first_ns = value[START],
        .last_ns = value[START] + positive(value[ELAPSE]),
        .count = (uint64_t)value[COUNT],
        .bytes = (uint64_t)positive(value[BYTES]),
        .min_bytes = (uint64_t)positive(value[MIN_MSG]),
        .max_bytes = (uint64_t)positive(value[MAX_MSG]),
        .timed = (uint64_t)value[COUNT],
        .min_gbps = (double)positive(value[MIN_BW]) / 1e9,
        .max_gbps = (double)positive(value[MAX_BW]) / 1e9,
        .sum_gbps = (double)positive(value[MEAN_BW]) / 1e9 * (double)value[COUNT],
    };

    if (!place) {
        *VEC_PUSH(job->pairs) = pair;
        map_put(&parser->places, key, job->pairs.count);
        return;
    }
    /* The sender's row has Reduce and the receiver's has Bcast, but nothing tells which row is which. */
    struct job_pair *known = &job->pairs.at[place - 1];
    if (pair.count > known->count || (pair.count == known->count && pair.bytes < known->bytes))
        *known = pair;
    job_add_note(job, "The summary lists pairs twice, as MPI-tracer does; the row with more messages was "
                      "taken. A pair with both MPI_Bcast and MPI_Reduce traffic lacks one of the two.");
}

/* Returns NULL, or the name of the column that is wrong. */
static const char *parse_row(struct parser *parser, const struct line *line)
{
    int64_t value[COLUMNS];

    for (int column = SRC; column < COLUMNS; column++) {
        const char *field = line->fields[parser->columns[column]];
        bool good = column <= DST     ? line_integer(field, 0, JOB_MAX_RANKS - 1, &value[column])
                    : column == COUNT ? line_integer(field, 0, INT64_MAX, &value[column])
                    : column < START  ? line_integer(field, -INT64_MAX, INT64_MAX, &value[column])
                                      : line_billionths(field, &value[column]);
        if (!good)
            return names[column];
    }
    place_rank(parser, value[SRC], line->fields[parser->columns[SHOST]]);
    place_rank(parser, value[DST], line->fields[parser->columns[DHOST]]);
    if (!parser->with_pairs)
        return NULL;
    add_pair(parser, value);
    if (value[ELAPSE] < 0)
        job_add_note(parser->job,
                     "Some pairs have a negative Elapse, which MPI-tracer writes after a request "
                     "that it never saw end. Their Elapse and Avg_bw are unknown.");
    return NULL;
}

static bool is_cut(const struct parser *parser, const struct line *line)
{
    const char *dot = strpbrk(line->fields[line->count - 1], ".,");

    return line->count < parser->width ||
           (line->cut && parser->columns[MEAN_BW] == (int)line->count - 1 && (!dot || strlen(dot) < 4));
}

char *text_summary_read(struct job *job, const struct file *file, struct files *files, bool with_pairs)
{
    struct parser parser = {.job = job, .with_pairs = with_pairs};
    struct lines *lines = lines_open(file->path);
    const struct line *line;
    const char *wrong = NULL;
    uint64_t cut_line = 0;
    char *error = NULL;

    if (!lines)
        return alloc_printf("cannot read %s: %s", file->name, strerror(errno));
    while (!error && (line = lines_next(lines))) {
        if (line->fields[0][0] == '#')
            continue;
        if (line_find(line, names[SHOST]) >= 0 && line_find(line, names[BYTES]) >= 0) {
            parser.width = line->count;
            if (line_find_all(line, names, COLUMNS, parser.columns, &wrong) < COLUMNS)
                error = alloc_printf("%s: the header in line %" PRIu64 " has no column %s", file->name,
                                     line->number, wrong);
        } else if (!parser.width) {
            continue;
        } else if (cut_line || line->count > parser.width) {
            error = alloc_printf("%s: line %" PRIu64 " does not have the header's %zu columns", file->name,
                                 cut_line ? cut_line : line->number, parser.width);
        } else if (is_cut(&parser, line)) {
            cut_line = line->number;
        } else if ((wrong = parse_row(&parser, line))) {
            error = alloc_printf("%s: line %" PRIu64 " has no valid %s", file->name, line->number, wrong);
        }
    }
    if (cut_line)
        files_warn(files, "%s: line %" PRIu64 " is cut short, and was left out", file->name, cut_line);
    if (lines_damage(lines))
        files_warn(files, "%s ends early: %s", file->name, lines_damage(lines));
    lines_close(lines);
    map_free(&parser.places);
    return error;
}
