// A TFRecord file is a run of frames: a length, its checksum, the record, and the record's checksum.
#pragma once

#include "bytes.h"
#include "crc32c.h"

namespace tfgraph {

constexpr int64_t kHeaderBytes = 12;
constexpr int64_t kFrameBytes = 16;
// No file reaches this offset, and no sum of offsets and lengths below it overflows.
constexpr int64_t kFarthest = int64_t{1} << 61;

// A row of the int64 tensors that tfgraph/sources/tfrecord/locations.py describes.
struct Location {
  int64_t id;
  int64_t offset;
  int64_t length;
  int64_t checksum;

  size_t file() const { return static_cast<uint64_t>(id) >> 40; }
  int64_t end() const { return offset + length + kFrameBytes; }
};

// Negative unless the header matches its checksum.
inline int64_t length_in(const char* header) {
  return masked(crc32c({header, 8})) == load<uint32_t>(header + 8) ? load<int64_t>(header) : -1;
}

}  // namespace tfgraph
