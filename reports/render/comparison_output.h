/* A comparison, for people and for CI systems. */
#pragma once

#include "reports/compare/comparison.h"
#include "reports/render/document.h"

/* GitHub refuses a comment of more than 65,536 characters. */
enum { SUMMARY_MAX_BYTES = 65000 };

void document_comparison(Document *document, const Comparison *comparison);
/* A line for every row. */
bool comparison_save_csv(const Comparison *comparison, const char *path, Error *error);
/* A test case for every row. Regressions are failures, and whatever prevents a verdict is an error. */
bool comparison_save_junit(const Comparison *comparison, const char *path, Error *error);
/* Appends why there is no verdict, in sentences. */
void describe_no_verdict(const Comparison *comparison, Text *text);
