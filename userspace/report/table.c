#include "report/table.h"

#include <stdarg.h>
#include <string.h>

#include "base/escape.h"
#include "base/units.h"

#define MOST_COLUMNS 16
#define PARAGRAPH_WIDTH 100
#define WIDEST_PADDING 48

struct table table_new(const char *title, const char *headers, size_t most_rows)
{
    struct table table = {.title = title, .most_rows = most_rows};

    for (const char *at = headers; *at; table.columns++) {
        table.left |= (unsigned)(*at == '<') << table.columns;
        at += *at == '<';
        int length = (int)strcspn(at, "|");
        table_cell(&table, "%.*s", length, at);
        at += length + (at[length] == '|');
    }
    return table;
}

bool table_room(struct table *table)
{
    bool room = !table->most_rows || table->cells.count / table->columns <= table->most_rows;

    table->left_out += !room;
    return room;
}

void table_text(struct table *table, const char *text)
{
    char safe[2048];

    *VEC_PUSH(table->cells) = alloc_string(escape_terminal(text ? text : "-", safe, sizeof safe));
}

void table_cell(struct table *table, const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    table_text(table, text);
}

void table_none(struct table *table)
{
    table_text(table, NULL);
}

void table_time(struct table *table, double ns)
{
    table_text(table, ns < 0 ? NULL : ns == 0 ? "0" : units_duration(ns).text);
}

void table_bytes(struct table *table, double bytes)
{
    table_text(table, bytes < 0 ? NULL : units_bytes(bytes).text);
}

void table_count(struct table *table, uint64_t count)
{
    table_text(table, units_count(count).text);
}

void table_share(struct table *table, double part, double whole)
{
    if (part >= 0 && whole > 0)
        table_cell(table, "%.1f%%", 100 * part / whole);
    else
        table_none(table);
}

static int width_of(const char *text, size_t bytes)
{
    int width = 0;

    for (size_t i = 0; i < bytes; i++)
        width += (text[i] & 0xc0) != 0x80;
    return width;
}

static void print_row(const struct table *table, FILE *out, char *const *cells, const int *widths)
{
    int blanks = 0;

    for (size_t column = 0; column < table->columns; column++) {
        if (!widths[column])
            continue;
        int padding = widths[column] - width_of(cells[column], strlen(cells[column]));
        bool left = table->left >> column & 1;
        padding = padding > 0 ? padding : 0;
        blanks += 2 + (left ? 0 : padding);
        if (*cells[column])
            fprintf(out, "%*s%s", blanks, "", cells[column]);
        blanks = (*cells[column] ? 0 : blanks) + (left ? padding : 0);
    }
    fputc('\n', out);
}

void table_print(struct table *table, FILE *out)
{
    size_t rows = table->cells.count / table->columns;
    int widths[MOST_COLUMNS] = {0};

    for (size_t column = 0; column < table->columns; column++) {
        bool used = false;
        for (size_t row = 0; row < rows; row++) {
            const char *cell = table->cells.at[row * table->columns + column];
            int width = width_of(cell, strlen(cell));
            width = width < WIDEST_PADDING ? width : WIDEST_PADDING;
            widths[column] = width > widths[column] ? width : widths[column];
            used |= row && *cell && strcmp(cell, "-") != 0;
        }
        widths[column] *= used;
    }
    if (rows > 1)
        fprintf(out, "\n%s\n", table->title);
    for (size_t row = 0; row < rows && rows > 1; row++)
        print_row(table, out, &table->cells.at[row * table->columns], widths);
    if (table->left_out)
        fprintf(out, "  ... and %s more (--top 0 lists all)\n", units_count(table->left_out).text);
    VEC_EACH (cell, table->cells)
        free(*cell);
    VEC_FREE(table->cells);
}

void paragraph_print(FILE *out, const char *prefix, const char *text)
{
    size_t size = 4 * strlen(text) + 8;
    char *safe = alloc_zeroed(size, 1);
    int indent = fprintf(out, "%s", prefix), column = indent;

    for (const char *at = escape_terminal(text, safe, size); *at; at += strspn(at, " ")) {
        size_t bytes = strcspn(at, " ");
        /* A number stays with its unit, and a rank with its number. */
        if (at[bytes] &&
            ((bytes && strchr("0123456789", at[bytes - 1])) || strchr("0123456789", at[bytes + 1])))
            bytes += 1 + strcspn(at + bytes + 1, " ");
        int width = width_of(at, bytes);
        if (column > indent && column + 1 + width > PARAGRAPH_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        else if (column > indent)
            column += fputc(' ', out) != EOF;
        fwrite(at, 1, bytes, out);
        column += width;
        at += bytes;
    }
    fputc('\n', out);
    free(safe);
}
