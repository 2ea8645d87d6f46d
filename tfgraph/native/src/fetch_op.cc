// From locations in files to the bytes of their records, and their locations in those bytes.
#include "advice.h"
#include "fetch.h"
#include "inputs.h"
#include "ops.h"

namespace tfgraph {
namespace {

class FetchOp : public Kernel {
 public:
  explicit FetchOp(const Attributes& attributes)
      : paths_(attributes.strings("paths")),
        most_bytes_(attributes.count("most_bytes")),
        advisor_(attributes.integer("advisor")) {}

  void run(const Call& call) const override {
    const Tensor locations = call.input(0);
    const size_t count = count_locations(locations);
    Buffer moved(locations.bytes().size());
    append(moved.data(), locations.bytes());
    Fetched fetched = fetch(paths_, most_bytes_, moved.data<Location>(), count);
    if (fetched.failed) ask(advisor_, {locations.data<Location>()[*fetched.failed]}, {nullptr});
    require(!fetched.failed, "A record could not be read.");
    call.give(0, std::move(fetched.data), {static_cast<size_t>(fetched.size)});
    call.give(1, std::move(moved), {count, sizeof(Location) / sizeof(int64_t)});
  }

 private:
  std::vector<std::string> paths_;
  int64_t most_bytes_;
  int64_t advisor_;
};

// The same records as a string tensor, for TensorFlow's ops.
class StringsOp : public Kernel {
 public:
  explicit StringsOp(const Attributes& /*attributes*/) {}

  void run(const Call& call) const override {
    const Tensor data = call.input(0);
    call.give(0, records_in(data, locations_in(call.input(1))));
  }
};

}  // namespace

void register_fetch() {
  register_op<FetchOp>({"TfgraphFetch",
                        {"locations: int64"},
                        {"data: uint8", "locations_in_data: int64"},
                        {"paths: list(string)", "most_bytes: int", "advisor: int"},
                        /*is_stateful=*/true});
}

void register_strings() {
  register_op<StringsOp>({"TfgraphStrings", {"data: uint8", "locations: int64"}, {"strings: string"}, {}});
}

}  // namespace tfgraph
