// A growing run of encoded records, written through a bare pointer on the collector's hot path.
#pragma once

#include <string_view>
#include <vector>

#include "record/varint.h"

namespace loopscope {

class RecordBuffer {
 public:
  // Room for that many varints. Commit() says where they ended.
  char* Reserve(size_t varints) {
    const size_t most_bytes = varints * kMaxVarintBytes;
    if (bytes_.size() - size_ < most_bytes) [[unlikely]]
      bytes_.resize(bytes_.size() * 2 + most_bytes);
    return bytes_.data() + size_;
  }
  void Commit(const char* end) { size_ = end - bytes_.data(); }

  template <typename... Values>
  void Put(Values... values) {
    char* out = Reserve(sizeof...(values));
    ((out = PutVarint(out, values)), ...);
    Commit(out);
  }
  std::string_view bytes() const { return {bytes_.data(), size_}; }
  void Clear() { size_ = 0; }

 private:
  std::vector<char> bytes_;
  size_t size_ = 0;
};

}  // namespace loopscope
