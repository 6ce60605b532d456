// Reading live-in objects: each read becomes a guard.
#include "opcode/record/heap.h"

#include "opcode/record/kinds.h"

#include <llvm/ADT/Hashing.h>
#include <structmember.h>

namespace sot {

namespace {

/// Longer tuples are passed along, and never looked into.
constexpr Py_ssize_t longestTuple = 1024;

/// Whether a tuple can be copied by its items alone.
bool isCopyable(PyObject *tuple) {
  PyTypeObject *type = Py_TYPE(tuple);
  return roleOf(type) == TypeRole::Sequence ||
         (nativeBase(type) == &PyTuple_Type && !hasInstanceDict(type));
}

bool isWritableMember(PyObject *descriptor) {
  return Py_IS_TYPE(descriptor, &PyMemberDescr_Type) &&
         !(reinterpret_cast<PyMemberDescrObject *>(descriptor)->d_member->flags & READONLY);
}

} // namespace

PyObject *Heap::absent() {
  static PyObject *const marker = callObject(asObject(&PyBaseObject_Type)).release();
  return marker;
}

Tracked &Heap::track(PyObject *object, Operand operand, uint64_t place) {
  Tracked &tracked = objects.emplace_back(Tracked{share(object), operand, place});
  index[object] = &tracked;
  return tracked;
}

Tracked &Heap::fieldsOf(Tracked &object) {
  if (!object.fields)
    object.fields = &objects.emplace_back(Tracked{.object = object.object,
                                                  .operand = object.operand,
                                                  .place = object.place,
                                                  .isFields = true});
  return *object.fields;
}

Tracked *Heap::find(PyObject *object) const {
  if (Tracked *tracked = index.lookup(object)) return tracked;
  // Others can reach it now, so the segment should have ended before it is used again.
  if (const auto found = published.find(object);
      found != published.end() && found->second.isMutable)
    trace.abandonFor(Trace::UsesPublished);
  return nullptr;
}

Tracked *Heap::liveIn(PyObject *object) {
  if (!find(object) && isUnique(object))
    track(object, trace.constant(object), reinterpret_cast<uintptr_t>(object));
  return find(object);
}

bool Heap::isConstant(PyObject *object) const {
  if (scalars.find(object) || virtualIds.contains(object)) return false;
  if (const Tracked *tracked = find(object))
    return tracked->operand.kind == Operand::Constant && isUnique(object);
  if (nestsTooMuch(object)) return false;
  auto constant = [&](PyObject *part) { return isConstant(part); };
  if (PyTuple_CheckExact(object) ||
      (PyTuple_Check(object) && roleOf(Py_TYPE(object)) == TypeRole::Sequence))
    return llvm::all_of(itemsOf(object), constant);
  if (PyFrozenSet_CheckExact(object)) return isConstant(keysOf(object));
  if (PySlice_Check(object)) return llvm::all_of(partsOfSlice(object), constant);
  return isAtom(object) || isUnique(object);
}

bool Heap::varies(PyObject *value, uint64_t place) {
  if (!PyTuple_CheckExact(value))
    return (Scalars::canBeSymbolic(value) || PyRange_Check(value)) && trace.allowsSymbols &&
           trace.varies(llvm::hash_combine(place, Py_TYPE(value)), hashOf(value));
  bool any = false;
  for (auto [position, item] : llvm::enumerate(itemsOf(value)))
    any |= varies(item, llvm::hash_combine(place, Guard::Element, graph::Dim(position).hash()));
  return any && Py_SIZE(value) <= longestTuple;
}

Object Heap::admit(Guard guard, PyObject *value, uint64_t place, bool mayVary) {
  Object result = share(value);
  const Tracked *known = value ? find(value) : nullptr;
  if (!value) {
    guard.expected = {};
  } else if (isUnique(value)) {
    guard.expected = trace.expect(ValueCheck::Identical, value);
  } else if (known) {
    guard.expected = {.kind = ValueCheck::Identical, .operand = known->operand};
    if (known->boxedCopy) result = known->boxedCopy;
    if (known->boxedCopy && !mayVary) guardDeep(std::exchange(result, share(value)), Look::Compare);
  } else if ((!isAtom(value) && !isConstantTuple(value)) || isLongText(value)) {
    return admitObject(guard, value, place, mayVary);
  } else if (!mayVary || !varies(value, place)) {
    guard.expected = trace.expect(ValueCheck::Equal, value);
  } else if (Scalars::canBeSymbolic(value)) {
    result = scalars.bind(value, Phase::Guards, guard.expected);
  } else {
    return admitObject(guard, value, place, mayVary);
  }
  if (guard.expected.kind != ValueCheck::Identical && result)
    admissions[result].push_back(trace.guardCount());
  trace.addGuard(guard);
  return result;
}

Object Heap::admitObject(Guard guard, PyObject *value, uint64_t place, bool mayVary) {
  if (llvm::is_contained(sharedResults, value))
    trace.abortReason = {Category::UnsupportedTensor, "two NumPy bool scalars are the same object"};
  const Operand operand = trace.newRegister(Phase::Guards);
  PyObject *method = descriptorOfMethod(value);
  guard.expected = method ? trace.expect(ValueCheck::Method, method, operand)
                          : trace.expect(ValueCheck::Type, typeOf(value), operand);
  const size_t number = trace.guardCount();
  trace.addGuard(guard);
  Tracked &tracked = track(value, operand, place);

  // The parts of immutable objects are read at once, so that C code may always take them.
  if (PyTuple_Check(value)) {
    if (Py_SIZE(value) <= longestTuple && !nestsTooMuch(value))
      admitTuple(tracked, mayVary && isCopyable(value));
  } else if (nestsTooMuch(value) && !PyFrozenSet_Check(value)) {
    trace.abortReason = {Category::Limit, "a method or slice holds values that nest over 32 deep"};
  } else if (method || PyMethod_Check(value)) {
    field(Py_TYPE(value), SOT_NAME("__self__"), value, false);
    if (!method) field(Py_TYPE(value), SOT_NAME("__func__"), value, false);
  } else if (PySlice_Check(value)) {
    for (PyObject *name : {SOT_NAME("start"), SOT_NAME("stop"), SOT_NAME("step")})
      field(&PySlice_Type, name, value, false);
  }
  Object result = tracked.boxedCopy ? tracked.boxedCopy : share(value);
  if (isAtom(value) || isConstantTuple(value)) admissions[result].push_back(number);
  return result;
}

void Heap::admitTuple(Tracked &tuple, bool mayVary) {
  PyObject *original = tuple.object;
  readFrom(tuple, Guard::Length, nullptr, integer(Py_SIZE(original)), false);
  OwnedList items;
  for (auto [position, item] : llvm::enumerate(itemsOf(original)))
    items.add(readElement(tuple, static_cast<int64_t>(position), item, mayVary));
  tuple.itemsGuarded = true;
  if (Objects(items) == itemsOf(original)) return;

  // The original may also be a constant of the code, so only the copy stands for the register.
  tuple.boxedCopy = own(Py_TYPE(original)->tp_alloc(Py_TYPE(original), Py_SIZE(original)));
  for (auto [position, item] : llvm::enumerate(Objects(items)))
    PyTuple_SET_ITEM(tuple.boxedCopy.get(), static_cast<Py_ssize_t>(position), Py_NewRef(item));
  index[tuple.boxedCopy] = &tuple;
  if (isConstantTuple(original)) index.erase(original);
}

Operand Heap::keyOperand(PyObject *key) {
  if (const Tracked *tracked = index.lookup(key)) return tracked->operand;
  if (!PyTuple_CheckExact(key) || isConstant(key)) return trace.constant(key);
  Operands parts;
  for (PyObject *part : itemsOf(key)) parts.push_back(keyOperand(part));
  return trace.group(Operand::Tuple, std::move(parts));
}

/// A key that is a live-in object is taken from its register, so the guard does not hold it.
Guard Heap::guardOn(const Tracked &holder, Guard::Read read, PyObject *key) {
  if (const Operand named = read == Guard::Item ? keyOperand(key) : Operand();
      named.kind == Operand::Register || named.items)
    return {.read = read, .holder = holder.operand, .argument = trace.pool().store(named)};
  return {read, holder.operand, trace.pool().keep(key)};
}

Object Heap::readFrom(Tracked &holder, Guard::Read read, PyObject *key, PyObject *value,
                      bool mayVary) {
  const Tracked *trackedKey = index.lookup(key);
  const uint64_t which = trackedKey ? trackedKey->place : key ? hashOf(key) : 0;
  return admit(guardOn(holder, read, key), value, llvm::hash_combine(holder.place, read, which),
               mayVary);
}

Object Heap::readElement(Tracked &sequence, const graph::Dim &position, PyObject *value,
                         bool mayVary) {
  return admit({.read = Guard::Element,
                .holder = sequence.operand,
                .argument = trace.pool().store(trace.size(position))},
               value, llvm::hash_combine(sequence.place, Guard::Element, position.hash()), mayVary);
}

Object Heap::remembered(Tracked &holder, PyObject *key, llvm::function_ref<Object()> read) {
  if (!holder.known) holder.known = own(PyDict_New());
  if (PyObject *value = dictItem(holder.known, key))
    return value == absent() ? Object() : share(value);
  Object value = read();
  storeDictItem(holder.known, key, value ? value.get() : absent());
  return value;
}

Object Heap::checked(Object known, PyObject *current) {
  if (known == current || (known && current && sameConstant(known, current))) return known;
  trace.abandonFor(Trace::Contested);
  return share(current);
}

Object Heap::knownItem(Tracked &dict, PyObject *key) {
  const Object current = share(dictItem(dict.object, key));
  return checked(remembered(dict, key, [&] { return readFrom(dict, Guard::Item, key, current); }),
                 current);
}

Object Heap::knownCell(Tracked &cell) {
  const Object current = share(PyCell_GET(cell.object.get()));
  return checked(
      remembered(cell, Py_None, [&] { return readFrom(cell, Guard::Cell, nullptr, current); }),
      current);
}

Object Heap::knownField(Tracked &object, PyObject *descriptor, bool mayVary) {
  Object known = remembered(fieldsOf(object), descriptor, [&] {
    return readFrom(object, Guard::Descriptor, descriptor, valueOf(descriptor, object.object),
                    mayVary);
  });
  return isWritableMember(descriptor) ? checked(known, valueOf(descriptor, object.object)) : known;
}

Object Heap::readSlot(int slot, PyObject *value) {
  return admit({Guard::Slot, {.index = static_cast<uint32_t>(slot)}}, value,
               llvm::hash_combine(Guard::Slot, slot));
}

void Heap::enterFrame(Frame frame) {
  if (!frame.locals()) {
    if (!liveIn(frame.function())) admit({Guard::Function}, frame.function(), Guard::Function);
    return enterFunction(frame.function());
  }
  // Each `exec` may bring new dicts. Those of modules last, so they can be constants.
  for (auto [kind, dict] :
       {std::pair{Guard::Globals, frame.globals()}, std::pair{Guard::Locals, frame.locals()},
        std::pair{Guard::Builtins, frame.builtins()}}) {
    admit({Guard::Scope, {.index = kind}}, dict, llvm::hash_combine(Guard::Scope, kind), false);
    if (!PyDict_CheckExact(dict)) continue;
    if (isImported(dict)) guardIdentity(dict);
    find(dict)->isScope = true;
  }
}

void Heap::enterFunction(PyObject *function) {
  Tracked *tracked = liveIn(function);
  if (!tracked || std::exchange(tracked->entered, true)) return;
  PyObject *globals = PyFunction_GET_GLOBALS(function);
  const Tracked *scope = index.lookup(globals);
  const Operand parts = trace.group(
      Operand::Tuple, {trace.constant(PyFunction_GET_CODE(function)),
                       scope && scope->isScope ? scope->operand : trace.constant(globals)});
  trace.addGuard(
      {.holder = tracked->operand, .expected = {.kind = ValueCheck::Function, .operand = parts}});
  guardScope(globals);
}

void Heap::guardScope(PyObject *dict) {
  if (const Tracked *tracked = find(dict); !tracked || !tracked->isScope) guardDictIdentity(dict);
}

void Heap::guardDictIdentity(PyObject *dict) {
  if (find(dict))
    guardIdentity(dict);
  else
    track(dict, trace.constant(dict), reinterpret_cast<uintptr_t>(dict));
}

Object Heap::classAttribute(PyTypeObject *type, PyObject *name) {
  const bool isMutable = !PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE);
  const Object current = share(_PyType_Lookup(type, name));
  if (!classAttributes.contains({type, name})) {
    Object value = current;
    trace.pool().keep(name);
    if (isMutable)
      value = readFrom(*liveIn(asObject(type)), Guard::ClassAttribute, name, value);
    else if (value)
      guardIdentity(value);
    classAttributes[{type, name}] = value;
  }
  Object value = checked(classAttributes[{type, name}], current);
  if (isMutable && value && !Py_TYPE(value.get())->tp_descr_get)
    noteKeyedRead(*liveIn(asObject(type)), Guard::ClassAttribute, name, value);
  return value;
}

