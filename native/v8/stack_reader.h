// Reads the JavaScript stack from inside an interrupt or a native call. On the loop's thread.
#pragma once

#include <v8.h>

#include <cstdint>
#include <deque>
#include <string>
#include <unordered_set>
#include <vector>

#include "probes.h"

namespace loopscope {

class StackReader {
 public:
  StackReader(v8::Isolate* isolate, ProbeHost& host) : isolate_(isolate), host_(host) {}

  // Innermost first. Valid until the next call.
  std::span<const Frame> Read(int most_frames);
  // Whether the innermost function of that stack was only just being entered. Known from Node 24.
  bool is_entering() const { return is_entering_; }

 private:
  std::string_view Keep(v8::Local<v8::String> text);
  void RecordSourceMap(v8::Local<v8::StackFrame> frame, std::string_view file);

  v8::Isolate* const isolate_;
  ProbeHost& host_;
  std::vector<Frame> frames_;
  std::deque<std::string> texts_;
  std::unordered_set<int> scripts_seen_;
  bool is_entering_ = false;
};

// Owns up to the time since `start_ns`, if it is enough to matter, so that it makes no stall.
void RecordOverhead(ProbeHost& host, uint64_t start_ns);

// Names are cut at this many bytes.
constexpr size_t kMaxNameBytes = 1024;

// Leaves out what is the program's data and no name: the code in a data: URL, and any URL's query.
std::string_view PublicScriptName(std::string_view name);

}  // namespace loopscope
