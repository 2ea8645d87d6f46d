// Moves integers between int64 and narrower types.
#pragma once

#include <vector>

#include "bytes.h"

namespace tfgraph {

struct Range {
  int64_t least = INT64_MAX;
  int64_t greatest = INT64_MIN;
};

// Each list holds int64 values.
Range range_of(const std::vector<Bytes>& lists);

// Writes the distance of each value from `least`, in `width` bytes. Gives the end.
char* narrow(const std::vector<Bytes>& lists, int64_t least, size_t width, char* out);

// Each list holds values of `width` bytes, which is below 8.
void widen(const std::vector<Bytes>& lists, size_t width, bool is_signed, int64_t* out);

}  // namespace tfgraph
