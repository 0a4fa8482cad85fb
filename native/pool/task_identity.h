#pragma once

#include <uv.h>

#include "pool/task.h"

namespace loopscope {

// Cheap enough to run under the pool's mutex.
TaskIdentity Identify(const uv_req_t* request);

}  // namespace loopscope
