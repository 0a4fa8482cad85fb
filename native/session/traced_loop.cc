#include "session/traced_loop.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "loop/live_handles.h"
#include "platform/uv_internals.h"
#include "session/collector.h"

namespace loopscope {
namespace {

constexpr uint64_t kMs = 1'000'000;
constexpr uint64_t kChoresNs = 1000 * kMs;

}  // namespace

TracedLoop::TracedLoop(uv_loop_t* loop) : loop_(loop) {
  uv_async_init(loop, &wake_, [](uv_async_t* handle) { static_cast<TracedLoop*>(handle->data)->OnWake(); });
  uv_unref(reinterpret_cast<uv_handle_t*>(&wake_));
  wake_.data = this;
}

void TracedLoop::EndAllTracers() {
  while (recording_ && recording_->is_exiting) Stop(std::shared_ptr(subscriptions_.back()), StreamEnd::kExit);
}

void TracedLoop::Close(std::function<void()> on_closed) {
  if (recording_) recording_->is_exiting = true;
  EndAllTracers();
  on_closed_ = std::move(on_closed);
  // Handles close newest first, so this one is the last.
  uv_close(reinterpret_cast<uv_handle_t*>(&wake_), [](uv_handle_t* handle) {
    auto* self = static_cast<TracedLoop*>(handle->data);
    const auto notify = std::move(self->on_closed_);
    delete self;
    notify();
  });
  markers_.reset();
}

std::shared_ptr<Subscription> TracedLoop::Start(const TracerOptions& options, const FileOptions* file_options,
                                                const ProbeFactory* factory, int& error) {
  const std::shared_ptr<TraceFile> file = file_options ? TraceFile::Open(*file_options, error) : nullptr;
  if (file_options && !file) return nullptr;
  if (!markers_) {
    if (!options.portable) markers_ = MakeExactMarkers(loop_, *this);
    is_portable_ = !markers_;
    if (is_portable_) markers_ = MakePortableMarkers(loop_);
  }
  Collector& collector = Collector::Get();
  if (!probes_ && factory) {
    Probes* probes = factory->create(*this);
    const auto lock = collector.Lock();
    probes_.reset(submitter_.probes = probes);
  }
  ConfigureProbes(&options);  // Slow if it starts the profiler, so before this tracer's time begins.

  const auto lock = collector.Lock();
  const uint64_t now_ns = collector.Prepare(!is_portable_);
  if (recording_) {
    collector.Publish(*this, nullptr, StreamEnd::kOpen);
  } else {
    BeginRecording(options, now_ns);
  }
  const auto flag = [](bool is_set, ChunkFlag value) { return is_set ? uint32_t{value} : 0; };
  const uint32_t flags = flag(probes_ != nullptr, kHasProbes) | flag(is_profiling_, kHasProfile) |
                         flag(collector.has_pool(), kHasPool) | flag(is_portable_, kPortable) |
                         flag(options.loading, kBeganLoading) | flag(options.all_phases, kAllPhases) |
                         flag(probes_ && options.every_drain, kEveryDrain);
  auto subscription = std::make_shared<Subscription>(options, flags, collector.DestinationOf(file, options, flags));
  subscription->origin_ns = recording_->sealed_ns;
  subscription->has_own_stream_in_file = std::ranges::none_of(
      subscriptions_, [&](const auto& other) { return other->destination == subscription->destination; });
  subscriptions_.push_back(subscription);
  recording_->stall_threshold_ns =
      std::min(recording_->stall_threshold_ns, options.stall_threshold_us * uint64_t{1000});
  collector.Join(*this, *subscription);
  return subscription;
}

void TracedLoop::BeginRecording(const TracerOptions& options, uint64_t now_ns) {
  recording_ = std::make_unique<Recording>(options.in_script ? Code::kScript : Code::kUnknown, now_ns);
  submitter_.thread_id = options.thread_id;
  Submitter::current = &submitter_;
  pool::AddLoop(loop_);
  markers_->Start(recording_->log);
  if (options.in_script || !is_portable_) markers_->ExpectRun();
}

void TracedLoop::Stop(const std::shared_ptr<Subscription>& subscription, StreamEnd end) {
  if (!subscription->is_active) return;
  // Stopping the profiler also brings in the samples that are on their way.
  if (probes_ && subscriptions_.size() == 1) probes_->Configure(false, false);
  DoChores();
  Collector& collector = Collector::Get();
  std::unique_ptr<Probes> finished_probes;  // Deleted last, outside the mutex.
  {
    const auto lock = collector.Lock();
    collector.CatchUp(*this);
    // An interrupt may also stop a loop that is turning as it should.
    if (end == StreamEnd::kStuck && recording_->encoder.busy_ns() < recording_->stall_threshold_ns)
      end = StreamEnd::kStop;
    collector.Publish(*this, subscription.get(), end);
    subscription->is_active = false;
    std::erase(subscriptions_, subscription);
    if (subscription->destination) subscription->destination->file->Release();
    recording_->stall_threshold_ns = UINT64_MAX;
    for (const auto& other : subscriptions_) {
      recording_->stall_threshold_ns =
          std::min(recording_->stall_threshold_ns, other->options.stall_threshold_us * uint64_t{1000});
    }
    if (subscriptions_.empty()) {
      finished_probes = std::move(probes_);
      EndRecording();
    }
  }
  subscription->on_wake = nullptr;
  finished_probes.reset();
  ConfigureProbes(nullptr);
}

void TracedLoop::EndRecording() {
  markers_->Stop();
  Submitter::current = nullptr;
  submitter_.probes = nullptr;
  pool::RemoveLoop(loop_);
  Collector::Get().Leave(*this);
  recording_.reset();
}

void TracedLoop::ConfigureProbes(const TracerOptions* joining) {
  bool profile = joining && joining->profile, every_drain = joining && joining->every_drain;
  for (const auto& subscription : subscriptions_) {
    profile |= subscription->options.profile;
    every_drain |= subscription->options.every_drain;
  }
  is_profiling_ = profile && probes_;
  if (probes_) probes_->Configure(profile, every_drain);
    // The profiler's signal would wake a sleeping loop a hundred times a second.
#ifdef LOOPSCOPE_HOOKS
  if (uv::IsSupported() && is_profiling_ != blocked_sigprof_) {
    if (blocked_sigprof_) uv::UnblockSigprof(loop_);
    blocked_sigprof_ = is_profiling_ && !uv::BlocksSigprof(loop_);
  }
#endif
#ifndef _WIN32
  if (is_profiling_) uv_loop_configure(loop_, UV_LOOP_BLOCK_SIGNAL, SIGPROF);
#endif
}

void TracedLoop::Flush(bool settle_now) {
  if (!recording_) return;
  Collector& collector = Collector::Get();
  auto lock = collector.Lock();
  collector.CatchUp(*this);
  if (recording_->settle_wanted_ns > recording_->settled_ns && (settle_now || !AwaitsSamples())) {
    lock.unlock();
    Settle();
    lock.lock();
    collector.CatchUp(*this);
  }
  collector.Publish(*this, nullptr, StreamEnd::kOpen);
}

void TracedLoop::Mark(std::string_view name) {
  if (!recording_) return;
  Record({Tag::kMark, uv_hrtime(), {}, name});
  recording_->has_marks = true;
}

void TracedLoop::EnterScript(bool is_final) {
  if (!recording_) return;
  if (phase() != Code::kScript) recording_->log.Enter(Code::kScript);
  // An exit listener that throws makes process.exit() return, and then the loop runs on after all.
  const bool was_final = std::exchange(recording_->is_exiting, is_final);
  if (was_final && !is_final) markers_->Start(recording_->log);
  if (!is_final) return markers_->ExpectRun();
  markers_->Stop();
  RecordHandles();
}

void TracedLoop::BeginTickDrain() {
  if (probes_) probes_->BeginTickDrain();
}

void TracedLoop::Visit(const Timebase& timebase, uint64_t due_ns) {
  Recording& state = *recording_;
  const uint64_t now_ns = timebase.now().ns;
  // Lateness counts once, for whichever thread visits first.
  due_ns = std::min(now_ns, std::max(due_ns, std::exchange(state.visited_ns, now_ns)));
  state.encoder.set_stall_threshold_ns(state.stall_threshold_ns);
  state.encoder.Drain(state.log, timebase, state.watchdog.CheckSleep(now_ns, due_ns));
  if (const auto waited_ns = markers_->WaitedNs()) state.encoder.AssumeWaited(*waited_ns, now_ns);
  state.watchdog.Visit(now_ns, due_ns, state.stall_threshold_ns, probes_.get());

  // A stall is settled once its samples are in the trace, and only the loop's thread can get those.
  const uint64_t stall_end_ns = state.watchdog.measured_until_ns();
  if (state.settle_wanted_ns.exchange(stall_end_ns) != stall_end_ns) {
    state.settle_asked_ns = now_ns;
    if (!is_profiling_) Settle();
  } else if (stall_end_ns > state.settled_ns && state.encoder.asleep() && now_ns > state.settle_asked_ns + 300 * kMs) {
    state.settle_asked_ns = now_ns;
    uv_async_send(&wake_);
  }
  if (is_profiling_ && stall_end_ns > state.settled_ns) probes_->RequestService();
  if (probes_ && !state.encoder.asleep() && now_ns > state.chores_asked_ns + kChoresNs) {
    state.chores_asked_ns = now_ns;
    probes_->RequestService();
  }
}

bool TracedLoop::IsChunkDue(uint64_t now_ns) {
  Recording& state = *recording_;
  const uint64_t age_ns = now_ns - state.sealed_ns, busy_ns = state.encoder.busy_ns();
  const bool has_become_stall = busy_ns >= state.stall_threshold_ns && busy_ns - state.stall_threshold_ns < age_ns;
  return has_become_stall || Collector::IsChunkDue(state.encoder.size(), age_ns);
}

void TracedLoop::Publish(uint64_t now_ns, const Subscription* ending, StreamEnd end) {
  Recording& state = *recording_;
  const uint64_t settled_ns = state.settled_ns;
  Chunk chunk = state.encoder.Seal(now_ns);
  chunk.header.thread_id = submitter_.thread_id;
  state.sealed_ns = now_ns;
  // Loading the program is no reason for a flight recorder to save.
  const bool is_stalled = state.encoder.busy_ns() >= state.stall_threshold_ns;
  const bool save = state.encoder.polls() > 0 && (settled_ns > state.saved_until_ns || is_stalled);
  state.saved_until_ns = settled_ns;

  for (auto entry = subscriptions_.begin(); entry != subscriptions_.end(); ++entry) {
    Subscription& subscription = **entry;
    const Chunk stamped =
        subscription.loop_stream.Stamp(chunk, !ending || ending == &subscription ? end : StreamEnd::kOpen);
    subscription.QueueLive(stamped);
    // Of this loop's tracers that share a file, the oldest writes.
    const auto same_file = [&](const auto& other) { return other->destination == subscription.destination; };
    if (!subscription.destination || std::any_of(subscriptions_.begin(), entry, same_file)) continue;
    subscription.destination->file->Add(stamped);
    if (save || stamped.header.end != StreamEnd::kOpen) subscription.destination->file->Save();
  }
}

// Waking the loop makes an iteration, and that must not count as a reason to wake it again.
void TracedLoop::WakeReceivers(bool pool_has_news) {
  Recording& state = *recording_;
  const uint64_t other_phases =
      is_portable_ ? state.encoder.other_phases() - state.encoder.polls() : state.encoder.other_phases();
  const auto activity = static_cast<int64_t>(state.encoder.polls() + other_phases - state.wakes + state.settled_ns);
  const bool has_news = state.has_marks.exchange(false) || pool_has_news || activity > state.activity_delivered;
  state.activity_delivered = std::max(activity, state.activity_delivered);
  for (const auto& subscription : subscriptions_) {
    if (subscription->WantsWake(has_news)) uv_async_send(&wake_);
  }
}

void TracedLoop::OnWake() {
  if (!recording_) return;
  recording_->wakes++;
  Service(false);
  // A listener may stop any tracer, and with it the function that is being called.
  for (const auto& subscription : std::vector(subscriptions_)) {
    if (const auto on_wake = subscription->on_wake) on_wake();
  }
}

void TracedLoop::Record(const Note& note) {
  if (recording_) recording_->encoder.notes().Add(note);
}

void TracedLoop::RecordSite(const Note& note) { Collector::Get().pool_notes().Add(note); }

void TracedLoop::RecordDrain(DrainQueue queue, uint64_t start_ticks, bool partial) {
  if (!recording_) return;
  recording_->log.Put(PhaseLog::Word(Code::kDrainStart, start_ticks),
                      PhaseLog::Word(Code::kDrainKind, static_cast<uint64_t>(queue) | uint64_t{partial} << 1),
                      PhaseLog::Word(Code::kDrainEnd, Ticks()));
}

// A sample takes up to one interval to reach a profile, and a harvest before then loses it. A long
// system call has just one sample, taken as it returns, which is often the very end of its stall.
bool TracedLoop::AwaitsSamples() const {
  return is_profiling_ && uv_hrtime() < recording_->settle_wanted_ns + kSampleIntervalUs * 1000ULL + 5 * kMs;
}

void TracedLoop::Service(bool is_prompt) {
  if (!recording_) return;
  const bool is_watched = recording_->watchdog.is_watching();
  if (probes_ && !is_watched) probes_->EndWatch();
  if ((is_watched && !is_prompt) || AwaitsSamples()) return;
  if (recording_->settle_wanted_ns > recording_->settled_ns) {
    Settle();
  } else if (uv_hrtime() > recording_->chores_done_ns + kChoresNs / 2) {
    DoChores();
  }
}

// On any thread if there is no profile to harvest.
void TracedLoop::Settle() {
  const uint64_t stall_end_ns = recording_->settle_wanted_ns;
  if (is_profiling_ && Submitter::current == &submitter_) probes_->HarvestProfile();
  Record({Tag::kSettled, stall_end_ns});
  recording_->settled_ns = stall_end_ns;
}

// Keeps the trace current for a process that may be killed at any moment.
void TracedLoop::DoChores() {
  recording_->chores_done_ns = uv_hrtime();
  if (recording_->settle_wanted_ns > recording_->settled_ns) {
    Settle();
  } else if (is_profiling_) {
    probes_->HarvestProfile();
  }
  RecordHandles();
}

void TracedLoop::RecordHandles() { Record({Tag::kHandles, uv_hrtime(), {}, DescribeLiveHandles(loop_)}); }

std::optional<bool> TracedLoop::JavaScriptIsRunning() {
  if (!probes_) return std::nullopt;
  return probes_->JavaScriptIsRunning();
}

}  // namespace loopscope
