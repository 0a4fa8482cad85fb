// A growing run of encoded records, written through a bare pointer on the collector's hot path.
#pragma once

#include <string_view>
#include <vector>

#include "record/varint.h"

namespace loopscope {

class RecordBuffer {
 public:
  template <typename... Values>
  void Put(Values... values) {
    constexpr size_t kMostBytes = sizeof...(values) * kMaxVarintBytes;
    if (bytes_.size() - size_ < kMostBytes) [[unlikely]]
      bytes_.resize(bytes_.size() * 2 + kMostBytes);
    char* out = bytes_.data() + size_;
    ((out = PutVarint(out, values)), ...);
    size_ = out - bytes_.data();
  }
  std::string_view bytes() const { return {bytes_.data(), size_}; }
  void Clear() { size_ = 0; }

 private:
  std::vector<char> bytes_;
  size_t size_ = 0;
};

}  // namespace loopscope
