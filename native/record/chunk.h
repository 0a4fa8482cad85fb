// A chunk is a header and a payload that needs no other chunk to be decoded. See docs/file-format.md.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace loopscope {

enum class StreamKind : uint8_t { kLoop, kPool };
enum class StreamEnd : uint8_t { kOpen, kStop, kExit, kBudget, kStuck };

enum ChunkFlag : uint32_t {
  kHasLandmarks = 1 << 0,  // Marks or source maps, which a reader needs whatever its range.
  kHasProbes = 1 << 1,
  kHasProfile = 1 << 2,
  kHasPool = 1 << 3,
  kPortable = 1 << 4,
  kBeganLoading = 1 << 5,
  kAllPhases = 1 << 6,
  kEveryDrain = 1 << 7,
};

static_assert(std::endian::native == std::endian::little, "the header is written as it lies in memory");

struct ChunkHeader {
  uint8_t magic[4] = {0xff, 'L', 'S', 'C'};  // 0xff never occurs in UTF-8, so no text can imitate it.
  uint16_t version = 1;
  StreamKind kind = StreamKind::kLoop;
  StreamEnd end = StreamEnd::kOpen;
  uint32_t payload_bytes = 0;
  uint32_t payload_checksum = 0;
  uint64_t process = 0;
  uint32_t pid = 0;
  uint32_t thread_id = 0;
  uint32_t stream = 0;
  uint32_t sequence = 0;
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;
  uint64_t earliest_ns = 0;
  int64_t wall_offset_ns = 0;
  uint32_t clock_id = 0;
  uint32_t events_before = 0;
  uint32_t stall_threshold_us = 0;
  uint32_t flags = 0;
  uint32_t events = 0;
  uint32_t header_checksum = 0;
};
static_assert(sizeof(ChunkHeader) == 96);

uint32_t Checksum(std::string_view bytes);

struct Chunk {
  ChunkHeader header;
  std::shared_ptr<const std::string> payload;  // Shared by every tracer that receives it.

  void SetPayload(std::string bytes);
  size_t size() const { return sizeof header + header.payload_bytes; }
  void AppendTo(std::string& bytes) const;
};

// Numbers the chunks that one receiver gets from one loop or from the pool. Because they are
// numbered before any can be dropped, a reader can count what is missing.
class Stream {
 public:
  Stream(uint32_t stall_threshold_us, uint32_t flags);
  Chunk Stamp(Chunk chunk, StreamEnd end);
  uint32_t id() const { return id_; }
  static uint64_t ProcessId();

 private:
  uint32_t id_;
  uint32_t stall_threshold_us_;
  uint32_t flags_;
  uint32_t sequence_ = 0;
  uint32_t events_ = 0;
};

}  // namespace loopscope