bool Heap::isSubclass(PyTypeObject *type, PyTypeObject *base) {
  if (type != base && !PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE) &&
      guardedBases.insert(type).second)
    readFrom(*liveIn(asObject(type)), Guard::Bases, nullptr, type->tp_mro, false);
  return PyType_IsSubtype(type, base);
}

Object Heap::attributes(PyObject *object) {
  Tracked *tracked = liveIn(object);
  if (!tracked) return attributesOf(object);
  if (!tracked->attributes && PyModule_Check(object)) {
    tracked->attributes = attributesOf(object);
    guardDictIdentity(tracked->attributes);
  } else if (!tracked->attributes) {
    tracked->attributes = readFrom(*tracked, Guard::InstanceDict, nullptr, attributesOf(object));
  }
  return tracked->attributes;
}

Object Heap::ownAttribute(PyObject *object, PyObject *name) {
  if (!hasInstanceDict(Py_TYPE(object)) && !PyObject_TypeCheck(object, threadLocalType()))
    return {};
  if (!isTensor(object)) return item(attributes(object), name);
  // Tensors come and go, and few have attributes: do not give each a dict just to look into it.
  PyObject *dict = existingInstanceDict(object);
  Tracked *tracked = find(object);
  if (!tracked) return share(dict ? dictItem(dict, name) : nullptr);
  if (tracked->attributes || (dict && dictItem(dict, name))) return item(attributes(object), name);
  return remembered(*tracked, name,
                    [&] { return readFrom(*tracked, Guard::OwnAttribute, name, nullptr); });
}

