// Finds a feature by its key. Every key of every record passes through here.
#pragma once

#include <string>
#include <vector>

#include "bytes.h"

namespace tfgraph {

class Keys {
 public:
  static constexpr size_t kAbsent = SIZE_MAX;

  explicit Keys(std::vector<std::string> keys) : keys_(std::move(keys)) {
    // With most slots empty, the first look nearly always settles it.
    while ((size_t{1} << bits_) < 4 * keys_.size()) ++bits_;
    slots_.resize(size_t{1} << bits_);
    for (size_t position = 0; position < keys_.size(); ++position) {
      slots_[slot_of(keys_[position])] = {Digest::of(keys_[position]), position};
    }
  }

  size_t position_of(Bytes key) const { return slots_[slot_of(key)].position; }

 private:
  static constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;

  // Keys of up to 16 bytes are equal if their digests are, which takes no loop to see.
  struct Digest {
    uint64_t size = 0;
    uint64_t start = 0;
    uint64_t end = 0;

    static Digest of(Bytes key) {
      const size_t size = key.size();
      const char* bytes = key.data();
      if (size >= 8) {
        uint64_t start = load<uint64_t>(bytes);
        for (size_t at = 8; at + 8 < size; at += 8)
          start = (start ^ (start >> 29)) * kOdd + load<uint64_t>(bytes + at);
        return {size, start, load<uint64_t>(bytes + size - 8)};
      }
      if (size >= 4) return {size, load<uint32_t>(bytes), load<uint32_t>(bytes + size - 4)};
      if (size >= 2) return {size, load<uint16_t>(bytes), load<uint16_t>(bytes + size - 2)};
      return {size, size == 1 ? load<uint8_t>(bytes) : 0U, 0};
    }

    bool operator==(const Digest& other) const {
      return size == other.size && start == other.start && end == other.end;
    }
  };

  struct Slot {
    Digest digest;
    size_t position = kAbsent;
  };

  // The one that holds the key, or else the empty one where it would be.
  size_t slot_of(Bytes key) const {
    const Digest digest = Digest::of(key);
    const uint64_t mixed = (digest.start + digest.size) * kOdd + digest.end;
    for (size_t at = (mixed ^ (mixed >> 32)) * kOdd >> (64 - bits_);; at = (at + 1) & (slots_.size() - 1)) {
      const Slot& slot = slots_[at];
      if (slot.position == kAbsent ||
          (slot.digest == digest && (key.size() <= 16 || keys_[slot.position] == key)))
        return at;
    }
  }

  std::vector<std::string> keys_;
  int bits_ = 4;
  std::vector<Slot> slots_;
};

}  // namespace tfgraph
