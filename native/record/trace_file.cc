#include "record/trace_file.h"

#include <uv.h>

#include <utility>
#include <vector>

#include "platform/system.h"

namespace loopscope {
namespace {

using namespace std::chrono_literals;

// What may wait for a slow disk before chunks are dropped.
constexpr size_t kMaxQueuedBytes = 4 << 20;
constexpr int kOwnerOnly = 0600;

// A synchronous libuv file operation, which never touches the thread pool.
struct FileRequest : uv_fs_t {
  FileRequest() : uv_fs_t{} {}
  FileRequest(const FileRequest&) = delete;
  ~FileRequest() { uv_fs_req_cleanup(this); }
  uv_fs_t* get() { return this; }
};

struct OpenFiles {
  std::mutex mutex;
  std::vector<std::weak_ptr<TraceFile>> files;
};

OpenFiles& open_files() {
  static auto* const instance = new OpenFiles;
  return *instance;
}

}  // namespace

std::shared_ptr<TraceFile> TraceFile::Open(const FileOptions& options, int& error) {
  // Non-blocking, so that a pipe with no reader is an error and not a hang.
  constexpr int kFlags = UV_FS_O_WRONLY | UV_FS_O_CREAT | UV_FS_O_APPEND | UV_FS_O_NONBLOCK;
  const int fd = uv_fs_open(nullptr, FileRequest().get(), options.path.c_str(), kFlags, kOwnerOnly, nullptr);
  if (fd < 0) {
    error = fd;
    return nullptr;
  }
  FileRequest status;
  uv_fs_fstat(nullptr, &status, fd, nullptr);
  const std::pair identity{status.statbuf.st_dev, status.statbuf.st_ino};

  const std::lock_guard registry_lock(open_files().mutex);
  std::erase_if(open_files().files, [](const auto& entry) { return entry.expired(); });
  for (const auto& entry : open_files().files) {
    auto other = entry.lock();
    if (!other || other->identity_ != identity) continue;
    const std::lock_guard lock(other->mutex_);
    if (other->users_ == 0) continue;
    other->users_++;
    uv_fs_close(nullptr, FileRequest().get(), fd, nullptr);
    return other;
  }

  std::shared_ptr<TraceFile> file(new TraceFile(options, fd));
  file->identity_ = identity;
  file->is_regular_ = (status.statbuf.st_mode & S_IFMT) == S_IFREG;
  file->size_at_open_ = status.statbuf.st_size;
  if (file->is_regular_) {
    JoinFileWriters(fd, [&] {
      if (options.append) return;
      uv_fs_ftruncate(nullptr, FileRequest().get(), fd, 0, nullptr);
      uv_fs_fchmod(nullptr, FileRequest().get(), fd, kOwnerOnly, nullptr);
      file->size_at_open_ = 0;
    });
  }
  if (options.keep_ns) file->SaveWasRequested();  // A request left by an earlier run is not for this one.
  if (!StartQuietThread("loopscope-file", [file] { file->WriteUntilReleased(); })) {
    uv_fs_close(nullptr, FileRequest().get(), fd, nullptr);
    error = UV_EAGAIN;
    return nullptr;
  }
  open_files().files.push_back(file);
  return file;
}

void TraceFile::Release() {
  const std::lock_guard lock(mutex_);
  users_--;
  changed_.notify_all();
}

void TraceFile::WaitForAll(std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  const std::lock_guard lock(open_files().mutex);
  for (const auto& entry : open_files().files) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (const auto file = entry.lock()) file->WaitUntilWritten(left);
  }
}

