// Parses and surveys records. Each result must be that of a slow parser that shares no code with them.
#include <array>
#include <map>
#include <tuple>

#include "example.h"
#include "input.h"
#include "survey.h"

namespace tfgraph {
namespace {

constexpr std::array kKinds{Kind::kBytes, Kind::kFloat, Kind::kInt64};

// A list's values, each as its bytes in memory.
using Items = std::vector<std::string>;

namespace slow {

std::optional<uint64_t> varint(Bytes& bytes, size_t most_bytes) {
  uint64_t value = 0;
  for (size_t shift = 0; shift < 7 * most_bytes && !bytes.empty(); shift += 7) {
    const uint64_t byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    if (shift == 63 && byte > 1) break;
    value += byte % 128 << shift;
    if (byte < 128) return value;
  }
  return std::nullopt;
}

// The tags are empty only for an empty message, and end in '?' for a malformed one.
struct Message {
  std::string tags;
  std::vector<Bytes> fields;

  explicit Message(Bytes bytes) {
    while (!bytes.empty()) {
      tags += bytes[0];
      bytes.remove_prefix(1);
      const std::optional<uint64_t> size = varint(bytes, 5);
      if (!size || *size > bytes.size()) {
        tags += '?';
        return;
      }
      fields.push_back(bytes.substr(0, *size));
      bytes.remove_prefix(*size);
    }
  }

