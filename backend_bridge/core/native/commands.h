// A command list as encoding.py writes it, and how it runs. commands/lists.py is the reference.
#pragma once

#include <ATen/CPUGeneratorImpl.h>

#include "allocator.h"

namespace ocl {
using Words = c10::SmallVector<int64_t, 96>;

// A call of an op, taken apart as jit/calls.py does it.
struct Call {
  Words kind, numbers;
  Words starts;  // Of each argument's numbers.
  c10::SmallVector<at::Tensor, 8> tensors;
  c10::SmallVector<Block*, 8> buffers;
  c10::SmallVector<int, 8> owners;  // A tensor over each buffer.
};

struct Number {
  int64_t bits;
  bool is_float;
  static Number of(double x) { return {std::bit_cast<int64_t>(x), true}; }
  double real() const { return is_float ? std::bit_cast<double>(bits) : double(bits); }
  long double exact() const { return is_float ? std::bit_cast<double>(bits) : (long double)bits; }
};
using Values = std::vector<Number>;

enum Operation { kAdd, kSub, kMul, kDivide, kFloor, kMod, kLess, kAtMost, kEqual, kSame };
enum Source { kInput = -1, kConstant = -2 };
enum Command { kAllocate, kFree, kCopy, kEnqueue, kDraw, kCount };
enum Result { kNone, kArgument, kView, kNumber, kSequence };
enum Type { kBuffer = 0, kKey = -1, kFloat32 = -4, kFloat64 = -8 };  // Or an integer's bytes.

// Nothing, where Python would raise or go beyond 64 bits.
inline std::optional<Number> apply(int64_t operation, Number a, Number b) {
  switch (operation) {
    case kLess: return Number{a.exact() < b.exact()};
    case kAtMost: return Number{a.exact() <= b.exact()};
    case kEqual: return Number{a.exact() == b.exact()};
    case kSame: return Number{a.bits == b.bits};
    case kDivide: return b.real() ? std::optional(Number::of(a.real() / b.real())) : std::nullopt;
  }
  if (double x = a.real(), y = b.real(); a.is_float || b.is_float) {
    return Number::of(operation == kAdd ? x + y : operation == kSub ? x - y : x * y);
  }
  int64_t x = a.bits, y = b.bits, result;
  if (operation == kFloor || operation == kMod) {
    if (y == 0 || x == INT64_MIN) return {};
    bool rounds = x % y && (x < 0) != (y < 0);
    return Number{operation == kFloor ? x / y - rounds : x % y + rounds * y};
  }
  bool overflows = operation == kAdd   ? __builtin_add_overflow(x, y, &result)
                   : operation == kSub ? __builtin_sub_overflow(x, y, &result)
                                       : __builtin_mul_overflow(x, y, &result);
  return overflows ? std::nullopt : std::optional(Number{result});
}

struct Reader {
  const int64_t* at;
  int64_t operator()() { return *at++; }
  template <typename T>
  T* pointer() {
    return reinterpret_cast<T*>(*at++);
  }
  std::vector<int64_t> list() {
    int64_t count = *at++;
    at += count;
    return {at - count, at};
  }
};

// Python keeps a list's kernels, buffers and counters alive until its number turns up here.
inline auto& dead_lists = *new std::vector<int64_t>;
inline auto& dead_mutex = *new std::mutex;

struct CommandList {
  ~CommandList() {
    Lock lock(dead_mutex);
    dead_lists.push_back(number);
  }

  // The steps' values for a call of the right kind, unless a guard fails.
  std::optional<Values> bind(const Words& numbers) const {
    for (auto [position, bits] : fixed) {
      if (numbers[position] != bits) return {};
    }
    Values values;
    values.reserve(steps.size() / 4);
    for (size_t i = 0; i < steps.size(); i += 4) {
      int64_t operation = steps[i], left = steps[i + 1], right = steps[i + 2],
              outcome = steps[i + 3];
      std::optional<Number> value = Number{operation == kInput ? numbers[left] : left, right != 0};
      if (operation >= 0) value = apply(operation, values[left], values[right]);
      if (!value || (outcome >= 0 && value->bits != outcome)) return {};
      values.push_back(*value);
    }
    return values;
  }

  int64_t number;
  std::vector<std::pair<int64_t, int64_t>> fixed;
  std::vector<int64_t> steps, slots, commands, overwritten, results;
  std::vector<Title> titles;
};

// One execution of a list.
class Run {
 public:
  Run(const CommandList& list, const Values& values, const Call& call)
      : list_(list), values_(values), call_(call) {
    slots_.resize(list.slots.size());
    for (size_t i = 0; i < slots_.size(); ++i) {
      slots_[i].word = i < call.buffers.size() ? int64_t(call.buffers[i]->memory) : list.slots[i];
    }
  }

  void execute(const c10::FunctionSchema& schema, c10::Stack& stack) {
    const int64_t* end = list_.commands.data() + list_.commands.size();
    for (read_.at = list_.commands.data(); read_.at < end;) command();
    for (int64_t position : list_.overwritten) {
      const at::Tensor& tensor = call_.tensors[position];
      if (!tensor.is_inference()) tensor.unsafeGetTensorImpl()->bump_version();
    }
    stack.erase(stack.end() - schema.arguments().size(), stack.end());
    read_.at = list_.results.data();
    for (const auto& returned : schema.returns()) stack.push_back(result(*returned.type()));
  }

