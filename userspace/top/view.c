#include "top/view.h"

#define NCURSES_WIDECHAR 1
#include <locale.h>
#include <ncurses.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"

#define BUSIEST 5

static const char *const help[] = {
    "Keys",
    "  r m c b a     sort by rank, MPI%, calls, bytes or age; again to reverse",
    "  arrows, PgUp, PgDn, Home, End    scroll",
    "  space         pause or go on",
    "  h ?           this help",
    "  q             quit",
    "",
    "Columns",
    "  MPI%          share of the interval spent inside MPI calls",
    "  SENT, RECV    bytes a second",
    "  CALL          the call that the rank is in now, or - for none",
    "  PEER, AGE     that call's peer, as a world rank, and how long it has lasted",
    "  TIME          spent in the function during the interval, over all ranks",
    "",
    "Any key goes back."};

static const char *time_of(json_t *frame, char *text, size_t size)
{
    double seconds = top_number(frame, "time");
    time_t when = seconds > 0 && seconds < 1e11 ? (time_t)seconds : time(NULL);
    struct tm parts;

    strftime(text, size, "%T", localtime_r(&when, &parts));
    return text;
}

/* Messages would tear the screen, so they wait in memory until it closes. */
static bool open_screen(struct top_view *view)
{
    setlocale(LC_CTYPE, "");
    view->terminal = newterm(NULL, stdout, stdin);
    if (!view->terminal) {
        log_warn("the terminal named in TERM is unknown; printing plain text");
        view->kind = VIEW_TEXT;
        return false;
    }
    cbreak();
    noecho();
    nodelay(stdscr, TRUE);
    keypad(stdscr, TRUE);
    set_escdelay(25);
    curs_set(0);
    view->errors = isatty(STDERR_FILENO) ? memfd_create("messages", MFD_CLOEXEC) : -1;
    view->saved_errors = view->errors < 0 ? -1 : dup(STDERR_FILENO);
    if (view->saved_errors >= 0)
        dup2(view->errors, STDERR_FILENO);
    return true;
}

static void put_line(int row, attr_t style, const char *text)
{
    wchar_t wide[512];
    size_t count = mbstowcs(wide, text, COUNT_OF(wide));

    attrset(style);
    mvhline(row, 0, ' ' | (style & A_REVERSE), COLS);
    /* Cut to the width, as ncurses would go on in the next line. */
    if (count == (size_t)-1)
        mvaddnstr(row, 0, text, COLS);
    else
        mvaddnwstr(row, 0, wide, (int)count < COLS ? (int)count : COLS);
    attrset(A_NORMAL);
}

/* A heading that has scrolled away covers the first of its rows. */
static void pin_heading(const struct top_table *table, long first_line)
{
    long at = (size_t)first_line < table->lines.count ? first_line : -1;

    while (at >= 0 && table->lines.at[at].style == LINE_PLAIN && *table->lines.at[at].text)
        at--;
    if (at >= 0 && table->lines.at[at].style == LINE_HEADING)
        put_line(1, A_REVERSE, table->lines.at[at].text);
}

static void draw(struct top_view *view)
{
    static const attr_t styles[] = {
        [LINE_PLAIN] = A_NORMAL, [LINE_TITLE] = A_BOLD, [LINE_HEADING] = A_REVERSE};
    struct top_table table = {0};
    char clock[16];
    long room = LINES - 1;

    erase();
    if (view->frame && !view->helping) {
        top_frame_sort(view->frame, view->order, view->reversed);
        top_table_fill(&table, view->frame, BUSIEST);
    }
    if (view->first_line > (long)table.lines.count - room && !view->helping)
        view->first_line = (long)table.lines.count - room;
    view->first_line = view->first_line < 0 ? 0 : view->first_line;
    for (long i = 0; i < room && (size_t)(view->first_line + i) < table.lines.count; i++)
        put_line((int)i + 1, styles[table.lines.at[view->first_line + i].style],
                 table.lines.at[view->first_line + i].text);
    pin_heading(&table, view->first_line);
    if (!view->frame && !view->helping)
        put_line(1, A_NORMAL, "Attaching...");
    for (int i = 0; view->helping && i < (int)COUNT_OF(help) && i < room; i++)
        put_line(i + 1, A_NORMAL, help[i]);
    char *status = alloc_printf("mpitrace-bpf top  %s  sorted by %s%s%s%s  h: help  q: quit",
                                time_of(view->frame, clock, sizeof clock), view->order->name,
                                view->reversed ? ", reversed" : "", view->paused ? "  PAUSED" : "",
                                view->first_line + room < (long)table.lines.count ? "  more below" : "");
    put_line(0, A_BOLD, status);
    refresh();
    free(status);
    top_table_free(&table);
}

static void print_block(json_t *frame)
{
    struct top_table table = {0};
    char clock[16];

    top_table_fill(&table, frame, BUSIEST);
    printf("mpitrace-bpf top  %s\n", time_of(frame, clock, sizeof clock));
    VEC_EACH (line, table.lines)
        puts(line->text);
    putchar('\n');
    top_table_free(&table);
}

static bool has_screen(struct top_view *view)
{
    if (view->kind == VIEW_SCREEN && !view->terminal && open_screen(view))
        draw(view);
    return view->terminal;
}

bool top_view_show(struct top_view *view, json_t *frame)
{
    if (view->paused) {
        json_decref(frame);
        return true;
    }
    json_decref(view->frame);
    view->frame = frame;
    if (has_screen(view)) {
        draw(view);
        return true;
    }
    top_frame_sort(frame, view->order, false);
    if (view->kind == VIEW_TEXT) {
        print_block(frame);
    } else {
        json_dumpf(frame, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
        putchar('\n');
    }
    return !fflush(stdout);
}

static void press(struct top_view *view, int key)
{
    if (view->helping || key == 'h' || key == '?') {
        view->helping = key == KEY_RESIZE || !view->helping;
        return;
    }
    for (const struct top_order *order = top_orders; order->name; order++) {
        if (key == order->letter) {
            view->reversed = view->order == order && !view->reversed;
            view->order = order;
        }
    }
    view->paused ^= key == ' ';
    view->first_line +=
        (key == KEY_DOWN) - (key == KEY_UP) + ((key == KEY_NPAGE) - (key == KEY_PPAGE)) * (LINES - 2);
    if (key == KEY_HOME || key == KEY_END)
        view->first_line = key == KEY_HOME ? 0 : INT32_MAX;
}

bool top_view_poll(struct top_view *view)
{
    struct pollfd output = {.fd = STDOUT_FILENO};

    for (int key; has_screen(view) && (key = getch()) != ERR; draw(view)) {
        if (key == 'q' && !view->helping)
            return false;
        press(view, key);
    }
    /* A terminal that has hung up, or a pipe that nobody reads. */
    return poll(&output, 1, 0) <= 0;
}

void top_view_close(struct top_view *view)
{
    char text[4096];

    json_decref(view->frame);
    view->frame = NULL;
    if (!view->terminal)
        return;
    endwin();
    delscreen(view->terminal);
    view->terminal = NULL;
    if (view->saved_errors >= 0) {
        dup2(view->saved_errors, STDERR_FILENO);
        lseek(view->errors, 0, SEEK_SET);
        for (ssize_t n; (n = read(view->errors, text, sizeof text)) > 0;)
            io_write_all(STDERR_FILENO, text, (size_t)n);
    }
    io_close(&view->saved_errors);
    io_close(&view->errors);
}
