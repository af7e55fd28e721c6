/* A decision on a comparison, for people and for CI systems. */
#pragma once

#include "reports/compare/decision.h"
#include "reports/render/document.h"

/* GitHub refuses a comment of more than 65,536 characters. */
enum { SUMMARY_MAX_BYTES = 65000 };

void document_comparison(Document *document, const Decision *decision);
/* A line for every row. */
bool comparison_save_csv(const Comparison *comparison, const char *path, Error *error);
/* A test case for every row and every objection. What gives status 1 is a failure, and what gives 3 an error. */
bool comparison_save_junit(const Decision *decision, const char *path, Error *error);