Object Heap::item(PyObject *dict, PyObject *key) {
  Tracked *tracked = find(dict);
  if (tracked && tracked->itemsGuarded) noteContentsRead(*tracked);
  if (!tracked || tracked->itemsGuarded) return share(dictItem(dict, key));
  Object value = knownItem(*tracked, key);
  noteKeyedRead(*tracked, Guard::Item, key, value);
  return value;
}

Object Heap::cell(PyObject *cell) {
  Tracked *tracked = find(cell);
  if (!tracked) return share(PyCell_GET(cell));
  Object value = knownCell(*tracked);
  noteKeyedRead(*tracked, Guard::Cell, Py_None, value);
  return value;
}

Object Heap::descriptor(PyObject *descriptor, PyObject *object, bool mayVary) {
  Tracked *tracked = liveIn(object);
  if (!tracked) return valueOf(descriptor, object);
  Object value = knownField(*tracked, descriptor, mayVary);
  if (isWritableMember(descriptor))
    noteKeyedRead(fieldsOf(*tracked), Guard::Descriptor, descriptor, value);
  return value;
}

Object Heap::referent(PyObject *proxy, PyObject *dict) {
  Tracked *tracked = find(proxy);
  if (!tracked) return share(dict);
  return remembered(*tracked, Py_None,
                    [&] { return readFrom(*tracked, Guard::Referent, nullptr, dict); });
}

