// Memory for outputs. Large blocks are used again, since fresh pages cost more than filling them does.
#pragma once

#include <cstddef>
#include <memory>

namespace tfgraph {

// Aligned as TensorFlow needs it, and not cleared.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t bytes);
  Buffer(size_t items, size_t item_bytes);

  template <typename Item = char>
  Item* data() const {
    return static_cast<Item*>(memory_.get());
  }

  // For an owner that ends with `recycle`.
  void* release() { return memory_.release(); }
  static void recycle(void* memory);

 private:
  struct Recycle {
    void operator()(void* memory) const { recycle(memory); }
  };
  std::unique_ptr<void, Recycle> memory_;
};

}  // namespace tfgraph
