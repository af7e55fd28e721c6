/* A tile's dot products plus the bias, with the interval that a right kernel's sums, in any order, stay within. */
#pragma once

#include "ref/stage/multiply.h"

void product_compute(const ProductScratch *scratch, const Product *product);

/* The share of |out| that a dot product of this length may lose. Matrix units truncate, hence the linear term. */
double product_relative_error(const Recipe *recipe, int length);
