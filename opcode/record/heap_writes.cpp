// Writing outside objects: each write is logged, for the exits to repeat.
#include "opcode/record/heap.h"

namespace sot {

namespace {

std::vector<PyObject *> contentsOf(PyObject *container) {
  if (PyList_Check(container)) return itemsOf(container).vec();
  std::vector<PyObject *> contents;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(container, &position, &key, &value);)
    contents.insert(contents.end(), {key, value});
  return contents;
}

bool differsUnasked(const Tracked &tracked) {
  if (!tracked.original) return false;
  if (tracked.rewritten) return tracked.latest && *tracked.latest != contentsOf(tracked.object);
  if (PyList_Check(tracked.object.get()))
    return itemsOf(tracked.object) != itemsOf(tracked.original);
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t position = 0; PyDict_Next(tracked.original, &position, &key, &value);)
    if (dictItem(tracked.object, key) != value) return true;
  return containerLength(tracked.object) != containerLength(tracked.original);
}

} // namespace

void Heap::willChange(Tracked &holder) {
  if (!holder.isChanged()) changedObjects.push_back(&holder);
}

void Heap::logWrite(Tracked &holder, PyObject *key, PyObject *value) {
  willChange(holder);
  for (Object *log : {&holder.known, &holder.written}) {
    if (!*log) *log = own(PyDict_New());
    storeDictItem(*log, key, value ? value : absent());
  }
}

void Heap::setItem(PyObject *dict, PyObject *key, PyObject *value) {
  Tracked *tracked = find(dict);
  if (tracked && tracked->adopted) {
    markChanged(dict);
  } else if (tracked) {
    // Whether the key is new decides the length and the order. Reading the old value also keeps
    // it alive, so no finaliser runs in the middle of the recording.
    if (!item(dict, key)) {
      if (!tracked->added) tracked->added = own(PyDict_New());
      storeDictItem(tracked->added, key, Py_None);
    }
    logWrite(*tracked, key, value);
  }
  storeDictItem(dict, key, value);
}

void Heap::setCell(PyObject *cell, PyObject *value) {
  if (Tracked *tracked = find(cell)) logWrite(*tracked, Py_None, value);
  check(PyCell_Set(cell, value));
}

void Heap::setMember(PyObject *descriptor, PyObject *object, PyObject *value) {
  check(Py_TYPE(descriptor)->tp_descr_set(descriptor, object, value));
  if (Tracked *tracked = find(object)) logWrite(fieldsOf(*tracked), descriptor, value);
}

void Heap::append(PyObject *list, PyObject *value) {
  if (Tracked *tracked = find(list); tracked && !tracked->adopted) {
    willChange(*tracked);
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
  disturbed |= differsUnasked(*tracked);
  willChange(*tracked);
  tracked->rewritten = unsettled = true;
  tracked->latest.reset();
  return true;
}

void Heap::settleWrites() {
  if (!std::exchange(unsettled, false)) return;
  for (Tracked *tracked : changedObjects)
    if (tracked->original && !tracked->latest) tracked->latest = contentsOf(tracked->object);
}

bool Heap::wasDisturbed() const { return disturbed || llvm::any_of(objects, differsUnasked); }

bool Heap::mayAlias(const Tracked &changed, const Tracked &other) const {
  if (Py_TYPE(changed.object.get()) != Py_TYPE(other.object.get())) return false;
  if (!changed.written || other.adopted || other.length || other.rewritten) return true;
  return other.known && llvm::any_of(itemsOf(keysOf(changed.written)),
                                     [&](PyObject *key) { return dictItem(other.known, key); });
}

void Heap::finish() {
  Operands operands;
  llvm::DenseSet<PyObject *> included;
  for (Tracked &other : objects) {
    if (other.distinct || other.isChanged() ||
        llvm::any_of(changedObjects, [&](Tracked *changed) { return mayAlias(*changed, other); }))
      if (included.insert(other.object).second) operands.push_back(other.operand);
  }
  if (operands.size() > 1)
    trace.addGuard({Guard::Distinct, trace.group(Operand::Tuple, std::move(operands))});
}

} // namespace sot
