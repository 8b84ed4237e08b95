// The few OpenCL functions that are needed. Python hands them over, from pyopencl's own loader.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <array>
#include <deque>
#include <mutex>

namespace ocl {
using Handle = void*;
using Lock = std::lock_guard<std::mutex>;
using Title = std::shared_ptr<const std::string>;

constexpr auto kOcl = c10::DeviceType::PrivateUse1;
// The Python kernels of the ops that this library takes are kept under another key.
constexpr auto kPython = c10::DispatchKey::PrivateUse2;
constexpr int kMostDevices = 128;

struct Driver {
  int (*set_argument)(Handle kernel, unsigned, size_t, const void*);
  int (*enqueue)(Handle queue, Handle kernel, unsigned rank, const size_t* offset,
                 const size_t* size, const size_t* group, unsigned, const Handle*, Handle* event);
  int (*copy)(Handle queue, Handle source, Handle target, size_t start, size_t place, size_t nbytes,
              unsigned, const Handle*, Handle* event);
  int (*flush)(Handle queue);
  int (*wait)(unsigned, const Handle* events);
  int (*event_info)(Handle event, unsigned, size_t, void*, size_t*);
  int (*release_event)(Handle event);
};
inline Driver cl;
inline bool is_forked = false;
inline thread_local bool is_tracing = false;

// Through the dispatcher, Python's errors and Ctrl-C reach the caller. No lock may be held.
inline c10::Stack ask_python(const char* name, c10::Stack stack, const char* overload = "") {
  auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
  op.callBoxedForDispatchKey(kPython, stack);
  return stack;
}

// A queue's launches that the host has not waited for. The rules are those of in_flight.py.
class Queue {
 public:
  void open(Handle queue, size_t per_checkpoint, size_t per_flush) {
    handle = queue, per_checkpoint_ = per_checkpoint, per_flush_ = per_flush;
  }

  // Call it under the mutex.
  int add(Handle event, const Title& title, bool flushes) {
    if (per_flush_ && !flushes) {
      bool is_idle = launches_.size() <= unflushed_ || status(launches_.rbegin()[unflushed_]) == 0;
      flushes = is_idle || unflushed_ + 1 >= per_flush_;
    }
    launches_.push_back({event, title});
    unflushed_ = flushes ? 0 : unflushed_ + 1;
    return flushes ? cl.flush(handle) : 0;
  }

  bool is_full() const { return launches_.size() >= 2 * per_checkpoint_; }

  // Waits for the older launches, and gives the status and title of one that failed.
  std::pair<int, Title> catch_up() {
    std::vector<Launch> older;
    {
      Lock lock(mutex);
      if (!is_full()) return {};
      older.assign(launches_.begin(), launches_.begin() + per_checkpoint_);
      launches_.erase(launches_.begin(), launches_.begin() + per_checkpoint_);
    }
    std::pair<int, Title> found{cl.wait(1, &older.back().event), older.back().title};
    for (auto launch = older.rbegin(); launch != older.rend(); ++launch) {
      if (int code = status(*launch); code < 0) found = {code, launch->title};
      cl.release_event(launch->event);
    }
    return found;
  }

  // Drops the finished launches. It gives the first that failed or is unfinished, or else the last.
  std::pair<int, Title> settle() {
    Lock lock(mutex);
    std::pair<int, Title> found;
    for (; !launches_.empty(); launches_.pop_front()) {
      if (found.first >= 0) found = {status(launches_.front()), launches_.front().title};
      if (found.first > 0) break;
      cl.release_event(launches_.front().event);
    }
    return found;
  }

  Handle handle = nullptr;
  std::mutex mutex;  // It covers kernels' arguments too, which threads share.

 private:
  struct Launch {
    Handle event;
    Title title;
  };

  static int status(const Launch& launch) {
    constexpr unsigned kExecutionStatus = 0x11D3;
    int found = 1;  // A lost device may answer nothing more.
    cl.event_info(launch.event, kExecutionStatus, sizeof found, &found, nullptr);
    return found;
  }

  std::deque<Launch> launches_;
  size_t per_checkpoint_ = 0, per_flush_ = 0, unflushed_ = 0;
};

// Tensors may outlive static objects, so none of ours is ever destroyed.
inline auto& queues = *new std::array<Queue, kMostDevices>;
}  // namespace ocl
