#include "opcode/record/exit_writer.h"

#include "opcode/cpython/hook.h"
#include "opcode/record/kinds.h"
#include "opcode/record/materializers.h"

#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

/// The method of dict or OrderedDict with the given name.
PyObject *dictMethod(PyObject *dict, PyObject *name) {
  return _PyType_Lookup(PyODict_Check(dict) ? &PyODict_Type : &PyDict_Type, name);
}

bool isPicklableIterator(PyTypeObject *type) {
  static PyTypeObject *const types[] = {&PyListIter_Type,
                                        &PyListRevIter_Type,
                                        &PyTupleIter_Type,
                                        &PyRangeIter_Type,
                                        &PyEnum_Type,
                                        &PyReversed_Type,
                                        &PyZip_Type,
                                        &PyMap_Type,
                                        &PyFilter_Type,
                                        &PyUnicodeIter_Type,
                                        Py_TYPE(own(PyObject_GetIter(SOT_NAME("ascii"))).get())};
  return llvm::is_contained(types, type);
}

} // namespace

void ExitWriter::before(Exit::Kind kind, const Activation &first, const Activation &innermost,
                        bool closesLoop) {
  Unobserved unobserved;
  exit.kind = kind;
  exit.closesLoop = closesLoop;
  writeEffects();
  for (const Activation *activation = &innermost;; activation = activation->caller) {
    exit.frames.push_back(
        describeFrame(*activation, activation == &first, activation != &innermost));
    if (activation == &first) break;
  }
  std::ranges::reverse(exit.frames);
  commit();
}

void ExitWriter::returning(PyObject *result) {
  Unobserved unobserved;
  exit.kind = Exit::Return;
  writeEffects();
  exit.result = describe(result);
  // A generator that dies with the returning frame runs its `finally` after the segment's end.
  for (const auto &[generator, reference] : recorder.generators) {
    if (made.contains(generator) || callObject(reference) == Py_None ||
        generatorState(generator) != GeneratorState::Suspended)
      continue;
    const Frame frame = Frame::ofGenerator(generator);
    if (runsCodeWhenClosed(decode(frame.code()), frame.throwIndex(decode(frame.code()))))
      throw NotMaterializable{generator};
  }
  commit();
}

void ExitWriter::commit() {
  for (const auto &[object, operand] : made)
    if (operand.kind == Operand::Register && !isLast) heap.publish(object, operand);
  heap.commit(recorder.trace.addExit(std::move(exit)));
}

void ExitWriter::writeEffects() {
  // No other thread sees these, so only the exit that is taken performs them.
  auto writeContext = [&] {
    for (const ContextWrite &write : heap.contextWrites)
      make(write.token, materializers::setContext, {write.variable, write.value});
  };
  if (isLast && !heap.contextWrites.empty()) addStore({.skippable = false}, writeContext);
  for (Tracked *changed : heap.uncommitted()) writeStores(*changed);
  if (!isLast) writeContext();
  for (const std::vector<Object> &hit : heap.cacheHits)
    act(materializers::hitCache, {}, ObjectList(hit.begin(), hit.end()));
}

void ExitWriter::addStore(Store store, llvm::function_ref<void()> describe) {
  const llvm::SaveAndRestore open(openStore, &store);
  describe();
  exit.stores.push_back(std::move(store));
}

void ExitWriter::writeStores(Tracked &changed) {
  if (changed.rewritten) return writeDifference(changed);
  const Operand target = changed.operand;
  if (const auto items = llvm::drop_begin(changed.appended, changed.committedAppends);
      !items.empty())
    addStore({.place = heap.placeOf(changed, Py_None)}, [&] {
      act(materializers::appendToList, {target}, ObjectList(items.begin(), items.end()));
    });
  if (!changed.pending) return;
  const Object added = changed.added ? keysOf(changed.added) : makeTuple({});
  const Objects newKeys = itemsOf(added).drop_front(changed.committedGrowth);
  PyObject *key = nullptr, *stored = nullptr;
  for (Py_ssize_t position = 0, next = 0; PyDict_Next(changed.pending, &position, &key, &stored);) {
    PyObject *value = stored == Heap::absent() ? nullptr : stored;
    const bool isNew = next < std::ssize(newKeys) && newKeys[next] == key;
    next += isNew;
    addStore({.place = heap.placeOf(changed, key), .replaces = !isNew, .skippable = !isNew}, [&] {
      if (PyCell_Check(changed.object.get()))
        act(materializers::storeInCell, {target}, value);
      else
        act(changed.isFields ? materializers::storeMember : materializers::storeInDict, {target},
            {key, value});
    });
  }
}

