#include "graph/runtime/blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <malloc.h>
#include <mutex>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

namespace sot::graph {
namespace {

/// Sizes are rounded up by at most this fraction, so that a growing tensor finds its last block.
constexpr size_t kSizesPerDoubling = 16;
/// Small runs must not keep a huge block from ever growing old.
constexpr size_t kMostBorrowedExcess = 16;
constexpr size_t kHugePagesFrom = size_t{4} << 20;

size_t granuleOf(size_t bytes) { return std::bit_floor(bytes) / kSizesPerDoubling; }

class IdleBlocks {
public:
  /// Prefers the latest, which the processor's cache may still hold.
  void *take(size_t least, size_t most, bool isBorrowed) {
    for (size_t position = count_; position-- > 0;)
      if (const Block &block = blocks_[position];
          block.isBorrowed == isBorrowed && block.bytes >= least && block.bytes <= most)
        return remove(position);
    return nullptr;
  }

  void add(void *data, size_t bytes, bool isBorrowed) {
    shrinkTo(kMaxIdleBytes - bytes);
    blocks_[count_++] = {data, bytes, isBorrowed};
    total_ += bytes;
  }

  void shrinkTo(size_t bytes) {
    while (total_ > bytes) std::free(remove(0));
  }

  size_t total() const { return total_; }

private:
  struct Block {
    void *data;
    size_t bytes;
    bool isBorrowed;
  };

  void *remove(size_t position) {
    const Block block = blocks_[position];
    std::shift_left(blocks_.begin() + position, blocks_.begin() + count_--, 1);
    total_ -= block.bytes;
    return block.data;
  }

  /// From the oldest to the latest.
  std::array<Block, kMaxIdleBytes / kMinKeptBlockBytes> blocks_{};
  size_t count_ = 0, total_ = 0;
};

// Neither has a destructor, so tensors that outlive static objects can still return their blocks.
constinit IdleBlocks idle;
constinit std::mutex idleMutex;
[[maybe_unused]] const int blocksForkHandler = pthread_atfork(
    [] { idleMutex.lock(); }, [] { idleMutex.unlock(); }, [] { idleMutex.unlock(); });

void *allocate(size_t bytes) {
  void *data = nullptr;
  if (posix_memalign(&data, kBlockAlignment, std::max<size_t>(bytes, 1)) != 0) return nullptr;
  if (bytes >= kHugePagesFrom) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t skipped = -reinterpret_cast<uintptr_t>(data) % page;
    madvise(static_cast<char *>(data) + skipped, (bytes - skipped) / page * page, MADV_HUGEPAGE);
  }
  return data;
}

void *take(size_t bytes, bool isBorrowed) {
  if (bytes >= kMinKeptBlockBytes && bytes <= kMaxIdleBytes) {
    const size_t granule = granuleOf(bytes), rounded = (bytes + granule - 1) / granule * granule;
    const std::lock_guard lock(idleMutex);
    // The C library adds a little to what it is asked for.
    const size_t most = isBorrowed ? kMostBorrowedExcess * bytes : rounded + granule;
    if (void *block = idle.take(bytes, most, isBorrowed)) return block;
    if (isBorrowed) std::free(idle.take(0, bytes, true));
    bytes = rounded;
  }
  if (void *block = allocate(bytes)) return block;
  const std::lock_guard lock(idleMutex);
  idle.shrinkTo(0);
  return allocate(bytes);
}

void giveBack(void *block, bool isBorrowed) {
  const size_t bytes = malloc_usable_size(block);
  if (bytes < kMinKeptBlockBytes || bytes > kMaxIdleBytes ||
      reinterpret_cast<uintptr_t>(block) % kBlockAlignment != 0)
    return std::free(block);
  const std::lock_guard lock(idleMutex);
  idle.add(block, bytes, isBorrowed);
}

} // namespace

void *takeBlock(size_t bytes) noexcept { return take(bytes, false); }
void returnBlock(void *block) noexcept { giveBack(block, false); }

void *borrowBlock(size_t bytes) noexcept { return take(bytes, true); }
void returnBorrowedBlock(void *block) noexcept { giveBack(block, true); }

size_t idleBlockBytes() {
  const std::lock_guard lock(idleMutex);
  return idle.total();
}

} // namespace sot::graph
