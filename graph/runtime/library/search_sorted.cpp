#include "graph/runtime/library/kernels.h"

#include <algorithm>
#include <cmath>

namespace sot::graph::library {
namespace {

constexpr int64_t kKeysInBatch = 64;

/// Gives each key its position within `range`. All take each step together and without a branch,
/// so their loads overlap.
template <typename Key, bool kRight>
void bisect(const Key *table, Range range, const Key *keys, int64_t *positions, int64_t count) {
  std::fill_n(positions, count, range.begin);
  for (int64_t left = range.size(); left > 0; left /= 2) {
    const int64_t step = (left + 1) / 2;
    for (int64_t i = 0; i < count; ++i) {
      const Key probe = table[positions[i] + step - 1];
      // Unlike the operators, these raise nothing for NaN.
      bool stays = false;
      if constexpr (std::is_floating_point_v<Key>)
        stays = kRight ? std::isless(keys[i], probe) : std::islessequal(keys[i], probe);
      else
        stays = kRight ? keys[i] < probe : keys[i] <= probe;
      positions[i] += step & (int64_t{stays} - 1);
    }
  }
}

/// Keys often ascend, and a batch of those needs only a small part of the table.
template <typename Key, bool kRight>
void searchBatch(const Key *table, int64_t size, const Key *keys, int64_t *positions,
                 int64_t count) {
  Range range{0, size};
  auto descends = [](Key a, Key b) { return !std::islessequal(a, b); };
  auto isOutOfOrder = [&](Key a, Key b) {
    return std::is_integral_v<Key> ? b < a : descends(a, b);
  };
  if (std::adjacent_find(keys, keys + count, isOutOfOrder) == keys + count) {
    const Key ends[] = {keys[0], keys[count - 1]};
    int64_t bounds[2];
    bisect<Key, kRight>(table, range, ends, bounds, 2);
    range = {bounds[0], bounds[1]};
  }
  bisect<Key, kRight>(table, range, keys, positions, count);
}

template <typename Key> bool searchAll(const Task &task) {
  const auto *const table = reinterpret_cast<const Key *>(task.operand(0).data());
  const auto *const keys = reinterpret_cast<const Key *>(task.operand(1).data());
  auto *const positions = reinterpret_cast<int64_t *>(task.out.data());
  const auto search = task.attributes[1] != 0 ? searchBatch<Key, true> : searchBatch<Key, false>;
  const int64_t count = task.out.size(1), batches = ceilDiv(count, kKeysInBatch);
  return task.team.share(
      batches, ceilDiv(batches, task.team.threads), [&](int64_t begin, int64_t end, int) {
        for (int64_t first = begin * kKeysInBatch; begin < end; ++begin, first += kKeysInBatch)
          search(table, task.operand(0).size(0), keys + first, positions + first,
                 least(kKeysInBatch, count - first));
        return true;
      });
}

} // namespace

bool searchSorted(const Task &task) {
  return task.attributes[0] != 0 ? searchAll<double>(task) : searchAll<int64_t>(task);
}

} // namespace sot::graph::library
