/* Turns the flags that commands share into subjects to start and rows to judge. */
#pragma once

#include "cases/spec/spec.h"
#include "harness/cli/args.h"
#include "harness/subject/subject.h"

/* --kernel, --device, --fault, --subject, --wrap, --emulate, --sanitize and --matrix-sums. */
extern const FlagGroup SUBJECT_FLAGS;
/* --timeout and --start-timeout. */
extern const FlagGroup TIMEOUT_FLAGS;
/* --suite, --cases, --case, --weights, --activations, --seed, --checkpoint, --layer and --changed-from. */
extern const FlagGroup CASES_FLAGS;

/* Sets the two timeouts, and nothing else. */
bool select_timeouts(const Args *args, SubjectOptions *options, Error *error);

typedef struct {
    const char *kernel;     /* the built-in kernel's or adapter's name; NULL for --subject */
    const char *flags;      /* what selects it again, quoted for a shell: "--kernel w4a16 --device host" */
    SubjectOptions options; /* with no log_path */
    bool built_in;
    const char *formats; /* as in kernels.h */
} SubjectChoice;

typedef struct {
    SubjectChoice *choices;
    size_t count;
    bool by_default;  /* none was named, so these are all the built-in kernels that are meant to be right */
    const char *note; /* NULL, or something that the user should know about the device */
    Arena arena;
} SubjectSelection;

/* Needs SUBJECT_FLAGS and TIMEOUT_FLAGS. Free the selection in either case. */
bool select_subjects(const Args *args, SubjectSelection *selection, Error *error);
/* Like select_subjects, but the default is the built-in kernels that `cases` name or that may take one of them. */
bool select_subjects_for(const Args *args, const SpecList *cases, SubjectSelection *selection, Error *error);
/* Like select_subjects, but exactly one must be named. */
bool select_one_subject(const Args *args, SubjectSelection *selection, Error *error);
void subject_selection_free(SubjectSelection *selection);

/* --weights and --activations, as a bit for each format; 0 keeps all. */
typedef struct {
    unsigned weights, activations;
} FormatFilter;
bool select_operation(const Args *args, Operation *operation, Error *error);
bool select_formats(const Args *args, FormatFilter *filter, Error *error);
bool format_filter_keeps(const FormatFilter *filter, const Spec *spec);

/* What `run` is to generate, besides the listed cases of a gate suite. */
typedef struct {
    double budget; /* for a row; 0 if no such suite is named */
    FormatFilter formats;
    const char *pins; /* every --pin, between commas; NULL if there is none */
    uint64_t seed;
    Operation operation;
} Generation;
bool select_generation(const Args *args, Generation *generation, Arena *arena, Error *error);
/* 0 if no suite with generated rows is named. */
double generation_budget(const Args *args);

/* Whether --suite, --cases, --case or --checkpoint was given. */
bool cases_are_named(const Args *args);
/* Appends the cases that CASES_FLAGS select; if none is named, those of `default_suite`, or an error if that is NULL.
 * It is an error if the filters leave none, but --changed-from may. */
bool select_cases(const Args *args, const char *default_suite, SpecList *cases, Error *error);
/* Appends the cases' rows (one data family and rank each) without duplicates, those that share a layer together.
 * They borrow the strings of `cases`. */
bool select_rows(const SpecList *cases, SpecList *rows, Error *error);