void TraceFile::Add(Chunk chunk) {
  const std::lock_guard lock(mutex_);
  // A stream's last chunk is always kept, so that the gap before it shows.
  if (due_ > 0 && queued_bytes_ > kMaxQueuedBytes + options_.keep_bytes && chunk.header.end == StreamEnd::kOpen) {
    dropped_events_ += chunk.header.events;
    return;
  }
  const uint64_t now_ns = chunk.header.end_ns;
  queued_bytes_ += chunk.size();
  queue_.push_back(std::move(chunk));
  if (options_.keep_ns == 0) {
    due_ = queue_.size();
    changed_.notify_all();
  }
  while (due_ == 0 && queue_.size() > 1 &&
         (queued_bytes_ > options_.keep_bytes || queue_.front().header.end_ns + options_.keep_ns < now_ns)) {
    queued_bytes_ -= queue_.front().size();
    queue_.pop_front();
  }
}

void TraceFile::Save() {
  const std::lock_guard lock(mutex_);
  if (due_ == queue_.size()) return;
  due_ = queue_.size();
  changed_.notify_all();
}

bool TraceFile::WaitUntilWritten(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, limit, [&] { return users_ == 0 ? closed_ : due_ == 0 && !writing_; });
}

int TraceFile::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

uint64_t TraceFile::dropped_events() {
  const std::lock_guard lock(mutex_);
  return dropped_events_;
}

void TraceFile::WriteUntilReleased() {
  std::unique_lock lock(mutex_);
  const auto has_work = [&] { return due_ > 0 || users_ == 0; };
  while (due_ > 0 || users_ > 0) {
    if (due_ > 0) {
      Chunk chunk = std::move(queue_.front());
      queue_.pop_front();
      queued_bytes_ -= chunk.size();
      due_--;
      writing_ = true;
      lock.unlock();
      const int error = Write(chunk);
      lock.lock();
      writing_ = false;
      if (error) dropped_events_ += chunk.header.events;
      if (!error_) error_ = error;
      changed_.notify_all();
    } else if (options_.keep_ns == 0) {
      changed_.wait(lock, has_work);
    } else if (!changed_.wait_for(lock, 100ms, has_work)) {
      lock.unlock();
      const bool requested = SaveWasRequested();
      lock.lock();
      if (requested) due_ = queue_.size();
    }
  }
  lock.unlock();
  uv_fs_close(nullptr, FileRequest().get(), fd_, nullptr);
  buffer_ = {};
  lock.lock();
  closed_ = true;
  changed_.notify_all();
}

// Someone outside asks every flight recorder of the file to save by touching FILE.save.
bool TraceFile::SaveWasRequested() {
  FileRequest status;
  if (uv_fs_stat(nullptr, &status, (options_.path + ".save").c_str(), nullptr) != 0) return false;
  const uint64_t changed_ns = status.statbuf.st_ctim.tv_sec * uint64_t{1'000'000'000} + status.statbuf.st_ctim.tv_nsec;
  return std::exchange(last_request_, changed_ns) != changed_ns;
}

// One write for each chunk: with O_APPEND, that keeps the chunks of several processes apart.
int TraceFile::Write(Chunk& chunk) {
  FileRequest status;
  uv_fs_fstat(nullptr, &status, fd_, nullptr);
  const bool over_budget = !streams_over_budget_.empty() || status.statbuf.st_size + chunk.size() > options_.max_bytes;
  if (over_budget) {
    if (!streams_over_budget_.insert(chunk.header.stream).second) return kOverBudget;
    chunk.header.end = StreamEnd::kBudget;
    chunk.header.end_ns = chunk.header.earliest_ns = chunk.header.start_ns;
    chunk.SetPayload({});
  }
  buffer_.clear();
  chunk.AppendTo(buffer_);
  for (size_t written = 0; written < buffer_.size();) {
    const uv_buf_t rest = uv_buf_init(&buffer_[written], static_cast<unsigned>(buffer_.size() - written));
    const int result = uv_fs_write(nullptr, FileRequest().get(), fd_, &rest, 1, -1, nullptr);
    if (result == UV_EAGAIN) {
      uv_sleep(5);
    } else if (result <= 0) {
      return result ? result : UV_EIO;
    } else {
      written += result;
    }
  }
  return over_budget ? kOverBudget : 0;
}

}  // namespace loopscope
