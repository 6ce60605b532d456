#include "graph/runtime/library/kernels.h"

#include "graph/runtime/isa.h"

#include <utility>

namespace sot::graph::library {

KernelFunction findKernel(std::string_view name) {
  static constexpr std::pair<std::string_view, KernelFunction> kKernels[] = {
      {"attention", run<attend>},       {"conv", run<convolve>},
      {"conv_filters", run<correlate>}, {"conv_transpose", run<convolveTransposed>},
      {"cummax", run<scanMaximum>},     {"cummin", run<scanMinimum>},
      {"cumprod", run<scanProduct>},    {"cumsum", run<scanSum>},
      {"matmul", run<multiply>},        {"max_pool", run<poolMaximum>},
      {"scatter", run<scatter>},        {"nonzero", run<findNonzero>},
      {"ordered_sum", run<sumInOrder>}, {"put", run<put>},
      {"recurrent", run<recur>},        {"search_sorted", run<searchSorted>},
  };
  for (const auto &[key, function] : kKernels)
    if (key == name) return function;
  return nullptr;
}

const Simd *&activeSimd() {
  static const Simd *active = []() -> const Simd * {
#ifdef __x86_64__
    if (hostIsa() == Isa::Avx512) {
      static Simd supported = kAvx512;
      if (!__builtin_cpu_supports("avx512bf16")) supported.pairs = nullptr;
      return &supported;
    }
    if (hostIsa() == Isa::Avx2) return &kAvx2;
#endif
    return &kBaseline;
  }();
  return active;
}

int64_t Operand::matrixCount() const {
  int64_t count = 1;
  for (int64_t axis = 0; axis < rank() - 2; ++axis) count *= size(axis);
  return count;
}

int64_t Operand::offset(int64_t matrix) const {
  int64_t elements = 0;
  for (int64_t axis = rank() - 3; matrix > 0; matrix /= size(axis--))
    elements += matrix % size(axis) * stride(axis);
  return elements;
}

Operand Task::operand(int number) const {
  Operand result(out.end());
  for (; number > 0; --number) result = Operand(result.end());
  return result;
}

bool Task::isFinite(int64_t matrix, Range rows, Range columns) const {
  return simd.isFinite(out.matrix(matrix).from(rows.begin, columns.begin), rows.size(),
                       columns.size());
}

bool Epilogue::apply(int64_t matrix, Range rows, Range columns) const {
  if (fields_[0] == 0) return true;
  int64_t parameters[kMaxParameters];
  const int64_t *field = fields_ + 2;
  const int64_t batchAxes = out_.rank() - 2;
  for (int64_t number = 0; number < fields_[1]; ++number, field += batchAxes + 5) {
    const int64_t *factors = field + 1 + batchAxes;
    parameters[number] = field[0] + factors[0] * rows.begin + factors[1] * columns.begin +
                         factors[2] * rows.size() + factors[3] * columns.size();
  }
  for (int64_t axis = batchAxes - 1; matrix > 0; matrix /= out_.size(axis--)) {
    const int64_t position = matrix % out_.size(axis);
    for (int64_t number = 0; number < fields_[1]; ++number)
      parameters[number] += fields_[3 + number * (batchAxes + 5) + axis] * position;
  }
  return reinterpret_cast<KernelFunction>(fields_[0])(parameters, 0, 0, nullptr) == 0;
}

} // namespace sot::graph::library
