// The core's JavaScript face. lib/capture/binding.ts declares it, and validates before calling it.
#include <napi.h>

#include <chrono>
#include <memory>

#include "platform/elf.h"
#include "session/collector.h"
#include "session/traced_loop.h"

namespace loopscope {
namespace {

using Info = const Napi::CallbackInfo&;

// One for each thread, however many module registries or copies of the package load the addon.
thread_local TracedLoop* this_loop = nullptr;

// Each load of the addon has an environment of its own, and they are torn down newest first. A tracer
// holds a reference into its own, so the loop is closed before any that has started one is gone.
uv_loop_t* LoopOf(Napi::Env env) {
  uv_loop_t* loop = nullptr;
  napi_get_uv_event_loop(env, &loop);
  return loop;
}

TracedLoop& ThisLoop(Napi::Env env) {
  void* has_hook = nullptr;
  napi_get_instance_data(env, &has_hook);
  if (!has_hook) {
    const auto close = [](napi_async_cleanup_hook_handle hook, void*) {
      const auto done = [hook] { napi_remove_async_cleanup_hook(hook); };
      this_loop ? std::exchange(this_loop, nullptr)->Close(done) : done();
    };
    napi_add_async_cleanup_hook(env, close, nullptr, nullptr);
    napi_set_instance_data(env, static_cast<napi_env>(env), nullptr, nullptr);
  }
  if (this_loop) return *this_loop;
  return *(this_loop = new TracedLoop(LoopOf(env)));
}

// Once a worker is being terminated, every property reads as empty. An empty value that has no
// environment aborts the process when it is used, so each is given one.
Napi::Value Field(Napi::Value object, const char* name) { return {object.Env(), object.As<Napi::Object>().Get(name)}; }
uint64_t Count(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }
bool Flag(Napi::Value value) { return value.StrictEquals(Napi::Boolean::New(value.Env(), true)); }

template <typename Method>
void Define(Napi::Object object, const char* name, const Method& method) {
  object.Set(name, Napi::Function::New(object.Env(), method, name));
}

Napi::Value PoolState(Napi::Env env, Subscription& subscription) {
  Collector& collector = Collector::Get();
  auto lock = collector.Lock();
  if (!subscription.is_active || !collector.has_pool()) return env.Undefined();
  collector.UpdatePeaks();
  const pool::State state = pool::ReadState();
  const uint32_t peak_queued = subscription.peak_queued;
  lock.unlock();
  auto object = Napi::Object::New(env);
  object.Set("size", state.started ? state.size : pool::SizeFromEnvironment());
  object.Set("queued", state.queued);
  object.Set("running", state.running);
  object.Set("peakQueued", std::max(peak_queued, state.queued));
  object.Set("countsEarlierTasks", state.counts_earlier_tasks);
  return object;
}

void DescribeFile(Napi::Object object, const std::shared_ptr<TraceFile>& file) {
  const Napi::Env env = object.Env();
  object.Set("sizeAtOpen", Napi::Number::New(env, static_cast<double>(file->size_at_open())));
  Define(object, "save", [file](Info) { file->Save(); });
  Define(object, "error", [file](Info info) { return Napi::Number::New(info.Env(), file->error()); });
  Define(object, "droppedEvents",
         [file](Info info) { return Napi::Number::New(info.Env(), static_cast<double>(file->dropped_events())); });
  Define(object, "waitUntilWritten", [file](Info info) {
    return Napi::Boolean::New(info.Env(), file->WaitUntilWritten(std::chrono::milliseconds(Count(info[0]))));
  });
}

Napi::Object Describe(Napi::Env env, const std::shared_ptr<Subscription>& subscription) {
  auto object = Napi::Object::New(env);
  object.Set("originNs", Napi::BigInt::New(env, subscription->origin_ns));
  object.Set("process", Napi::BigInt::New(env, Stream::ProcessId()));
  object.Set("stream", subscription->loop_stream.id());
  object.Set("flags", subscription->flags);
  object.Set("cycleCounter", kUseCycleCounter);
  if (subscription->destination) {
    auto file = Napi::Object::New(env);
    DescribeFile(file, subscription->destination->file);
    file.Set("canBeReadBack",
             subscription->has_own_stream_in_file && subscription->destination->file->can_be_read_back());
    object.Set("file", file);
  }
  Define(object, "pool", [subscription](Info info) { return PoolState(info.Env(), *subscription); });
  Define(object, "stop", [subscription](Info info) {
    if (this_loop) this_loop->Stop(subscription, Flag(info[0]) ? StreamEnd::kStuck : StreamEnd::kStop);
  });
  Define(object, "setDelivery", [subscription](Info info) {
    const auto delivery = static_cast<Delivery>(Count(info[0]));
    const auto lock = Collector::Get().Lock();
    subscription->delivery = delivery;
  });
  Define(object, "take", [subscription](Info info) {
    std::string bytes;
    {
      const auto lock = Collector::Get().Lock();
      bytes.swap(subscription->live_bytes);
    }
    return Napi::Buffer<char>::Copy(info.Env(), bytes.data(), bytes.size());
  });
  return object;
}

// start(options, file | undefined, probes | undefined, onWake) gives a subscription or an error number.
Napi::Value Start(Info info) {
  const Napi::Env env = info.Env();
  const auto given = info[0];
  const TracerOptions options{static_cast<uint32_t>(Count(Field(given, "stallThresholdUs"))),
                              Flag(Field(given, "profile")),
                              Flag(Field(given, "microtasks")),
                              Flag(Field(given, "allPhases")),
                              Flag(Field(given, "portable")),
                              Flag(Field(given, "inScript")),
                              Flag(Field(given, "loading")),
                              static_cast<uint32_t>(Count(Field(given, "threadId")))};
  std::optional<FileOptions> file;
  if (info[1].IsObject()) {
    const auto object = info[1];
    file = {Field(object, "path").As<Napi::String>(), Flag(Field(object, "append")), Count(Field(object, "maxBytes")),
            Count(Field(object, "keepNs")), Count(Field(object, "keepBytes"))};
  }
  // If this can still be read, so could all of the above.
  if (Field(given, "threadId").IsEmpty()) return env.Undefined();
  const auto* factory = info[2].IsExternal() ? info[2].As<Napi::External<ProbeFactory>>().Data() : nullptr;
  if (factory && factory->abi != kAddonAbi) factory = nullptr;

  int error = 0;
  const auto subscription = ThisLoop(env).Start(options, file ? &*file : nullptr, factory, error);
  if (!subscription) return Napi::Number::New(env, error);
  const auto callback = std::make_shared<Napi::FunctionReference>(Napi::Persistent(info[3].As<Napi::Function>()));
  // Plain N-API, since a call that fails while a worker is being terminated is no error.
  subscription->on_wake = [env, callback] {
    const Napi::HandleScope scope(env);
    napi_value function = nullptr;
    napi_get_reference_value(env, *callback, &function);
    napi_make_callback(env, nullptr, function, function, 0, nullptr, nullptr);
    napi_value exception = nullptr;
    bool has_thrown = false;
    napi_is_exception_pending(env, &has_thrown);
    if (has_thrown && napi_get_and_clear_last_exception(env, &exception) == napi_ok)
      napi_fatal_exception(env, exception);
  };
  return Describe(env, subscription);
}

napi_value Export(napi_env raw_env, napi_value raw_exports) {
  const Napi::Object exports(raw_env, raw_exports);
  Define(exports, "start", Start);
  Define(exports, "phase", [](Info info) {
    return Napi::Number::New(info.Env(), static_cast<int>(this_loop ? this_loop->phase() : Code::kUnknown));
  });
  Define(exports, "isMainThread",
         [](Info info) { return Napi::Boolean::New(info.Env(), LoopOf(info.Env()) == uv_default_loop()); });
  Define(exports, "hasPolled", [](Info info) {
    uv_metrics_t metrics;
    uv_metrics_info(LoopOf(info.Env()), &metrics);
    return Napi::Boolean::New(info.Env(), metrics.loop_count > 0);
  });
  Define(exports, "flush", [](Info info) {
    if (this_loop) this_loop->Flush(Flag(info[0]));
  });
  Define(exports, "mark", [](Info info) {
    if (this_loop) this_loop->Mark(info[0].As<Napi::String>().Utf8Value());
  });
  Define(exports, "recordOverhead", [](Info info) {
    const uint64_t duration_ns = Count(info[0]);
    if (this_loop) this_loop->Record({Tag::kOverhead, uv_hrtime() - duration_ns, {duration_ns}});
  });
  Define(exports, "enterScript", [](Info info) {
    if (this_loop) this_loop->EnterScript(Flag(info[0]));
  });
  Define(exports, "beginTickDrain", [](Info) {
    if (this_loop) this_loop->BeginTickDrain();
  });
  return exports;
}

}  // namespace

// Two copies that both hooked libuv would wrap each other's tasks, so the copy that was loaded first
// serves them all. This layout never changes.
struct Core {
  uint32_t abi;
  napi_value (*export_to)(napi_env env, napi_value exports);
};

}  // namespace loopscope

extern "C" NAPI_MODULE_EXPORT const loopscope::Core loopscope_core;
const loopscope::Core loopscope_core{loopscope::kAddonAbi, loopscope::Export};

NAPI_MODULE_INIT() {
  const loopscope::Core* core = &loopscope_core;
#ifdef LOOPSCOPE_HOOKS
  if (const void* first = loopscope::FirstAddonExport("loopscope_core"))
    core = static_cast<const loopscope::Core*>(first);
#endif
  if (core->abi == loopscope::kAddonAbi) return core->export_to(env, exports);
  napi_throw_error(
      env, "LOOPSCOPE_TWO_COPIES",
      "this process has already loaded an incompatible version of loopscope; use the same version everywhere");
  return nullptr;
}
