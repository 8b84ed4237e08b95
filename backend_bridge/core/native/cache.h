// The native half of the launch cache: one boxed kernel, which knows no op.
#pragma once

#include <ATen/Context.h>

#include "commands.h"

namespace ocl {
// Whether the value says all about itself through the call's kind and numbers.
inline bool describe(const c10::IValue& value, Call& call) {
  enum Mark { kNothing, kBool, kInt, kFloat, kText, kDevice, kList, kTensor };
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    c10::TensorImpl* impl = tensor.unsafeGetTensorImpl();
    if (impl->is_wrapped_number()) {
      switch (tensor.scalar_type()) {
        case c10::kDouble: return describe(*static_cast<const double*>(impl->data()), call);
        case c10::kLong: return describe(*static_cast<const int64_t*>(impl->data()), call);
        case c10::kBool: return describe(*static_cast<const bool*>(impl->data()), call);
        default: return false;
      }
    }
    if (!impl->has_storage() || tensor.device().type() != kOcl) return false;
    if (impl->is_python_dispatch() || impl->is_nested() || impl->is_neg() || impl->is_conj())
      return false;
    auto address =
        int64_t(impl->unsafe_storage().unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().get());
    Block* block = blocks.at(address);
    if (!block || block->address != address) return false;
    int64_t slot =
        std::find(call.buffers.begin(), call.buffers.end(), block) - call.buffers.begin();
    if (slot == int64_t(call.buffers.size())) {
      call.buffers.push_back(block);
      call.owners.push_back(call.tensors.size());
    }
    call.tensors.push_back(tensor);
    call.kind.append({kTensor, int(tensor.scalar_type()), block->pool, tensor.dim(), slot});
    call.numbers.append({block->nbytes, tensor.storage_offset()});
    for (auto numbers : {tensor.sizes(), tensor.strides()})
      call.numbers.append(numbers.begin(), numbers.end());
  } else if (value.isInt() || value.isDouble()) {
    call.kind.push_back(value.isInt() ? kInt : kFloat);
    call.numbers.push_back(value.isInt() ? value.toInt() : Number::of(value.toDouble()).bits);
  } else if (value.isNone() || value.isTensor()) {
    call.kind.push_back(kNothing);
  } else if (value.isBool()) {
    call.kind.append({kBool, value.toBool()});
  } else if (value.isList() || value.isTuple()) {
    c10::ArrayRef<c10::IValue> items =
        value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
    call.kind.append({kList, int64_t(items.size())});
    return std::all_of(items.begin(), items.end(),
                       [&](auto& item) { return describe(item, call); });
  } else if (value.isString()) {
    const std::string& text = value.toStringRef();
    call.kind.append({kText, int64_t(text.size())});
    call.kind.append(text.begin(), text.end());
  } else if (value.isDevice()) {
    call.kind.append({kDevice, int(value.toDevice().type()), value.toDevice().index()});
  } else {
    return false;
  }
  return true;
}

// When it is full, the quarter that was used least recently goes.
template <typename T>
class Lru {
 public:
  T* find(const Words& kind, c10::IntArrayRef numbers) {
    auto found = entries_.find(hash(kind, numbers));
    if (found == entries_.end()) return nullptr;
    Entry& entry = found->second;
    if (c10::IntArrayRef(kind) != entry.kind || numbers != entry.numbers) return nullptr;
    entry.used = ++clock_;
    return &entry.value;
  }

  T& add(const Words& kind, c10::IntArrayRef numbers, size_t capacity) {
    if (entries_.size() >= capacity) {
      std::vector<uint64_t> ages;
      for (auto& [_, entry] : entries_) ages.push_back(entry.used);
      std::nth_element(ages.begin(), ages.begin() + capacity / 4, ages.end());
      std::erase_if(entries_, [&](auto& item) { return item.second.used <= ages[capacity / 4]; });
    }
    Entry& entry = entries_[hash(kind, numbers)];
    entry = {{kind.begin(), kind.end()}, numbers.vec(), ++clock_};
    return entry.value;
  }

  template <typename Test>
  void erase_if(Test test) {
    std::erase_if(entries_, [&](auto& item) { return test(item.second.value); });
  }

 private:
  struct Entry {
    std::vector<int64_t> kind, numbers;
    uint64_t used;
    T value;
  };

