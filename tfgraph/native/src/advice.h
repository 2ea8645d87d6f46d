// An op hands whatever is out of the ordinary to Python, which mends it or words the error.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "frames.h"

namespace tfgraph {

using Answers = std::vector<std::string>;

struct Reply {
  Answers answers;
  bool lacks_memory = false;
};

// It adds a mended record to `reply` for each location.
// Or it gives false, and the last answer is the message.
using Advise = bool (*)(int64_t advisor, const Location* locations, const char* const* records, size_t count,
                        Reply* reply);

inline Advise advise = nullptr;

// `records` has the start of each location's record, or null where it could not be read.
inline Answers ask(int64_t advisor, const std::vector<Location>& locations,
                   const std::vector<const char*>& records) {
  Reply reply;
  const bool is_mended = advise(advisor, locations.data(), records.data(), locations.size(), &reply);
  if (reply.lacks_memory) throw std::bad_alloc();
  Answers answers = std::move(reply.answers);
  if (!is_mended || answers.size() != locations.size()) {
    // Worded as TensorFlow's asserts are, so that one rule finds tfgraph's words in any error.
    throw std::invalid_argument("assertion failed: [" + (answers.empty() ? "" : answers.back()) + "]");
  }
  return answers;
}

}  // namespace tfgraph
