// The library's entry points, which library.py declares, and its tensor factories.
#include <ATen/EmptyTensor.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/view_native.h>
#include <pthread.h>
#include <torch/library.h>

#include "cache.h"
#include "guard.h"

namespace ocl {
namespace {
using std::optional;
constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

struct OnDevice {
  explicit OnDevice(optional<c10::Device> device) : before(chosen_index) {
    if (device && device->has_index()) chosen_index = device->index();
  }
  ~OnDevice() { chosen_index = before; }
  c10::DeviceIndex before;
};

// A trace's tensors have no memory, and Python makes them.
at::Tensor empty(c10::IntArrayRef size, optional<c10::ScalarType> dtype,
                 optional<c10::Layout> layout, optional<c10::Device> device, optional<bool> pin,
                 optional<c10::MemoryFormat> format) {
  if (is_tracing) {
    return ask_python("aten::empty", {size, dtype, layout, device, pin, format}, "memory_format")[0]
        .toTensor();
  }
  OnDevice guard(device);
  return at::detail::empty_generic(size, &device_allocator, kKeys, c10::dtype_or_default(dtype),
                                   format);
}

at::Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride,
                         optional<c10::ScalarType> dtype, optional<c10::Layout> layout,
                         optional<c10::Device> device, optional<bool> pin) {
  if (is_tracing) {
    return ask_python("aten::empty_strided", {size, stride, dtype, layout, device, pin})[0]
        .toTensor();
  }
  TORCH_CHECK(std::ranges::all_of(stride, [](int64_t x) { return x >= 0; }), "the strides ", stride,
              " do not suit the size ", size);
  OnDevice guard(device);
  return at::detail::empty_strided_generic(size, stride, &device_allocator, kKeys,
                                           c10::dtype_or_default(dtype));
}

torch::Library& library(const char* name_space) {
  return *new torch::Library(torch::Library::IMPL, name_space, std::nullopt, __FILE__, __LINE__);
}
}  // namespace
}  // namespace ocl

using namespace ocl;

extern "C" {
void ocl_install(int index, void (*wait)(int), size_t capacity, size_t general_per_kind) {
  default_index = index;
  wait_in_python = wait;
  cache.capacity = capacity, cache.general_per_kind = general_per_kind;
  c10::impl::registerDeviceGuard(kOcl, new Guard);
  c10::SetAllocator(kOcl, &device_allocator);
  if (!at::isPrivateUse1HooksRegistered()) at::RegisterPrivateUse1HooksInterface(new Hooks);
  pthread_atfork([] { blocks.mutex.lock(); }, [] { blocks.mutex.unlock(); },
                 [] { blocks.mutex.unlock(), is_forked = cl.enqueue; });
  auto key = c10::DispatchKey::PrivateUse1;
  library("aten")
      .impl("empty.memory_format", key, TORCH_FN(empty))
      .impl("empty_strided", key, TORCH_FN(empty_strided))
      .impl("as_strided", key, TORCH_FN(at::native::as_strided_tensorimpl))
      .impl("view", key, TORCH_FN(at::native::view))
      .impl("_reshape_alias", key, TORCH_FN(at::native::_reshape_alias));
}

void ocl_take_op(const char* name_space, const char* name, const char* key) {
  auto kernel = torch::CppFunction::makeFromBoxedFunction<&run_op>();
  library(name_space).impl(name, c10::parseDispatchKey(key), std::move(kernel));
}

void ocl_open(int device, const Driver* driver, Handle queue, size_t per_checkpoint,
              size_t per_flush) {
  cl = *driver;
  queues[device].open(queue, per_checkpoint, per_flush);
}

const char* ocl_settle(int device, int* status) {
  static thread_local Title title;
  std::tie(*status, title) = queues[device].settle();
  return title ? title->c_str() : nullptr;
}

void ocl_set_device_count(int count) { device_count = count; }
int ocl_current_device() { return current_index(); }
void ocl_set_device(int index) { chosen_index = index; }
void ocl_set_tracing(bool traces) { is_tracing = traces; }

int64_t ocl_take(int pool, int64_t nbytes) {
  Block* block = take(pool, nbytes);
  return block ? block->address : 0;
}
int64_t ocl_adopt(int pool, Handle memory, int64_t size, int64_t nbytes) {
  return blocks.adopt(pool, memory, size, nbytes)->address;
}
int64_t ocl_retain(int64_t address) {
  Block* block = blocks.at(address, true);
  return block ? block->nbytes : -1;
}
void ocl_release(int64_t address, void*) { blocks.release(blocks.at(address)); }
int64_t ocl_give_up(int pool) { return blocks.give_up(pool); }
void ocl_figures(int pool, bool reset, Blocks::Figures* found) {
  *found = blocks.figures(pool, reset);
}
void ocl_on_reuse(void (*observer)(int64_t)) { on_reuse = observer; }

bool ocl_has_missed() { return missed; }
void ocl_keep(int64_t number, const int64_t* words, const char* const* titles) {
  keep(number, {words}, titles);
}
void ocl_drop(int64_t number) { cache.drop(number); }
void ocl_pause(int change) { cache.pauses += change; }
int64_t ocl_next_dead() {
  Lock lock(dead_mutex);
  if (dead_lists.empty()) return -1;
  int64_t number = dead_lists.back();
  dead_lists.pop_back();
  return number;
}
}
