#pragma once

#include <uv.h>

#include <string>

namespace loopscope {

// What keeps the loop alive, by libuv's name for each type, as in "tcp=2 timer=1 request=4".
// On the loop's thread.
inline std::string DescribeLiveHandles(uv_loop_t* loop) {
  unsigned counts[UV_HANDLE_TYPE_MAX] = {};
  uv_walk(
      loop,
      [](uv_handle_t* handle, void* tally) {
        if (uv_is_active(handle) && uv_has_ref(handle)) static_cast<unsigned*>(tally)[handle->type]++;
      },
      counts);
  std::string text;
  const auto add = [&](const char* name, unsigned count) {
    if (count > 0 && name) text += std::string(text.empty() ? "" : " ") + name + "=" + std::to_string(count);
  };
  for (int type = 0; type < UV_HANDLE_TYPE_MAX; type++)
    add(uv_handle_type_name(static_cast<uv_handle_type>(type)), counts[type]);
  add("request", loop->active_reqs.count);
  return text;
}

}  // namespace loopscope
