// Scans a file, changes it, and fetches from it. Each result must be that of a plain walk over its bytes.
#include <array>

#include "fetch.h"
#include "input.h"
#include "memory_file.h"
#include "scan.h"

namespace tfgraph {
namespace {

constexpr size_t kMostLocations = 32;

template <typename Number>
std::string stored(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

// No fuzzer guesses a checksum, so they are right unless the input asks for a flaw.
enum Flaw { kRawBytes = 1, kForgedLength = 2, kBadLengthChecksum = 3, kBadRecordChecksum = 4 };

std::string frame_from(Input& input, size_t room) {
  const int flaw = input.number() % 8;
  const size_t doublings = input.number() % 16;
  std::string record(input.piece());
  if (flaw == kRawBytes) return record;
  for (size_t done = 0; done < doublings && 2 * record.size() <= room; ++done) record += record;
  const std::string length = stored(flaw == kForgedLength ? input.number<uint64_t>() : record.size());
  return length + stored(masked(crc32c(length)) ^ (flaw == kBadLengthChecksum ? 1U : 0U)) + record +
         stored(masked(crc32c(record)) ^ (flaw == kBadRecordChecksum ? 1U : 0U));
}

std::string contents_from(Input& input) {
  // Only large files reach the ends of windows and runs, but they are slow.
  const uint8_t scale = input.number();
  const size_t room = scale == 255 ? 1 << 20 : scale == 254 ? 1 << 18 : 1 << 11;
  std::string contents;
  for (size_t frames = input.number() % 32; frames > 0 && contents.size() < room + room / 2; --frames) {
    contents += frame_from(input, room);
  }
  return contents;
}

std::string changed(Input& input, std::string contents) {
  const int change = input.number() % 5;
  const size_t at = input.number<uint32_t>() % (contents.size() + 1);
  if (change == 1) contents.resize(at);
  if (change == 2 && at < contents.size()) contents[at] ^= 1;
  if (change == 3) contents.insert(at, input.piece());
  return change == 4 ? contents_from(input) : contents;
}

// The frame at `offset`, if there is a sound one.
std::optional<Location> location_at(Bytes contents, int64_t offset, bool checks_record) {
  if (offset < 0 || static_cast<size_t>(offset) + 16 > contents.size()) return std::nullopt;
  const Bytes frame = contents.substr(offset);
  const auto length = load<uint64_t>(frame.data());
  if (masked(crc32c(frame.substr(0, 8))) != load<uint32_t>(&frame[8]) || length > frame.size() - 16) {
    return std::nullopt;
  }
  const auto checksum = load<uint32_t>(&frame[12 + length]);
  if (checks_record && masked(crc32c(frame.substr(12, length))) != checksum) return std::nullopt;
  return Location{0, offset, static_cast<int64_t>(length), checksum};
}

bool is_same_frame(const std::optional<Location>& found, const Location& location) {
  return found && found->offset == location.offset && found->length == location.length &&
         found->checksum == location.checksum;
}

void check_checksums(Bytes contents, size_t cut) {
  const Exact copy(contents.substr(0, 2048));
  const Bytes bytes = copy.bytes();
  cut %= bytes.size() + 1;
  const uint32_t whole = portable_crc32c(bytes);
  EXPECT(crc32c(bytes) == whole);
  EXPECT(crc32c(bytes.substr(cut), crc32c(bytes.substr(0, cut))) == whole);
  EXPECT(portable_crc32c(bytes.substr(cut), portable_crc32c(bytes.substr(0, cut))) == whole);
}

// The same bytes in memory must give what the file gave.
void check_piece(Bytes piece, Scan wanted, const std::vector<Location>& from_file) {
  // The piece's own size counts, whatever this says.
  wanted.file_size = 0;
  std::vector<Location> out(wanted.most_records);
  EXPECT(scan(piece, wanted, out.data()) == static_cast<int64_t>(from_file.size()));
  for (size_t at = 0; at < from_file.size(); ++at) {
    EXPECT(out[at].id == from_file[at].id && is_same_frame(out[at], from_file[at]));
  }
}

// Goes on where the last call stopped, as Python does.
std::vector<Location> checked_scan(const MemoryFile& file, Scan wanted) {
  const Exact copy(Bytes(file.contents()).substr(0, std::max<int64_t>(wanted.file_size, 0)));
  const Bytes contents = copy.bytes();
  std::vector<Location> locations;
  for (int64_t count = wanted.most_records; count == wanted.most_records;) {
    std::vector<Location> out(wanted.most_records);
    count = scan(file.path().c_str(), wanted, out.data());
    EXPECT(0 <= count && count <= wanted.most_records);
    out.resize(count);
    check_piece(contents, wanted, out);
    for (const Location& location : out) {
      EXPECT(location.id == wanted.id++);
      EXPECT(is_same_frame(location_at(contents, wanted.offset, wanted.checks_records), location));
      wanted.offset = location.end();
      locations.push_back(location);
    }
  }
  EXPECT(!location_at(contents, wanted.offset, wanted.checks_records));
  return locations;
}

using Files = std::array<MemoryFile, 2>;

// Gives whether all could be read.
bool checked_fetch(const Files& files, const std::vector<Location>& locations, int64_t most_bytes) {
  const auto is_there = [&](const Location& location) {
    return location.file() < files.size() && location.length <= most_bytes &&
           is_same_frame(location_at(files[location.file()].contents(), location.offset, true), location);
  };
  std::vector<Location> moved = locations;
  // The third file cannot be opened.
  const Fetched fetched =
      fetch({files[0].path(), files[1].path(), ""}, most_bytes, moved.data(), moved.size());
  if (fetched.failed) {
    EXPECT(!is_there(locations.at(*fetched.failed)));
    return false;
  }
  const Bytes data(fetched.data.data(), fetched.size);
  for (size_t row = 0; row < locations.size(); ++row) {
    const Location& location = locations[row];
    EXPECT(is_there(location));
    EXPECT(moved[row].id == location.id && moved[row].length == location.length);
    EXPECT(data.substr(moved[row].offset, location.length) ==
           Bytes(files[location.file()].contents()).substr(location.offset + kHeaderBytes, location.length));
  }
  return true;
}

// In any order, some twice, and some forged.
std::vector<Location> chosen(Input& input, const std::vector<Location>& found) {
  std::vector<Location> locations(input.number() % kMostLocations);
  for (Location& location : locations) {
    if (!found.empty()) location = found[input.number() % found.size()];
    const std::array fields{&location.id, &location.offset, &location.length, &location.checksum};
    const size_t forged = input.number() % 16;
    if (0 < forged && forged <= fields.size()) *fields[forged - 1] ^= input.number<int64_t>();
  }
  return locations;
}

void check(Input input) {
  static Files files;
  std::vector<Location> found;
  for (size_t number = 0; number < files.size(); ++number) {
    MemoryFile& file = files[number];
    file.write(contents_from(input));
    check_checksums(file.contents(), input.number<uint16_t>());

    const uint8_t flags = input.number();
    Scan wanted{static_cast<int64_t>(number << 40), 0, static_cast<int64_t>(file.contents().size()),
                1 + input.number() % 32, (flags & 1) != 0};
    // The file may have changed since its size was taken.
    if ((flags & 2) != 0) wanted.file_size = input.number<int64_t>();
    if ((flags & 4) != 0) wanted.offset = input.number<int64_t>();
    const std::vector<Location> locations = checked_scan(file, wanted);
    const bool is_read = checked_fetch(files, locations, INT64_MAX);
    EXPECT(is_read || !wanted.checks_records);
    found.insert(found.end(), locations.begin(), locations.end());
  }
  files[0].write(changed(input, files[0].contents()));
  const int64_t most_bytes = INT64_MAX >> (input.number() % 64);
  checked_fetch(files, found, most_bytes);
  checked_fetch(files, chosen(input, found), most_bytes);
}

}  // namespace
}  // namespace tfgraph

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer names it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tfgraph::check({data, size});
  return 0;
}
