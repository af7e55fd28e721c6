/* Reads what a subject says of its output. */
#pragma once

#include "base/message/message.h"
#include "harness/judge/call_record.h"

/* Like recipe_parse, for text that came from a subject. */
bool subject_recipe_parse(Recipe *recipe, const char *text, Error *error);
/* Fills in the record's `declared`. The recipe is `imposed` unless that is NULL, else the
 * result's, else `loaded`. False if the result breaks the protocol. */
bool result_read(const Message *result, const Recipe *loaded, const Recipe *imposed, CallRecord *record, Error *error);
/* Likewise for its `y`, which it borrows. */
bool result_read_y(const Message *result, CallRecord *record, Error *error);
/* Likewise for the activation format that the kernel chose, if the record's layer leaves that to it. */
bool result_read_activations(const Message *result, CallRecord *record, Error *error);
