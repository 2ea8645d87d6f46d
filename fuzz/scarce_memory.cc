#include "scarce_memory.h"

#include <cerrno>
#include <cstring>
#include <new>

namespace tfgraph {
namespace {

// The histogram's table just fits.
constexpr size_t kLargestBlock = 1 << 20;

// libFuzzer has a thread of its own.
thread_local bool is_scarce = false;
unsigned char fresh_byte = 0;

}  // namespace

ScarceMemory::ScarceMemory(unsigned char filler) {
  is_scarce = true;
  fresh_byte = filler;
}

ScarceMemory::~ScarceMemory() { is_scarce = false; }

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's --wrap names them.
extern "C" {

// _Znwm is operator new.
void* __real__Znwm(size_t bytes);
int __real_posix_memalign(void** out, size_t alignment, size_t bytes);

void* __wrap__Znwm(size_t bytes) {
  if (is_scarce && bytes > kLargestBlock) throw std::bad_alloc();
  return __real__Znwm(bytes);
}

int __wrap_posix_memalign(void** out, size_t alignment, size_t bytes) {
  if (is_scarce && bytes > kLargestBlock) return ENOMEM;
  const int error = __real_posix_memalign(out, alignment, bytes);
  if (is_scarce && error == 0) std::memset(*out, fresh_byte, bytes);
  return error;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

}  // namespace tfgraph
