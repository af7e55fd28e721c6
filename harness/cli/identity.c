#include "harness/cli/identity.h"

#include "base/files.h"
#include "cases/workload.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define RUNS_FOLDER "moecheck-runs"

bool make_run_folder(const char **folder, Arena *arena, Error *error) {
    if (!path_exists(RUNS_FOLDER) &&
        !(folder_create(RUNS_FOLDER, error) && file_write(RUNS_FOLDER "/.gitignore", "*\n", 2, error)))
        return false;
    char stamp[32];
    struct tm local;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &local));
    *folder = path_join(arena, RUNS_FOLDER, stamp);
    for (int attempt = 2; *folder && mkdir(*folder, 0777) != 0; attempt++) {
        if (errno != EEXIST)
            return FAIL(error, "cannot make the folder %s: %s", *folder, strerror(errno));
        *folder = arena_printf(arena, "%s/%s-%d", RUNS_FOLDER, stamp, attempt);
    }
    return *folder || FAIL_NO_MEMORY(error);
}

static const uint64_t EMPTY_DIGEST = 0xCBF29CE484222325;

/* FNV-1a. */
static uint64_t digest_bytes(uint64_t digest, const char *bytes, size_t count) {
    for (size_t at = 0; at < count; at++)
        digest = (digest ^ (unsigned char)bytes[at]) * 0x100000001B3;
    return digest;
}

const char *digest_rows(const SpecList *rows, Arena *arena) {
    uint64_t digest = EMPTY_DIGEST;
    for (size_t i = 0; i < rows->count; i++) {
        Text text = {0};
        text_printf(&text, "%d %s ", GENERATOR_VERSION, rows->specs[i].kernel);
        spec_format(&rows->specs[i], &text);
        digest = digest_bytes(digest, text.data, text.length);
        arena->failed |= text.failed;
        text_free(&text);
    }
    return arena_printf(arena, "%016" PRIx64, digest);
}

const char *digest_texts(const char *const *texts, Arena *arena) {
    uint64_t digest = EMPTY_DIGEST;
    for (; *texts; texts++)
        digest = digest_bytes(digest, *texts, strlen(*texts) + 1);
    return arena_printf(arena, "%016" PRIx64, digest);
}