Object Heap::callResult(Guard call, PyObject *value, bool mayVary) {
  uint64_t place = llvm::hash_value(call.key);
  for (const Operand &argument : *call.holder.items)
    place =
        llvm::hash_combine(place, argument.index, argument.object ? hashOf(argument.object) : 0);
  return admit(call, value, place, mayVary);
}

PyObject *Heap::settingsOf(PyObject *errorState) const {
  for (const auto &[state, itsSettings] : llvm::reverse(errorStates))
    if (state == errorState) return itsSettings;
  return nullptr;
}

PyObject *Heap::errorSettings(const Framework &framework) const {
  for (const ContextWrite &write : llvm::reverse(contextWrites))
    if (write.variable == framework.errorVariable) return settingsOf(write.value);
  return nullptr;
}

Py_ssize_t Heap::lengthAtStart(const Tracked &container) {
  const Py_ssize_t length = containerLength(container.object) - container.growth();
  if (container.growth() > 0 && length != container.lengthBeforeGrowth)
    trace.abandonFor(Trace::Contested);
  return std::max<Py_ssize_t>(length, 0);
}

Object Heap::length(PyObject *container) {
  Tracked *tracked = find(container);
  if (tracked && tracked->itemsGuarded) noteContentsRead(*tracked);
  if (!tracked || tracked->itemsGuarded) return integer(containerLength(container));
  const Object atStart = integer(lengthAtStart(*tracked));
  if (!tracked->length) tracked->length = readFrom(*tracked, Guard::Length, nullptr, atStart);
  tracked->length = checked(tracked->length, atStart);
  if (trace.abandonment) return integer(containerLength(container));
  const graph::Dim size = scalars.sizeOf(tracked->length).value();
  noteLengthRead(*tracked, size);
  return tracked->growth() ? scalars.symbolicInt(size + tracked->growth()) : tracked->length;
}

