#include "scan.h"

#include <algorithm>

#include "buffer.h"
#include "file.h"

namespace tfgraph {
namespace {

constexpr int64_t kWindowBytes = 1 << 17;
// From this size on, a call to pass over a record is cheaper than copying it.
constexpr int64_t kLargeRecord = 1 << 14;

// The part of a file that was read last. It only moves forward.
class Window {
 public:
  explicit Window(const char* path) : file_(path) {}

  // The `size` bytes at `offset`, or null if the file lacks them. A read takes `expected` bytes at once.
  const char* at(int64_t offset, int64_t size, int64_t expected) {
    if (offset + size > end_) {
      start_ = offset;
      end_ = offset + file_.read(offset, std::clamp(expected, size, kWindowBytes), buffer_.data());
    }
    return offset + size > end_ ? nullptr : buffer_.data() + (offset - start_);
  }

 private:
  File file_;
  Buffer buffer_{kWindowBytes};
  int64_t start_ = 0;
  int64_t end_ = 0;
};

// A window that has all its bytes already.
struct Piece {
  Bytes bytes;

  const char* at(int64_t offset, int64_t size, int64_t /*expected*/) const {
    return offset + size > static_cast<int64_t>(bytes.size()) ? nullptr : bytes.data() + offset;
  }
};

template <typename Input>
int64_t frames_in(Input window, int64_t file_size, const Scan& wanted, Location* out) {
  if (wanted.offset < 0 || wanted.offset > file_size) return 0;
  int64_t offset = wanted.offset;
  int64_t expected = kFrameBytes;
  for (int64_t count = 0; count < wanted.most_records; ++count) {
    const char* header = window.at(offset, kHeaderBytes, expected);
    const int64_t length = header == nullptr ? -1 : length_in(header);
    if (length < 0 || length > file_size - offset - kFrameBytes) return count;
    const bool hops = length >= kLargeRecord && !wanted.checks_records;
    expected =
        hops ? kFrameBytes : (wanted.most_records - count) * std::min(length + kFrameBytes, kWindowBytes);

    uint32_t crc = 0;
    for (int64_t done = 0; wanted.checks_records && done < length; done += kLargeRecord) {
      const int64_t size = std::min(length - done, kLargeRecord);
      const char* part = window.at(offset + kHeaderBytes + done, size, expected);
      if (part == nullptr) return count;
      crc = crc32c({part, static_cast<size_t>(size)}, crc);
    }
    const char* stored = window.at(offset + kHeaderBytes + length, 4, expected);
    if (stored == nullptr || (wanted.checks_records && load<uint32_t>(stored) != masked(crc))) return count;
    out[count] = {wanted.id + count, offset, length, load<uint32_t>(stored)};
    offset = out[count].end();
  }
  return wanted.most_records;
}

}  // namespace

int64_t scan(const char* path, const Scan& wanted, Location* out) {
  return frames_in(Window(path), std::min(wanted.file_size, kFarthest), wanted, out);
}

int64_t scan(Bytes piece, const Scan& wanted, Location* out) {
  return frames_in(Piece{piece}, static_cast<int64_t>(piece.size()), wanted, out);
}

}  // namespace tfgraph
