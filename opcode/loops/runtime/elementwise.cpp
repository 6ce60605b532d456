// Shortcuts for ufuncs, copies and new arrays.
#include "opcode/loops/runtime/shortcuts.h"

#include "graph/runtime/float_flags.h"
#include "opcode/loops/runtime/view.h"

#include <cstring>

namespace sot::loops::shortcuts {

namespace {

using Views = llvm::SmallVector<View, 3>;

/// False if there are too many for a shortcut.
bool admits(Run &run, int rank, const int64_t *sizes) {
  constexpr int64_t effortOfSite = 64;
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis)
    if (sizes[axis] < 0 || sizes[axis] > mostElements || (count *= sizes[axis]) > mostElements)
      return false;
  run.effort += effortOfSite + count;
  run.outcome.elements += count;
  return true;
}

bool makeArray(Run &run, const Site &site, bool isZeroed) {
  int64_t sizes[mostAxes];
  const int rank = site.result->rank;
  if (const View model(run, site.operands[0]); model.rank > 0) {
    if (!model.isContiguous()) return false;
    std::copy_n(model.sizes, rank, sizes);
  } else {
    for (int axis = 0; axis < rank; ++axis)
      sizes[axis] = run.cell(site.operands[axis].cell).words[0];
  }
  if (!admits(run, rank, sizes)) return false;
  const View made(run.makeResult(site, sizes), site.result->number, rank, sizes);
  if (isZeroed) std::memset(made.data, 0, made.count() * bytesOf(made.number));
  run.setResult(site);
  return true;
}

template <typename Index, size_t bytes>
bool gather(const View &rows, const View &indices, char *to) {
  const int64_t size = rows.sizes[0], stride = rows.strides[0], step = indices.strides[0];
  const int64_t width =
      bytes ? bytes : rows.count() / std::max<int64_t>(size, 1) * bytesOf(rows.number);
  const char *next = indices.data, *first = rows.data;
  for (int64_t left = indices.sizes[0]; left > 0; --left, next += step, to += width) {
    int64_t index = *reinterpret_cast<const Index *>(next);
    if (index < 0) index += size;
    if (index < 0 || index >= size) return false;
    std::memcpy(to, first + index * stride, width);
  }
  return true;
}

template <typename Index> auto *gatherFor(int bytes) {
  return bytes == 8 ? gather<Index, 8> : bytes == 4 ? gather<Index, 4> : gather<Index, 0>;
}

} // namespace

bool applyUfunc(Run &run, const Site &site) {
  const int rank = site.result->rank;
  int64_t sizes[mostAxes] = {1, 1, 1, 1, 1, 1};
  Views inputs;
  for (const Site::Operand &operand : site.operands) {
    const View &view = inputs.emplace_back(run, operand);
    if (view.rank > 1 && !view.isInRowOrder()) return false;
    for (int axis = 0; axis < view.rank; ++axis) {
      int64_t &size = sizes[rank - view.rank + axis];
      if (size == 1) size = view.sizes[axis];
      if (view.sizes[axis] != 1 && view.sizes[axis] != size) return false;
    }
  }
  if (!admits(run, rank, sizes)) return false;
  const View result(run.makeResult(site, sizes), site.result->number, rank, sizes);
  llvm::SmallVector<const View *, 4> all;
  for (View &view : inputs) {
    if (const int number = site.operands[all.size()].number; view.number != number) {
      if (view.count() > mostElements) return false;
      view = copyToBuffer(run, static_cast<int>(all.size()), view, number);
    }
    all.push_back(&view);
  }
  all.push_back(&result);
  forEachRow(all, reinterpret_cast<InnerLoop>(site.loop), site.data);
  // NumPy then does it again, and reports what has happened.
  if (PyErr_Occurred()) return PyErr_Clear(), false;
  if (!hasRaisedNothing(run)) return false;
  run.setResult(site);
  return true;
}

bool applyForeignUfunc(Run &run, const Site &site) {
  bool isDone = false;
  run.expose(site.exitBefore, [&] { isDone = applyUfunc(run, site); });
  return isDone;
}

bool updateInPlace(Run &run, const Site &site) {
  const View target(run, site.operands[0]);
  View other(run, site.operands[1]);
  if (!fitsInto(other, target) || !target.isPlainTarget() || other.count() > mostElements ||
      !admits(run, target.rank, target.sizes))
    return false;
  if (other.number != site.operands[1].number ||
      (other.rank && other.meets(target) && other != target))
    other = copyToBuffer(run, 0, other, site.operands[1].number);
  hasRaisedNothing(run);
  forEachRow({&target, &other, &target}, reinterpret_cast<InnerLoop>(site.loop), site.data);
  // The elements have been written, as they would have been when NumPy reports.
  const unsigned raised = graph::trapsOf(std::fetestexcept(FE_ALL_EXCEPT));
  if (!(raised & run.traps)) return true;
  std::feclearexcept(FE_ALL_EXCEPT);
  auto report = [&] {
    check(PyUFunc_GiveFloatingpointErrors(site.name, static_cast<int>(raised)));
  };
  run.expose(site.exitBefore, report);
  return true;
}

bool assign(Run &run, const Site &site) {
  const View target(run, site.operands[0]);
  View source(run, site.operands[1]);
  if (source == target) return true;
  if (!fitsInto(source, target) || !target.isPlainTarget() || source.count() > mostElements ||
      !admits(run, target.rank, target.sizes))
    return false;
  const bool overlaps = source.rank && source.meets(target);
  // There NumPy picks a direction rather than copying first, which can give another result.
  if (overlaps && target.rank == 1 && source.strides[0] != target.strides[0]) return false;
  if (overlaps || source.number != target.number)
    source = copyToBuffer(run, 0, source, target.number);
  copyElements(source, target);
  return true;
}

bool copy(Run &run, const Site &site) {
  const View source(run, site.operands[0]);
  if ((source.rank > 1 && !source.isContiguous()) || !admits(run, source.rank, source.sizes))
    return false;
  copyElements(source,
               View(run.makeResult(site, source.sizes), source.number, source.rank, source.sizes));
  run.setResult(site);
  return true;
}

bool makeZeros(Run &run, const Site &site) { return makeArray(run, site, true); }
bool makeEmpty(Run &run, const Site &site) { return makeArray(run, site, false); }

bool take(Run &run, const Site &site) {
  const View rows(run, site.operands[0]);
  View indices(run, site.operands[1]);
  int64_t sizes[mostAxes];
  std::copy_n(rows.sizes, rows.rank, sizes);
  sizes[0] = indices.sizes[0];
  if ((rows.rank > 1 && !rows.isContiguous()) || !admits(run, rows.rank, sizes)) return false;
  const bool isNarrow = indices.number == NPY_INT32;
  if (!isNarrow && indices.number != NPY_INT64) indices = copyToBuffer(run, 0, indices, NPY_INT64);
  const int bytes = rows.rank == 1 ? bytesOf(rows.number) : 0;
  auto *const fill = isNarrow ? gatherFor<int32_t>(bytes) : gatherFor<int64_t>(bytes);
  if (!fill(rows, indices, run.makeResult(site, sizes))) return false;
  run.setResult(site);
  return true;
}

} // namespace sot::loops::shortcuts
