#include "session/collector.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>
#include <utility>

#include "session/traced_loop.h"

namespace loopscope {
namespace {

constexpr uint64_t kMs = 1'000'000;
constexpr uint64_t kLongestPauseNs = 20 * kMs;
constexpr uint64_t kRefillNs = 50 * kMs;
constexpr int kLongestHoldUpMs = 20;
constexpr auto kExitWait = std::chrono::seconds(2);

// A stall gets five visits in each threshold's length, and the first by the time it is two of those
// steps old. Until a stretch looks like one, that takes only half as many wakes.
uint64_t PauseFor(const Recording& recording) {
  const uint64_t step_ns = std::clamp(recording.stall_threshold_ns / 5, kMs, kLongestPauseNs / 2);
  const uint64_t busy_ns = recording.encoder.busy_ns();
  return busy_ns < step_ns / 2 ? 2 * step_ns - busy_ns : step_ns;
}

}  // namespace

Collector& Collector::Get() {
  static auto* const instance = new Collector;  // Never destroyed: threads outlive static destructors.
  return *instance;
}

// Within 100 ms of anything happening, and once a second to show that the process still lives.
bool Collector::IsChunkDue(size_t bytes, uint64_t age_ns) {
  return bytes >= 64 << 10 || age_ns >= (bytes > 0 ? 100 * kMs - kLongestPauseNs : 1000 * kMs);
}

template <typename Visitor>
void Collector::ForEachSubscription(Visitor visit) {
  for (const TracedLoop* loop : loops_) {
    for (const auto& subscription : loop->subscriptions()) visit(*subscription);
  }
}

uint64_t Collector::Prepare(bool wants_pool) {
  timebase_.Advance();
  if (has_pool_) {
    pool_.Drain(timebase_);
    PublishPool(nullptr, StreamEnd::kOpen);
  } else if (wants_pool) {
    pool_.Begin(pool_sealed_ns_ = timebase_.now().ns);
    pool::TakePeakQueued();
    has_pool_ = pool::StartTracing();
  }
  for (TracedLoop* loop : loops_) loop->Visit(timebase_, due_ns_);
  return timebase_.now().ns;
}

std::shared_ptr<Destination> Collector::DestinationOf(const std::shared_ptr<TraceFile>& file,
                                                      const TracerOptions& options, uint32_t flags) {
  if (!file) return nullptr;
  std::shared_ptr<Destination> shared;
  ForEachSubscription([&](const Subscription& other) {
    if (other.destination && other.destination->file == file) shared = other.destination;
  });
  return shared ? shared : std::make_shared<Destination>(Destination{file, Stream(options.stall_threshold_us, flags)});
}

void Collector::Join(TracedLoop& loop, Subscription& subscription) {
  if (loops_.empty()) StartQuietThread("loopscope", [this, generation = ++generation_] { Run(generation); });
  if (std::ranges::find(loops_, &loop) == loops_.end()) loops_.push_back(&loop);
  if (!std::exchange(has_exit_handler_, true)) {
    // A forked child has none of our threads, and may have our mutex locked for ever.
    static const uv_pid_t owner = uv_os_getpid();
    std::atexit([] {
      if (uv_os_getpid() == owner) Get().FinishAtExit();
    });
  }
  // An empty first chunk, so that a process killed at once still leaves a trace that opens.
  if (subscription.destination) loop.Publish(timebase_.now().ns, nullptr, StreamEnd::kOpen);
}

void Collector::Leave(TracedLoop& loop) {
  std::erase(loops_, &loop);
  if (!loops_.empty()) return;
  if (std::exchange(has_pool_, false)) pool::StopTracing();
  generation_++;
  due_ns_ = UINT64_MAX;
  changed_.notify_all();
}

void Collector::Run(uint64_t generation) {
  auto lock = Lock();
  while (generation_ == generation) {
    Visit();
    uint64_t pause_ns = kLongestPauseNs;
    for (TracedLoop* loop : loops_) pause_ns = std::min(pause_ns, PauseFor(loop->recording()));
    due_ns_ = uv_hrtime() + pause_ns;
    changed_.wait_for(lock, std::chrono::nanoseconds(pause_ns), [&] { return generation_ != generation; });
  }
}

void Collector::Visit() {
  timebase_.Advance();
  const uint64_t now_ns = timebase_.now().ns;
  const bool refill = now_ns >= refilled_ns_ + kRefillNs;
  if (refill) refilled_ns_ = now_ns;

  bool pool_has_news = false;
  if (has_pool_) {
    pool_.Drain(timebase_);
    // A pool that is busy has a state to report even while no task ends.
    const size_t bytes = pool_.size();
    if (IsChunkDue(bytes + (pool_depth != 0), now_ns - pool_sealed_ns_)) {
      pool_has_news = bytes > 0;
      PublishPool(nullptr, StreamEnd::kOpen);
    }
  }
  for (TracedLoop* loop : loops_) {
    if (refill) loop->submitter().Refill();
    loop->Visit(timebase_, due_ns_);
    const bool is_due = loop->IsChunkDue(now_ns);
    if (is_due) loop->Publish(now_ns, nullptr, StreamEnd::kOpen);
    if (is_due || pool_has_news) loop->WakeReceivers(pool_has_news);
  }
}

void Collector::CatchUp(TracedLoop& loop) {
  // A tracer that is stopping has no later chance to get its tasks.
  for (int waited_ms = 0; has_pool_ && waited_ms < kLongestHoldUpMs && pool::finished_tasks().IsHeldBack(); waited_ms++)
    uv_sleep(1);
  timebase_.Advance();
  if (has_pool_) pool_.Drain(timebase_);
  loop.Visit(timebase_, due_ns_);
}

void Collector::Publish(TracedLoop& loop, const Subscription* ending, StreamEnd end) {
  if (has_pool_ && (pool_sealed_ns_ < timebase_.now().ns || end != StreamEnd::kOpen)) PublishPool(ending, end);
  loop.Publish(timebase_.now().ns, ending, end);
}

void Collector::UpdatePeaks() {
  const uint32_t peak = pool::TakePeakQueued();
  peak_queued_ = std::max(peak_queued_, peak);
  ForEachSubscription(
      [&](Subscription& subscription) { subscription.peak_queued = std::max(subscription.peak_queued, peak); });
}

void Collector::PublishPool(const Subscription* ending, StreamEnd end) {
  UpdatePeaks();
  const Chunk chunk = pool_.Seal(timebase_, std::exchange(peak_queued_, 0));
  pool_sealed_ns_ = timebase_.now().ns;
  // A file's pool stream ends with the last tracer that records to it.
  std::map<Destination*, StreamEnd> destinations;
  ForEachSubscription([&](Subscription& subscription) {
    const StreamEnd own_end = !ending || ending == &subscription ? end : StreamEnd::kOpen;
    subscription.QueueLive(subscription.live_pool_stream.Stamp(chunk, own_end));
    if (!subscription.destination) return;
    StreamEnd& file_end = destinations.try_emplace(subscription.destination.get(), own_end).first->second;
    if (own_end == StreamEnd::kOpen) file_end = own_end;
  });
  for (const auto& [destination, file_end] : destinations)
    destination->file->Add(destination->pool_stream.Stamp(chunk, file_end));
}

// process.exit() runs no cleanup hook, and workers may still be running.
void Collector::FinishAtExit() {
  {
    const auto lock = Lock();
    generation_++;
    if (!loops_.empty()) timebase_.Advance();
    if (has_pool_) {
      pool_.Drain(timebase_);
      PublishPool(nullptr, StreamEnd::kExit);
    }
    for (TracedLoop* loop : loops_) {
      loop->Visit(timebase_, due_ns_);
      loop->Publish(timebase_.now().ns, nullptr, StreamEnd::kExit);
    }
  }
  TraceFile::WaitForAll(kExitWait);
}

}  // namespace loopscope
