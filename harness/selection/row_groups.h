/* Finds the rows that share a layer. */
#pragma once

#include "cases/spec/spec.h"

/* Numbers each row's group, from 0 in order of first appearance. With `whole_cases`, data family and rank are
 * disregarded, so that all the rows of a case fall in one group. */
bool group_rows(const SpecList *rows, bool whole_cases, size_t *groups, size_t *group_count, Error *error);
/* Reorders the rows so that those of a layer follow each other, and otherwise keeps their order. */
bool order_rows_by_layer(SpecList *rows, Error *error);
