// From Examples to each feature's flat values, then the splits of the lists, then the flags of the optional.
#include <set>

#include "advice.h"
#include "example.h"
#include "inputs.h"
#include "ops.h"

namespace tfgraph {
namespace {

ExampleParser parser_for(const Attributes& attributes) {
  std::vector<std::string> keys = attributes.strings("keys");
  const std::vector<tf::Type> types = attributes.types("types");
  const std::vector<int64_t> rules = attributes.integers("rules");
  const std::vector<int64_t> counts = attributes.integers("counts");
  require(types.size() == keys.size() && rules.size() == keys.size() && counts.size() == keys.size(),
          "Each key needs a type, a rule and a count.");
  require(std::set(keys.begin(), keys.end()).size() == keys.size(), "A key is repeated.");
  std::vector<Feature> features;
  for (size_t at = 0; at < keys.size(); ++at) {
    require(counts[at] > 0 && counts[at] <= INT32_MAX, "A count is out of range.");
    require(rules[at] >= 0 && rules[at] <= static_cast<int64_t>(Rule::kMultiple), "A rule is unknown.");
    const Kind kind = types[at] == tf::kString  ? Kind::kBytes
                      : types[at] == tf::kFloat ? Kind::kFloat
                                                : Kind::kInt64;
    features.push_back({kind, static_cast<Rule>(rules[at]), static_cast<size_t>(counts[at])});
  }
  const auto with = [&](Rule rule) {
    return std::count(rules.begin(), rules.end(), static_cast<int64_t>(rule));
  };
  require(with(Rule::kMultiple) == attributes.integer("lists") &&
              with(Rule::kExactlyOrNone) == attributes.integer("optionals"),
          "The outputs do not match the rules.");
  return {std::move(keys), std::move(features)};
}

class ParseOp : public Kernel {
 public:
  explicit ParseOp(const Attributes& attributes)
      : parser_(parser_for(attributes)),
        lists_(attributes.integer("lists")),
        advisor_(attributes.integer("advisor")) {}

  void run(const Call& call) const override {
    const Tensor data = call.input(0);
    const std::vector<Location> locations = locations_in(call.input(1));
    std::vector<Bytes> records = records_in(data, locations);
    Parsed parsed = parser_.parse(records);
    Answers mended;
    if (!parsed.unsure.empty()) {
      mended = mend(parsed.unsure, records, locations);
      for (size_t at = 0; at < mended.size(); ++at) records[parsed.unsure[at]] = mended[at];
      parsed = parser_.parse(records);
      require(parsed.unsure.empty(), "A mended record still cannot be parsed. Set TFGRAPH_NATIVE=0.");
    }
    give(call, parsed.features, records.size());
  }

 private:
  Answers mend(const std::vector<size_t>& rows, const std::vector<Bytes>& records,
               const std::vector<Location>& locations) const {
    std::vector<Location> asked;
    std::vector<const char*> starts;
    for (const size_t row : rows) {
      // Strings come without locations.
      asked.push_back(
          {row < locations.size() ? locations[row].id : -1, 0, static_cast<int64_t>(records[row].size()), 0});
      starts.push_back(records[row].data());
    }
    return ask(advisor_, asked, starts);
  }

  void give(const Call& call, std::vector<Values>& found, size_t rows) const {
    size_t next_splits = found.size();
    size_t next_present = found.size() + lists_;
    for (size_t at = 0; at < found.size(); ++at) {
      const Feature& feature = parser_.features()[at];
      Values& values = found[at];
      if (feature.kind == Kind::kBytes) {
        call.give(at, values.strings);
      } else {
        call.give(at, std::move(values.numbers), {values.size});
      }
      if (feature.rule == Rule::kMultiple) call.give(next_splits++, std::move(values.splits), {rows + 1});
      if (feature.rule == Rule::kExactlyOrNone) call.give(next_present++, std::move(values.present), {rows});
    }
  }

  ExampleParser parser_;
  size_t lists_;
  int64_t advisor_;
};

}  // namespace

void register_parse() {
  register_op<ParseOp>(
      {"TfgraphParse",
       {"data: T", "locations: int64"},
       {"values: types", "splits: lists * int64", "present: optionals * bool"},
       {"T: {uint8, string}", "keys: list(string)", "types: list({int64, float, string}) >= 0",
        "rules: list(int)", "counts: list(int)", "lists: int >= 0", "optionals: int >= 0", "advisor: int"}});
}

}  // namespace tfgraph
