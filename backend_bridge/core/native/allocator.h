// Keeps freed blocks for reuse. Python's pool makes each new one, and sets the limits.
#pragma once

#include <bit>
#include <map>

#include "driver.h"

namespace ocl {
// A tensor's address is made up: a mark, its block's number, and an offset in the block.
constexpr int64_t kMark = int64_t{1} << 62;
constexpr int kOffsetBits = 38;
constexpr int kPinned = kMostDevices;

struct Block {
  int64_t address;
  Handle memory = nullptr;  // A cl_mem, or the host's address of pinned memory.
  int64_t size = 0, nbytes = 0;
  int pool = 0, users = 0;
};

class Blocks {
 public:
  struct Figures {
    int64_t in_use, peak;  // In the bytes that were asked for.
  };

  Block* take(int pool, int64_t nbytes) {
    Lock lock(mutex);
    auto& idle = pools_[pool].idle[bin(nbytes)];
    if (is_forked || idle.empty() || idle.back()->size < nbytes) return nullptr;
    Block* block = idle.back();
    idle.pop_back();
    return use(block, nbytes);
  }

  Block* adopt(int pool, Handle memory, int64_t size, int64_t nbytes) {
    Lock lock(mutex);
    if (unused_.empty()) {
      unused_.push_back(&all_.emplace_back(Block{kMark | int64_t(all_.size()) << kOffsetBits}));
    }
    Block* block = unused_.back();
    unused_.pop_back();
    *block = {block->address, memory, size, 0, pool};
    if (pool == kPinned) pinned_[static_cast<char*>(memory) + size] = block;
    return use(block, nbytes);
  }

  // The block in use that an address lies in, if any. With `retain`, it gains a user.
  Block* at(int64_t address, bool retain = false) {
    size_t number = (address ^ kMark) >> kOffsetBits;
    Lock lock(mutex);
    if (number >= all_.size() || !all_[number].users) return nullptr;
    all_[number].users += retain;
    return &all_[number];
  }

  void release(Block* block) {
    Lock lock(mutex);
    if (--block->users) return;
    Pool& pool = pools_[block->pool];
    pool.idle[bin(block->nbytes)].push_back(block);
    pool.figures.in_use -= padded(block->nbytes);
    tell_profiler(*block, -block->nbytes);
  }

  // Forgets one idle block, and gives its address, or 0 if there is none.
  int64_t give_up(int index) {
    Lock lock(mutex);
    Pool& pool = pools_[index];
    for (auto bin = pool.idle.begin(); bin != pool.idle.end(); bin = pool.idle.erase(bin)) {
      if (bin->second.empty()) continue;
      Block* block = unused_.emplace_back(bin->second.back());
      bin->second.pop_back();
      if (index == kPinned) pinned_.erase(static_cast<char*>(block->memory) + block->size);
      return block->address;
    }
    return 0;
  }

  Figures figures(int pool, bool reset_peak) {
    Lock lock(mutex);
    Figures& found = pools_[pool].figures;
    if (reset_peak) found.peak = found.in_use;
    return found;
  }

  bool is_pinned(const void* data) {
    Lock lock(mutex);
    auto found = pinned_.upper_bound(data);
    return found != pinned_.end() && found->second->memory <= data;
  }

  std::mutex mutex;

 private:
  struct Pool {
    std::unordered_map<int64_t, std::vector<Block*>> idle;
    Figures figures{};
  };

  static int64_t padded(int64_t nbytes) { return std::max<int64_t>((nbytes + 3) & ~3, 64); }

  // pyopencl's pool rounds sizes likewise: those with the same five leading bits share a bin.
  static int64_t bin(int64_t nbytes) {
    uint64_t size = padded(nbytes);
    int shift = std::bit_width(size) - 5;
    return size >> shift << shift;
  }

  Block* use(Block* block, int64_t nbytes) {
    block->nbytes = nbytes, block->users = 1;
    Figures& figures = pools_[block->pool].figures;
    figures.peak = std::max(figures.peak, figures.in_use += padded(nbytes));
    tell_profiler(*block, nbytes);
    return block;
  }

  void tell_profiler(const Block& block, int64_t change) {
    if (block.pool == kPinned) return;
    size_t in_use = pools_[block.pool].figures.in_use;
    auto index = static_cast<c10::DeviceIndex>(block.pool);
    auto* address = reinterpret_cast<void*>(block.address);
    c10::reportMemoryUsageToProfiler(address, change, in_use, in_use, {kOcl, index});
  }

  std::deque<Block> all_;
  std::vector<Block*> unused_;
  std::map<const void*, Block*> pinned_;  // By their ends.
  std::array<Pool, kMostDevices + 1> pools_;
};

inline Blocks& blocks = *new Blocks;
// Tests fill memory with NaN through it.
inline void (*on_reuse)(int64_t address) = nullptr;

inline Block* take(int pool, int64_t nbytes) {
  Block* block = blocks.take(pool, nbytes);
  if (block && on_reuse) on_reuse(block->address);
  return block;
}

inline c10::DataPtr allocate(int pool, int64_t nbytes) {
  TORCH_CHECK(pool == kPinned || !is_tracing, "a storage cannot be made during a graph's capture");
  Block* block = nbytes < int64_t{1} << kOffsetBits ? take(pool, nbytes) : nullptr;
  if (!block) block = blocks.at(ask_python("ocl::_grow", {pool, nbytes})[0].toInt());
  auto release = [](void* block) { blocks.release(static_cast<Block*>(block)); };
  if (pool == kPinned) return {block->memory, block, release, c10::Device(c10::kCPU)};
  return {reinterpret_cast<void*>(block->address), block, release, c10::Device(kOcl, pool)};
}

inline c10::DeviceIndex default_index = 0;
inline thread_local c10::DeviceIndex chosen_index = -1;
inline c10::DeviceIndex current_index() { return chosen_index < 0 ? default_index : chosen_index; }

struct DeviceAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t nbytes) override { return ocl::allocate(current_index(), nbytes); }
  void copy_data(void*, const void*, size_t) const override {
    TORCH_CHECK(false, "an ocl storage cannot be cloned lazily");
  }
};

struct PinnedAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t nbytes) override { return ocl::allocate(kPinned, nbytes); }
  void copy_data(void* to, const void* from, size_t nbytes) const override {
    default_copy_data(to, from, nbytes);
  }
};

inline auto& device_allocator = *new DeviceAllocator;
inline auto& pinned_allocator = *new PinnedAllocator;
}  // namespace ocl
