// LEB128: seven bits a byte, low bits first, with the top bit set on every byte but the last.
#pragma once

#include <cstdint>
#include <string>

#include "note.h"

namespace loopscope {

constexpr size_t kMaxVarintBytes = 10;

inline char* PutVarint(char* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<char>(value | 0x80);
  *out++ = static_cast<char>(value);
  return out;
}

inline void AppendVarints(std::string& bytes, std::initializer_list<uint64_t> values) {
  char buffer[kMaxVarintBytes];
  for (const uint64_t value : values) bytes.append(buffer, PutVarint(buffer, value));
}

// `to - from`, with the sign in the lowest bit.
inline uint64_t SignedDelta(uint64_t from, uint64_t to) { return to >= from ? (to - from) * 2 : (from - to) * 2 - 1; }

// Every record opens with a varint whose low three bits say what it is. 7 means that a Tag follows.
constexpr uint64_t RecordHead(uint64_t value, uint64_t kind) { return value << 3 | kind; }
constexpr uint64_t TaggedHead(Tag tag) { return RecordHead(static_cast<uint64_t>(tag), 7); }

}  // namespace loopscope
