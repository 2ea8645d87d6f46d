// What Python calls, through ctypes.
#include <dlfcn.h>

#include <algorithm>

#include "advice.h"
#include "kernel.h"
#include "ops.h"
#include "scan.h"
#include "survey.h"

#define TFGRAPH_EXPORT extern "C" __attribute__((visibility("default")))

namespace tfgraph {
namespace {

template <typename Function>
void look_up(void* framework, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(framework, name));
  if (function == nullptr) throw std::runtime_error(std::string("TensorFlow lacks ") + name);
}

}  // namespace

// It goes up with any change that Python sees, so that a binary left over from other sources is not used.
TFGRAPH_EXPORT int tfgraph_interface() { return 6; }

// `framework` is the handle of TensorFlow's library. Gives null, or what went wrong.
TFGRAPH_EXPORT const char* tfgraph_register(void* framework, Advise python) {
  static std::string failure;
  try {
#define TFGRAPH_LOOK_UP(name, Result, parameters) look_up(framework, "TF_" #name, tf::name);
    TFGRAPH_TF_FUNCTIONS(TFGRAPH_LOOK_UP)
    advise = python;
    for (const auto each :
         {register_fetch, register_strings, register_parse, register_unpack, register_gather, register_pad,
          register_narrow, register_join, register_histogram, register_resize, register_scale,
          register_standardize, register_take, register_fill, register_adjust}) {
      each();
    }
    return nullptr;
  } catch (const std::exception& error) {
    failure = error.what();
    return failure.c_str();
  }
}

// An exception would pass through the interpreter's frames.
TFGRAPH_EXPORT void tfgraph_answer(Reply* reply, const char* data, size_t size) {
  try {
    reply->answers.emplace_back(data, size);
  } catch (const std::bad_alloc&) {
    reply->lacks_memory = true;
  }
}

// Gives how many findings there are, and writes as many as `out` has room for. Gives -1 if Python must look.
TFGRAPH_EXPORT int64_t tfgraph_survey(const char* data, size_t size, const size_t* sizes, size_t count,
                                      Finding* out, size_t room) {
  try {
    const auto findings = survey({data, size}, {sizes, sizes + count});
    if (!findings) return -1;
    std::copy_n(findings->begin(), std::min(room, findings->size()), out);
    return static_cast<int64_t>(findings->size());
  } catch (const std::bad_alloc&) {
    return -1;
  }
}

// Gives -1 if there is no memory.
TFGRAPH_EXPORT int64_t tfgraph_scan(const char* path, int64_t id, int64_t offset, int64_t file_size,
                                    int64_t most_records, bool checks_records, Location* out) {
  try {
    return scan(path, {id, offset, file_size, most_records, checks_records}, out);
  } catch (const std::bad_alloc&) {
    return -1;
  }
}

// It checks each record too.
TFGRAPH_EXPORT int64_t tfgraph_scan_piece(const char* data, int64_t size, int64_t id, int64_t most_records,
                                          Location* out) {
  return scan(Bytes(data, size), {id, 0, size, most_records, true}, out);
}

}  // namespace tfgraph
