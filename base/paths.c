#include "base/paths.h"

#include "base/files.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static char program_folder[PATH_MAX], data_folder[PATH_MAX + 32];

static int parent_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path) : 0;
}

static bool find_data(const char *folder, int length) {
    snprintf(data_folder, sizeof data_folder, "%.*s/share/moecheck", length, folder);
    return path_is_folder(data_folder);
}

static void find_folders(void) {
    if (realpath("/proc/self/exe", program_folder))
        program_folder[parent_length(program_folder)] = '\0';
    if (strcmp(path_name(program_folder), "tests") == 0 && find_data(program_folder, parent_length(program_folder)))
        program_folder[parent_length(program_folder)] = '\0';
    if (!find_data(program_folder, (int)strlen(program_folder)))
        find_data(program_folder, parent_length(program_folder));
}

static pthread_once_t found = PTHREAD_ONCE_INIT;

const char *paths_program_folder(void) {
    pthread_once(&found, find_folders);
    return program_folder;
}

const char *paths_data_folder(void) {
    pthread_once(&found, find_folders);
    return data_folder;
}

char *paths_program(Arena *arena, const char *name) {
    return path_join(arena, paths_program_folder(), name);
}

char *paths_data(Arena *arena, const char *relative_path) {
    return path_join(arena, paths_data_folder(), relative_path);
}