FrameState ExitWriter::describeFrame(const Activation &activation, bool isFirst, bool isWaiting) {
  const Tail tail = isWaiting ? activation.tail : Tail{};
  const Operand function = isFirst ? Operand{} : describe(activation.frame.function());
  const Operand extra = describe(tail.extra);
  Operands slots;
  for (int slot = 0; slot < activation.frame.slotCount() - tail.inputs; ++slot) {
    const bool kept = isFirst && slot < activation.code.localCount && activation.untouched[slot];
    slots.push_back(kept ? Operand{Operand::Kept} : describe(activation.frame.slot(slot)));
  }
  return {
      function, activation.index,       recorder.trace.intern(std::move(slots)), tail.continuation,
      extra,    activation.frame.code()};
}

Operand ExitWriter::act(Action::Function function, Operands leading, Objects parts) {
  for (PyObject *part : parts) leading.push_back(describe(part));
  const Action action{function, recorder.trace.intern(std::move(leading))};
  (openStore ? openStore->actions : exit.actions).push_back(action);
  return {Operand::Made, static_cast<uint32_t>(exit.actions.size() - 1)};
}

Operand ExitWriter::make(PyObject *object, Action::Function function, Objects parts) {
  Operands operands;
  for (PyObject *part : parts) operands.push_back(describe(part));
  // A cycle through its parts may have led to the object again.
  if (auto found = made.find(object); found != made.end()) return found->second;
  visited.push_back(share(object));
  const Operand result = act(function, std::move(operands));
  if (!openStore) return made[object] = result;
  const Operand target = recorder.trace.newRegister(Phase::Program);
  openStore->actions.back().target = static_cast<int>(target.index);
  return made[object] = target;
}

Operand ExitWriter::describe(PyObject *object) {
  constexpr int deepestObject = 200;
  if (!object) return {};
  if (const Operand *symbolic = recorder.scalars.find(object))
    return symbolic->size ? heap.sourceOfConstant(object).value_or(*symbolic) : *symbolic;
  if (const Operand *published = heap.findPublished(object)) return *published;
  if (const Tracked *tracked = heap.find(object)) return tracked->operand;
  if (auto found = made.find(object); found != made.end()) return found->second;
  if (isTensor(object)) {
    if (const KnownTensor *known = recorder.tensors.findMade(object)) return known->operand;
    throw NotMaterializable{object};
  }
  if (PyObject *wrapped = targetOfTrampoline(object)) return describe(wrapped);
  if (heap.isConstant(object)) {
    const std::optional<Operand> source = heap.sourceOfConstant(object);
    return source ? *source : recorder.trace.constant(recorder.scalars.concrete(object));
  }
  // The simulator would go on using these behind the recorder's back.
  if (openStore && !isLast &&
      ((PyIter_Check(object) && !isPythonClass(Py_TYPE(object))) ||
       llvm::any_of(heap.contextWrites, [&](const auto &write) { return write.token == object; })))
    throw NotMaterializable{object, true};
  llvm::SaveAndRestore deeper(depth, depth + 1);
  if (depth <= deepestObject) return describeVirtual(object);
  recorder.trace.limit = "the limit for new objects is 200 levels of nesting";
  throw NotMaterializable{object};
}

