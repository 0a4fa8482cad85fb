// The open chunk of a loop or of the pool: its notes, with the strings and stacks that they use.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "note.h"
#include "record/chunk.h"

namespace loopscope {

// Any thread may call it. Its lock is the innermost: nothing else is taken while it is held.
class ChunkBuilder {
 public:
  void Begin(uint64_t start_ns);
  // A note that finds the chunk full is dropped and counted.
  void Add(const Note& note);
  // The text's number in this chunk, from 1.
  uint32_t Intern(std::string_view text);
  size_t size();

  // The payload is the preamble, the notes and then the caller's records. The next chunk begins.
  Chunk Seal(std::string preamble, std::string_view records, uint64_t earliest_ns, uint64_t end_ns);

 private:
  void Append(const Note& note);
  uint32_t InternText(std::string_view text);
  uint32_t InternStack(std::span<const Frame> stack);

  std::mutex mutex_;
  std::string bytes_;
  std::map<std::string, uint32_t, std::less<>> texts_;
  std::map<std::array<uint32_t, 5>, uint32_t> frames_;
  uint64_t start_ns_ = 0;
  uint64_t earliest_ns_ = 0;
  uint32_t events_ = 0;
  uint32_t dropped_ = 0;
  bool has_landmarks_ = false;
};

}  // namespace loopscope
