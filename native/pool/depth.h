// The pool's depth, in one word so that both counts are read at the same instant.
#pragma once

#include <atomic>
#include <cstdint>

namespace loopscope {

// | running: 16 bits | queued: 32 bits |
constexpr uint64_t kOneQueued = 1;
constexpr uint64_t kOneRunning = uint64_t{1} << 32;

alignas(64) inline std::atomic<uint64_t> pool_depth = 0;

constexpr uint32_t QueuedOf(uint64_t depth) { return static_cast<uint32_t>(depth); }
constexpr uint32_t RunningOf(uint64_t depth) { return static_cast<uint32_t>(depth >> 32); }

}  // namespace loopscope
