#include "record/chunk.h"

#include <uv.h>

#include <atomic>
#include <cstddef>

#include "record/clock.h"

// Node exports its zlib to addons, but a build with a shared zlib does not ship the header.
extern "C" unsigned long crc32(unsigned long crc, const unsigned char* bytes, unsigned int size);

namespace loopscope {
namespace {

std::atomic<uint32_t> next_stream_id = 0;

}  // namespace

uint32_t Checksum(std::string_view bytes) {
  return crc32(0, reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<unsigned int>(bytes.size()));
}

void Chunk::SetPayload(std::string bytes) {
  header.payload_bytes = static_cast<uint32_t>(bytes.size());
  header.payload_checksum = Checksum(bytes);
  payload = std::make_shared<const std::string>(std::move(bytes));
}

void Chunk::AppendTo(std::string& bytes) const {
  ChunkHeader sealed = header;
  const std::string_view view(reinterpret_cast<const char*>(&sealed), sizeof sealed);
  sealed.header_checksum = Checksum(view.substr(0, offsetof(ChunkHeader, header_checksum)));
  bytes.append(view).append(*payload);
}

Stream::Stream(uint32_t stall_threshold_us, uint32_t flags)
    : id_(next_stream_id++), stall_threshold_us_(stall_threshold_us), flags_(flags) {}

uint64_t Stream::ProcessId() {
  static const uint64_t id = [] {
    uint64_t random = uv_hrtime();
    uv_random(nullptr, nullptr, &random, sizeof random, 0, nullptr);
    return random;
  }();
  return id;
}

Chunk Stream::Stamp(Chunk chunk, StreamEnd end) {
  static const uint32_t clock_id = Timebase::ClockId();
  ChunkHeader& header = chunk.header;
  header.end = end;
  header.process = ProcessId();
  header.pid = uv_os_getpid();
  header.stream = id_;
  header.sequence = sequence_++;
  header.wall_offset_ns = Timebase::WallOffsetNs();
  header.clock_id = clock_id;
  header.events_before = events_;
  header.stall_threshold_us = stall_threshold_us_;
  header.flags |= flags_;
  events_ += chunk.header.events;
  return chunk;
}

}  // namespace loopscope
