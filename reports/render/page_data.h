/* What the page's scripts read: JSON that is safe inside a <script> element. page/data.js takes it apart.
 * Every text is stored once, in `texts`, and stands elsewhere as its index there. */
#pragma once

#include "reports/render/merged.h"

void page_data_append(const Merged *merged, Text *json);
