#include "opcode/loops/runtime/view.h"

#include "graph/runtime/float_flags.h"

#include <complex>
#include <cstring>

namespace sot::loops {

namespace {

template <size_t bytes>
void copyRow(char **operands, const npy_intp *count, const npy_intp *steps, void *) {
  const char *from = operands[0];
  char *to = operands[1];
  constexpr npy_intp few = 8;
  if (steps[0] == bytes && steps[1] == bytes && *count > few) {
    std::memmove(to, from, bytes * *count);
    return;
  }
  for (npy_intp left = *count, in = steps[0], out = steps[1]; left > 0;
       --left, from += in, to += out)
    std::memcpy(to, from, bytes);
}

template <typename From, typename To>
void widenRow(char **operands, const npy_intp *count, const npy_intp *steps, void *) {
  // Any byte but zero is true.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  auto *to = reinterpret_cast<To *>(operands[1]);
  for (npy_intp index = 0, end = *count, step = steps[0]; index < end; ++index)
    to[index] =
        static_cast<To>(static_cast<From>(*reinterpret_cast<Stored *>(operands[0] + index * step)));
}

/// Calls `visit` with a value of the C++ type.
template <typename Visit> void withElement(int number, Visit visit) {
  switch (number) {
  case NPY_BOOL: return visit(bool{});
  case NPY_INT8: return visit(int8_t{});
  case NPY_INT16: return visit(int16_t{});
  case NPY_INT32: return visit(int32_t{});
  case NPY_INT64: return visit(int64_t{});
  case NPY_UINT8: return visit(uint8_t{});
  case NPY_UINT16: return visit(uint16_t{});
  case NPY_UINT32: return visit(uint32_t{});
  case NPY_UINT64: return visit(uint64_t{});
  case NPY_FLOAT: return visit(float{});
  case NPY_DOUBLE: return visit(double{});
  case NPY_CFLOAT: return visit(std::complex<float>{});
  default: return visit(std::complex<double>{});
  }
}

std::pair<const char *, const char *> spanOf(const View &view) {
  int64_t low = 0, high = bytesOf(view.number);
  for (int axis = 0; axis < view.rank; ++axis)
    (view.strides[axis] < 0 ? low : high) += (view.sizes[axis] - 1) * view.strides[axis];
  return {view.data + low, view.data + high};
}

} // namespace

bool View::isContiguous() const {
  for (int64_t axis = rank, bytes = bytesOf(number); axis-- > 0; bytes *= sizes[axis])
    if (sizes[axis] != 1 && strides[axis] != bytes) return false;
  return true;
}

bool View::isInRowOrder() const {
  for (int64_t axis = 0, outer = INT64_MAX; axis < rank; ++axis)
    if (sizes[axis] != 1 && strides[axis] != 0 &&
        std::abs(strides[axis]) > std::exchange(outer, std::abs(strides[axis])))
      return false;
  return true;
}

bool View::isPlainTarget() const {
  if (rank == 1) return strides[0] != 0;
  auto nests = [&](int first, int step) {
    int64_t inner = bytesOf(number);
    for (int axis = first; axis >= 0 && axis < rank; axis += step) {
      if (sizes[axis] == 1) continue;
      if (std::abs(strides[axis]) < inner) return false;
      inner += std::abs(strides[axis]) * (sizes[axis] - 1);
    }
    return true;
  };
  return nests(rank - 1, -1) || nests(0, 1);
}

bool View::meets(const View &other) const {
  const auto [low, high] = spanOf(*this);
  const auto [otherLow, otherHigh] = spanOf(other);
  return low < otherHigh && otherLow < high;
}

bool View::operator==(const View &other) const {
  return data == other.data && number == other.number && rank == other.rank &&
         std::equal(sizes, sizes + rank, other.sizes) &&
         std::equal(strides, strides + rank, other.strides);
}

bool fitsInto(const View &view, const View &whole) {
  const int skipped = whole.rank - view.rank;
  for (int axis = 0; skipped >= 0 && axis < view.rank; ++axis)
    if (view.sizes[axis] != 1 && view.sizes[axis] != whole.sizes[skipped + axis]) return false;
  return skipped >= 0;
}

void forEachRow(llvm::ArrayRef<const View *> views, InnerLoop loop, void *data) {
  constexpr size_t mostViews = 4;
  const View &whole = *views.back();
  char *pointers[mostViews];
  // The innermost axis comes first. Axes that continue each other are merged.
  npy_intp sizes[mostAxes] = {1}, steps[mostAxes][mostViews];
  std::fill_n(steps[0], mostViews, 0);
  int rank = 0;
  for (int axis = whole.rank; axis-- > 0;) {
    if (whole.sizes[axis] == 0) return;
    if (whole.sizes[axis] == 1 && whole.rank > 1) continue;
    bool continues = rank > 0;
    for (size_t index = 0; index < views.size(); ++index) {
      const View &view = *views[index];
      const int own = axis - (whole.rank - view.rank);
      steps[rank][index] = own < 0 || view.sizes[own] != whole.sizes[axis] ? 0 : view.strides[own];
      continues = continues && steps[rank][index] == steps[rank - 1][index] * sizes[rank - 1];
    }
    if (continues)
      sizes[rank - 1] *= whole.sizes[axis];
    else
      sizes[rank++] = whole.sizes[axis];
  }
  for (size_t index = 0; index < views.size(); ++index) pointers[index] = views[index]->data;
  if (rank <= 1) return loop(pointers, sizes, steps[0], data);
  for (npy_intp counters[mostAxes] = {};;) {
    char *row[mostViews];
    std::copy_n(pointers, mostViews, row);
    loop(row, sizes, steps[0], data);
    for (int axis = 1;; ++axis) {
      if (axis == rank) return;
      const bool wraps = ++counters[axis] == sizes[axis];
      for (size_t index = 0; index < views.size(); ++index)
        pointers[index] += steps[axis][index] * (wraps ? 1 - sizes[axis] : 1);
      if (!wraps) break;
      counters[axis] = 0;
    }
  }
}

void copyElements(const View &from, const View &to) {
  static constexpr InnerLoop byWidth[] = {copyRow<1>, copyRow<2>, copyRow<4>, copyRow<8>,
                                          copyRow<16>};
  forEachRow({&from, &to}, byWidth[std::countr_zero(static_cast<unsigned>(bytesOf(to.number)))],
             nullptr);
}

View copyToBuffer(Run &run, int buffer, const View &view, int number) {
  const View copy(run.buffer(buffer, view.count() * bytesOf(number)), number, view.rank,
                  view.sizes);
  if (number == view.number) return copyElements(view, copy), copy;
  withElement(view.number, [&]<typename From>(From) {
    withElement(number, [&]<typename To>(To) {
      if constexpr (sizeof(To) >= sizeof(From) && std::is_constructible_v<To, From>)
        forEachRow({&view, &copy}, widenRow<From, To>, nullptr);
    });
  });
  return copy;
}

bool hasRaisedNothing(const Run &run) {
  // NumPy raises some flags in the x87 unit, which `raisedTraps` leaves out.
  if (!(graph::trapsOf(std::fetestexcept(FE_ALL_EXCEPT)) & run.traps)) return true;
  std::feclearexcept(FE_ALL_EXCEPT);
  return false;
}

} // namespace sot::loops
