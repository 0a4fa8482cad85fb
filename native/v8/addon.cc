// The second addon: everything that needs V8's own API, and so one build for each Node major.
#include <node.h>
#include <node_api.h>
#include <uv.h>
#include <v8-profiler.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <utility>

#include "probes.h"
#include "v8/drain_watch.h"
#include "v8/profiler.h"
#include "v8/stack_reader.h"

namespace loopscope {
namespace {

constexpr int kProbeFrames = 128;
constexpr int kSiteFrames = 32;

class V8Probes;
// An interrupt cannot be withdrawn, so it finds its target here, or finds that there is none.
thread_local V8Probes* this_probes = nullptr;
thread_local bool has_exit_callback = false;

class V8Probes final : public Probes {
 public:
  V8Probes(v8::Isolate* isolate, ProbeHost& host)
      : isolate_(isolate), host_(host), stacks_(isolate, host), drains_(isolate, host) {
    this_probes = this;
    isolate->AddGCPrologueCallback(BeforeGc, this, kPauses);
    isolate->AddGCEpilogueCallback(AfterGc, this, kPauses);
    // process.exit() runs this, but no cleanup hook.
    if (std::exchange(has_exit_callback, true)) return;
    const auto stop_profiler = [](void*) {
      if (this_probes) this_probes->Configure(false, false);
    };
    node::AtExit(node::GetCurrentEnvironment(isolate->GetCurrentContext()), stop_profiler, nullptr);
  }

  ~V8Probes() override {
    this_probes = nullptr;
    isolate_->RemoveGCPrologueCallback(BeforeGc, this);
    isolate_->RemoveGCEpilogueCallback(AfterGc, this);
  }

  void RequestProbe() override {
    if (asked_ns_ != 0) return;
    asked_ns_ = uv_hrtime();
    Interrupt<&V8Probes::Probe>();
  }

  void RequestService() override {
    if (!service_is_asked_.exchange(true)) Interrupt<&V8Probes::Service>();
  }

  void RescueProfile() override {
    constexpr uint64_t kStuckNs = 200'000'000;
    const uint64_t asked_ns = asked_ns_;
    const std::unique_lock lock(profiler_mutex_, std::try_to_lock);
    if (lock && profiler_ && asked_ns != 0 && uv_hrtime() - asked_ns > kStuckNs) profiler_->Rescue();
  }

  void Configure(bool profile, bool every_drain) override {
    every_drain_ = every_drain;
    drains_.SetOn(every_drain);
    const std::lock_guard lock(profiler_mutex_);
    if (!profile) profiler_.reset();
    if (profile && !profiler_) profiler_ = std::make_unique<Profiler>(isolate_, host_);
  }

  void HarvestProfile() override {
    if (profiler_) profiler_->Harvest();
  }

  void EndWatch() override { drains_.SetOn(every_drain_); }
  void BeginTickDrain() override { drains_.BeginTickDrain(false); }

  void CaptureSite(uint32_t site) override {
    if (gc_depth_ > 0) return;  // A finalizer may submit work, but must not allocate.
    const auto stack = stacks_.Read(kSiteFrames);
    if (!stack.empty()) host_.RecordSite({Tag::kSite, uv_hrtime(), {site}, {}, stack});
  }

  bool JavaScriptIsRunning() override {
    const v8::HandleScope scope(isolate_);
    return isolate_->InContext() && v8::StackTrace::CurrentStackTrace(isolate_, 1)->GetFrameCount() > 0;
  }

 private:
  static constexpr auto kPauses = v8::kGCTypeAll;

  template <void (V8Probes::*kMethod)()>
  void Interrupt() {
    const auto run = [](v8::Isolate*, void*) {
      if (this_probes) (this_probes->*kMethod)();
    };
    isolate_->RequestInterrupt(run, nullptr);
  }

  void Service() {
    service_is_asked_ = false;
    host_.Service();
  }

