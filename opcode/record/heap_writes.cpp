// Writing live-in objects: each write is logged, for the next exit to repeat.
#include "opcode/record/heap.h"

#include "opcode/record/kinds.h"
#include "opcode/segment/finalisers.h"

namespace sot {

namespace {

bool differsUnasked(const Tracked &tracked) {
  if (tracked.itemsGuarded && PySet_Check(tracked.object.get()))
    return itemsOf(keysOf(tracked.object)) != itemsOf(tracked.members);
  return tracked.latest && *tracked.latest != contentsOf(tracked.object);
}

void addTo(Object &dict, PyObject *key, PyObject *value) {
  if (!dict) dict = own(PyDict_New());
  storeDictItem(dict, key, value);
}

} // namespace

/// Where the death of what is dropped could be noticed, the segment ends there. Otherwise a guard
/// makes sure that it still cannot.
void Heap::lose(PyObject *value) {
  const Tracked *tracked = index.lookup(value);
  if (!tracked || isUnique(value)) return;
  if (mayBeNoticed(tracked->object))
    fragile.push_back(share(value));
  else if (tracked->operand.kind == Operand::Register)
    lost.push_back(tracked->operand);
  if (isTensor(value) && !keepsReplaced) replaced.push_back(value);
}

/// Frees the tensors that eager code would have freed by now. No later read can meet their
/// addresses, except as those of new tensors.
void Heap::releaseReplaced() {
  std::vector<Object> dead;
  llvm::erase_if(replaced, [&](PyObject *tensor) {
    Tracked *tracked = index.lookup(tensor);
    if (!tracked) return true;
    Tracked *fields = tracked->fields;
    if (Py_REFCNT(tensor) > (fields ? 2 : 1)) return false;
    if (tracked->addressGuarded || (fields && fields->changed) || !isInert(tensor)) return true;
    index.erase(tensor);
    dead.push_back(std::exchange(tracked->object, {}));
    if (fields) fields->object = {};
    return true;
  });
}

void Heap::loseSlot(int slot, PyObject *value, bool isFragile) {
  if (isFragile)
    fragile.push_back(share(value));
  else
    lost.push_back({Operand::Kept, static_cast<uint32_t>(slot)});
}

void Heap::loseRemoved(Tracked &container, Objects contents) {
  if (container.initial.empty()) return;
  llvm::SmallDenseMap<PyObject *, int, 16> present;
  for (PyObject *item : contents) ++present[item];
  llvm::erase_if(container.initial, [&](PyObject *item) {
    if (present[item]-- > 0) return false;
    lose(item);
    return true;
  });
}

void Heap::willChange(Tracked &holder) {
  if (!std::exchange(holder.changed, true)) changedObjects.push_back(&holder);
  if (uncommittedObjects.empty()) firstWriteAt = trace.stepCount();
  if (!std::exchange(holder.isUncommitted, true)) uncommittedObjects.push_back(&holder);
}

void Heap::logWrite(Tracked &holder, PyObject *key, PyObject *old, PyObject *value) {
  if (old && !(holder.written && dictItem(holder.written, key))) lose(old);
  willChange(holder);
  for (Object *log : {&holder.known, &holder.written, &holder.pending})
    addTo(*log, key, value ? value : absent());
}

void Heap::setItem(PyObject *dict, PyObject *key, PyObject *value) {
  Tracked *tracked = find(dict);
  if (tracked && tracked->itemsGuarded) {
    markChanged(dict);
  } else if (tracked) {
    // Whether the key is new decides the length and the order.
    const Object old = knownItem(*tracked, key);
    if (!old) {
      willGrow(*tracked);
      addTo(tracked->added, key, Py_None);
    }
    logWrite(*tracked, key, old, value);
  }
  storeDictItem(dict, key, value);
}

void Heap::setCell(PyObject *cell, PyObject *value) {
  if (Tracked *tracked = find(cell)) logWrite(*tracked, Py_None, knownCell(*tracked), value);
  check(PyCell_Set(cell, value));
}

void Heap::setMember(PyObject *descriptor, PyObject *object, PyObject *value) {
  Tracked *tracked = find(object);
  const Object old = tracked ? knownField(*tracked, descriptor, true) : Object();
  check(Py_TYPE(descriptor)->tp_descr_set(descriptor, object, value));
  if (tracked) logWrite(fieldsOf(*tracked), descriptor, old, value);
}

void Heap::willGrow(Tracked &container) {
  if (container.growth() == 0) container.lengthBeforeGrowth = containerLength(container.object);
}

void Heap::append(PyObject *list, PyObject *value) {
  if (Tracked *tracked = find(list); tracked && !tracked->itemsGuarded) {
    willChange(*tracked);
    willGrow(*tracked);
    tracked->appended.push_back(share(value));
  } else {
    markChanged(list);
  }
  check(PyList_Append(list, value));
}

bool Heap::markChanged(PyObject *container) {
  Tracked *tracked = find(container);
  if (!tracked) return true;
  if (PyAnySet_Check(container)) return false;
  if (differsUnasked(*tracked)) trace.abandonFor(Trace::Contested);
  noteContentsRead(*tracked);
  willChange(*tracked);
  tracked->rewritten = writesUnfinished = true;
  tracked->latest.reset();
  return true;
}

void Heap::finishWrites() {
  if (!std::exchange(writesUnfinished, false)) return;
  for (Tracked *tracked : uncommittedObjects)
    if (tracked->original && !tracked->latest) {
      tracked->latest = contentsOf(tracked->object);
      loseRemoved(*tracked, *tracked->latest);
    }
}

bool Heap::wasDisturbed() const { return llvm::any_of(objects, differsUnasked); }

uint32_t Heap::placeOf(Tracked &holder, PyObject *key) {
  if (!holder.places || !dictItem(holder.places, key)) addTo(holder.places, key, integer(++places));
  return static_cast<uint32_t>(PyLong_AsLong(dictItem(holder.places, key)));
}

const Operand *Heap::findPublished(PyObject *object) const {
  const auto found = published.find(object);
  return found == published.end() ? nullptr : &found->second.operand;
}

void Heap::publish(PyObject *object, const Operand &operand) {
  const bool isMutable = !PyTuple_CheckExact(object) && !PySlice_Check(object) &&
                         !PyMethod_Check(object) && !PyFrozenSet_CheckExact(object);
  published[object] = {share(object), operand, isMutable};
}

void Heap::commit(int exit) {
  const auto position = static_cast<int64_t>(trace.stepCount());
  finishWrites();
  // Until a store is made, all that the program has read since the last exit must stay true.
  if (!uncommittedObjects.empty() && firstWriteAt < trace.stepCount())
    for (Reread &read : trace.rereads())
      if (read.last >= committedAt && read.until == noExit) read.last = position;
  committedAt = position;
  for (Tracked *changed : std::exchange(uncommittedObjects, {})) {
    closeReads(*changed, exit);
    if (changed->rewritten) changed->original = changed->committedContents();
    if (std::exchange(changed->committedBy, exit) == restart) {
      changed->firstCommit = exit;
      changed->firstCommitAt = position;
    }
    changed->committedAppends = changed->appended.size();
    changed->committedGrowth = changed->growth();
    changed->pending = {};
    changed->isUncommitted = changed->rewritten = false;
  }
  // A loop that replaces a tuple of tensors must not keep each of them.
  if (published.size() < 64)
    for (auto entry = published.begin(); entry != published.end(); ++entry)
      if (Py_REFCNT(entry->first) == 1) published.erase(entry);
  releaseReplaced();
}

bool Heap::mayAlias(const Tracked &changed, const Tracked &other) const {
  if (Py_TYPE(changed.object.get()) != Py_TYPE(other.object.get())) return false;
  if (!changed.written || other.itemsGuarded || other.length) return true;
  return other.known && llvm::any_of(itemsOf(keysOf(changed.written)),
                                     [&](PyObject *key) { return dictItem(other.known, key); });
}

void Heap::finish() {
  Operands operands;
  llvm::DenseSet<PyObject *> included;
  for (Tracked &other : objects) {
    if (!other.object && other.distinct) operands.push_back(other.operand);
    if (!other.object) continue;
    if (other.distinct || other.changed ||
        llvm::any_of(changedObjects, [&](Tracked *changed) { return mayAlias(*changed, other); }))
      if (included.insert(other.object).second) operands.push_back(other.operand);
  }
  if (operands.size() > 1)
    trace.addGuard({Guard::Distinct, trace.group(Operand::Tuple, std::move(operands))});
  if (!lost.empty()) trace.addGuard({Guard::Unnoticed, trace.group(Operand::Tuple, lost)});
}

} // namespace sot
