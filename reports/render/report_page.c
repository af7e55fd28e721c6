#include "reports/render/report_files.h"

#include "base/files.h"
#include "base/paths.h"
#include "reports/render/page_data.h"

#include <string.h>

enum { MOST_ASSET_BYTES = 1 << 20 };

static bool append_asset(Text *page, const char *name, Arena *arena, Error *error) {
    const char *path = path_join(arena, paths_data(arena, "page"), name);
    return path ? file_read(path, MOST_ASSET_BYTES, page, error) : FAIL_NO_MEMORY(error);
}

/* In the template, {{data}} stands for the rows and {{FILE}} for a file beside it. */
static bool fill_template(const char *template, const Merged *merged, Text *page, Arena *arena, Error *error) {
    for (const char *open; (open = strstr(template, "{{"));) {
        text_append(page, template, (size_t)(open - template));
        size_t length = strcspn(open + 2, "}");
        const char *name = arena_printf(arena, "%.*s", (int)length, open + 2);
        if (name && strcmp(name, "data") == 0)
            page_data_append(merged, page);
        else if (!append_asset(page, name, arena, error))
            return false;
        template = open + 2 + length;
        template += strspn(template, "}");
    }
    text_append(page, template, strlen(template));
    return !page->failed || FAIL_NO_MEMORY(error);
}

bool report_save_page(const Merged *merged, const char *folder, Error *error) {
    Arena arena = {0};
    Text template = {0}, page = {0};
    const char *path = path_join(&arena, folder, "index.html");
    bool ok = (path || FAIL_NO_MEMORY(error)) && append_asset(&template, "page.html", &arena, error) &&
              fill_template(text_string(&template), merged, &page, &arena, error) &&
              file_write(path, page.data, page.length, error);
    text_free(&template);
    text_free(&page);
    arena_free(&arena);
    return ok;
}