  static uint64_t hash(c10::IntArrayRef kind, c10::IntArrayRef numbers) {
    uint64_t hash = 0;
    for (auto words : {kind, numbers}) {
      for (int64_t word : words) hash = std::rotl((hash ^ word) * 0x9E3779B97F4A7C15, 29);
    }
    return hash;
  }

  std::unordered_map<uint64_t, Entry> entries_;
  uint64_t clock_ = 0;
};

struct Bound {
  std::shared_ptr<const CommandList> list;
  Values values;
};

class Cache {
 public:
  std::shared_ptr<const Bound> find(const Call& call) {
    Lock lock(mutex_);
    if (auto* found = exact_.find(call.kind, call.numbers)) return *found;
    if (auto* family = general_.find(call.kind, {})) {
      for (auto& list : *family) {
        if (auto bound = bind(list, call)) return bound;
      }
    }
    return nullptr;
  }

  void add(std::shared_ptr<const CommandList> list, const Call& call) {
    Lock lock(mutex_);
    if (!bind(list, call) || list->fixed.size() == call.numbers.size()) return;
    auto* family = general_.find(call.kind, {});
    if (!family) family = &general_.add(call.kind, {}, capacity);
    family->insert(family->begin(), std::move(list));
    if (family->size() > general_per_kind) family->pop_back();
  }

  // One list that serves a single call, by its number, or else all.
  void drop(int64_t number) {
    Lock lock(mutex_);
    exact_.erase_if([&](auto& bound) { return number < 0 || bound->list->number == number; });
    if (number < 0) general_.erase_if([](auto&) { return true; });
  }

  size_t capacity = 0, general_per_kind = 0;
  std::atomic<int> pauses = 0;

 private:
  std::shared_ptr<const Bound> bind(const std::shared_ptr<const CommandList>& list,
                                    const Call& call) {
    auto values = list->bind(call.numbers);
    if (!values) return nullptr;
    auto bound = std::make_shared<const Bound>(Bound{list, std::move(*values)});
    return exact_.add(call.kind, call.numbers, capacity) = bound;
  }

  std::mutex mutex_;
  Lru<std::shared_ptr<const Bound>> exact_;
  Lru<std::vector<std::shared_ptr<const CommandList>>> general_;
};

inline Cache& cache = *new Cache;
// The call that Python is planning on this thread, if it can be kept.
inline thread_local const Call* missed = nullptr;

inline void run_op(const c10::OperatorHandle& op, c10::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  Call call;
  call.kind.append({int64_t(&schema), int(c10::get_default_dtype_as_scalartype()),
                    at::globalContext().deterministicAlgorithms(), current_index()});
  bool is_plain = !(is_tracing || is_forked || cache.pauses);
  for (auto value = stack->end() - schema.arguments().size(); is_plain && value != stack->end();
       ++value) {
    call.starts.push_back(call.numbers.size());
    is_plain = describe(*value, call);
  }
  if (auto bound = is_plain ? cache.find(call) : nullptr) {
    return Run(*bound->list, bound->values, call).execute(schema, *stack);
  }
  struct Restore {
    const Call* before;
    ~Restore() { missed = before; }
  } restore{std::exchange(missed, is_plain ? &call : nullptr)};
  op.callBoxedForDispatchKey(kPython, *stack);
}

// Python names each input by its argument and its place in that. All other numbers are fixed.
inline void keep(int64_t number, Reader read, const char* const* titles) {
  auto list = std::make_shared<CommandList>();
  list->number = number;
  size_t tensors = read(), buffers = read();
  if (!missed || tensors != missed->tensors.size() || buffers != missed->buffers.size()) return;
  for (auto* part :
       {&list->steps, &list->slots, &list->commands, &list->overwritten, &list->results}) {
    *part = read.list();
  }
  for (int64_t i = read(); i > 0; --i)
    list->titles.push_back(std::make_shared<std::string>(*titles++));
  std::vector<bool> varies(missed->numbers.size());
  for (int64_t i = read(); i > 0; --i) {
    size_t step = read(), argument = read(), position = missed->starts[argument] + read();
    int64_t example = read();
    if (position >= varies.size() || missed->numbers[position] != example) return;
    list->steps[4 * step + 1] = position;
    varies[position] = true;
  }
  for (size_t i = 0; i < varies.size(); ++i) {
    if (!varies[i]) list->fixed.emplace_back(i, missed->numbers[i]);
  }
  cache.add(std::move(list), *missed);
}
}  // namespace ocl
