#include "fetch.h"

#include <algorithm>
#include <numeric>

#include "file.h"

namespace tfgraph {
namespace {

// Reading across a gap up to this size is cheaper than another call.
constexpr int64_t kWidestGap = 1 << 11;
// A run this small is still in the processor's cache when it is checked.
constexpr int64_t kLongestRun = 1 << 18;
// From this size on, it costs next to nothing to see that a record is there before taking memory for it.
constexpr int64_t kHugeRun = 1 << 20;

// Neighbours that one call reads. They are `first` to `last` in the order of the files.
struct Run {
  size_t first;
  size_t last;
  int64_t start;
  int64_t end;
};

std::vector<size_t> rows_in_file_order(const Location* locations, size_t count) {
  std::vector<size_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  const auto earlier = [locations](size_t a, size_t b) { return locations[a].id < locations[b].id; };
  if (!std::is_sorted(rows.begin(), rows.end(), earlier)) std::sort(rows.begin(), rows.end(), earlier);
  return rows;
}

std::vector<Run> runs_of(const Location* locations, const std::vector<size_t>& rows) {
  std::vector<Run> runs;
  for (size_t at = 0; at < rows.size(); ++at) {
    const Location& location = locations[rows[at]];
    if (at > 0 && location.file() == locations[rows[at - 1]].file() && location.offset >= runs.back().end &&
        location.offset - runs.back().end <= kWidestGap &&
        location.end() - runs.back().start <= kLongestRun) {
      runs.back().last = at;
      runs.back().end = location.end();
    } else {
      runs.push_back({at, at, location.offset, location.end()});
    }
  }
  return runs;
}

bool reaches(const std::string& path, int64_t end) {
  char last = 0;
  return File(path.c_str()).read(end - 1, 1, &last) == 1;
}

bool is_whole(const char* frame, const Location& location) {
  const Bytes record(frame + kHeaderBytes, location.length);
  return length_in(frame) == location.length &&
         load<uint32_t>(record.data() + record.size()) == location.checksum &&
         masked(crc32c(record)) == location.checksum;
}

}  // namespace

Fetched fetch(const std::vector<std::string>& paths, int64_t most_bytes, Location* locations, size_t count) {
  for (size_t row = 0; row < count; ++row) {
    const Location& location = locations[row];
    if (location.file() >= paths.size() || location.offset < 0 || location.offset > kFarthest ||
        location.length < 0 ||
        location.length > std::min(most_bytes, kFarthest / static_cast<int64_t>(count))) {
      return {{}, 0, row};
    }
  }
  const std::vector<size_t> rows = rows_in_file_order(locations, count);
  const std::vector<Run> runs = runs_of(locations, rows);
  int64_t size = 0;
  for (const Run& run : runs) {
    const size_t row = rows[run.first];
    if (run.end - run.start >= kHugeRun && !reaches(paths[locations[row].file()], run.end))
      return {{}, 0, row};
    size += run.end - run.start;
  }

  Buffer data(size);
  char* out = data.data();
  std::unique_ptr<File> file;
  for (const Run& run : runs) {
    const size_t number = locations[rows[run.first]].file();
    if (!file || number != locations[rows[run.first - 1]].file()) {
      file = std::make_unique<File>(paths[number].c_str());
    }
    const int64_t end = run.start + file->read(run.start, run.end - run.start, out);
    for (size_t at = run.first; at <= run.last; ++at) {
      Location& location = locations[rows[at]];
      const char* frame = out + (location.offset - run.start);
      if (location.end() > end || !is_whole(frame, location)) return {{}, 0, rows[at]};
      location.offset = frame + kHeaderBytes - data.data();
    }
    out += run.end - run.start;
  }
  return {std::move(data), size, std::nullopt};
}

}  // namespace tfgraph
