// The forms in which ops get records and lists. Any graph may call an op, so each bound is checked here.
#pragma once

#include <algorithm>

#include "frames.h"
#include "kernel.h"

namespace tfgraph {

inline size_t count_locations(const Tensor& locations) {
  require(locations.bytes().size() % sizeof(Location) == 0, "Each location is four numbers.");
  return locations.bytes().size() / sizeof(Location);
}

inline std::vector<Location> locations_in(const Tensor& locations) {
  const auto* first = locations.data<Location>();
  return {first, first + count_locations(locations)};
}

// Those of a string tensor, or those that lie at `locations` in a uint8 one.
inline std::vector<Bytes> records_in(const Tensor& data, const std::vector<Location>& locations) {
  if (data.type() == tf::kString) return data.strings();
  const Bytes all = data.bytes();
  std::vector<Bytes> records(locations.size());
  for (size_t row = 0; row < locations.size(); ++row) {
    const size_t start = locations[row].offset;
    const size_t length = locations[row].length;
    require(start <= all.size() && length <= all.size() - start, "A record lies outside its data.");
    records[row] = {all.data() + start, length};
  }
  return records;
}

// A flag for each row, or null for an empty tensor, which says that all are present.
inline const uint8_t* flags_in(const Tensor& present, size_t rows) {
  require(present.size() == 0 || present.size() == rows, "Each row needs one flag.");
  return present.size() == 0 ? nullptr : present.data<uint8_t>();
}

// The first `limit` items of each string.
inline std::vector<Bytes> lists_in(const Tensor& strings, size_t item_bytes, size_t limit) {
  std::vector<Bytes> lists = strings.strings();
  for (Bytes& list : lists) list = list.substr(0, std::min(list.size() / item_bytes, limit) * item_bytes);
  return lists;
}

// Each row's first `limit` items: those of its own string, or those between its `splits`.
inline std::vector<Bytes> lists_in(const Tensor& values, const Tensor& splits, size_t item_bytes,
                                   size_t limit) {
  if (values.type() == tf::kString) return lists_in(values, item_bytes, limit);
  const Bytes all = values.bytes();
  const size_t items = all.size() / item_bytes;
  const auto* bounds = splits.data<size_t>();
  std::vector<Bytes> lists(std::max<size_t>(splits.size(), 1) - 1);
  for (size_t row = 0; row < lists.size(); ++row) {
    require(bounds[row] <= bounds[row + 1] && bounds[row + 1] <= items, "A list lies outside its values.");
    lists[row] = {all.data() + bounds[row] * item_bytes,
                  std::min(bounds[row + 1] - bounds[row], limit) * item_bytes};
  }
  return lists;
}

}  // namespace tfgraph