Operand ExitWriter::describeVirtual(PyObject *object) {
  PyObject *type = typeOf(object);
  if (PyTuple_CheckExact(object)) return make(object, makeTuple, itemsOf(object));
  if (PyFunction_Check(object)) {
    ObjectList parts{PyFunction_GET_CODE(object), PyFunction_GET_GLOBALS(object)};
    for (PyObject **field : fieldsOfFunction(object)) parts.push_back(*field);
    return make(object, materializers::function, parts);
  }
  if (PyGen_CheckExact(object)) return describeGenerator(object);
  if (PyCell_Check(object)) {
    const Operand cell = make(object, materializers::cell, {});
    act(materializers::storeInCell, {cell}, PyCell_GET(object));
    return cell;
  }
  if (PyMethod_Check(object))
    return make(object, materializers::call,
                {type, PyMethod_GET_FUNCTION(object), PyMethod_GET_SELF(object)});
  if (auto [descriptor, self] = unbindNative(object); descriptor)
    return make(object, materializers::bindDescriptor, {descriptor, self});
  if (PySlice_Check(object)) {
    auto *slice = reinterpret_cast<PySliceObject *>(object);
    return make(object, materializers::call, {type, slice->start, slice->stop, slice->step});
  }
  if (PyFrozenSet_CheckExact(object)) {
    requireSameOrder(object);
    return make(object, materializers::call, {type, keysOf(object)});
  }
  if (type == asObject(&PySuper_Type))
    return make(object, materializers::call,
                {type, attribute(object, SOT_NAME("__thisclass__")),
                 attribute(object, SOT_NAME("__self__"))});
  if (PyObject *maker = heap.settingsOf(object)) return make(object, materializers::call, maker);
  if (PyContextToken_CheckExact(object))
    return make(object, materializers::spentToken, attribute(object, SOT_NAME("var")).get());
  if (type == asObject(&PyDictProxy_Type))
    return make(object, materializers::call, {type, referent(object, &PyDict_Type)});
  if (isDictView(object)) {
    PyObject *dict = referent(object, &PyDict_Type);
    return make(object, materializers::call, {dictMethod(dict, viewMethodOf(object)), dict});
  }
  if (PyIter_Check(object) && !isPythonClass(asType(type))) return describeIterator(object);
  if (type == SOT_IMPORT("functools", "partial") ||
      (PyExceptionInstance_Check(object) && !isPythonClass(asType(type)) &&
       !reinterpret_cast<PyBaseExceptionObject *>(object)->traceback))
    return make(object, materializers::reduced,
                itemsOf(callObject(attribute(object, SOT_NAME("__reduce__")))));
  if (const ModeScope *scope = recorder.findScope(object)) return scope->operand;
  return describeInstance(object);
}

/// A set's order depends on its history. Among members that hash by address it is arbitrary, and
/// matters only once it has been seen.
void ExitWriter::requireSameOrder(PyObject *set) {
  const Object members = keysOf(set);
  if (!heap.iteratedSets.contains(set) && !heap.isConstant(members)) return;
  if (itemsOf(keysOf(own(PySet_New(members)))) != itemsOf(members)) throw NotMaterializable{set};
}

/// Touches no more than was changed, so that live iterators and other threads' entries survive.
void ExitWriter::writeDifference(Tracked &changed) {
  PyObject *real = changed.object;
  if (PyList_Check(real)) {
    const Objects before = itemsOf(changed.original), after = itemsOf(real);
    const bool grew = after.take_front(before.size()) == before;
    return addStore({.place = heap.placeOf(changed, Py_None), .replaces = !grew}, [&] {
      act(grew ? materializers::appendToList : materializers::refillList, {changed.operand},
          after.drop_front(grew ? before.size() : 0));
    });
  }
  const Object oldKeys = keysOf(changed.original), newKeys = keysOf(real);
  Objects rest = itemsOf(newKeys);
  auto storeItem = [&](PyObject *key, PyObject *value, bool stays) {
    addStore({.place = heap.placeOf(changed, key), .replaces = stays, .skippable = stays},
             [&] { act(materializers::storeInDict, {changed.operand}, {key, value}); });
  };
  for (PyObject *key : itemsOf(oldKeys)) {
    // A key that has moved is removed here, and added again below.
    const bool stays = !rest.empty() && rest.front() == key;
    PyObject *value = stays ? dictItem(real, key) : nullptr;
    if (value != dictItem(changed.original, key)) storeItem(key, value, stays);
    rest = rest.drop_front(stays ? 1 : 0);
  }
  for (PyObject *key : rest) storeItem(key, dictItem(real, key), false);
}

