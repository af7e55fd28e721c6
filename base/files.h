/* Files and folders. Errors name the path. */
#pragma once

#include "base/arena.h"
#include "base/text.h"

/* "folder/name", or `name` if that is absolute or `folder` is empty. NULL if either is, or if memory ran out. */
char *path_join(Arena *arena, const char *folder, const char *name);
/* What precedes the last slash, or ".". */
char *path_folder(Arena *arena, const char *path);
/* What follows the last slash. */
const char *path_name(const char *path);
/* These follow symbolic links. */
bool path_exists(const char *path);
bool path_is_folder(const char *path);

/* Makes the folder and any missing parent; it may exist already. */
bool folder_create(const char *path, Error *error);
/* The names that end in `suffix`, without it, sorted, then NULL. Hidden files are left out. */
const char **folder_list(Arena *arena, const char *path, const char *suffix, Error *error);

/* Appends the file's bytes; more than `max_bytes` is an error. */
bool file_read(const char *path, size_t max_bytes, Text *text, Error *error);
/* Replaces the file whole or not at all. */
bool file_write(const char *path, const void *bytes, size_t count, Error *error);

/* A file that is written under a temporary name, and takes its own only when it is whole. Devices and pipes are
 * written directly. After a successful open, call exactly one of commit and discard. */
typedef struct {
    FILE *stream;
    const char *path, *temporary;
    Arena arena;
} StagedFile;

bool staged_file_open(StagedFile *file, const char *path, Error *error);
/* Also reports any earlier failed write to `stream`. */
bool staged_file_commit(StagedFile *file, Error *error);
void staged_file_discard(StagedFile *file);
