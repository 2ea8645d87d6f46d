// What the fuzz targets share. seeds.py writes inputs in the order in which the targets take them.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "bytes.h"

#define EXPECT(condition) ::tfgraph::expect(condition, #condition, __FILE__, __LINE__)

namespace tfgraph {

inline void expect(bool holds, const char* condition, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
  std::abort();
}

// Hands out the fuzzer's bytes from the front. Past their end, numbers are zero.
class Input {
 public:
  Input(const uint8_t* data, size_t size) : rest_(reinterpret_cast<const char*>(data), size) {}

  bool empty() const { return rest_.empty(); }

  Bytes bytes(size_t most) {
    const Bytes taken = rest_.substr(0, most);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename Number = uint8_t>
  Number number() {
    Number taken = 0;
    append(reinterpret_cast<char*>(&taken), bytes(sizeof taken));
    return taken;
  }

  // A byte for the size, and then so many.
  Bytes piece() { return bytes(number()); }

 private:
  Bytes rest_;
};

// A copy in a heap block of just its size, so that the sanitizer sees a read past either end.
class Exact {
 public:
  explicit Exact(Bytes bytes) : size_(bytes.size()), block_(new char[size_]) { append(block_.get(), bytes); }

  Bytes bytes() const { return {block_.get(), size_}; }

 private:
  size_t size_;
  std::unique_ptr<char[]> block_;
};

}  // namespace tfgraph