  bool has_only(char tag) const { return tags.find_first_not_of(tag) == std::string::npos; }
};

std::optional<Items> integers(Bytes packed) {
  Items items;
  while (!packed.empty()) {
    const std::optional<uint64_t> value = varint(packed, 10);
    if (!value) return std::nullopt;
    items.emplace_back(reinterpret_cast<const char*>(&*value), 8);
  }
  return items;
}

std::optional<Items> items(Bytes feature, Kind kind) {
  if (feature.empty()) return Items();
  const Message outer(feature);
  if (outer.tags != std::string{static_cast<char>(kind)}) return std::nullopt;
  const Message list(outer.fields[0]);
  if (!list.has_only('\x0a')) return std::nullopt;
  if (kind == Kind::kBytes || list.fields.empty()) return Items(list.fields.begin(), list.fields.end());
  if (list.fields.size() > 1) return std::nullopt;
  const Bytes packed = list.fields[0];
  if (kind == Kind::kInt64) return integers(packed);
  if (packed.size() % 4 != 0) return std::nullopt;
  Items floats;
  for (size_t at = 0; at < packed.size(); at += 4) floats.emplace_back(packed.substr(at, 4));
  return floats;
}

// From keys to their tf.train.Feature.
using Entries = std::multimap<Bytes, Bytes>;

std::optional<Entries> entries(Bytes record) {
  const Message example(record);
  if (example.tags.empty() || example.tags == "\x12") return Entries();
  if (example.tags != "\x0a" && example.tags != "\x0a\x12") return std::nullopt;
  const Message map(example.fields[0]);
  if (!map.has_only('\x0a')) return std::nullopt;
  Entries found;
  for (const Bytes field : map.fields) {
    const Message entry(field);
    if (entry.tags != "\x0a\x12") return std::nullopt;
    found.emplace(entry.fields[0], entry.fields[1]);
  }
  return found;
}

std::optional<Items> values(Bytes record, Bytes key, const Feature& feature) {
  const std::optional<Entries> all = entries(record);
  if (!all || all->count(key) > 1) return std::nullopt;
  std::optional<Items> found = items(all->count(key) == 0 ? Bytes() : all->find(key)->second, feature.kind);
  if (!found) return std::nullopt;
  const size_t count = found->size();
  const bool fits = feature.rule == Rule::kMultiple
                        ? count % feature.count == 0
                        : count == feature.count || (count == 0 && feature.rule == Rule::kExactlyOrNone);
  return fits ? found : std::nullopt;
}

// From a key, a kind and a count of values, to the number of such records and the first of them.
using Tally = std::map<std::tuple<Bytes, int64_t, int64_t>, std::pair<int64_t, int64_t>>;

std::optional<Tally> tally(const std::vector<Bytes>& records) {
  Tally found;
  for (size_t row = 0; row < records.size(); ++row) {
    const std::optional<Entries> all = entries(records[row]);
    if (!all || Message(records[row]).tags != "\x0a") return std::nullopt;
    size_t total = 0;
    for (const auto& [key, feature] : *all) {
      const char tag = feature.empty() ? '\0' : feature[0];
      if (!feature.empty() && std::count(kKinds.begin(), kKinds.end(), Kind{tag}) == 0) return std::nullopt;
      const std::optional<Items> list = items(feature, Kind{tag});
      if (!list || all->count(key) > 1) return std::nullopt;
      ++found.try_emplace({key, tag / 8, list->size()}, 0, row).first->second.first;
      total += list->size();
    }
    if (total == 0) return std::nullopt;
  }
  return found;
}

}  // namespace slow

std::string field(char tag, Bytes contents) {
  std::string made{tag};
  size_t size = contents.size();
  for (; size >= 128; size /= 128) made += static_cast<char>(size % 128 + 128);
  return made.append(1, static_cast<char>(size)).append(contents);
}

// A change to raw bytes seldom leaves the nested lengths right, so the input may have the outer ones written.
std::string record_from(Input& input, const std::vector<std::string>& keys) {
  const size_t count = input.number() % 8;
  if (count == 0) return std::string(input.piece());
  std::string entries;
  for (size_t at = 0; at < count; ++at) {
    const size_t number = input.number() % 8;
    const std::string key = number < keys.size() ? keys[number] : std::string(input.piece());
    const size_t form = input.number() % 5;
    std::string feature(input.piece());
    if (form < kKinds.size()) feature = field(static_cast<char>(kKinds[form]), field(kFirst, feature));
    if (form == kKinds.size()) feature = field(static_cast<char>(Kind::kBytes), feature);
    entries += field(kFirst, field(kFirst, key) + field(kSecond, feature));
  }
  return field(kFirst, entries);
}

// Anything is a packed list, and the output has no more room than is promised.
void check_decoders(Bytes bytes, size_t size) {
  const Exact copy(bytes);
  const Bytes packed = copy.bytes().substr(0, size);
  const std::optional<Items> expected = slow::integers(packed);
  for (const VarintDecoder decode : varint_decoders()) {
    std::vector<int64_t> out(packed.size() + kSpareValues);
    const int64_t* end = decode(packed, packed.data() + bytes.size(), out.data());
    EXPECT((end != nullptr) == expected.has_value());
    if (!expected) continue;
    EXPECT(end == out.data() + expected->size());
    for (size_t at = 0; at < expected->size(); ++at) EXPECT(out[at] == load<int64_t>((*expected)[at].data()));
  }
}

void check_values(const Values& values, const Feature& feature, const std::vector<Items>& rows) {
  const size_t width = feature.kind == Kind::kInt64 ? 8 : feature.kind == Kind::kFloat ? 4 : 0;
  size_t at = 0;
  EXPECT(feature.rule != Rule::kMultiple || values.splits.data<size_t>()[0] == 0);
  for (size_t row = 0; row < rows.size(); ++row) {
    Items items = rows[row];
    if (feature.rule == Rule::kExactlyOrNone) {
      EXPECT(values.present.data<bool>()[row] == !items.empty());
      items.resize(feature.count, std::string(width, '\0'));
    }
    for (const std::string& item : items) {
      EXPECT(item == (width == 0 ? values.strings.at(at) : Bytes(values.numbers.data() + at * width, width)));
      ++at;
    }
    EXPECT(feature.rule != Rule::kMultiple || values.splits.data<size_t>()[row + 1] == at);
  }
  EXPECT(values.size == at && values.strings.size() == (width == 0 ? at : 0));
}

// Gives the records of which the parser is sure.
std::vector<Bytes> checked_parse(const std::vector<std::string>& keys, const std::vector<Feature>& features,
                                 const std::vector<Bytes>& records) {
  std::vector<std::vector<Items>> expected(keys.size());
  std::vector<size_t> unsure;
  std::vector<Bytes> sure;
  for (size_t row = 0; row < records.size(); ++row) {
    bool fits = slow::entries(records[row]).has_value();
    for (size_t at = 0; fits && at < keys.size(); ++at) {
      std::optional<Items> items = slow::values(records[row], keys[at], features[at]);
      fits = items.has_value();
      if (items) expected[at].push_back(std::move(*items));
    }
    fits ? sure.push_back(records[row]) : unsure.push_back(row);
  }
  for (const VarintDecoder decode : varint_decoders()) {
    const Parsed parsed = ExampleParser(keys, features, decode).parse(records);
    EXPECT(parsed.unsure == unsure);
    for (size_t at = 0; unsure.empty() && at < keys.size(); ++at) {
      check_values(parsed.features.at(at), features[at], expected[at]);
    }
  }
  return sure;
}

void check_survey(const std::vector<Bytes>& records) {
  std::string joined;
  std::vector<size_t> sizes;
  for (const Bytes record : records) {
    joined += record;
    sizes.push_back(record.size());
  }
  const Exact data(joined);
  const std::optional<std::vector<Finding>> findings = survey(data.bytes(), sizes);
  const std::optional<slow::Tally> expected = slow::tally(records);
  EXPECT(findings.has_value() == expected.has_value());
  if (!findings || !expected) return;
  EXPECT(findings->size() == expected->size());
  for (const Finding& each : *findings) {
    const Bytes key = data.bytes().substr(each.key_start, each.key_size);
    EXPECT(expected->at({key, each.kind, each.count}) == std::pair(each.records, each.first_row));
    if (each.count == 0) continue;
    // A schema that is inferred from it must fit just those records.
    const Feature feature{kKinds.at(each.kind - 1), Rule::kExactly, static_cast<size_t>(each.count)};
    const Parsed parsed = ExampleParser({std::string(key)}, {feature}).parse(records);
    EXPECT(parsed.unsure.size() + each.records == records.size());
  }
  sizes.push_back(1);
  EXPECT(!survey(data.bytes(), sizes));
}

void check(Input input) {
  const Bytes packed = input.piece();
  check_decoders(packed, input.number());

  std::vector<std::string> keys;
  std::vector<Feature> features;
  for (size_t count = input.number() % 7; count > 0; --count) {
    const std::string key(input.piece());
    const Feature feature{kKinds[input.number() % 3], static_cast<Rule>(input.number() % 3),
                          1 + input.number() % size_t{32}};
    if (std::count(keys.begin(), keys.end(), key) > 0) continue;
    keys.push_back(key);
    features.push_back(feature);
  }
  std::vector<Exact> blocks;
  std::vector<Bytes> records;
  while (!input.empty() && records.size() < 8) {
    records.push_back(blocks.emplace_back(record_from(input, keys)).bytes());
  }
  // One unsure record makes all values useless, so the others are parsed again without it.
  const std::vector<Bytes> sure = checked_parse(keys, features, records);
  if (sure.size() < records.size()) checked_parse(keys, features, sure);
  check_survey(records);
  if (records.size() > 1) check_survey({records.back()});
}

}  // namespace
}  // namespace tfgraph

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tfgraph::check({data, size});
  return 0;
}
