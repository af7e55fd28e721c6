/* A row, put into words. Each appends to `text`. */
#pragma once

#include "reports/compare/decision.h"
#include "reports/render/document.h"

/* "w4a16 on gfx950 (label)" */
void describe_subject(const ResultRow *row, Text *text);
/* "gpt-oss-20b, 16 tokens, lattice data, rank 3, opt.tile=32" */
void describe_case(const ResultRow *row, Text *text);
/* "mismatch (diagnosis): message", or the verdict and its message. */
void describe_outcome(const ResultRow *row, Text *text);
/* The command that judges the row again, up to its spec, which must follow as one shell word. */
void describe_replay_prefix(RunRow run, Text *text);
void describe_replay(RunRow run, Text *text);

/* A list item that names the row. `note` goes before its outcome. With no folder there is no replay command. */
void document_row(Document *document, RunRow run, const char *note);
void document_objection(Document *document, const Objection *objection);