Object Heap::element(PyObject *sequence, PyObject *position) {
  const Py_ssize_t offset = PyLong_AsSsize_t(position);
  Object value = share(itemsOf(sequence)[offset < 0 ? offset + Py_SIZE(sequence) : offset]);
  Tracked *tracked = find(sequence);
  if (!tracked || tracked->itemsGuarded) {
    if (tracked) noteContentsRead(*tracked);
    scalars.specialize(position);
    return value;
  }
  if (trace.phaseOf(scalars.sizeOf(position).value()) == Phase::Program)
    scalars.specialize(position);
  const graph::Dim at = scalars.sizeOf(position).value();
  // Two guards that want different values in one place would never hold.
  checked(remembered(*tracked, position, [&] { return value; }), value);
  value = readElement(*tracked, at, value, true);
  if (!PyList_Check(sequence)) return value;
  // Each read of a float fills a register of its own, which may outlive those of the others.
  const Operand name = nameOf(value);
  const uint32_t filled = name.kind == Operand::Register ? name.index : 0;
  noteRead(*tracked, Guard::Element, llvm::hash_combine(at.hash(), filled), [&] {
    return Reread{.source = {.read = Guard::Element,
                             .holder = tracked->operand,
                             .argument = trace.pool().store(trace.size(at))},
                  .value = name};
  });
  return value;
}

} // namespace sot
