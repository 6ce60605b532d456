// Other threads and signal handlers touch live-in objects too: what a replay must read again, and
// what makes a recording useless.
#include "opcode/record/heap.h"

#include "opcode/record/kinds.h"

#include <llvm/ADT/Hashing.h>

namespace sot {

namespace {

std::pair<const Tracked *, uint64_t> placeIn(const Tracked &holder, Guard::Read read,
                                             uint64_t which) {
  return {&holder, llvm::hash_combine(read, which)};
}

/// Nobody swaps these while a function runs, and they are most of what it reads. A class under
/// another name than its own may well mark a state.
bool isFixture(PyObject *key, PyObject *value) {
  if (!value || !PyType_Check(value) || !isPythonClass(asType(value)))
    return value && (PyModule_Check(value) || PyType_Check(value) || PyCFunction_Check(value));
  return sameConstant(key, reinterpret_cast<PyHeapTypeObject *>(value)->ht_name);
}

} // namespace

Operand Heap::nameOf(PyObject *value) {
  if (!value) return {};
  if (const Operand *symbolic = scalars.find(value)) return *symbolic;
  if (const Tracked *tracked = index.lookup(value)) return tracked->operand;
  if (const Operand *operand = findPublished(value)) return *operand;
  if (isTensor(value)) return nameOfMadeTensor(value);
  return value != absent() && isConstant(value) ? trace.constant(value) : Operand{Operand::Kept};
}

void Heap::noteRead(Tracked &holder, Guard::Read read, uint64_t which,
                    llvm::function_ref<Reread()> describe) {
  std::vector<Reread> &reads = trace.rereads();
  const auto position = static_cast<int64_t>(trace.stepCount());
  const auto [entry, isNew] = openReads.try_emplace(placeIn(holder, read, which), reads.size());
  const size_t number = entry->second;
  if (isNew) {
    Reread made = describe();
    made.first = position;
    reads.push_back(made);
  }
  reads[number].last = position;
}

void Heap::noteKeyedRead(Tracked &holder, Guard::Read read, PyObject *key, PyObject *value) {
  if (isFixture(key, value) || (holder.pending && dictItem(holder.pending, key))) return;
  noteRead(holder, read, hashOf(key), [&] {
    const bool isOwn = holder.written && dictItem(holder.written, key);
    return Reread{.source = guardOn(holder, read, read == Guard::Cell ? nullptr : key),
                  .value = nameOf(value),
                  .from = isOwn ? storedBy.lookup({&holder, hashOf(key)}) : restart};
  });
}

void Heap::noteLengthRead(Tracked &container, const graph::Dim &atStart) {
  std::vector<Reread> &reads = trace.rereads();
  const Guard source{Guard::Length, container.operand};
  noteRead(container, Guard::Length, 0, [&] {
    return Reread{.source = source,
                  .value = trace.size(atStart + container.committedGrowth),
                  .from = container.committedBy,
                  .blindFrom = container.itemsGuarded ? noExit : container.firstCommit};
  });
  // A region that passes the first commit cannot check the read above, but only this one.
  if (container.committedBy != restart && !std::exchange(container.isMeasuredAtStart, true))
    reads.push_back({source, trace.size(atStart), container.firstCommitAt, container.firstCommitAt,
                     restart, container.firstCommit});
}

void Heap::noteContentsRead(Tracked &container) {
  if (PyTuple_Check(container.object.get()) || PyFrozenSet_Check(container.object.get())) return;
  noteRead(container, Guard::Holder, 0, [&] {
    Operands contents;
    PyObject *committed = container.original ? container.original : container.object;
    for (const Object items = PyList_Check(committed) ? share(committed) : keysOf(committed);
         PyObject * item : itemsOf(items)) {
      contents.push_back(nameOf(item));
      if (PyDict_Check(committed)) contents.push_back(nameOf(dictItem(committed, item)));
    }
    return Reread{.source = {.holder = container.operand},
                  .value = trace.group(Operand::List, std::move(contents)),
                  .from = container.committedBy,
                  .blindFrom = std::exchange(container.isReadWhole, true) ? noExit : restart};
  });
}

void Heap::closeRead(const Tracked &holder, Guard::Read read, uint64_t which, int exit) {
  const auto found = openReads.find(placeIn(holder, read, which));
  if (found == openReads.end()) return;
  trace.rereads()[found->second].until = exit;
  openReads.erase(found);
}

void Heap::closeReads(Tracked &changed, int exit) {
  closeRead(changed, Guard::Holder, 0, exit);
  if (changed.growth() != changed.committedGrowth || changed.rewritten)
    closeRead(changed, Guard::Length, 0, exit);
  if (!changed.pending) return;
  for (const Object keys = keysOf(changed.pending); PyObject * key : itemsOf(keys)) {
    storedBy[{&changed, hashOf(key)}] = exit;
    for (const Guard::Read read : {Guard::Item, Guard::Cell, Guard::Descriptor})
      closeRead(changed, read, hashOf(key), exit);
  }
}

void Heap::noteIteration(PyObject *container) {
  if (Tracked *tracked = find(container); tracked && !std::exchange(tracked->iterated, true))
    iteratedContainers.push_back(tracked);
}

void Heap::noteAdvance() {
  if (iteratesPublished) trace.abandonFor(Trace::UsesPublished);
  if (std::exchange(advancedAt, trace.stepCount()) == trace.stepCount()) return;
  for (Tracked *container : iteratedContainers)
    if (container->itemsGuarded) noteContentsRead(*container);
}

void Heap::noteForeignCode() {
  const SavedError saved;
  auto isVirtual = [&](PyObject *value) {
    return value != absent() && nameOf(value).kind == Operand::Kept;
  };
  auto exposesVirtuals = [&](const Tracked *changed) {
    return llvm::any_of(llvm::drop_begin(changed->appended, changed->committedAppends),
                        isVirtual) ||
           (changed->pending && llvm::any_of(contentsOf(changed->pending), isVirtual)) ||
           (changed->rewritten && llvm::any_of(contentsOf(changed->object), isVirtual));
  };
  // What it did to a new object would pass for the program's own doing.
  if (wasDisturbed() || llvm::any_of(uncommitted(), exposesVirtuals))
    trace.abandonFor(Trace::Contested);
}

} // namespace sot