 private:
  struct Slot {
    int64_t word = 0;  // A cl_mem, or a random key.
    c10::DataPtr data;
    at::Tensor tensor;
  };

  int64_t value() { return values_[read_()].bits; }
  Handle memory() { return Handle(slots_[read_()].word); }

  void command() {
    int64_t command = read_();
    if (command == kEnqueue || command == kCopy) return launch(command == kCopy);
    if (command == kCount)
      return void(__atomic_fetch_add(read_.pointer<int64_t>(), 1, __ATOMIC_RELAXED));
    Slot& slot = slots_[read_()];
    if (command == kAllocate) {
      int device = read_();
      slot.data = allocate(device, value());
      slot.word = int64_t(static_cast<Block*>(slot.data.get_context())->memory);
    } else if (command == kDraw) {
      auto* generator = read_.pointer<at::CPUGeneratorImpl>();
      Lock lock(generator->mutex_);
      slot.word = generator->random64() & INT64_MAX;
    } else {
      slot.data.clear();
    }
  }

  void launch(bool is_copy) {
    int64_t device = read_();
    Queue& queue = queues[device];
    std::pair<int, Title> failure;
    const Title& title = list_.titles[read_()];
    bool flushes = read_(), is_full;
    {
      Lock lock(queue.mutex);
      Handle event;
      int status = is_copy ? copy(queue, &event) : enqueue(queue, &event);
      if (status || (status = queue.add(event, title, flushes))) failure = {status, title};
      is_full = queue.is_full();
    }
    if (is_full && !failure.first) failure = queue.catch_up();
    if (failure.first) ask_python("ocl::_fail", {device, failure.first, *failure.second});
  }

  int copy(Queue& queue, Handle* event) {
    Handle source = memory(), target = memory();
    size_t start = value(), place = value(), nbytes = value();
    return cl.copy(queue.handle, source, target, start, place, nbytes, 0, nullptr, event);
  }

  int enqueue(Queue& queue, Handle* event) {
    Handle kernel = read_.pointer<void>();
    // Whether the kernel has its numbers, and then each of them. Most stay the same.
    int64_t* given = read_.pointer<int64_t>();
    size_t size[] = {size_t(value()), size_t(value())},
           group[] = {size_t(read_()), size_t(read_())};
    bool has_numbers = std::exchange(given[0], 0);
    for (int64_t i = 0, count = read_(); i < count; ++i) {
      int64_t type = read_(), index = read_();
      int64_t word = type == kBuffer || type == kKey ? slots_[index].word
                     : type == kFloat32 ? std::bit_cast<uint32_t>(float(values_[index].real()))
                     : type == kFloat64 ? std::bit_cast<int64_t>(values_[index].real())
                                        : values_[index].bits;
      if (std::exchange(given[i + 1], word) == word && has_numbers && type != kBuffer) continue;
      size_t nbytes = type == kBuffer || type == kKey ? 8 : std::abs(type);
      if (int status = cl.set_argument(kernel, i, nbytes, &word)) return status;
    }
    given[0] = 1;
    return cl.enqueue(queue.handle, kernel, 2, nullptr, size, group, 0, nullptr, event);
  }

  c10::IValue result(const c10::Type& type) {
    switch (read_()) {
      case kArgument: return call_.tensors[read_()];
      case kView: return view();
      case kNumber: {
        Number number = values_[read_()];
        return number.is_float ? c10::IValue(number.real()) : c10::IValue(number.bits);
      }
      case kNone: return type.kind() == c10::TypeKind::TensorType ? at::Tensor() : c10::IValue();
    }
    const auto* listed = type.castRaw<c10::ListType>();
    std::vector<c10::IValue> items(read_());
    for (auto& item : items) item = result(listed ? *listed->getElementType() : type);
    if (!listed) return c10::ivalue::Tuple::create(std::move(items));
    c10::impl::GenericList list(listed->getElementType());
    for (auto& item : items) list.push_back(std::move(item));
    return list;
  }

  at::Tensor view() {
    size_t index = read_();
    auto dtype = c10::scalarTypeToTypeMeta(c10::ScalarType(read_()));
    int64_t offset = value(), rank = read_();
    c10::SmallVector<int64_t, 6> shape(rank), strides(rank);
    for (auto* numbers : {&shape, &strides}) {
      for (int64_t& number : *numbers) number = value();
    }
    Slot& slot = slots_[index];
    const at::Tensor& owner =
        index < call_.owners.size() ? call_.tensors[call_.owners[index]] : slot.tensor;
    if (owner.defined() && owner.dtype() == dtype) return owner.as_strided(shape, strides, offset);
    c10::Storage storage;
    if (owner.defined()) {
      storage = owner.storage();
    } else {
      size_t nbytes = static_cast<Block*>(slot.data.get_context())->nbytes;
      storage = {c10::Storage::use_byte_size_t(), nbytes, std::move(slot.data), &device_allocator,
                 true};
    }
    at::Tensor made = at::detail::make_tensor<c10::TensorImpl>(
        std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), dtype);
    made.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides, offset);
    if (!owner.defined()) slot.tensor = made;
    return made;
  }

  const CommandList& list_;
  const Values& values_;
  const Call& call_;
  c10::SmallVector<Slot, 12> slots_;
  Reader read_;
};
}  // namespace ocl
