// The objects that a run holds, and the arrays that its sites make.
#include "opcode/loops/runtime/run.h"

#include "opcode/loops/runtime/entry_points.h"
#include "opcode/tensors/numpy/api.h"

#include <llvm/ADT/SmallPtrSet.h>

namespace sot::loops {

namespace {

/// Only for these does making one cost much beside filling it.
constexpr int64_t mostSpareBytes = 1 << 12;

Object newArray(int number, int rank, const int64_t *sizes) {
  return own(PyArray_SimpleNew(rank, sizes, number));
}

} // namespace

void Run::hold(Object object, int site) {
  // What the items of a container take is not known.
  constexpr size_t bytesPerItem = 32;
  if (PyArray_CheckExact(object))
    heldBytes += PyArray_NBYTES(asArray(object));
  else if (Py_REFCNT(object.get()) == 1)
    heldBytes += bytesPerItem * std::max<int64_t>(lengthOf(object), 0);
  held.push_back({std::move(object), site});
}

void Run::collect(int endCell, int unrooted) {
  llvm::SmallPtrSet<PyObject *, 32> roots;
  llvm::SmallVector<int64_t, 16> serials;
  for (int index = 0; index < endCell; ++index) {
    const Cell &value = cell(index);
    if (value.tag == keptTag) continue;
    for (const Field &field : code.types[value.tag]->fields) {
      const int64_t word = value.words[field.offset / sizeof(int64_t)];
      if (field.role == Field::Reference && word) roots.insert(objectAt(word));
      if (field.role == Field::Serial) serials.push_back(word);
    }
  }
  // Those stay the latest.
  llvm::SmallVector<Held, 4> latest;
  for (; unrooted > 0 && !held.empty(); --unrooted, held.pop_back())
    latest.push_back(std::move(held.back()));
  for (const Held &one : latest) roots.erase(one.object);
  // What is still in use may be an item of what dies, so that goes last.
  llvm::SmallVector<Held, 64> dead;
  size_t kept = 0;
  for (Held &one : held)
    if (roots.erase(one.object))
      std::swap(held[kept++], one);
    else
      dead.push_back(std::move(one));
  held.resize(kept);
  for (PyObject *root : roots) held.push_back({share(root), -1});
  for (Held &one : llvm::reverse(latest)) held.push_back(std::move(one));
  heldBytes = 0;
  writtenTensors.clear();
  for (auto view = boxer.views.begin(); view != boxer.views.end(); ++view)
    if (!llvm::is_contained(serials, view->first)) boxer.views.erase(view);
  survivors = held.size() + boxer.views.size();
  for (Held &one : dead)
    if (one.site >= 0 && Py_REFCNT(one.object.get()) == 1)
      memory[one.site].spares.push_back(std::move(one.object));
}

/// Others may have had the array meanwhile, and done anything to it.
Object Run::takeSpare(const Site &site, const int64_t *sizes) {
  auto &spares = memory[site.number].spares;
  if (spares.empty()) return {};
  Object spare = spares.pop_back_val();
  PyArrayObject *array = asArray(spare);
  if (asObject(PyArray_DESCR(array)) == descriptorOf(site.result->number) &&
      PyArray_NDIM(array) == site.result->rank &&
      std::equal(sizes, sizes + site.result->rank, PyArray_DIMS(array), std::equal_to<>()) &&
      PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY | NPY_ARRAY_OWNDATA) &&
      !reinterpret_cast<PyArrayObject_fields *>(array)->weakreflist)
    return spare;
  spares.clear();
  return {};
}

char *Run::makeIn(Cell &cell, const Site &site, const int64_t *sizes) {
  const Type &type = *site.result;
  int64_t *words = cell.words;
  if (type.is(Kind::Number)) return words[0] = 0, reinterpret_cast<char *>(words);
  int64_t bytes = bytesOf(type.number);
  for (int axis = type.rank; axis-- > 0; bytes *= sizes[axis]) {
    words[ArraySizes + axis] = sizes[axis];
    words[ArraySizes + type.rank + axis] = bytes;
  }
  PyObject *array = nullptr;
  if (site.isTemporary) {
    Object &scratch = memory[site.number].scratch;
    if (!scratch || PyArray_DIM(asArray(scratch), 0) < bytes) {
      const int64_t capacity = bytes + bytes / 2 + 1;
      scratch = newArray(NPY_UINT8, 1, &capacity);
    }
    array = scratch;
  } else {
    collectIfDue(site.endCell, site.unrootedArrays);
    Object made = takeSpare(site, sizes);
    if (!made) made = newArray(type.number, type.rank, sizes);
    array = made;
    hold(std::move(made), bytes <= mostSpareBytes ? site.number : -1);
    std::copy_n(PyArray_STRIDES(asArray(array)), type.rank, words + ArraySizes + type.rank);
  }
  words[ArrayObject] = wordOf(array);
  words[ArraySerial] = site.isTemporary ? unsharedView : 0;
  words[ArrayData] = wordOf(PyArray_DATA(asArray(array)));
  return PyArray_BYTES(asArray(array));
}

void Run::setResult(const Site &site) {
  Cell &result = cell(site.firstCell);
  result.tag = site.results.front();
  // As a loop it would become a call, which costs more than these few words.
  constexpr int few = ArraySizes + 2;
  std::copy_n(pendingResult.words, few, result.words);
  if (site.result->words > few) std::copy_n(pendingResult.words, site.result->words, result.words);
}

char *Run::buffer(int which, size_t bytes) {
  std::vector<char> &space = buffers[which];
  if (space.size() < bytes) space.resize(bytes);
  return space.data();
}

} // namespace sot::loops
