// V8's sampling profiler, which alone can see into a long native call.
//
// It hands samples over only when a profile is stopped, and takes tens of milliseconds to start if
// none is running. So two profiles always run. The loop's thread replaces both at each harvest;
// when that thread is stuck, the collector may stop the first, and the second keeps sampling.
#pragma once

#include <v8-profiler.h>

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "probes.h"

namespace loopscope {

class Profiler {
 public:
  Profiler(v8::Isolate* isolate, ProbeHost& host);
  Profiler(const Profiler&) = delete;
  ~Profiler();

  void Harvest();
  void SampleNow();
  // Any thread.
  void Rescue();

 private:
  void StartPair();
  bool WasAskedFor(uint64_t time_ns) const;
  void RecordSamples(const v8::CpuProfile& profile, uint64_t until_ns);
  void StopAll(const std::vector<v8::ProfilerId>& ids, uint64_t until_ns);

  v8::Isolate* const isolate_;
  ProbeHost& host_;
  v8::CpuProfiler* const profiler_;

  std::mutex mutex_;
  std::vector<v8::ProfilerId> running_;
  v8::CpuProfile* rescued_ = nullptr;  // Only the loop's thread may delete it.
  uint64_t recorded_until_ns_ = 0;
  std::vector<std::pair<uint64_t, uint64_t>> asked_ns_;  // When each SampleNow() began and ended.
};

}  // namespace loopscope
