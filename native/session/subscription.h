// One tracer: where its chunks go. The collector's mutex guards everything that changes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "record/chunk.h"
#include "record/trace_file.h"

namespace loopscope {

struct TracerOptions {
  uint32_t stall_threshold_us = 0;
  bool profile = false;
  bool every_drain = false;
  bool all_phases = false;
  bool portable = false;
  bool in_script = false;  // Outside uv_run.
  bool loading = false;    // The program is still being loaded.
  uint32_t thread_id = 0;
};

enum class Delivery : uint8_t {
  kNone,
  kLazy,   // JavaScript is woken only when many chunks have gathered.
  kEager,  // It is woken whenever the program has done something.
};

// A file that one or more tracers of this process record to. It has a single pool stream.
struct Destination {
  std::shared_ptr<TraceFile> file;
  Stream pool_stream;
};

class Subscription {
 public:
  Subscription(const TracerOptions& options, uint32_t flags, std::shared_ptr<Destination> destination)
      : options(options),
        flags(flags),
        destination(std::move(destination)),
        loop_stream(options.stall_threshold_us, flags),
        live_pool_stream(options.stall_threshold_us, flags) {}

  // A chunk that finds the queue full is dropped. The reader sees the gap in the numbering.
  void QueueLive(const Chunk& chunk) {
    constexpr size_t kMaxLiveBytes = 4 << 20;
    if (delivery == Delivery::kNone) return;
    if (live_bytes.size() < kMaxLiveBytes || chunk.header.end != StreamEnd::kOpen) chunk.AppendTo(live_bytes);
  }

  bool WantsWake(bool has_news) {
    constexpr size_t kLazyBytes = 32 << 10;  // Few enough tasks to analyse in a few milliseconds.
    if (destination && !error_announced && destination->file->error()) return error_announced = true;
    return live_bytes.size() >= (has_news && delivery == Delivery::kEager ? 1 : kLazyBytes);
  }

  const TracerOptions options;
  const uint32_t flags;
  const std::shared_ptr<Destination> destination;  // Null if it has no file.
  Stream loop_stream;
  Stream live_pool_stream;

  bool is_active = true;
  bool has_own_stream_in_file = false;  // From the start: no older tracer of its loop shares the file.
  uint64_t origin_ns = 0;
  uint32_t peak_queued = 0;
  Delivery delivery = Delivery::kNone;
  std::string live_bytes;
  bool error_announced = false;
  // The loop's thread alone calls it, without the mutex.
  std::function<void()> on_wake;
};

}  // namespace loopscope
