// A local file. It is never mapped, since a mapped file that shrinks kills the process.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace tfgraph {

// One that cannot be opened or read seems to end early. Python then reads it again, and words the cause.
class File {
 public:
  explicit File(const char* path) : descriptor_(open(path, O_RDONLY | O_CLOEXEC)) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  // Gives how many of the `size` bytes it got.
  int64_t read(int64_t offset, int64_t size, char* out) const {
    int64_t done = 0;
    while (done < size) {
      const ssize_t got = pread(descriptor_, out + done, size - done, offset + done);
      if (got > 0) {
        done += got;
      } else if (got == 0 || errno != EINTR) {
        break;
      }
    }
    return done;
  }

 private:
  int descriptor_;
};

}  // namespace tfgraph
