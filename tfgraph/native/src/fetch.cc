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

std::vector<size_t> rows_in_file_order(const Place* places, size_t count) {
  std::vector<size_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  const auto earlier = [places](size_t a, size_t b) { return places[a].id < places[b].id; };
  if (!std::is_sorted(rows.begin(), rows.end(), earlier)) std::sort(rows.begin(), rows.end(), earlier);
  return rows;
}

std::vector<Run> runs_of(const Place* places, const std::vector<size_t>& rows) {
  std::vector<Run> runs;
  for (size_t at = 0; at < rows.size(); ++at) {
    const Place& place = places[rows[at]];
    if (at > 0 && place.file() == places[rows[at - 1]].file() && place.offset >= runs.back().end &&
        place.offset - runs.back().end <= kWidestGap && place.end() - runs.back().start <= kLongestRun) {
      runs.back().last = at;
      runs.back().end = place.end();
    } else {
      runs.push_back({at, at, place.offset, place.end()});
    }
  }
  return runs;
}

bool reaches(const std::string& path, int64_t end) {
  char last = 0;
  return File(path.c_str()).read(end - 1, 1, &last) == 1;
}

bool is_whole(const char* frame, const Place& place) {
  const Bytes record(frame + kHeaderBytes, place.length);
  return length_in(frame) == place.length &&
         load<uint32_t>(record.data() + record.size()) == place.checksum &&
         masked(crc32c(record)) == place.checksum;
}

}  // namespace

Fetched fetch(const std::vector<std::string>& paths, int64_t most_bytes, Place* places, size_t count) {
  for (size_t row = 0; row < count; ++row) {
    const Place& place = places[row];
    if (place.file() >= paths.size() || place.offset < 0 || place.offset > kFarthest || place.length < 0 ||
        place.length > std::min(most_bytes, kFarthest / static_cast<int64_t>(count))) {
      return {{}, 0, row};
    }
  }
  const std::vector<size_t> rows = rows_in_file_order(places, count);
  const std::vector<Run> runs = runs_of(places, rows);
  int64_t size = 0;
  for (const Run& run : runs) {
    const size_t row = rows[run.first];
    if (run.end - run.start >= kHugeRun && !reaches(paths[places[row].file()], run.end)) return {{}, 0, row};
    size += run.end - run.start;
  }

  Buffer data(size);
  char* out = data.data();
  std::unique_ptr<File> file;
  for (const Run& run : runs) {
    const size_t number = places[rows[run.first]].file();
    if (!file || number != places[rows[run.first - 1]].file()) {
      file = std::make_unique<File>(paths[number].c_str());
    }
    const int64_t end = run.start + file->read(run.start, run.end - run.start, out);
    for (size_t at = run.first; at <= run.last; ++at) {
      Place& place = places[rows[at]];
      const char* frame = out + (place.offset - run.start);
      if (place.end() > end || !is_whole(frame, place)) return {{}, 0, rows[at]};
      place.offset = frame + kHeaderBytes - data.data();
    }
    out += run.end - run.start;
  }
  return {std::move(data), size, std::nullopt};
}

}  // namespace tfgraph
