#include "pool/task_identity.h"

#include "platform/uv_internals.h"

#ifdef LOOPSCOPE_HOOKS

#include <dlfcn.h>

#include <cstring>

namespace loopscope {
namespace {

// Node keeps the uv_work_t of its own jobs in a ThreadPoolWork. For an addon's N-API work that is
// followed by three more words. The layout is private, so every word is checked before it is trusted.
struct NodeJob {
  const void* vtable;
  const void* environment;
  uv_work_t request;
  const char* type;  // "crypto", "zlib", "node_api"
  const void* addon_environment;
  const void* addon_data;
  const void* addon_function;
};

template <typename Pointer>
uintptr_t Bits(Pointer pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

TaskIdentity IdentifyWork(const uv_req_t* request) {
  const LoadedObject& node = LoadedObject::Node();
  const uv_work_cb callback = uv::WorkCallback(request);
  if (!node.Contains(callback)) return {TaskIdentity::kAddon, Bits(callback)};
  const auto* job = uv::Enclosing<const NodeJob>(request, offsetof(NodeJob, request));
  if (!node.Contains(job->vtable) || !node.Contains(job->type)) return {};
  if (std::strcmp(job->type, "node_api") == 0) return {TaskIdentity::kAddon, Bits(job->addon_function)};
  return {Bits(job->type), Bits(job->vtable)};
}

}  // namespace

TaskIdentity Identify(const uv_req_t* request) {
  switch (request->type) {
    case UV_FS:
      return {TaskIdentity::kFs, static_cast<uintptr_t>(reinterpret_cast<const uv_fs_t*>(request)->fs_type)};
    case UV_GETADDRINFO:
      return {TaskIdentity::kLookup};
    case UV_GETNAMEINFO:
      return {TaskIdentity::kLookupService};
    case UV_RANDOM:
      return {TaskIdentity::kRandom};
    default:
      return IdentifyWork(request);
  }
}

std::string RawTaskName(TaskIdentity identity) {
  Dl_info found{};
  switch (identity.family) {
    case TaskIdentity::kOther:
      return "other";
    case TaskIdentity::kFs:
      return "fs:" + std::to_string(identity.detail);
    case TaskIdentity::kLookup:
      return "getaddrinfo";
    case TaskIdentity::kLookupService:
      return "getnameinfo";
    case TaskIdentity::kRandom:
      return "random";
    case TaskIdentity::kAddon: {
      dladdr(reinterpret_cast<void*>(identity.detail), &found);
      const std::string path = found.dli_fname ? found.dli_fname : "";
      return "addon:" + path.substr(path.rfind('/') + 1);
    }
    default: {
      dladdr(reinterpret_cast<void*>(identity.detail), &found);
      const auto* type = reinterpret_cast<const char*>(identity.family);
      return "node:" + std::string(type, strnlen(type, 40)) + ":" + (found.dli_sname ? found.dli_sname : "");
    }
  }
}

}  // namespace loopscope

#else

std::string loopscope::RawTaskName(TaskIdentity) { return "other"; }

#endif
