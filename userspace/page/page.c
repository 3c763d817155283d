#include "page/page.h"

#include "picture/base64.h"

#define FILE_TEXT(name) ".incbin \"userspace/page/web/" name "\"\n"
#define EMBED(symbol, files)                                                                                 \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection");                            \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(page_markup, FILE_TEXT("page.html"));
EMBED(page_style, FILE_TEXT("page.css"));
EMBED(page_code,
      FILE_TEXT("format.js") FILE_TEXT("trace.js") FILE_TEXT("unpack.js") FILE_TEXT("view.js")
          FILE_TEXT("layout.js") FILE_TEXT("paint.js") FILE_TEXT("overlay.js") FILE_TEXT("details.js")
              FILE_TEXT("timeline.js") FILE_TEXT("matrix.js") FILE_TEXT("charts.js") FILE_TEXT("flame.js")
                  FILE_TEXT("tables.js") FILE_TEXT("main.js"));

/* Without a "<", no text can end the script element that it stands in. */
static int write_json(const char *text, size_t bytes, void *out)
{
    for (size_t i = 0; i < bytes; i++) {
        if (text[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(text[i], out);
    }
    return 0;
}

void page_write(FILE *out, const struct timeline *timeline, const char *stamp)
{
    const char *head_end = strstr(page_markup, "</head>");
    json_t *meta = page_meta(timeline, stamp);

    fprintf(out, "%.*s<style>\n%s</style>\n%s", (int)(head_end - page_markup), page_markup, page_style,
            head_end);
    fputs("<script id=\"meta\" type=\"application/json\">", out);
    json_dump_callback(meta, write_json, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(meta);
    fprintf(out, "</script>\n<script>\n%s</script>\n<div id=\"data\" hidden>", page_code);
    /* Browsers read short paragraphs twice as fast as one long script. */
    FILE *encoded = base64_open(out, "<p>");
    page_data(encoded, timeline);
    fclose(encoded);
    fputs("</div>\n</body>\n</html>\n", out);
}
