// Protobuf's integers: seven bits in each byte, whose top bit says that another byte follows.
#pragma once

#include <vector>

#include "bytes.h"

namespace tfgraph {

// Takes one off the front of `bytes`. False if it is cut short, or has more than 64 bits.
inline bool take_varint(Bytes& bytes, uint64_t& value) {
  value = 0;
  for (size_t at = 0; at < bytes.size() && at < 10; ++at) {
    const auto byte = static_cast<uint8_t>(bytes[at]);
    value |= static_cast<uint64_t>(byte & 127) << (7 * at);
    if (byte < 128) {
      bytes.remove_prefix(at + 1);
      return at < 9 || byte <= 1;
    }
  }
  return false;
}

// The decoders may write this many values past the last.
constexpr size_t kSpareValues = 64;

// Decodes all of `packed` to `out`, which has room for a value for each byte, and for the spare ones. Memory
// may be read up to `readable_end`. Gives the end of the values, or null if one is malformed.
using VarintDecoder = int64_t* (*)(Bytes packed, const char* readable_end, int64_t* out);

// Those that this processor can run, the fastest first. The last is portable.
std::vector<VarintDecoder> varint_decoders();

}  // namespace tfgraph
