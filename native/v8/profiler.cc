#include "v8/profiler.h"

#include <uv.h>

#include <algorithm>
#include <cstdlib>
#include <unordered_map>
#include <utility>

#include "v8/stack_reader.h"

namespace loopscope {
namespace {

// The reader's limit. V8 takes 255 frames, but then adds the functions that were inlined into them.
constexpr size_t kMaxFrames = 1024;

std::string_view Name(const char* text) { return std::string_view(text).substr(0, kMaxNameBytes); }

}  // namespace

Profiler::Profiler(v8::Isolate* isolate, ProbeHost& host)
    : isolate_(isolate), host_(host), profiler_(v8::CpuProfiler::New(isolate)) {
  const uint64_t start_ns = uv_hrtime();
  profiler_->SetSamplingInterval(kSampleIntervalUs);
  profiler_->SetUsePreciseSampling(false);
  StartPair();
  recorded_until_ns_ = uv_hrtime();
  RecordOverhead(host_, start_ns);
}

Profiler::~Profiler() {
  const std::lock_guard lock(mutex_);
  StopAll(running_, UINT64_MAX);
  profiler_->Dispose();
}

// Starting a profile takes a sample of its own, which is no part of the program's profile.
void Profiler::StartPair() {
  const v8::HandleScope scope(isolate_);
  for (int count = 0; count < 2; count++) {
    const auto result = profiler_->Start(v8::CpuProfilingOptions(v8::kLeafNodeLineNumbers));
    if (result.status == v8::CpuProfilingStatus::kStarted) running_.push_back(result.id);
  }
}

void Profiler::Harvest() {
  const std::lock_guard lock(mutex_);
  const uint64_t start_ns = uv_hrtime();
  const auto finished = std::exchange(running_, {});
  StartPair();
  StopAll(finished, start_ns);
  asked_ns_.clear();
  recorded_until_ns_ = uv_hrtime();
  RecordOverhead(host_, start_ns);
}

void Profiler::SampleNow() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  const uint64_t start_ns = uv_hrtime();
  v8::CpuProfiler::CollectSample(isolate_);
  asked_ns_.emplace_back(start_ns, uv_hrtime());
}

// A sample's time is rounded to a microsecond.
bool Profiler::WasAskedFor(uint64_t time_ns) const {
  return std::ranges::any_of(asked_ns_,
                             [=](auto span) { return time_ns + 1000 > span.first && time_ns < span.second + 1000; });
}

void Profiler::StopAll(const std::vector<v8::ProfilerId>& ids, uint64_t until_ns) {
  for (const v8::ProfilerId id : ids) {
    v8::CpuProfile* profile = profiler_->Stop(id);
    if (!profile) continue;
    // They cover the same time, and the last to stop has the most of it.
    if (id == ids.back()) RecordSamples(*profile, until_ns);
    profile->Delete();
  }
  if (rescued_) std::exchange(rescued_, nullptr)->Delete();
}

// Stopping a profile that is not the last touches only state that V8 guards with its own lock.
void Profiler::Rescue() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || running_.size() < 2) return;
  rescued_ = profiler_->Stop(running_.back());
  running_.pop_back();
  if (rescued_) RecordSamples(*rescued_, UINT64_MAX);
}

void Profiler::RecordSamples(const v8::CpuProfile& profile, uint64_t until_ns) {
  // The profile has only just ended, which shows how far apart the two clocks are.
  const int64_t gap_ns = static_cast<int64_t>(uv_hrtime()) - profile.GetEndTime() * 1000;
  const int64_t offset_ns = std::abs(gap_ns) < 1'000'000'000 ? 0 : gap_ns;
  // V8 adds a sample at each deoptimization, which stands for no time. Only its ticks count as hits.
  std::unordered_map<const v8::CpuProfileNode*, uint64_t> sample_counts;
  std::vector<std::pair<uint64_t, const v8::CpuProfileNode*>> samples;
  for (int index = 0; index < profile.GetSamplesCount(); index++) {
    const uint64_t time_ns = profile.GetSampleTimestamp(index) * 1000 + offset_ns;
    if (time_ns <= recorded_until_ns_ || time_ns + 1000 > until_ns) continue;
    sample_counts[samples.emplace_back(time_ns, profile.GetSample(index)).second]++;
  }
  std::vector<Frame> stack;
  for (auto [time_ns, node] : samples) {
    recorded_until_ns_ = std::max(recorded_until_ns_, time_ns);
    const uint64_t count = sample_counts[node], hits = std::min<uint64_t>(node->GetHitCount(), count);
    const uint64_t interval_us = WasAskedFor(time_ns) ? 1 : kSampleIntervalUs * hits / count;
    if (interval_us == 0) continue;
    stack.clear();
    for (; node->GetParent() && stack.size() < kMaxFrames; node = node->GetParent()) {
      // Leaves out "(program)", "(idle)" and "(garbage collector)", which the trace has exactly, and
      // the pattern of a regular expression, which may have been built from a user's data.
      const auto type = node->GetSourceType();
      if (type == v8::CpuProfileNode::kInternal || type == v8::CpuProfileNode::kUnresolved) {
        if (Name(node->GetFunctionNameStr()).starts_with("RegExp")) stack.push_back({"(regular expression)", {}, 0, 0});
        continue;
      }
      stack.push_back({Name(node->GetFunctionNameStr()), PublicScriptName(Name(node->GetScriptResourceNameStr())),
                       static_cast<uint32_t>(node->GetLineNumber()), static_cast<uint32_t>(node->GetColumnNumber())});
    }
    if (!stack.empty()) host_.Record({Tag::kSample, time_ns, {interval_us}, {}, stack});
  }
}

}  // namespace loopscope
