// Reads the records at the given locations, and checks that they are the ones that were found there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "buffer.h"
#include "frames.h"

namespace tfgraph {

struct Fetched {
  Buffer data;
  int64_t size = 0;
  // The row of a record that could not be read. The rest is then of no use.
  std::optional<size_t> failed;
};

// Sets the offset of each location to that of its record in the data.
// A record over `most_bytes` fails unread.
Fetched fetch(const std::vector<std::string>& paths, int64_t most_bytes, Location* locations, size_t count);

}  // namespace tfgraph
