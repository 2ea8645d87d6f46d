// Parses tf.train.Example records in the encoding that protobuf's own writers give them.
#pragma once

#include <vector>

#include "buffer.h"
#include "keys.h"
#include "wire.h"

namespace tfgraph {

// How many values a record may hold. tfgraph/native/parse.py has the same numbers.
enum class Rule { kExactly = 0, kExactlyOrNone = 1, kMultiple = 2 };

struct Feature {
  Kind kind;
  Rule rule;
  size_t count;
};

// With kExactlyOrNone, an absent value takes its room too, as zeros or empty strings.
struct Values {
  Buffer numbers;
  std::vector<Bytes> strings;  // They point into the records.
  size_t size = 0;
  Buffer splits;   // With kMultiple: int64, where each record's values start, and their end.
  Buffer present;  // With kExactlyOrNone: a bool for each record.
};

struct Parsed {
  std::vector<Values> features;
  // The rows that are wrong, or in another encoding. If there are any, the values are of no use.
  std::vector<size_t> unsure;
};

class ExampleParser {
 public:
  ExampleParser(std::vector<std::string> keys, std::vector<Feature> features,
                VarintDecoder decode_varints = varint_decoders().front())
      : keys_(std::move(keys)), features_(std::move(features)), decode_varints_(decode_varints) {}

  const std::vector<Feature>& features() const { return features_; }

  Parsed parse(const std::vector<Bytes>& records) const;

 private:
  bool locate(Bytes record, Bytes* lists) const;

  Keys keys_;
  std::vector<Feature> features_;
  VarintDecoder decode_varints_;
};

}  // namespace tfgraph