void ExitWriter::writeContents(Operand target, PyObject *container) {
  if (PyList_Check(container)) {
    act(materializers::appendToList, {target}, itemsOf(container));
  } else if (PySet_Check(container)) {
    requireSameOrder(container);
    act(materializers::addToSet, {target}, itemsOf(keysOf(container)));
  } else if (PyDict_Check(container)) {
    const Object keys = keysOf(container);
    ObjectList pairs;
    for (PyObject *key : itemsOf(keys)) pairs.append({key, dictItem(container, key)});
    act(materializers::storeInDict, {target}, pairs);
  }
}

Operand ExitWriter::describeInstance(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object), *base = nativeBase(type);
  const bool isRecord =
      roleOf(base) == TypeRole::Sequence ||
      (PyTuple_Check(object) && _PyType_Lookup(base, SOT_NAME("n_sequence_fields")));
  if (!isRebuildable(base) && !isRecord) throw NotMaterializable{object};

  ObjectList parts{asObject(type)};
  if (PyTuple_Check(object)) llvm::append_range(parts, itemsOf(object));
  const Operand self = make(
      object, PyTuple_Check(object) ? materializers::tupleOfClass : materializers::blank, parts);
  writeContents(self, object);
  if (isRecord) return self;

  if (PyObject *dict = hasInstanceDict(type) ? existingInstanceDict(object) : nullptr)
    act(materializers::storeAttributes, {self}, dict);
  for (PyTypeObject *owner = type; owner; owner = owner->tp_base) {
    if (!isPythonClass(owner) && asObject(owner) != SOT_IMPORT("collections", "defaultdict")) break;
    PyObject *name = nullptr, *member = nullptr;
    const Object members = classDict(owner);
    for (Py_ssize_t position = 0; PyDict_Next(members, &position, &name, &member);)
      if (Py_IS_TYPE(member, &PyMemberDescr_Type) && PyDescr_TYPE(member) == owner)
        if (Object value = heap.descriptor(member, object))
          act(materializers::storeMember, {self}, {member, value});
  }
  return self;
}

Operand ExitWriter::describeGenerator(PyObject *generator) {
  const GeneratorState state = generatorState(generator);
  if (state != GeneratorState::Created && state != GeneratorState::Suspended)
    throw NotMaterializable{generator};
  const Frame frame = Frame::ofGenerator(generator);
  const Operand self = make(generator, materializers::generator, frame.function());
  const Object position = state == GeneratorState::Suspended ? frame.position() : Object();
  ObjectList parts{position};
  for (int slot = 0; slot < frame.slotCount(); ++slot) parts.push_back(frame.slot(slot));
  act(materializers::refillGenerator, {self}, parts);
  return self;
}

Operand ExitWriter::describeIterator(PyObject *iterator) {
  // An iterator takes its position from its source, which must have its final contents by then.
  auto requireReady = [&](PyObject *source) {
    heap.iteratesPublished |=
        heap.findPublished(source) || made.lookup(source).kind == Operand::Register;
    if (openStore && !heap.findPublished(source) && heap.find(source) &&
        heap.find(source)->isUncommitted)
      throw NotMaterializable{iterator};
  };
  if (isPicklableIterator(Py_TYPE(iterator))) {
    const Object parts = callObject(attribute(iterator, SOT_NAME("__reduce__")));
    for (PyObject *source : itemsOf(itemsOf(parts)[1])) {
      if (isContainer(source) && isPythonClass(Py_TYPE(source))) throw NotMaterializable{iterator};
      requireReady(source);
    }
    return make(iterator, materializers::reduced, itemsOf(parts));
  }
  const Origin origin = recorder.origins.lookup(iterator);
  PyObject *dict = origin.viewMethod ? referent(iterator, &PyDict_Type) : nullptr;
  if (!dict || PyDict_GET_SIZE(dict) != origin.dictSize) throw NotMaterializable{iterator};
  requireReady(dict);
  const Object rest = callObject(attribute(iterator, SOT_NAME("__reduce__")));
  const Py_ssize_t position = origin.dictSize - Py_SIZE(itemsOf(itemsOf(rest)[1])[0]);
  return make(iterator, materializers::dictIterator,
              {dictMethod(dict, origin.viewMethod), dict, integer(position)});
}

} // namespace sot
