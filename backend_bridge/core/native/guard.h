// A device guard that Python's errors cannot reach. Every device has one in-order queue, so
// streams need no ordering.
#pragma once

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <chrono>

#include "allocator.h"

namespace ocl {
using c10::Device;
using c10::DeviceIndex;
using c10::Stream;
using Clock = std::chrono::steady_clock;

inline std::atomic<DeviceIndex> device_count{0};
inline void (*wait_in_python)(int) = nullptr;

inline void synchronize(int index) {
  TORCH_CHECK(!is_tracing, "Waiting is not possible while a graph is being captured");
  wait_in_python(index);
}

struct Event {
  DeviceIndex index;
  Clock::time_point time;
};

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kOcl; }
  DeviceIndex deviceCount() const noexcept override { return device_count; }
  Device getDevice() const override { return Device(kOcl, current_index()); }
  Device exchangeDevice(Device device) const override {
    Device before = getDevice();
    setDevice(device);
    return before;
  }
  void setDevice(Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override {
    if (device.has_index()) chosen_index = device.index();
  }
  void synchronizeDevice(DeviceIndex index) const override { synchronize(index); }

  Stream getStream(Device device) const override {
    return Stream(Stream::DEFAULT, device.has_index() ? device : getDevice());
  }
  Stream getDefaultStream(Device device) const override { return getStream(device); }
  Stream getNewStream(Device device, int) const override { return getStream(device); }
  Stream getStreamFromGlobalPool(Device device, bool) const override { return getStream(device); }
  Stream exchangeStream(Stream stream) const override { return stream; }
  void synchronizeStream(const Stream& stream) const override {
    synchronize(stream.device_index());
  }
  bool queryStream(const Stream& stream) const override {
    synchronizeStream(stream);
    return true;
  }

  void record(void** slot, const Stream& stream, DeviceIndex, c10::EventFlag flag) const override {
    if (flag == c10::EventFlag::BACKEND_DEFAULT) synchronizeStream(stream);  // It is timed.
    delete static_cast<Event*>(*slot);
    *slot = new Event{stream.device_index(), Clock::now()};
  }
  void destroyEvent(void* event, DeviceIndex) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void*, const Stream&) const override {}
  void synchronizeEvent(void* event) const override {
    if (event) synchronize(static_cast<Event*>(event)->index);
  }
  bool queryEvent(void* event) const override {
    synchronizeEvent(event);
    return true;
  }
  double elapsedTime(void* first, void* last, DeviceIndex) const override {
    auto elapsed = static_cast<Event*>(last)->time - static_cast<Event*>(first)->time;
    return std::chrono::duration<double, std::milli>(elapsed).count();
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  // Or autograd would end a pass by ordering our streams after another accelerator's, and fail.
  bool hasPrimaryContext(DeviceIndex) const override { return false; }
  bool isPinnedPtr(const void* data) const override { return blocks.is_pinned(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator; }
};
}  // namespace ocl
