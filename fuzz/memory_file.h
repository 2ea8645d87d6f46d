// A file in memory, and a copy of what it holds.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "input.h"

namespace tfgraph {

class MemoryFile {
 public:
  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }
  const std::string& contents() const { return contents_; }

  void write(std::string contents) {
    contents_ = std::move(contents);
    const auto size = static_cast<ssize_t>(contents_.size());
    EXPECT(pwrite(descriptor_, contents_.data(), size, 0) == size && ftruncate(descriptor_, size) == 0);
  }

 private:
  int descriptor_ = memfd_create("records", 0);
  std::string contents_;
};

}  // namespace tfgraph
