// Views of bytes, and the numbers in them.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Stored numbers are read as they lie.");

namespace tfgraph {

using Bytes = std::string_view;

// From any address, aligned or not.
template <typename Number>
Number load(const char* at) {
  Number number;
  std::memcpy(&number, at, sizeof number);
  return number;
}

// Unlike memcpy, it takes the null pointer of an empty view. Gives the end of the copy.
inline char* append(char* out, Bytes bytes) {
  if (!bytes.empty()) std::memcpy(out, bytes.data(), bytes.size());
  return out + bytes.size();
}

}  // namespace tfgraph
