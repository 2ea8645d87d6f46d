// An op hands whatever is out of the ordinary to Python, which mends it or words the error.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "frames.h"

namespace tfgraph {

using Answers = std::vector<std::string>;

// It adds a mended record to `answers` for each place. Or it gives false, and the last answer is the message.
using Advise = bool (*)(int64_t advisor, const Place* places, const char* const* records, size_t count,
                        Answers* answers);

inline Advise advise = nullptr;

// `records` has the start of each place's bytes, or null where they could not be read.
inline Answers ask(int64_t advisor, const std::vector<Place>& places,
                   const std::vector<const char*>& records) {
  Answers answers;
  if (!advise(advisor, places.data(), records.data(), places.size(), &answers) ||
      answers.size() != places.size()) {
    // Worded as TensorFlow's asserts are, so that one rule finds tfgraph's words in any error.
    throw std::invalid_argument("assertion failed: [" + (answers.empty() ? "" : answers.back()) + "]");
  }
  return answers;
}

}  // namespace tfgraph
