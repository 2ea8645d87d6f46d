// Makes large allocations fail, as they would on a full machine. The sanitizer would end the process instead.
#pragma once

namespace tfgraph {

// It acts for as long as it lives. Meanwhile, the fresh memory of each Buffer holds the byte `filler`.
class ScarceMemory {
 public:
  explicit ScarceMemory(unsigned char filler);
  ScarceMemory(const ScarceMemory&) = delete;
  ScarceMemory& operator=(const ScarceMemory&) = delete;
  ~ScarceMemory();
};

}  // namespace tfgraph
