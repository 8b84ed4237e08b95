// A second accelerator for torch, as MPS or CUDA would be: two MTIA devices over host memory, with
// streams and pinned memory. MTIA is the one type that any build of torch accepts at run time.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/detail/MTIAHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/strides.h>
#include <torch/library.h>

#include <set>

namespace {
using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

constexpr auto kType = c10::DeviceType::MTIA;
thread_local DeviceIndex current = 0;
thread_local c10::StreamId streams[2] = {};
std::atomic<int> waits{0};
std::set<const void*> pinned;

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kType; }
  DeviceIndex deviceCount() const noexcept override { return 2; }
  Device getDevice() const override { return {kType, current}; }
  void setDevice(Device device) const override { uncheckedSetDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override {
    if (device.has_index()) current = device.index();
  }
  Device exchangeDevice(Device device) const override {
    Device before = getDevice();
    setDevice(device);
    return before;
  }
  Stream numbered(Device device, c10::StreamId id) const {
    return Stream(Stream::UNSAFE, device.has_index() ? device : getDevice(), id);
  }
  Stream getStream(Device device) const override {
    return numbered(device, streams[device.has_index() ? device.index() : current]);
  }
  Stream getNewStream(Device device, int) const override { return numbered(device, 7); }
  Stream exchangeStream(Stream stream) const override {
    return numbered(stream.device(), std::exchange(streams[stream.device_index()], stream.id()));
  }
  void record(void**, const Stream&, DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const Stream&) const override {}
  void synchronizeDevice(DeviceIndex) const override { ++waits; }
};

struct Allocator final : c10::Allocator {
  explicit Allocator(bool pins) : pins(pins) {}
  c10::DataPtr allocate(size_t nbytes) override {
    void* data = c10::alloc_cpu(nbytes);
    if (!pins) return {data, data, c10::free_cpu, Device(kType, current)};
    pinned.insert(data);
    return {data, Device(c10::kCPU)};
  }
  void copy_data(void*, const void*, size_t) const override {}
  bool pins;
} on_device(false), on_host(true);

struct Hooks final : at::MTIAHooksInterface {
  template <class... Unused>  // They differ between releases.
  explicit Hooks(Unused...) {}
  void init() const override {}
  bool hasMTIA() const override { return true; }
  bool isAvailable() const override { return true; }
  bool isBuilt() const override { return true; }
  DeviceIndex deviceCount() const override { return 2; }
  DeviceIndex getCurrentDevice() const override { return current; }
  DeviceIndex exchangeDevice(DeviceIndex index) const override {
    return Guard().exchangeDevice({kType, index}).index();
  }
  DeviceIndex maybeExchangeDevice(DeviceIndex index) const override {
    return exchangeDevice(index);
  }
  void deviceSynchronize(DeviceIndex) const override { ++waits; }
  const at::Generator& getDefaultGenerator(DeviceIndex) const override {
    return at::detail::getDefaultCPUGenerator();
  }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  bool isPinnedPtr(const void* data) const override { return pinned.count(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &on_host; }
};

template <class T>
using Maybe = std::optional<T>;

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, Maybe<at::ScalarType> dtype,
                         Maybe<at::Layout>, Maybe<Device> device, Maybe<bool>) {
  c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(size, stride, &on_device,
                                           c10::DispatchKeySet(c10::DispatchKey::MTIA),
                                           c10::dtype_or_default(dtype));
}

at::Tensor empty(at::IntArrayRef size, Maybe<at::ScalarType> dtype, Maybe<at::Layout>,
                 Maybe<Device> device, Maybe<bool>, Maybe<at::MemoryFormat>) {
  return empty_strided(size, c10::contiguous_strides(size), dtype, {}, device, {});
}

at::Tensor copy_from(const at::Tensor& source, const at::Tensor& target, bool) {
  auto host = [](const at::Tensor& x) {
    return at::from_blob(x.data_ptr(), x.sizes(), x.strides(), x.dtype());
  };
  host(target).copy_(host(source));
  return target;
}

at::Tensor copy_and_resize(const at::Tensor& source, const at::Tensor& target) {
  if (target.sizes() != source.sizes()) {
    auto resized = empty(source.sizes(), target.scalar_type(), {}, target.device(), {}, {});
    target.unsafeGetTensorImpl()->set_storage_keep_dtype(resized.storage());
    target.unsafeGetTensorImpl()->set_sizes_contiguous(source.sizes());
  }
  return copy_from(source, target, false);
}

void on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  at::native::cpu_fallback(op, stack);
}
}  // namespace

namespace at {
C10_REGISTER_CLASS(MTIAHooksRegistry, MTIAHooks, Hooks)
C10_REGISTER_GUARD_IMPL(MTIA, Guard);
}  // namespace at

TORCH_LIBRARY_IMPL(aten, MTIA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("_copy_from", copy_from);
  library.impl("_copy_from_and_resize", copy_and_resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
}

TORCH_LIBRARY_IMPL(_, MTIA, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<on_cpu>());
}

extern "C" int mock_waits() { return waits; }
