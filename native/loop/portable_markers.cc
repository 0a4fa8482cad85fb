// The back end that uses libuv's public API alone. It finds three boundaries in an iteration:
//
//   prepare handle  -> poll    (with the pending callbacks that follow it)
//   check handle    -> check   (with the close callbacks of handles closed during it)
//   closed handle   -> timers  (with the other close callbacks, and pending, idle and prepare)
#include <atomic>

#include "loop/markers.h"

namespace loopscope {
namespace {

template <typename Handle>
uv_handle_t* AsHandle(Handle* handle) {
  return reinterpret_cast<uv_handle_t*>(handle);
}

template <typename Handle>
void CloseAndFree(Handle* handle) {
  uv_close(AsHandle(handle), [](uv_handle_t* closed) { delete reinterpret_cast<Handle*>(closed); });
}

class PortableMarkers final : public Markers {
 public:
  explicit PortableMarkers(uv_loop_t* loop)
      : loop_(loop), prepare_(Make(uv_prepare_init)), check_(Make(uv_check_init)), timer_(Make(uv_timer_init)) {}

  ~PortableMarkers() override {
    CloseAndFree(prepare_);
    CloseAndFree(check_);
    CloseAndFree(timer_);
  }

  void Start(PhaseLog& log) override {
    log_ = &log;
    uv_prepare_start(prepare_, [](uv_prepare_t* handle) { Owner(handle).OnPrepare(); });
    TakeCheckHead();
  }

  void Stop() override {
    log_ = nullptr;
    uv_prepare_stop(prepare_);
    uv_check_stop(check_);
    uv_timer_stop(timer_);
  }

  void ExpectRun() override {
    uv_timer_start(
        timer_, [](uv_timer_t* handle) { Owner(handle).log_->Enter(Code::kTimers); }, 0, 0);
  }

  std::optional<uint64_t> WaitedNs() override {
    const uint64_t before = idle_before_poll_ns_;
    return uv_metrics_idle_time(loop_) - before;
  }

 private:
  template <typename Handle>
  Handle* Make(int (*init)(uv_loop_t*, Handle*)) {
    auto* handle = new Handle;
    init(loop_, handle);
    uv_unref(AsHandle(handle));
    handle->data = this;
    return handle;
  }

  template <typename Handle>
  static PortableMarkers& Owner(Handle* handle) {
    return *static_cast<PortableMarkers*>(handle->data);
  }

  // The handle started last runs first.
  void TakeCheckHead() {
    uv_check_stop(check_);
    uv_check_start(check_, [](uv_check_t* handle) { Owner(handle).OnCheck(); });
  }

  void OnPrepare() {
    uv_timer_stop(timer_);
    TakeCheckHead();
    idle_before_poll_ns_ = uv_metrics_idle_time(loop_);
    log_->Enter(Code::kPoll);
  }

  void OnCheck() {
    const uint64_t waited_ns = uv_metrics_idle_time(loop_) - idle_before_poll_ns_;
    if (waited_ns > 0 && log_->phase() == Code::kPoll) log_->Put(PhaseLog::Word(Code::kWaited, waited_ns));
    log_->Enter(Code::kCheck);
    if (closing_) return;  // In a nested run.
    closing_ = true;
    uv_idle_init(loop_, &close_);
    close_.data = this;
    uv_close(AsHandle(&close_), [](uv_handle_t* handle) {
      PortableMarkers& self = Owner(handle);
      self.closing_ = false;
      if (self.log_) self.log_->Enter(Code::kTimers);
    });
  }

  uv_loop_t* const loop_;
  uv_prepare_t* const prepare_;
  uv_check_t* const check_;
  uv_timer_t* const timer_;
  uv_idle_t close_{};
  bool closing_ = false;
  PhaseLog* log_ = nullptr;
  std::atomic<uint64_t> idle_before_poll_ns_ = 0;
};

}  // namespace

std::unique_ptr<Markers> MakePortableMarkers(uv_loop_t* loop) { return std::make_unique<PortableMarkers>(loop); }

}  // namespace loopscope
