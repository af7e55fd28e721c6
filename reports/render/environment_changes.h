/* What differs between two environments: the likeliest reason for any other difference. */
#pragma once

#include "reports/render/document.h"
#include "reports/store/environment.h"

/* Adds a heading and a table. A change that several subjects share is listed once. Keys that always differ, such as the
 * date, are left out, and so are subjects that only one side has. */
void document_environment_changes(Document *document, const Environment *before, const Environment *after,
                                  const char *before_title, const char *after_title);
