// Finds where a file's records lie, in constant memory.
#pragma once

#include "frames.h"

namespace tfgraph {

struct Scan {
  int64_t id;      // Of the first record.
  int64_t offset;  // Of its frame.
  int64_t file_size;
  int64_t most_records;
  bool checks_records;  // Otherwise it checks only their lengths.
};

// Gives how many locations it wrote. It stops before a frame that is damaged, or not wholly in the file.
int64_t scan(const char* path, const Scan& wanted, Location* out);
// The same for a piece of a file that is in memory. Its size stands for `file_size`.
int64_t scan(Bytes piece, const Scan& wanted, Location* out);

}  // namespace tfgraph
