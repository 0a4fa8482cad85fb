// Everything that loopscope keeps for one thread's loop, however many tracers it has. It lasts until
// the thread's environment is torn down, but holds no buffer or hook while it has no tracer.
#pragma once

#include <uv.h>

#include <atomic>
#include <memory>
#include <vector>

#include "loop/loop_encoder.h"
#include "loop/markers.h"
#include "pool/submitter.h"
#include "probes.h"
#include "session/subscription.h"
#include "session/watchdog.h"

namespace loopscope {

// What exists only while a loop is traced.
struct Recording {
  Recording(Code phase, uint64_t now_ns) : log(phase), encoder(phase, now_ns), watchdog(encoder), sealed_ns(now_ns) {}

  PhaseLog log;
  LoopEncoder encoder;
  Watchdog watchdog;

  // Under the collector's mutex.
  uint64_t sealed_ns;
  uint64_t visited_ns = UINT64_MAX;
  uint64_t stall_threshold_ns = UINT64_MAX;
  uint64_t chores_asked_ns = 0;
  uint64_t settle_asked_ns = 0;
  uint64_t saved_until_ns = 0;
  int64_t activity_delivered = 0;

  // The collector sets the first and the loop's thread the second: the end of the latest stall,
  // and how far the evidence is complete.
  std::atomic<uint64_t> settle_wanted_ns = 0;
  std::atomic<uint64_t> settled_ns = 0;
  std::atomic<uint64_t> wakes = 0;  // Iterations that only the tracer caused.
  std::atomic<bool> has_marks = false;

  // The loop thread's.
  uint64_t chores_done_ns = 0;
  bool is_exiting = false;  // The markers have been stopped.
};

// Its methods run on the loop's thread unless they say otherwise.
class TracedLoop final : public ProbeHost, public MarkerHost {
 public:
  explicit TracedLoop(uv_loop_t* loop);
  // Stops every tracer, then deletes this once libuv has let go of its handles.
  void Close(std::function<void()> on_closed);

  // Null, with `error` set, if the file cannot be opened. `factory` is null without the V8 addon.
  std::shared_ptr<Subscription> Start(const TracerOptions& options, const FileOptions* file,
                                      const ProbeFactory* factory, int& error);
  void Stop(const std::shared_ptr<Subscription>& subscription, StreamEnd end);
  // Brings every receiver up to the present. With `settle_now`, even a stall that has only just ended.
  void Flush(bool settle_now);

  Code phase() const { return recording_ ? recording_->log.phase() : Code::kUnknown; }
  void Mark(std::string_view name);
  // The loop has ended. With `is_final`, it will not run the program's code again.
  void EnterScript(bool is_final);
  void BeginTickDrain();

  // For the collector, under its mutex.
  void Visit(const Timebase& timebase, uint64_t due_ns);
  void Publish(uint64_t now_ns, const Subscription* ending, StreamEnd end);
  void WakeReceivers(bool pool_has_news);
  bool IsChunkDue(uint64_t now_ns);
  Recording& recording() { return *recording_; }
  Submitter& submitter() { return submitter_; }
  const std::vector<std::shared_ptr<Subscription>>& subscriptions() const { return subscriptions_; }

  void Record(const Note& note) override;
  void RecordSite(const Note& note) override;
  uint64_t Ticks() override { return loopscope::Ticks(); }
  uint64_t RunningNs() override { return clock_.RunningNs().value_or(0); }
  CpuUsage Usage() override { return clock_.Read().value_or(CpuUsage{}); }
  void RecordDrain(DrainQueue queue, uint64_t start_ticks, bool partial) override;
  void Service(bool is_prompt) override;
  void EndAllTracers() override;
  std::optional<bool> JavaScriptIsRunning() override;
  void OnLongSleep() override { DoChores(); }

 private:
  ~TracedLoop() = default;
  void BeginRecording(const TracerOptions& options, uint64_t now_ns);
  void EndRecording();
  void ConfigureProbes(const TracerOptions* joining);
  void Settle();
  bool AwaitsSamples() const;
  void DoChores();
  void RecordHandles();
  void OnWake();

  uv_loop_t* const loop_;
  const ThreadClock clock_ = ThreadClock::OfThisThread();
  uv_async_t wake_{};
  std::function<void()> on_closed_;
  std::unique_ptr<Markers> markers_;
  bool is_portable_ = false;
  bool blocked_sigprof_ = false;
  Submitter submitter_;

  // Changed by the loop's thread under the collector's mutex, so either may read them.
  std::unique_ptr<Recording> recording_;
  std::unique_ptr<Probes> probes_;
  std::vector<std::shared_ptr<Subscription>> subscriptions_;
  std::atomic<bool> is_profiling_ = false;
};

}  // namespace loopscope
