// The checksum of TFRecord files.
#pragma once

#include "bytes.h"

namespace tfgraph {

// `earlier` is the checksum of the bytes that came before these.
uint32_t crc32c(Bytes bytes, uint32_t earlier = 0);

// The same without the processor's help.
uint32_t portable_crc32c(Bytes bytes, uint32_t earlier = 0);

// The form in which a file stores it.
inline uint32_t masked(uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xa282ead8U; }

}  // namespace tfgraph
