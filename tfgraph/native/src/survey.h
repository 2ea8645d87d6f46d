// Counts what some Examples hold, from which Python infers a schema.
#pragma once

#include <optional>
#include <vector>

#include "wire.h"

namespace tfgraph {

// So many records have this key with this kind and count of values. Python reads it as six int64 numbers.
struct Finding {
  int64_t key_start;  // In the data.
  int64_t key_size;
  int64_t kind;  // The number of its field in a tf.train.Feature, or 0 for none.
  int64_t count;
  int64_t records;
  int64_t first_row;
};

// The records lie end to end in `data`. Gives nothing unless all are ordinary Examples that have a value.
std::optional<std::vector<Finding>> survey(Bytes data, const std::vector<size_t>& sizes);

}  // namespace tfgraph
