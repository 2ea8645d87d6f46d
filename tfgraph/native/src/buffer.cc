#include "buffer.h"

#include <cstdint>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <new>

// Spare room and kept blocks would hide a stray access from the address sanitizer.
#ifdef TFGRAPH_SANITIZED
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace tfgraph {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kSmallestKept = size_t{1} << 15;
constexpr size_t kMostKeptBytes = size_t{1} << 27;
constexpr size_t kMostKeptBlocks = 256;

// It stands before the memory that is handed out.
struct alignas(kAlignment) Block {
  size_t capacity;
};

class Pool {
 public:
  // The latest block that fits, since that is the likeliest to be in the processor's cache.
  Block* take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    for (auto each = blocks_.end(); each != blocks_.begin();) {
      Block* block = *--each;
      if (bytes <= block->capacity && block->capacity / 2 <= bytes) {
        blocks_.erase(each);
        kept_bytes_ -= block->capacity;
        return block;
      }
    }
    return nullptr;
  }

  // Destructors and TensorFlow call it, so it must not throw.
  bool keep(Block* block) {
    const std::lock_guard lock(mutex_);
    try {
      blocks_.push_back(block);
    } catch (const std::bad_alloc&) {
      return false;
    }
    kept_bytes_ += block->capacity;
    for (; kept_bytes_ > kMostKeptBytes || blocks_.size() > kMostKeptBlocks; blocks_.pop_front()) {
      kept_bytes_ -= blocks_.front()->capacity;
      std::free(blocks_.front());
    }
    return true;
  }

 private:
  std::mutex mutex_;
  std::deque<Block*> blocks_;
  size_t kept_bytes_ = 0;
};

// Never destroyed, since tensors may outlive this library's statics.
Pool& pool() {
  static Pool& pool = *new Pool;
  return pool;
}

size_t saturated_product(size_t a, size_t b) {
  size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

}  // namespace

Buffer::Buffer(size_t bytes) {
  if (bytes > size_t{1} << 48) throw std::bad_alloc();
  Block* block = bytes < kSmallestKept ? nullptr : pool().take(bytes);
  if (block == nullptr) {
    // With some room to spare, it also fits a later batch that is a little larger.
    const size_t capacity = bytes < kSmallestKept ? bytes : bytes + bytes / 4;
    void* memory = nullptr;
    if (posix_memalign(&memory, kAlignment, sizeof(Block) + capacity) != 0) throw std::bad_alloc();
    block = new (memory) Block{capacity};
  }
  ASAN_POISON_MEMORY_REGION(block + 1, block->capacity);
  ASAN_UNPOISON_MEMORY_REGION(block + 1, bytes);
  memory_.reset(block + 1);
}

Buffer::Buffer(size_t items, size_t item_bytes) : Buffer(saturated_product(items, item_bytes)) {}

void Buffer::recycle(void* memory) {
  Block* block = static_cast<Block*>(memory) - 1;
  ASAN_POISON_MEMORY_REGION(memory, block->capacity);
  // One that is too large to stay would first push out all the others.
  const bool is_worth_keeping = kSmallestKept <= block->capacity && block->capacity <= kMostKeptBytes;
  if (!is_worth_keeping || !pool().keep(block)) std::free(block);
}

}  // namespace tfgraph
