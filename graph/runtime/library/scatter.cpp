#include "graph/runtime/library/kernels.h"

#include <algorithm>

namespace sot::graph::library {
namespace {

/// Each part owns some rows of the result, so every sum is taken in the order of the slices.
template <typename Float> void scatterRows(const Task &task, int64_t part) {
  const Operand &out = task.out;
  const Operand slices = task.operand(0);
  const auto *const indices = reinterpret_cast<const uint64_t *>(task.operand(1).data());
  const int64_t rows = out.size(1), width = out.size(2);
  const Range share = Range{0, out.size(0) * rows}.piece(part, task.team.threads);
  for (int64_t group = share.begin / rows; group * rows < share.end; ++group) {
    const Range own{greatest(share.begin - group * rows, 0), least(share.end - group * rows, rows)};
    Float *const table = reinterpret_cast<Float *>(out.data()) + group * out.stride(0);
    // Rows without gaps are cleared at once, since a call for each short one would be dear.
    const int64_t together = out.stride(1) == width ? own.end - own.begin : 1;
    for (int64_t row = own.begin; row < own.end; row += together)
      std::fill_n(table + row * out.stride(1), together * width, 0);
    const Float *slice = reinterpret_cast<const Float *>(slices.data()) + group * slices.stride(0);
    for (int64_t number = 0; number < slices.size(1); ++number, slice += width) {
      // As a Gather does, this clamps its indices.
      const auto row = static_cast<int64_t>(std::min<uint64_t>(indices[number], rows - 1));
      if (row < own.begin || row >= own.end) continue;
      Float *const sums = table + row * out.stride(1);
      for (int64_t column = 0; column < width; ++column) sums[column] += slice[column];
    }
  }
}

} // namespace

bool scatter(const Task &task) {
  const auto scatterPart =
      task.attributes[0] == sizeof(double) ? scatterRows<double> : scatterRows<float>;
  return task.team.share(task.team.threads, 1, [&](int64_t part, int64_t, int) {
    scatterPart(task, part);
    return true;
  });
}

} // namespace sot::graph::library
