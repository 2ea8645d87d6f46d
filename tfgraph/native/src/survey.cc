#include "survey.h"

#include <unordered_map>

namespace tfgraph {
namespace {

class Survey {
 public:
  explicit Survey(Bytes data) : data_(data) {}

  bool add(Bytes record, int64_t row) {
    Bytes entries;
    bool has_values = false;
    if (!is_one_field(record, kFirst, entries)) return false;
    while (!entries.empty()) {
      Bytes key;
      Bytes feature;
      if (!take_entry(entries, key, feature)) return false;
      const auto kind = static_cast<Kind>(feature.empty() ? 0 : feature[0]);
      const std::optional<int64_t> count = feature.empty() ? 0 : count_in(feature, kind);
      Seen& seen = keys_[key];
      if (!count || seen.last_row == row) return false;
      seen.last_row = row;
      has_values |= *count > 0;
      const int64_t field = static_cast<int64_t>(kind) >> 3;
      const auto [found, is_new] = seen.findings.try_emplace(*count * 4 + field, findings_.size());
      if (is_new)
        findings_.push_back(
            {key.data() - data_.data(), static_cast<int64_t>(key.size()), field, *count, 0, row});
      ++findings_[found->second].records;
    }
    return has_values;
  }

  std::vector<Finding> finish() { return std::move(findings_); }

 private:
  struct Seen {
    int64_t last_row = -1;
    std::unordered_map<int64_t, size_t> findings;  // Their positions, by count and kind.
  };

  std::optional<int64_t> count_in(Bytes feature, Kind kind) {
    Bytes list;
    if (!open_list(feature, kind, list)) return std::nullopt;
    if (kind == Kind::kFloat && list.size() % 4 == 0) return list.size() / 4;
    if (kind != Kind::kBytes && kind != Kind::kInt64) return std::nullopt;
    int64_t count = 0;
    for (; !list.empty(); ++count) {
      Bytes string;
      uint64_t number = 0;
      if (kind == Kind::kBytes ? !take_field(list, kFirst, string) : !take_varint(list, number))
        return std::nullopt;
    }
    return count;
  }

  Bytes data_;
  std::unordered_map<Bytes, Seen> keys_;
  std::vector<Finding> findings_;
};

}  // namespace

std::optional<std::vector<Finding>> survey(Bytes data, const std::vector<size_t>& sizes) {
  Survey found(data);
  int64_t row = 0;
  for (const size_t size : sizes) {
    if (size > data.size() || !found.add(data.substr(0, size), row++)) return std::nullopt;
    data.remove_prefix(size);
  }
  return found.finish();
}

}  // namespace tfgraph
