// What torch accepts only from C++: a device guard that Python's errors cannot reach, and
// allocators. Every device has one in-order queue, so streams need no ordering.
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>

#include <chrono>
#include <map>
#include <mutex>

namespace {
using c10::Device;
using c10::DeviceIndex;
using c10::Stream;
using Clock = std::chrono::steady_clock;

constexpr auto kOcl = c10::DeviceType::PrivateUse1;
DeviceIndex default_index = 0;
thread_local DeviceIndex chosen_index = -1;
std::atomic<DeviceIndex> device_count{0};
void (*synchronize)(int) = nullptr;

struct Event {
  DeviceIndex index;
  Clock::time_point time;
};

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kOcl; }
  DeviceIndex deviceCount() const noexcept override { return device_count; }
  Device getDevice() const override {
    return Device(kOcl, chosen_index < 0 ? default_index : chosen_index);
  }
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

// Ordinary host memory, which is remembered as pinned.
struct PinnedAllocator final : c10::Allocator {
  static PinnedAllocator& instance() {
    static auto* only = new PinnedAllocator;  // Tensors may outlive static objects.
    return *only;
  }
  c10::DataPtr allocate(size_t nbytes) override {
    auto* start = static_cast<char*>(c10::alloc_cpu(nbytes));
    std::lock_guard<std::mutex> lock(mutex);
    if (start) starts_by_end[start + nbytes] = start;
    return {start, start ? start + nbytes : nullptr, release, Device(c10::kCPU)};
  }
  static void release(void* end) {
    std::lock_guard<std::mutex> lock(instance().mutex);
    c10::free_cpu(instance().starts_by_end.extract(static_cast<char*>(end)).mapped());
  }
  bool holds(const char* address) {
    std::lock_guard<std::mutex> lock(mutex);
    auto block = starts_by_end.upper_bound(address);
    return block != starts_by_end.end() && block->second <= address;
  }
  void copy_data(void* to, const void* from, size_t nbytes) const override {
    default_copy_data(to, from, nbytes);
  }
  std::mutex mutex;
  std::map<const char*, char*> starts_by_end;
};

// Device memory comes from Python. With no allocator at all, torch would follow a null pointer.
struct RefusingAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t) override {
    TORCH_CHECK(false, "ocl memory cannot be allocated this way; use torch.empty");
  }
  void copy_data(void*, const void*, size_t) const override {}
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  // Or autograd would end a pass by ordering our streams after another accelerator's, and fail.
  bool hasPrimaryContext(DeviceIndex) const override { return false; }
  bool isPinnedPtr(const void* data) const override {
    return PinnedAllocator::instance().holds(static_cast<const char*>(data));
  }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &PinnedAllocator::instance(); }
};
}  // namespace

extern "C" {
void ocl_install(int index, void (*wait)(int)) {
  default_index = index;
  synchronize = wait;
  c10::impl::registerDeviceGuard(kOcl, new Guard);
  c10::SetAllocator(kOcl, new RefusingAllocator);
  if (!at::isPrivateUse1HooksRegistered()) at::RegisterPrivateUse1HooksInterface(new Hooks);
}
void ocl_set_device_count(int count) { device_count = count; }
int ocl_current_device() { return Guard().getDevice().index(); }
void ocl_set_device(int index) { chosen_index = index; }
}