  // V8 serves an interrupt only while JavaScript runs, so a late one shows some other function
  // than the one that kept it waiting. The note says how late it was.
  void Probe() {
    const uint64_t served_ns = uv_hrtime(), asked_ns = asked_ns_;
    if (asked_ns == 0) return;  // Asked of an earlier tracer's probes.
    const v8::HandleScope scope(isolate_);
    drains_.SetOn(true);
    const auto stack = stacks_.Read(kProbeFrames);
    const bool in_microtasks = drains_.in_microtasks();
    const bool under_ticks =
        std::ranges::any_of(stack, [](const Frame& frame) { return frame.function == "processTicksAndRejections"; });
    if (under_ticks && !in_microtasks) drains_.BeginTickDrain(true);
    const auto async_id = static_cast<uint64_t>(std::max(0.0, node::AsyncHooksGetExecutionAsyncId(isolate_)));
    host_.Record({Tag::kProbe,
                  served_ns,
                  {served_ns - asked_ns, uint64_t{in_microtasks} | uint64_t{under_ticks} << 1, async_id, drains_.jobs(),
                   drains_.checkpoints(), drains_.native_calls()},
                  {},
                  stack});
    asked_ns_ = 0;
  }

  static void BeforeGc(v8::Isolate* isolate, v8::GCType type, v8::GCCallbackFlags, void* data) {
    auto& self = *static_cast<V8Probes*>(data);
    if (self.gc_depth_++ > 0) return;
    self.gc_start_ns_ = uv_hrtime();
    // The profiler sees no stack during a collection, so take the one that set it off.
    if (self.profiler_ && type == v8::kGCTypeMarkSweepCompact) v8::CpuProfiler::CollectSample(isolate);
  }

  static void AfterGc(v8::Isolate*, v8::GCType type, v8::GCCallbackFlags, void* data) {
    auto& self = *static_cast<V8Probes*>(data);
    if (self.gc_depth_ == 0 || --self.gc_depth_ > 0) return;
    const uint64_t kind = type == v8::kGCTypeMarkSweepCompact       ? 1
                          : type == v8::kGCTypeIncrementalMarking   ? 2
                          : type == v8::kGCTypeProcessWeakCallbacks ? 3
                                                                    : 0;
    self.host_.Record({Tag::kGc, self.gc_start_ns_, {uv_hrtime() - self.gc_start_ns_, kind}});
  }

  v8::Isolate* const isolate_;
  ProbeHost& host_;
  StackReader stacks_;
  DrainWatch drains_;
  bool every_drain_ = false;
  int gc_depth_ = 0;
  uint64_t gc_start_ns_ = 0;

  std::atomic<uint64_t> asked_ns_ = 0;  // 0 unless a probe is outstanding.
  std::atomic<bool> service_is_asked_ = false;
  std::mutex profiler_mutex_;  // Held to change the pointer, and to use it from another thread.
  std::unique_ptr<Profiler> profiler_;
};

ProbeFactory factory{kAddonAbi, [](ProbeHost& host) -> Probes* {
                       v8::Isolate* isolate = v8::Isolate::GetCurrent();
                       return DrainWatch::IsSupported(isolate) ? new V8Probes(isolate, host) : nullptr;
                     }};

}  // namespace
}  // namespace loopscope

NAPI_MODULE_INIT() {
  napi_value factory = nullptr, in_microtasks = nullptr;
  napi_create_external(env, &loopscope::factory, nullptr, nullptr, &factory);
  napi_set_named_property(env, exports, "factory", factory);
  const auto answer = [](napi_env call_env, napi_callback_info) {
    napi_value result = nullptr;
    napi_get_boolean(call_env, v8::MicrotasksScope::IsRunningMicrotasks(v8::Isolate::GetCurrent()), &result);
    return result;
  };
  napi_create_function(env, "inMicrotasks", NAPI_AUTO_LENGTH, answer, nullptr, &in_microtasks);
  napi_set_named_property(env, exports, "inMicrotasks", in_microtasks);
  return exports;
}
