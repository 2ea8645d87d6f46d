// Makes an op from any attributes, and runs it twice on any tensors. It must give an error or all its
// outputs, write each byte of them, and leave its inputs alone.
#include <dlfcn.h>

#include <array>

#include "advice.h"
#include "arguments.h"
#include "memory_file.h"
#include "scarce_memory.h"

namespace tfgraph {

// They are in library.cc.
extern "C" const char* tfgraph_register(void* framework, Advise python);
extern "C" void tfgraph_answer(Reply* reply, const char* data, size_t size);

namespace {

// What Python says when an op asks for advice.
struct Advice {
  bool is_mended;
  size_t answers;  // With zero, there is one for each location.
  Bytes answer;
} advice;

bool advise_as_told(int64_t /*advisor*/, const Location* locations, const char* const* records, size_t count,
                    Reply* reply) {
  for (size_t at = 0; at < count; ++at) {
    // Python copies each record, so all of it must be readable.
    if (records[at] != nullptr) const Exact copy(Bytes(records[at], locations[at].length));
  }
  for (size_t left = advice.answers == 0 ? count : advice.answers - 1; left > 0; --left) {
    tfgraph_answer(reply, advice.answer.data(), advice.answer.size());
  }
  return advice.is_mended;
}

// No op may open a path that the fuzzer made up. The first few become what a file holds, and the others fail.
void turn_into_files(std::vector<std::string>& paths) {
  static std::array<MemoryFile, 2> files;
  for (size_t at = 0; at < paths.size(); ++at) {
    if (at < files.size()) files[at].write(paths[at]);
    paths[at] = at < files.size() ? files[at].path() : "";
  }
}

// Names the ops whose work was never reached. That fails `make fuzz`, but not the replay of one input.
class Tally {
 public:
  ~Tally() {
    for (size_t at = 0; at < successes_.size(); ++at) {
      if (successes_[at] == 0) std::fprintf(stderr, "UNREACHED %s\n", tf::registered_ops()[at].name.c_str());
    }
  }

  void add(size_t op) { ++successes_[op]; }

 private:
  std::vector<size_t> successes_ = std::vector<size_t>(tf::registered_ops().size());
};

tf::Context checked_run(const tf::OpBuilder& op, void* kernel, tf::Context context, unsigned char filler) {
  std::vector<std::string> before;
  before.reserve(context.inputs.size());
  for (const tf::Tensor& input : context.inputs) before.push_back(contents_of(input));
  {
    const ScarceMemory scarce(filler);
    op.kernel.run(kernel, &context);
  }
  for (size_t at = 0; at < before.size(); ++at) EXPECT(contents_of(context.inputs[at]) == before[at]);
  for (const tf::Output& output : context.outputs) EXPECT(output.given || context.status.code != tf::kOk);
  return context;
}

// A byte that the op did not write differs between the runs.
void check_same_outputs(const tf::Context& first, const tf::Context& second) {
  for (size_t at = 0; at < first.outputs.size(); ++at) {
    const tf::Tensor& one = *first.outputs[at].given;
    const tf::Tensor& other = *second.outputs[at].given;
    const std::string contents = contents_of(one);
    EXPECT(one.shape == other.shape && contents == contents_of(other));
    if (!first.outputs[at].holds_flags) continue;
    EXPECT(contents.find_first_not_of(Bytes("\0\1", 2)) == std::string::npos);
  }
}

// Gives whether the op gave outputs.
bool check_op(Input& input, const tf::OpBuilder& op) {
  tf::Construction construction = attributes_from(input, op);
  const auto paths = construction.attributes.find("paths");
  if (paths != construction.attributes.end()) turn_into_files(paths->second.strings);
  std::unique_ptr<void, void (*)(void*)> kernel(nullptr, op.kernel.destroy);
  {
    const ScarceMemory scarce(0);
    kernel.reset(op.kernel.create(&construction));
  }
  EXPECT((kernel != nullptr) == (construction.status.code == tf::kOk));
  if (!kernel) return false;

  const tf::Context context = tensors_from(input, op, construction);
  advice = {input.number() % 2 == 1, input.number() % size_t{4}, input.piece()};
  const tf::Context first = checked_run(op, kernel.get(), context, 0x55);
  if (first.status.code != tf::kOk) return false;
  const tf::Context second = checked_run(op, kernel.get(), context, 0xAA);
  // The first outputs may hold the only kept block that is large enough.
  if (second.status.code == tf::kResourceExhausted) return false;
  EXPECT(second.status.code == tf::kOk);
  // Outputs outlive their kernel.
  kernel.reset();
  check_same_outputs(first, second);
  return true;
}

void check(Input input) {
  static const char* const failure = tfgraph_register(RTLD_DEFAULT, advise_as_told);
  EXPECT(failure == nullptr);
  static Tally tally;
  const size_t number = input.number() % tf::registered_ops().size();
  if (check_op(input, tf::registered_ops()[number])) tally.add(number);
}

}  // namespace
}  // namespace tfgraph

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tfgraph::check({data, size});
  return 0;
}
