/* The files of a report. Each function writes into `folder`, which must exist. */
#pragma once

#include "reports/compare/decision.h"
#include "reports/render/document.h"
#include "reports/render/merged.h"

/* ARCH.csv for each arch, with the columns of results.csv. */
bool report_save_arch_tables(const Merged *merged, const char *folder, Error *error);
/* summary.csv: a line for each group. */
bool report_save_summary_table(const Merged *merged, const char *folder, Error *error);
/* What is missing from the runs, and what else keeps them from passing. */
void document_report_objections(Document *document, const Decision *decision);
/* summary.md */
bool report_save_markdown(const Merged *merged, const Decision *decision, const char *folder, Error *error);
/* index.html, which needs no other file. */
bool report_save_page(const Merged *merged, const char *folder, Error *error);
