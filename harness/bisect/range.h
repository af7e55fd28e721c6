/* The candidates of a bisect, and the choice of which to try next: a list in a file, or a range of git commits.
 * Every text lives until the range is closed. */
#pragma once

#include "base/arena.h"

typedef enum { OUTCOME_GOOD, OUTCOME_BAD, OUTCOME_SKIP } Outcome;

typedef struct {
    const char *last_good;
    const char **suspects; /* oldest first. The last is bad, and the others were skipped */
    size_t suspect_count;
} Boundary;

typedef struct Range Range;
struct Range {
    const char *identity;    /* the same text for the same candidates */
    const char *folder;      /* where a candidate's commands run; NULL for the current folder */
    const char *good, *bad;  /* the ends */
    const char **candidates; /* those that a user wrote, then NULL */
    size_t count;

    /* If set, moves an end that cannot be judged to its neighbour. False if there is none. */
    bool (*move_end)(Range *range, Outcome end);
    /* If set, puts the candidate's files in `folder`. */
    bool (*check_out)(Range *range, const char *candidate, Error *error);
    /* If set, gives a few words about the candidate. */
    const char *(*describe)(Range *range, const char *candidate);
    /* Sets *candidate to the one to try next, or to NULL and fills `boundary` if there is nothing left to try. */
    bool (*next)(Range *range, const char **candidate, Boundary *boundary, Error *error);
    /* For the candidate that `next` gave. */
    bool (*mark)(Range *range, Outcome outcome, Error *error);
    void (*close)(Range *range);
};

/* One candidate a line, the first good and the last bad. */
Range *range_open_list(const char *path, Error *error);
/* `ends` is GOOD..BAD. The commits are checked out under `out`, and the repository's own checkout is not touched. */
Range *range_open_git(const char *repository, const char *ends, const char *out, Error *error);
/* The commit that the current folder has checked out, or "HEAD" if git does not say. */
const char *git_head(Arena *arena);
