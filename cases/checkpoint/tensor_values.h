/* The elements of a tensor as numbers, whatever its type and alignment. */
#pragma once

#include "base/message/message.h"
#include "base/text.h"

/* F16, BF16, F32 or F64. */
bool tensor_is_real(const Tensor *tensor);
/* I32 or I64. */
bool tensor_is_whole(const Tensor *tensor);
/* For those types, for E4M3, and for E8M0 scales, which may be stored as U8. */
double tensor_value(const Tensor *tensor, size_t index);
void tensor_floats(const Tensor *tensor, size_t first, int count, float *values);
/* Its last size, and the product of the others. */
size_t tensor_columns(const Tensor *tensor);
size_t tensor_rows(const Tensor *tensor);
/* "BF16 [4,96]" */
void tensor_describe(const Tensor *tensor, Text *text);
/* Whether it is [rows, columns], where several dimensions may make up either. */
bool tensor_has_rows(const Tensor *tensor, size_t rows, size_t columns);
/* "tensor 'NAME' is BF16 [4,96]; expected ...". Always false. */
bool tensor_mismatch(const Tensor *tensor, Error *error, const char *expected, ...) PRINTF_LIKE(3, 4);
