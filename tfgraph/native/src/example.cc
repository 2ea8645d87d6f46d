#include "example.h"

#include <algorithm>

namespace tfgraph {
namespace {

// A large block has left the processor's cache by the time that it is parsed.
constexpr size_t kRowsAhead = 4;

void prefetch(Bytes bytes) {
  for (size_t at = 0; at < std::min<size_t>(bytes.size(), 1024); at += 64) __builtin_prefetch(&bytes[at]);
}

// Gathers one feature's values, record by record.
class Collector {
 public:
  Collector(const Feature& feature, size_t stored_bytes, size_t rows, VarintDecoder decode_varints)
      : feature_(feature),
        decode_varints_(decode_varints),
        item_bytes_(feature.kind == Kind::kInt64 ? 8 : 4) {
    size_t room = feature.kind == Kind::kFloat ? stored_bytes / 4 : stored_bytes + kSpareValues;
    if (feature.rule == Rule::kExactlyOrNone) {
      room += rows * feature.count;
      values_.present = Buffer(rows);
    } else if (feature.rule == Rule::kMultiple) {
      values_.splits = Buffer((rows + 1) * sizeof(int64_t));
      values_.splits.data<int64_t>()[0] = 0;
    }
    if (feature.kind != Kind::kBytes) values_.numbers = Buffer(room, item_bytes_);
  }

  bool add(size_t row, Bytes list, const char* readable_end) {
    const size_t before = values_.size;
    if (!decode(list, readable_end)) return false;
    const size_t count = values_.size - before;
    if (feature_.rule == Rule::kMultiple) {
      values_.splits.data<int64_t>()[row + 1] = static_cast<int64_t>(values_.size);
      return feature_.count == 1 || count % feature_.count == 0;
    }
    if (feature_.rule == Rule::kExactlyOrNone) {
      values_.present.data<bool>()[row] = count > 0;
      if (count == 0) add_absent();
    }
    return values_.size - before == feature_.count;
  }

  Values finish() { return std::move(values_); }

 private:
  char* end() const { return values_.numbers.data() + values_.size * item_bytes_; }

  bool decode(Bytes list, const char* readable_end) {
    if (feature_.kind == Kind::kInt64) {
      auto* numbers = values_.numbers.data<int64_t>();
      const int64_t* stop = decode_varints_(list, readable_end, numbers + values_.size);
      if (stop == nullptr) return false;
      values_.size = stop - numbers;
    } else if (feature_.kind == Kind::kFloat) {
      if (list.size() % 4 != 0) return false;
      append(end(), list);
      values_.size += list.size() / 4;
    } else {
      for (Bytes string; !list.empty(); ++values_.size) {
        if (!take_field(list, kFirst, string)) return false;
        values_.strings.push_back(string);
      }
    }
    return true;
  }

  void add_absent() {
    if (feature_.kind == Kind::kBytes) {
      values_.strings.resize(values_.size + feature_.count);
    } else {
      std::memset(end(), 0, feature_.count * item_bytes_);
    }
    values_.size += feature_.count;
  }

  Feature feature_;
  VarintDecoder decode_varints_;
  size_t item_bytes_;
  Values values_;
};

}  // namespace

// Sets `lists[position]` for each wanted feature that the record has.
bool ExampleParser::locate(Bytes record, Bytes* lists) const {
  // An Example may be empty. A SequenceExample's lists, which come second, are not ours to read.
  Bytes entries;
  Bytes sequences;
  take_field(record, kFirst, entries);
  take_field(record, kSecond, sequences);
  if (!record.empty()) return false;
  while (!entries.empty()) {
    Bytes key;
    Bytes feature;
    if (!take_entry(entries, key, feature)) return false;
    if (const size_t position = keys_.position_of(key); position != Keys::kAbsent) {
      Bytes& list = lists[position];
      const bool is_repeated = list.data() != nullptr;
      if (is_repeated || !open_list(feature, features_[position].kind, list)) return false;
    }
  }
  return true;
}

Parsed ExampleParser::parse(const std::vector<Bytes>& records) const {
  const size_t rows = records.size();
  const size_t width = features_.size();
  const Buffer table(rows * width * sizeof(Bytes));
  auto* lists = table.data<Bytes>();

  Parsed parsed;
  std::vector<size_t> sizes(width);
  for (size_t row = 0; row < rows; ++row) {
    if (row + kRowsAhead < rows) prefetch(records[row + kRowsAhead]);
    Bytes* own = lists + row * width;
    std::uninitialized_fill_n(own, width, Bytes());
    if (!locate(records[row], own)) parsed.unsure.push_back(row);
    for (size_t at = 0; at < width; ++at) sizes[at] += own[at].size();
  }
  for (size_t at = 0; at < width; ++at) {
    Collector collector(features_[at], sizes[at], rows, decode_varints_);
    for (size_t row = 0; row < rows; ++row) {
      if (row + kRowsAhead < rows) prefetch(lists[(row + kRowsAhead) * width + at]);
      const char* readable_end = records[row].data() + records[row].size();
      if (!collector.add(row, lists[row * width + at], readable_end)) parsed.unsure.push_back(row);
    }
    parsed.features.push_back(collector.finish());
  }
  std::sort(parsed.unsure.begin(), parsed.unsure.end());
  parsed.unsure.erase(std::unique(parsed.unsure.begin(), parsed.unsure.end()), parsed.unsure.end());
  return parsed;
}

}  // namespace tfgraph
