#include "record/chunk_builder.h"

#include <algorithm>
#include <utility>

#include "record/varint.h"

namespace loopscope {
namespace {

constexpr size_t kMaxNoteBytes = 2 << 20;

}  // namespace

void ChunkBuilder::Begin(uint64_t start_ns) {
  const std::lock_guard lock(mutex_);
  start_ns_ = earliest_ns_ = start_ns;
}

size_t ChunkBuilder::size() {
  const std::lock_guard lock(mutex_);
  return bytes_.size();
}

uint32_t ChunkBuilder::Intern(std::string_view text) {
  const std::lock_guard lock(mutex_);
  return InternText(text);
}

void ChunkBuilder::Add(const Note& note) {
  const std::lock_guard lock(mutex_);
  if (bytes_.size() < kMaxNoteBytes) {
    Append(note);
  } else {
    dropped_++;
  }
}

// tag | time since the chunk's start, signed | text | stack | count | values...
void ChunkBuilder::Append(const Note& note) {
  const uint32_t text = InternText(note.text);
  const uint32_t stack = InternStack(note.stack);
  AppendVarints(bytes_, {TaggedHead(note.tag), SignedDelta(start_ns_, note.time_ns), text, stack, note.values.size()});
  AppendVarints(bytes_, note.values);
  earliest_ns_ = std::min(earliest_ns_, note.time_ns);
  events_ += note.tag == Tag::kMark || note.tag == Tag::kGc || note.tag == Tag::kDrain;
  has_landmarks_ |= note.tag == Tag::kMark || note.tag == Tag::kSourceMap;
}

// kString | length | UTF-8
uint32_t ChunkBuilder::InternText(std::string_view text) {
  if (text.empty()) return 0;
  if (const auto known = texts_.find(text); known != texts_.end()) return known->second;
  AppendVarints(bytes_, {TaggedHead(Tag::kString), text.size()});
  bytes_.append(text);
  return texts_.emplace(text, texts_.size() + 1).first->second;
}

// kFrame | caller | function | file | line | column. A stack is the number of its innermost frame.
uint32_t ChunkBuilder::InternStack(std::span<const Frame> stack) {
  uint32_t caller = 0;
  for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
    const std::array key{caller, InternText(frame->function), InternText(frame->file), frame->line, frame->column};
    const auto [entry, is_new] = frames_.try_emplace(key, frames_.size() + 1);
    if (is_new) AppendVarints(bytes_, {TaggedHead(Tag::kFrame), key[0], key[1], key[2], key[3], key[4]});
    caller = entry->second;
  }
  return caller;
}

Chunk ChunkBuilder::Seal(std::string preamble, std::string_view records, uint64_t earliest_ns, uint64_t end_ns) {
  Chunk chunk;
  {
    const std::lock_guard lock(mutex_);
    if (dropped_) Append({Tag::kDropped, start_ns_, {std::exchange(dropped_, 0)}});
    preamble.reserve(preamble.size() + bytes_.size() + records.size());
    preamble.append(bytes_);
    chunk.header.events = std::exchange(events_, 0);
    chunk.header.flags = std::exchange(has_landmarks_, false) ? uint32_t{kHasLandmarks} : 0;
    chunk.header.start_ns = std::exchange(start_ns_, end_ns);
    chunk.header.earliest_ns = std::min(earliest_ns, std::exchange(earliest_ns_, end_ns));
    bytes_.clear();
    texts_.clear();
    frames_.clear();
  }
  chunk.header.end_ns = end_ns;
  chunk.SetPayload(std::move(preamble.append(records)));
  return chunk;
}

}  // namespace loopscope
