// Shortcuts for products and reductions.
#include "opcode/loops/runtime/shortcuts.h"

#include "graph/runtime/float_flags.h"
#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/runtime/view.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace sot::loops::shortcuts {

namespace {

/// Beyond this, NumPy may reduce in pieces, which rounds otherwise.
constexpr int64_t mostReduced = 8192;

bool finish(Run &run, const Site &site, int64_t work, bool mayRaise = true) {
  constexpr int64_t effortOfSite = 64;
  run.effort += effortOfSite + work;
  // These loops raise no flag in the x87 unit, which is slow to ask.
  if (mayRaise && (graph::raisedTraps() & run.traps) && !hasRaisedNothing(run)) return false;
  run.setResult(site);
  return true;
}

/// Null if it is too large, or NumPy would raise. A vector counts as one row, or one column.
char *multiply(Run &run, const Site &site, const View &left, const View &right, int64_t &work) {
  constexpr int64_t mostProducts = 1 << 20;
  const bool hasRows = left.rank == 2, hasColumns = right.rank == 2;
  const npy_intp rows = hasRows ? left.sizes[0] : 1, depth = left.sizes[hasRows],
                 columns = hasColumns ? right.sizes[1] : 1;
  if (depth != right.sizes[0] || std::max({rows, depth, columns}) > mostElements ||
      rows * columns > mostElements || (work = rows * depth * columns) > mostProducts)
    return nullptr;
  const int64_t sizes[] = {hasRows ? rows : columns, columns};
  const npy_intp bytes = bytesOf(left.number), dimensions[] = {1, rows, depth, columns};
  const npy_intp steps[] = {0,
                            0,
                            0,
                            hasRows ? left.strides[0] : 0,
                            left.strides[hasRows],
                            right.strides[0],
                            hasColumns ? right.strides[1] : 0,
                            hasRows ? bytes * columns : 0,
                            hasColumns ? bytes : 0};
  char *result = run.makeResult(site, sizes), *operands[] = {left.data, right.data, result};
  reinterpret_cast<InnerLoop>(site.loop)(operands, dimensions, steps, site.data);
  return result;
}

/// Makes one line of the site's operand, in the loop's dtype. False if NumPy would do otherwise.
bool straighten(Run &run, const Site &site, View &view) {
  const int64_t count = view.count();
  // NumPy turns a reversed line around.
  if (count == 0 || count > mostReduced ||
      (view.rank == 1 ? view.strides[0] <= 0 : !view.isContiguous()))
    return false;
  if (view.rank > 1) view.rank = 1, view.sizes[0] = count, view.strides[0] = bytesOf(view.number);
  if (const int number = site.operands[0].number; view.number != number)
    view = copyToBuffer(run, 0, view, number);
  return true;
}

/// Adds a line to the value at `total`.
void accumulate(const Site &site, char *total, char *first, npy_intp count, npy_intp step) {
  char *operands[] = {total, first, total};
  const npy_intp steps[] = {0, step, 0};
  reinterpret_cast<InnerLoop>(site.loop)(operands, &count, steps, site.data);
}

char *sumOf(Run &run, const Site &site, const View &line) {
  char *total = run.makeResult(site, nullptr);
  std::memset(total, 0, bytesOf(line.number));
  accumulate(site, total, line.data, line.sizes[0], line.strides[0]);
  return total;
}

/// Replaces a float or a double by a function of it, which is computed as a double.
template <typename Function> void transform(char *value, int number, Function function) {
  if (auto *single = reinterpret_cast<float *>(value); number == NPY_FLOAT)
    *single = static_cast<float>(function(*single));
  else
    *reinterpret_cast<double *>(value) = function(*reinterpret_cast<double *>(value));
}

char *meanOf(Run &run, const Site &site, const View &line, int64_t ddof = 0) {
  char *total = sumOf(run, site, line);
  transform(total, line.number,
            [&](double sum) { return sum / static_cast<double>(line.sizes[0] - ddof); });
  return total;
}

/// Calls `visit` with the elements of a contiguous view of floats or doubles.
template <typename Visit> auto withFloats(const View &view, Visit visit) {
  return view.number == NPY_FLOAT
             ? visit(llvm::MutableArrayRef(reinterpret_cast<float *>(view.data), view.count()))
             : visit(llvm::MutableArrayRef(reinterpret_cast<double *>(view.data), view.count()));
}

bool findSpread(Run &run, const Site &site, bool takesRoot) {
  View line(run, site.operands[0]);
  const int64_t ddof = run.cell(site.operands[1].cell).words[0];
  if (!straighten(run, site, line) || ddof < 0 || ddof >= line.sizes[0]) return false;
  const char *mean = meanOf(run, site, line);
  const View squares = copyToBuffer(run, 1, line, line.number);
  withFloats(squares, [&]<typename T>(llvm::MutableArrayRef<T> elements) {
    const T centre = *reinterpret_cast<const T *>(mean);
    for (T &element : elements) element = (element - centre) * (element - centre);
  });
  char *result = meanOf(run, site, squares, ddof);
  if (takesRoot) transform(result, line.number, [](double square) { return std::sqrt(square); });
  return finish(run, site, 3 * line.sizes[0]);
}

} // namespace

