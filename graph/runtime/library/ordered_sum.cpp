#include "graph/runtime/library/kernels.h"

#include <algorithm>
#include <array>

namespace sot::graph::library {
namespace {

/// Adds `count` slices of a fixed width to `sums`, which then stay in registers.
template <typename Float, size_t kWidth>
std::array<Float, kWidth> addSlices(std::array<Float, kWidth> sums, const Float *terms,
                                    int64_t count) {
  for (; count > 0; --count, terms += kWidth)
#pragma GCC unroll 8
    for (size_t lane = 0; lane < kWidth; ++lane) sums[lane] += terms[lane];
  return sums;
}

template <typename Float> Float pairwiseSum(const Float *terms, int64_t count) {
  constexpr int64_t kLongestLeaf = 128;
  if (count > kLongestLeaf) {
    const int64_t half = count / (2 * kPairwiseLanes) * kPairwiseLanes;
    return pairwiseSum(terms, half) + pairwiseSum(terms + half, count - half);
  }
  const int64_t slices = count / kPairwiseLanes, covered = slices * kPairwiseLanes;
  const auto s = addSlices<Float, kPairwiseLanes>({}, terms, slices);
  const Float total = ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
  return addSlices<Float, 1>({total}, terms + covered, count - covered)[0];
}

template <typename Float>
void sumGroup(Float *__restrict sums, const Float *__restrict terms, int64_t count, int64_t width) {
  switch (width) {
  case 1: *sums = pairwiseSum(terms, count); return;
  case 2: std::ranges::copy(addSlices<Float, 2>({}, terms, count), sums); return;
  case 3: std::ranges::copy(addSlices<Float, 3>({}, terms, count), sums); return;
  case 4: std::ranges::copy(addSlices<Float, 4>({}, terms, count), sums); return;
  default: std::fill_n(sums, width, 0);
  }
  for (; count > 0; --count, terms += width) {
    int64_t first = 0;
    // With a fixed count, the compiler makes vectors of this.
    for (; first + kPairwiseLanes <= width; first += kPairwiseLanes)
#pragma GCC unroll 8
      for (int64_t lane = 0; lane < kPairwiseLanes; ++lane)
        sums[first + lane] += terms[first + lane];
    for (; first < width; ++first) sums[first] += terms[first];
  }
}

template <typename Float> bool sumGroups(const Task &task) {
  const Operand terms = task.operand(0);
  const int64_t groups = terms.size(0);
  return task.team.share(
      groups, ceilDiv(groups, task.team.threads), [&](int64_t begin, int64_t end, int) {
        for (int64_t group = begin; group < end; ++group)
          sumGroup(reinterpret_cast<Float *>(task.out.data()) + group * task.out.stride(0),
                   reinterpret_cast<const Float *>(terms.data()) + group * terms.stride(0),
                   terms.size(1), terms.size(2));
        return true;
      });
}

} // namespace

bool sumInOrder(const Task &task) {
  return task.attributes[0] == sizeof(double) ? sumGroups<double>(task) : sumGroups<float>(task);
}

} // namespace sot::graph::library
