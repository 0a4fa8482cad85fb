// The records that are too rare to need a compact form of their own. docs/file-format.md lists
// each one's values, and lib/format/records.ts holds the same numbers.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

namespace loopscope {

enum class Tag : uint8_t {
  kBoundary = 0,
  kGap = 1,
  kString = 2,
  kFrame = 3,
  // Notes, which all share one layout.
  kMark = 4,
  kSourceMap = 5,
  kGc = 6,
  kDrain = 7,
  kSample = 8,
  kProbe = 9,
  kUsage = 10,
  kOverslept = 11,
  kOverhead = 12,
  kSettled = 13,
  kHandles = 14,
  kDropped = 15,
  kSite = 16,
  kPoolState = 17,
  kOutstanding = 18,
};

struct Frame {
  std::string_view function;
  std::string_view file;
  uint32_t line;    // From 1; 0 if unknown.
  uint32_t column;  // Likewise.
};

// Borrows everything it points to: pass it as a temporary.
struct Note {
  Tag tag;
  uint64_t time_ns;
  std::initializer_list<uint64_t> values = {};
  std::string_view text = {};
  std::span<const Frame> stack = {};  // Innermost first.
};

}  // namespace loopscope