bool matmul(Run &run, const Site &site) {
  int64_t work = 0;
  return multiply(run, site, View(run, site.operands[0]), View(run, site.operands[1]), work) &&
         finish(run, site, work);
}

bool dot(Run &run, const Site &site) {
  View views[] = {View(run, site.operands[0]), View(run, site.operands[1])};
  for (View &view : views) {
    // It takes an axis of one element as a scalar or a vector, and copies what BLAS cannot read.
    if (llvm::is_contained(llvm::ArrayRef(view.sizes, view.rank), 1) ||
        (view.rank == 2 && !view.isContiguous()) || view.count() > mostElements)
      return false;
    if (view.rank == 1 && view.strides[0] <= 0)
      view = copyToBuffer(run, static_cast<int>(&view - views), view, view.number);
  }
  int64_t work = 0;
  return multiply(run, site, views[0], views[1], work) && finish(run, site, work);
}

bool norm(Run &run, const Site &site) {
  View line(run, site.operands[0]);
  if (!straighten(run, site, line)) return false;
  if (!line.isContiguous()) line = copyToBuffer(run, 0, line, line.number);
  int64_t work = 0;
  transform(multiply(run, site, line, line, work), line.number,
            [](double square) { return std::sqrt(square); });
  return finish(run, site, work);
}

bool sum(Run &run, const Site &site) {
  View line(run, site.operands[0]);
  return straighten(run, site, line) && sumOf(run, site, line) && finish(run, site, line.sizes[0]);
}

bool mean(Run &run, const Site &site) {
  View line(run, site.operands[0]);
  return straighten(run, site, line) && meanOf(run, site, line) && finish(run, site, line.sizes[0]);
}

bool variance(Run &run, const Site &site) { return findSpread(run, site, false); }
bool deviation(Run &run, const Site &site) { return findSpread(run, site, true); }

bool median(Run &run, const Site &site) {
  // NumPy's own selection, in vectors, wins on more.
  constexpr int64_t mostSelected = 512;
  const View all(run, site.operands[0]);
  const int64_t count = all.count();
  if (count == 0 || count > mostSelected) return false;
  const View copy = copyToBuffer(run, 0, all, site.operands[0].number);
  char *lower = withFloats(copy, [&](auto elements) -> char * {
    // Which of two zeros lies in the middle depends on the method.
    if (llvm::any_of(elements, [](auto x) { return std::isnan(x) || (x == 0 && std::signbit(x)); }))
      return nullptr;
    const auto middle = elements.begin() + (count - 1) / 2;
    std::nth_element(elements.begin(), middle, elements.end());
    if (count % 2 == 0) middle[1] = *std::min_element(middle + 1, elements.end());
    return reinterpret_cast<char *>(middle);
  });
  const int64_t inMiddle = 2 - count % 2;
  return lower && meanOf(run, site, View(lower, copy.number, 1, &inMiddle)) &&
         finish(run, site, 8 * count);
}

bool reduce(Run &run, const Site &site) {
  View line(run, site.operands[0]);
  if (!straighten(run, site, line)) return false;
  char *total = run.makeResult(site, nullptr);
  std::memcpy(total, line.data, bytesOf(line.number));
  // A bool is any byte, until a loop has looked at it.
  if (line.number == NPY_BOOL) *total = static_cast<char>(*total != 0);
  if (const int64_t rest = line.sizes[0] - 1; rest > 0)
    accumulate(site, total, line.data + line.strides[0], rest, line.strides[0]);
  return finish(run, site, line.sizes[0]);
}

bool search(Run &run, const Site &site) {
  View line(run, site.operands[0]);
  if (!straighten(run, site, line)) return false;
  if (!line.isContiguous()) line = copyToBuffer(run, 0, line, line.number);
  reinterpret_cast<PyArray_ArgFunc *>(site.loop)(
      line.data, line.sizes[0], reinterpret_cast<npy_intp *>(run.makeResult(site, nullptr)),
      nullptr);
  return finish(run, site, line.sizes[0], false);
}

} // namespace sot::loops::shortcuts

namespace sot::loops {

double matmulOfDoubles(Run *, char *left, int64_t leftStep, char *right, int64_t rightStep,
                       int64_t count) noexcept {
  static PyArray_DotFunc *const dot =
      PyDataType_GetArrFuncs(reinterpret_cast<PyArray_Descr *>(descriptorOf(NPY_DOUBLE)))->dotfunc;
  double product = NAN;
  if (count <= mostElements) dot(left, leftStep, right, rightStep, &product, count, nullptr);
  return product;
}

double dotOfDoubles(Run *run, char *left, int64_t leftStep, char *right, int64_t rightStep,
                    int64_t count) noexcept try {
  if (count == 1) return *reinterpret_cast<double *>(left) * *reinterpret_cast<double *>(right);
  auto turnAround = [&](int buffer, char *&data, int64_t &step) {
    if (step > 0 || count > mostElements) return;
    View line(data, NPY_DOUBLE, 1, &count);
    line.strides[0] = std::exchange(step, sizeof(double));
    data = copyToBuffer(*run, buffer, line, NPY_DOUBLE).data;
  };
  turnAround(0, left, leftStep), turnAround(1, right, rightStep);
  return matmulOfDoubles(run, left, leftStep, right, rightStep, count);
} catch (const std::bad_alloc &) {
  return NAN;
}

} // namespace sot::loops
