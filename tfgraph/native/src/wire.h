// The encoding that protobuf's own writers give a tf.train.Example. These functions refuse any other.
#pragma once

#include "varints.h"

namespace tfgraph {

// Each is the tag of its list in a tf.train.Feature.
enum class Kind : char { kBytes = 0x0a, kFloat = 0x12, kInt64 = 0x1a };

// The tags of a message's first two fields, where those hold a length and then bytes.
constexpr char kFirst = 0x0a;
constexpr char kSecond = 0x12;

// Takes the field with that tag off the front of `message`.
inline bool take_field(Bytes& message, char tag, Bytes& field) {
  if (message.size() < 2 || message[0] != tag) return false;
  uint64_t size = static_cast<uint8_t>(message[1]);
  size_t header = 2;
  if (size >= 128) {
    Bytes rest = message.substr(1);
    if (!take_varint(rest, size)) return false;
    header = message.size() - rest.size();
  }
  // TensorFlow reads a length as 32 bits, so it may see a longer one otherwise.
  if (header > 6 || size > message.size() - header) return false;
  field = {message.data() + header, size};
  message.remove_prefix(header + size);
  return true;
}

inline bool is_one_field(Bytes message, char tag, Bytes& field) {
  return take_field(message, tag, field) && message.empty();
}

// Takes a key and its tf.train.Feature off the front of a map.
inline bool take_entry(Bytes& entries, Bytes& key, Bytes& feature) {
  Bytes entry;
  return take_field(entries, kFirst, entry) && take_field(entry, kFirst, key) &&
         is_one_field(entry, kSecond, feature);
}

// From a tf.train.Feature to its packed numbers, or to its fields of bytes. They never start at null.
inline bool open_list(Bytes feature, Kind kind, Bytes& list) {
  list = feature;
  if (feature.empty()) return true;
  if (!is_one_field(feature, static_cast<char>(kind), list)) return false;
  return kind == Kind::kBytes || list.empty() || is_one_field(list, kFirst, list);
}

}  // namespace tfgraph
