// Does, for the tests, what only native code can: idle, prepare and check handles, a nested run,
// and pool requests that Node never makes.
#include <napi.h>
#include <uv.h>

#include <cstdlib>
#include <ctime>

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace {

using Info = const Napi::CallbackInfo&;

uv_loop_t* LoopOf(Napi::Env env) {
  uv_loop_t* loop = nullptr;
  napi_get_uv_event_loop(env, &loop);
  return loop;
}

template <typename Native>
struct Owner {
  Native native{};
  Napi::FunctionReference callback;

  static Native* Make(Napi::Value function) {
    return &(new Owner{{}, Napi::Persistent(function.As<Napi::Function>())})->native;
  }
  static Owner* Of(void* native) { return static_cast<Owner*>(native); }

  // True if JavaScript returned true.
  bool Call(int argument) {
    const Napi::Env env = callback.Env();
    const Napi::HandleScope scope(env);
    napi_value function = callback.Value(), value = Napi::Number::New(env, argument), result = nullptr;
    bool again = false;
    if (napi_make_callback(env, nullptr, function, function, 1, &value, &result) == napi_ok)
      napi_get_value_bool(env, result, &again);
    return again;
  }

  static void Finish(Native* request, int status) {
    Of(request)->Call(status);
    delete Of(request);
  }
};

// Calls back in every iteration for as long as the callback returns true.
template <typename Handle, auto kInit, auto kStart>
void StartHandle(Info info) {
  Handle* handle = Owner<Handle>::Make(info[0]);
  kInit(LoopOf(info.Env()), handle);
  kStart(handle, [](Handle* running) {
    if (Owner<Handle>::Of(running)->Call(0)) return;
    uv_close(reinterpret_cast<uv_handle_t*>(running), [](uv_handle_t* closed) { delete Owner<Handle>::Of(closed); });
  });
}

// sleep(milliseconds, cancel, callback)
void Sleep(Info info) {
  uv_work_t* request = Owner<uv_work_t>::Make(info[2]);
  request->data = reinterpret_cast<void*>(static_cast<uintptr_t>(info[0].As<Napi::Number>().Uint32Value()));
  const auto work = [](uv_work_t* running) {
    uv_sleep(static_cast<unsigned>(reinterpret_cast<uintptr_t>(running->data)));
  };
  uv_queue_work(LoopOf(info.Env()), request, work, Owner<uv_work_t>::Finish);
  if (info[1].ToBoolean()) uv_cancel(reinterpret_cast<uv_req_t*>(request));
}

void Random(Info info) {
  uv_random_t* request = Owner<uv_random_t>::Make(info[0]);
  const auto done = [](uv_random_t* finished, int status, void*, size_t) {
    Owner<uv_random_t>::Finish(finished, status);
  };
  uv_random(LoopOf(info.Env()), request, static_cast<void*>(&request->data), sizeof request->data, 0, done);
}

// For the benchmarks: Node 20 can tell only the whole process's CPU time.
Napi::Value ThreadCpuNs(Info info) {
  timespec time{};
#ifndef _WIN32
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
#endif
  return Napi::Number::New(info.Env(), static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec));
}

#ifndef _WIN32
// forkAndExit(limitMs) tells whether the exit handlers that were registered after this addon loaded
// let a forked child end in that time. Node's own, which come after them, would not.
Napi::Value ForkAndExit(Info info) {
  const uint32_t limit_ms = info[0].As<Napi::Number>().Uint32Value();
  const uint64_t start_ns = uv_hrtime();
  const pid_t child = fork();
  if (child == 0) std::exit(0);
  int status = -1;
  waitpid(child, &status, 0);
  return Napi::Boolean::New(info.Env(), status == 0 && uv_hrtime() - start_ns < limit_ms * uint64_t{1'000'000});
}
#endif

Napi::Value Iterations(Info info) {
  uv_metrics_t metrics;
  uv_metrics_info(LoopOf(info.Env()), &metrics);
  return Napi::Number::New(info.Env(), static_cast<double>(metrics.loop_count));
}

// Turns the loop as fast as libuv can, until the process exits.
void SpinLoop(Info info) {
  static uv_idle_t idle;
  uv_idle_init(LoopOf(info.Env()), &idle);
  uv_idle_start(&idle, [](uv_idle_t*) {});
}

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  exports.Set("idle", Napi::Function::New(env, StartHandle<uv_idle_t, uv_idle_init, uv_idle_start>));
  exports.Set("prepare", Napi::Function::New(env, StartHandle<uv_prepare_t, uv_prepare_init, uv_prepare_start>));
  exports.Set("check", Napi::Function::New(env, StartHandle<uv_check_t, uv_check_init, uv_check_start>));
  exports.Set("sleep", Napi::Function::New(env, Sleep));
  exports.Set("random", Napi::Function::New(env, Random));
  exports.Set("runOnce", Napi::Function::New(env, [](Info info) { uv_run(LoopOf(info.Env()), UV_RUN_ONCE); }));
  exports.Set("iterations", Napi::Function::New(env, Iterations));
  exports.Set("spinLoop", Napi::Function::New(env, SpinLoop));
  exports.Set("threadCpuNs", Napi::Function::New(env, ThreadCpuNs));
#ifndef _WIN32
  static const pid_t parent = getpid();
  std::atexit([] {
    if (getpid() != parent) _exit(0);
  });
  exports.Set("forkAndExit", Napi::Function::New(env, ForkAndExit));
#endif
  return exports;
}

}  // namespace

NODE_API_MODULE(test_addon, Init)
