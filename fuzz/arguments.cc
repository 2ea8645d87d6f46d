#include "arguments.h"

#include <array>

namespace tfgraph {
namespace {

constexpr std::array<std::pair<Bytes, int>, 7> kTypes{{{"bool", tf::kBool},
                                                       {"double", 2},
                                                       {"float", tf::kFloat},
                                                       {"int32", 3},
                                                       {"int64", tf::kInt64},
                                                       {"string", tf::kString},
                                                       {"uint8", tf::kUint8}}};

bool contains(Bytes text, Bytes part) { return text.find(part) != Bytes::npos; }

// Without the separator, all of the text is the second half.
std::pair<Bytes, Bytes> halves(Bytes text, Bytes separator) {
  const size_t at = text.find(separator);
  if (at == Bytes::npos) return {"", text};
  return {text.substr(0, at), text.substr(at + separator.size())};
}

// An input or an output, as in "values: N * T".
struct Argument {
  Bytes count, type;

  explicit Argument(Bytes text) { std::tie(count, type) = halves(halves(text, ": ").second, " * "); }

  std::vector<int64_t> types(const tf::Construction& construction) const {
    const auto numbers = [&](Bytes name) { return construction.attributes.at(std::string(name)).numbers; };
    std::vector<int64_t> found;
    for (const auto& [name, number] : kTypes) {
      if (name == type) found = {number};
    }
    if (found.empty()) found = numbers(type);
    if (!count.empty()) found.resize(numbers(count).at(0), found.at(0));
    return found;
  }
};

// Whether the attribute says how many tensors there are.
bool is_count(const tf::OpBuilder& op, Bytes name) {
  for (const auto* texts : {&op.inputs, &op.outputs}) {
    for (const std::string& text : *texts) {
      if (Argument(text).count == name) return true;
    }
  }
  return false;
}

// Most are small. The others are negative, near a power of two, or spelled out.
int64_t integer_from(Input& input) {
  const uint8_t first = input.number();
  if (first < 224) return first;
  if (first < 232) return 223 - first;
  if (first == 255) return input.number<int64_t>();
  const uint8_t second = input.number();
  return static_cast<int64_t>((uint64_t{1} << second % 64) + second / 64 - 2);
}

// A constraint with braces lists the types that it allows.
int64_t type_from(Input& input, Bytes constraint) {
  const int wanted = 1 + (input.number() + tf::kLastType - 1) % tf::kLastType;
  if (!contains(constraint, "{")) return wanted;
  std::vector<int64_t> allowed;
  for (const auto& [name, number] : kTypes) {
    if (!contains(constraint, name)) continue;
    if (number == wanted) return wanted;
    allowed.push_back(number);
  }
  EXPECT(!allowed.empty());
  return allowed[wanted % allowed.size()];
}

tf::Attribute attribute_from(Input& input, Bytes constraint, bool counts_tensors) {
  const bool is_list = contains(constraint, "list(");
  const bool is_type = contains(constraint, "type") || contains(constraint, "{");
  const std::string kind = is_type ? "type" : contains(constraint, "string") ? "string" : "int";
  EXPECT(is_type || contains(constraint, kind));
  const auto [rest, bound] = halves(constraint, " >= ");
  // TensorFlow takes a count to be at least 1, unless the signature gives a bound.
  const int least = !rest.empty() ? std::stoi(std::string(bound)) : counts_tensors ? 1 : 0;
  if (counts_tensors) return {kind, {std::max(least, input.number() % 8)}, {}};

  tf::Attribute made{is_list ? "list(" + kind + ")" : kind, {}, {}};
  for (int left = is_list ? std::max<int>(least, input.number()) : 1; left > 0; --left) {
    if (kind == "string") {
      made.strings.emplace_back(input.piece());
    } else {
      made.numbers.push_back(is_type ? type_from(input, constraint) : integer_from(input));
    }
  }
  return made;
}

// The ops cannot ask for a shape, so each is a vector.
tf::Tensor tensor_from(Input& input, tf::Type type) {
  if (type == tf::kString) {
    std::vector<Bytes> strings(input.number());
    for (Bytes& string : strings) string = input.piece();
    return tf::tensor_of(strings);
  }
  if (type == tf::kInt64) {
    std::vector<int64_t> numbers(input.number());
    for (int64_t& number : numbers) number = integer_from(input);
    return tf::tensor_of(type, {reinterpret_cast<const char*>(numbers.data()), 8 * numbers.size()});
  }
  // A short pattern fills it, so that a small input can make a large tensor.
  const size_t size = input.number<uint16_t>();
  std::string bytes(input.piece());
  while (!bytes.empty() && bytes.size() < size) bytes += bytes;
  bytes.resize(size);
  return tf::tensor_of(type, bytes);
}

}  // namespace

tf::Construction attributes_from(Input& input, const tf::OpBuilder& op) {
  tf::Construction construction;
  for (const std::string& text : op.attributes) {
    const auto [name, constraint] = halves(text, ": ");
    construction.attributes[std::string(name)] = attribute_from(input, constraint, is_count(op, name));
  }
  return construction;
}

tf::Context tensors_from(Input& input, const tf::OpBuilder& op, const tf::Construction& construction) {
  tf::Context context;
  for (const std::string& text : op.inputs) {
    for (const int64_t type : Argument(text).types(construction)) {
      context.inputs.push_back(tensor_from(input, static_cast<tf::Type>(type)));
    }
  }
  for (const std::string& text : op.outputs) {
    const Argument argument(text);
    for (const int64_t type : argument.types(construction)) {
      context.outputs.push_back({static_cast<tf::Type>(type), argument.type == "bool", nullptr});
    }
  }
  return context;
}

}  // namespace tfgraph
