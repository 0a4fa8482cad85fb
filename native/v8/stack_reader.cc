#include "v8/stack_reader.h"

#include <node.h>
#include <uv.h>

#include <algorithm>
#include <utility>

namespace loopscope {
namespace {

constexpr size_t kMaxSourceMapBytes = 1 << 20;
constexpr size_t kMaxScriptsSeen = 4096;

// A trace holds no source code, so every array of "sourcesContent" is emptied. An index map has many.
void DropSourcesContent(std::string& json) {
  constexpr std::string_view kKey = "\"sourcesContent\"";
  std::string kept;
  size_t from = 0;
  for (size_t key = json.find(kKey); key != std::string::npos; key = json.find(kKey, std::max(key + 1, from))) {
    const size_t open = json.find_first_not_of(": \t\r\n", key + kKey.size());
    if (open == std::string::npos || json[open] != '[') continue;
    size_t close = open;
    for (bool in_string = false; close < json.size() && (in_string || json[close] != ']'); close++) {
      if (json[close] == '"') in_string = !in_string;
      if (json[close] == '\\') close++;
    }
    kept.append(json, from, open + 1 - from);
    from = std::min(close, json.size());
  }
  json = std::move(kept.append(json, from));
}

// An interrupt that is served as a function is entered has the position of its parameters.
bool IsAtParameters([[maybe_unused]] v8::Isolate* isolate, [[maybe_unused]] v8::Local<v8::StackFrame> frame) {
#if V8_MAJOR_VERSION >= 13
  if (frame->IsWasm()) return false;
  const int position = frame->GetSourcePosition();
  const auto source = frame->GetScriptSource();
  if (source.IsEmpty() || position < 0 || position >= source->Length()) return false;
  const v8::String::ValueView view(isolate, source);
  return (view.is_one_byte() ? view.data8()[position] : view.data16()[position]) == '(';
#else
  return false;
#endif
}

}  // namespace

std::string_view PublicScriptName(std::string_view name) {
  constexpr std::string_view kData = "data:";
  if (name.starts_with(kData)) return kData;
  return name.find("://") == std::string_view::npos ? name : name.substr(0, name.find_first_of("?#"));
}

void RecordOverhead(ProbeHost& host, uint64_t start_ns) {
  const uint64_t duration_ns = uv_hrtime() - start_ns;
  if (duration_ns > 1'000'000) host.Record({Tag::kOverhead, start_ns, {duration_ns}});
}

std::span<const Frame> StackReader::Read(int most_frames) {
  frames_.clear();
  texts_.clear();
  is_entering_ = false;
  if (!isolate_->InContext()) return frames_;
  const uint64_t start_ns = uv_hrtime();
  const v8::HandleScope scope(isolate_);
  constexpr auto kOptions = static_cast<v8::StackTrace::StackTraceOptions>(
      v8::StackTrace::kOverview | v8::StackTrace::kExposeFramesAcrossSecurityOrigins);
  const auto stack = v8::StackTrace::CurrentStackTrace(isolate_, most_frames, kOptions);
  for (int index = 0; index < stack->GetFrameCount(); index++) {
    const auto frame = stack->GetFrame(isolate_, index);
    frames_.push_back({Keep(frame->GetFunctionName()), PublicScriptName(Keep(frame->GetScriptName())),
                       static_cast<uint32_t>(frame->GetLineNumber()), static_cast<uint32_t>(frame->GetColumn())});
    if (index == 0) is_entering_ = IsAtParameters(isolate_, frame);
    if (scripts_seen_.size() < kMaxScriptsSeen && scripts_seen_.insert(frame->GetScriptId()).second) {
      RecordSourceMap(frame, frames_.back().file);
    }
  }
  // The first line number in a large script takes a while to find.
  RecordOverhead(host_, start_ns);
  return frames_;
}

std::string_view StackReader::Keep(v8::Local<v8::String> text) {
  if (text.IsEmpty()) return {};
  const v8::String::Utf8Value utf8(isolate_, text);
  return texts_.emplace_back(std::string_view(*utf8, utf8.length()).substr(0, kMaxNameBytes));
}

// Loaders such as tsx compile in memory, so their maps exist nowhere but in the script itself.
void StackReader::RecordSourceMap(v8::Local<v8::StackFrame> frame, std::string_view file) {
  if (file.starts_with("node:") || file == "data:" || file.find("node_modules") != std::string_view::npos) return;
  const auto url = frame->GetScriptSourceMappingURL();
  if (url.IsEmpty() || static_cast<size_t>(url->Length()) > 4 * kMaxSourceMapBytes) return;
  const v8::String::Utf8Value utf8(isolate_, url);
  const std::string_view text(*utf8, utf8.length());
  const size_t marker = text.find(";base64,");
  v8::Local<v8::String> base64;
  if (!text.starts_with("data:") || marker == std::string_view::npos ||
      !v8::String::NewFromUtf8(isolate_, &text[marker] + 8).ToLocal(&base64)) {
    return;
  }
  std::string json(text.size(), '\0');
  json.resize(std::max<ssize_t>(0, node::DecodeWrite(isolate_, json.data(), json.size(), base64, node::BASE64)));
  DropSourcesContent(json);
  const Frame script{{}, file, 0, 0};
  if (json.size() <= kMaxSourceMapBytes) host_.Record({Tag::kSourceMap, uv_hrtime(), {}, json, {&script, 1}});
}

}  // namespace loopscope
