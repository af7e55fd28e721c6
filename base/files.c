#include "base/files.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *path_join(Arena *arena, const char *folder, const char *name) {
    if (!folder || !name)
        return NULL;
    if (name[0] == '/' || !folder[0])
        return arena_strdup(arena, name);
    return arena_printf(arena, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

char *path_folder(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash)
        return arena_strdup(arena, ".");
    return arena_printf(arena, "%.*s", slash == path ? 1 : (int)(slash - path), path);
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0;
}

bool path_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool folder_create(const char *path, Error *error) {
    char partial[PATH_MAX];
    size_t length = strlen(path);
    if (!length || length >= sizeof partial)
        return FAIL(error, "cannot make the folder '%.200s': its name is %s", path, length ? "too long" : "empty");
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        snprintf(partial, end + 1, "%s", path);
        int failure = mkdir(partial, 0777) == 0 ? 0 : errno;
        if (failure && !path_is_folder(partial))
            return FAIL(error, "cannot make the folder %s: %s", partial,
                        failure == EEXIST ? "a file has that name" : strerror(failure));
    }
    return true;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char **folder_list(Arena *arena, const char *path, const char *suffix, Error *error) {
    DIR *folder = opendir(path);
    if (!folder) {
        error_format(error, "cannot read the folder %s: %s", path, strerror(errno));
        return NULL;
    }
    size_t count = 0;
    const char **names = arena_grow(arena, NULL, 0, sizeof *names);
    for (const struct dirent *entry; names && (entry = readdir(folder));) {
        int stem = (int)strlen(entry->d_name) - (int)strlen(suffix);
        if (entry->d_name[0] == '.' || stem <= 0 || strcmp(entry->d_name + stem, suffix) != 0)
            continue;
        names[count++] = arena_printf(arena, "%.*s", stem, entry->d_name);
        names = arena_grow(arena, names, count, sizeof *names);
    }
    closedir(folder);
    if (!names || arena->failed) {
        error_format(error, "out of memory");
        return NULL;
    }
    qsort(names, count, sizeof *names, compare_names);
    return names;
}

bool file_read(const char *path, size_t max_bytes, Text *text, Error *error) {
    FILE *stream = fopen(path, "rbe");
    if (!stream)
        return FAIL(error, "cannot read %s: %s", path, strerror(errno));
    char chunk[16384];
    struct stat status;
    bool too_large =
        fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size > max_bytes;
    for (size_t count, total = 0; !too_large && (count = fread(chunk, 1, sizeof chunk, stream)) > 0;) {
        too_large = (total += count) > max_bytes;
        text_append(text, chunk, too_large ? 0 : count);
    }
    int failure = ferror(stream) ? errno : 0;
    fclose(stream);
    if (failure)
        return FAIL(error, "cannot read %s: %s", path, strerror(failure));
    if (too_large)
        return FAIL(error, "%s is larger than the limit of %zu bytes", path, max_bytes);
    return !text->failed || FAIL_NO_MEMORY(error);
}

bool file_write(const char *path, const void *bytes, size_t count, Error *error) {
    StagedFile file;
    if (!staged_file_open(&file, path, error))
        return false;
    fwrite(bytes, 1, count, file.stream);
    return staged_file_commit(&file, error);
}

bool staged_file_open(StagedFile *file, const char *path, Error *error) {
    *file = (StagedFile){0};
    struct stat status;
    char target[PATH_MAX];
    bool exists = stat(path, &status) == 0, direct = exists && !S_ISREG(status.st_mode);
    /* Renaming onto a symbolic link would replace the link and leave its file as it was. */
    file->path = arena_strdup(&file->arena, exists && !direct && realpath(path, target) ? target : path);
    if (file->path && !direct)
        file->temporary = arena_printf(&file->arena, "%s.%d.tmp", file->path, (int)getpid());
    if (!file->arena.failed)
        file->stream = fopen(direct ? path : file->temporary, "wbe");
    if (file->stream)
        return true;
    error_format(error, "cannot write %s: %s", path, strerror(errno));
    arena_free(&file->arena);
    return false;
}

bool staged_file_commit(StagedFile *file, Error *error) {
    bool ok = fflush(file->stream) == 0 && !ferror(file->stream) &&
              (!file->temporary || (fsync(fileno(file->stream)) == 0 && rename(file->temporary, file->path) == 0));
    if (ok)
        file->temporary = NULL;
    else
        error_format(error, "cannot write %s: %s", file->path, strerror(errno));
    staged_file_discard(file);
    return ok;
}

void staged_file_discard(StagedFile *file) {
    fclose(file->stream);
    if (file->temporary)
        unlink(file->temporary);
    arena_free(&file->arena);
    *file = (StagedFile){0};
}
