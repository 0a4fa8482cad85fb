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
    WatchForExit();
  }

  ~V8Probes() override {
    SetPromiseTrap(false);
    this_probes = nullptr;
    isolate_->RemoveGCPrologueCallback(BeforeGc, this);
    isolate_->RemoveGCEpilogueCallback(AfterGc, this);
  }

  void RequestProbe(CpuUsage usage_now) override {
    if (asked_ns_ != 0) return;
    usage_when_asked_ = usage_now;
    asked_ns_ = uv_hrtime();
    Interrupt<&V8Probes::Probe>();
  }

  void RequestService() override {
    if (service_asked_ns_ != 0) return;
    service_asked_ns_ = uv_hrtime();
    Interrupt<&V8Probes::Service>();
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
    WatchForExit();
    if (profiler_) profiler_->Harvest();
  }

  void EndWatch() override {
    drains_.SetOn(every_drain_);
    SetPromiseTrap(false);
    empty_probes_ = 0;
  }

  void BeginTickDrain() override { drains_.BeginTickDrain(false); }

  void CaptureSite(Site site) override {
    if (gc_depth_ > 0) return;  // A finalizer may submit work, but must not allocate.
    const auto stack = stacks_.Read(kSiteFrames);
    if (!stack.empty()) host_.RecordSite({Tag::kSite, uv_hrtime(), {site.number, site.earlier}, {}, stack});
  }

  bool JavaScriptIsRunning() override {
    const v8::HandleScope scope(isolate_);
    return isolate_->InContext() && v8::StackTrace::CurrentStackTrace(isolate_, 1)->GetFrameCount() > 0;
  }

 private:
  static constexpr auto kPauses = v8::kGCTypeAll;

  // process.exit() runs this callback, but no cleanup hook. Node's wait for its threads, which follows, is no stall.
  // Node also runs it, and forgets it, when a program signals itself, which the program may well survive.
  void WatchForExit() {
    if (std::exchange(has_exit_callback, true)) return;
    const auto finish = [](void*) {
      has_exit_callback = false;
      if (this_probes) this_probes->host_.EndAllTracers();
    };
    node::AtExit(environment_, finish, nullptr);
  }

  template <void (V8Probes::*kMethod)()>
  void Interrupt() {
    const auto run = [](v8::Isolate*, void*) {
      if (this_probes) (this_probes->*kMethod)();
    };
    isolate_->RequestInterrupt(run, nullptr);
  }

  void Service() {
    constexpr uint64_t kPromptNs = 5'000'000;
    host_.Service(uv_hrtime() - service_asked_ns_.exchange(0) < kPromptNs);
  }

  // V8 serves an interrupt only while JavaScript runs, so a late one shows some other function
  // than the one that kept it waiting. The note says how late it was.
  void Probe() {
    const uint64_t served_ns = uv_hrtime(), asked_ns = asked_ns_;
    if (asked_ns == 0) return;  // Asked of an earlier tracer's probes.
    const bool is_blind = !RecordProbe(served_ns, served_ns - asked_ns) && drains_.in_microtasks();
    empty_probes_ = is_blind ? empty_probes_ + 1 : 0;
    if (empty_probes_ >= 2 && !profiler_) SetPromiseTrap(true);
    asked_ns_ = 0;
  }

  // A thread that was off its core has not moved on, so that part of a delay does not matter.
  uint64_t WithoutWaitForCore(uint64_t late_ns) {
    constexpr uint64_t kPromptNs = 100'000;
    if (late_ns < kPromptNs || usage_when_asked_.running_ns == 0) return late_ns;
    const CpuUsage usage = host_.Usage();
    const uint64_t runnable_ns = std::min(late_ns, usage.runnable_ns - usage_when_asked_.runnable_ns);
    return std::clamp(usage.running_ns - usage_when_asked_.running_ns, late_ns - runnable_ns, late_ns);
  }

  // Interrupts in a tight loop of awaits are all served between its jobs, where there is no stack.
  // The next promise that it makes shows one. A last resort: once any promise hook has been set,
  // V8 no longer inlines promise operations.
  void SetPromiseTrap(bool on) {
    if (std::exchange(has_promise_trap_, on) == on) return;
    const auto hook = [](v8::PromiseHookType type, v8::Local<v8::Promise>, v8::Local<v8::Value>) {
      if (type != v8::PromiseHookType::kInit) return;
      this_probes->SetPromiseTrap(false);
      this_probes->RecordProbe(uv_hrtime(), 0);
    };
    isolate_->SetPromiseHook(on ? +hook : nullptr);
  }

  // False if the stack had none of the program's frames.
  bool RecordProbe(uint64_t time_ns, uint64_t late_ns) {
    const uint64_t moved_ns = WithoutWaitForCore(late_ns);
    const v8::HandleScope scope(isolate_);
    drains_.SetOn(true);
    const auto stack = stacks_.Read(kProbeFrames);
    const bool in_microtasks = drains_.in_microtasks();
    const bool under_ticks =
        std::ranges::any_of(stack, [](const Frame& frame) { return frame.function == "processTicksAndRejections"; });
    if (under_ticks && !in_microtasks) drains_.BeginTickDrain(true);
    const auto async_id = static_cast<uint64_t>(std::max(0.0, node::AsyncHooksGetExecutionAsyncId(isolate_)));
    const uint64_t where = uint64_t{in_microtasks} | uint64_t{under_ticks} << 1 | uint64_t{stacks_.is_entering()} << 2;
    host_.Record({Tag::kProbe,
                  time_ns,
                  {late_ns, where, async_id, drains_.jobs(), drains_.checkpoints(), drains_.native_calls(), moved_ns},
                  {},
                  stack});
    return std::ranges::any_of(stack, [](const Frame& frame) { return !frame.file.starts_with("node:"); });
  }

  static void BeforeGc(v8::Isolate*, v8::GCType type, v8::GCCallbackFlags, void* data) {
    auto& self = *static_cast<V8Probes*>(data);
    if (self.gc_depth_++ > 0) return;
    self.gc_start_ns_ = uv_hrtime();
    self.gc_start_running_ns_ = self.host_.RunningNs();
    // The profiler sees no stack during a collection, so take the one that set it off.
    if (self.profiler_ && type == v8::kGCTypeMarkSweepCompact) self.profiler_->SampleNow();
  }

  static void AfterGc(v8::Isolate*, v8::GCType type, v8::GCCallbackFlags, void* data) {
    auto& self = *static_cast<V8Probes*>(data);
    if (self.gc_depth_ == 0) return;
    if (--self.gc_depth_ > 0) return;
    const uint64_t kind = type == v8::kGCTypeMarkSweepCompact       ? 1
                          : type == v8::kGCTypeIncrementalMarking   ? 2
                          : type == v8::kGCTypeProcessWeakCallbacks ? 3
                                                                    : 0;
    const uint64_t duration_ns = uv_hrtime() - self.gc_start_ns_;
    const uint64_t running_ns =
        self.gc_start_running_ns_ ? self.host_.RunningNs() - self.gc_start_running_ns_ : duration_ns;
    self.host_.Record({Tag::kGc, self.gc_start_ns_, {duration_ns, kind, running_ns}});
  }

  v8::Isolate* const isolate_;
  node::Environment* const environment_ = node::GetCurrentEnvironment(isolate_->GetCurrentContext());
  ProbeHost& host_;
  StackReader stacks_;
  DrainWatch drains_;
  bool every_drain_ = false;
  int gc_depth_ = 0;
  uint64_t gc_start_ns_ = 0;
  uint64_t gc_start_running_ns_ = 0;
  int empty_probes_ = 0;  // In a row, among promise jobs.
  bool has_promise_trap_ = false;

  std::atomic<uint64_t> asked_ns_ = 0;  // 0 unless a probe is outstanding.
  CpuUsage usage_when_asked_;           // Handed over by `asked_ns_`.
  std::atomic<uint64_t> service_asked_ns_ = 0;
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
