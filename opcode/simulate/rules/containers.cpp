// Lists, tuples, dicts and sets. The commonest operations guard only what they touch; the others
// guard the whole container.
#include "opcode/simulate/rules/rules.h"

namespace sot {

namespace {

using namespace argument_roles;

Object length(const Call &call) { return call.heap().length(call[0]); }

Object iterate(const Call &call) { return call.simulator.iterateNatively(call.callable, call[0]); }

Object append(const Call &call) {
  call.heap().append(call[0], call[1]);
  call.simulator.advance();
  return none();
}

Object sequenceItem(const Call &call) {
  const std::optional<graph::Dim> position = call.simulator.scalars().sizeOf(call[1]);
  const Tracked *tracked = call.heap().find(call[0]);
  if (position && (!tracked || tracked->appended.empty())) {
    const int64_t offset = PyLong_AsLongLong(call[1]);
    if (offset >= -Py_SIZE(call[0]) && offset < Py_SIZE(call[0]))
      return call.heap().element(call[0], call[1]);
  }
  return applyRoles(call, {.roles = {Read, Inspected}});
}

Object listSetItem(const Call &call) {
  return applyRoles(call,
                    {.roles = {Mutated, Inspected, PySlice_Check(call[1]) ? Drained : Stored}});
}

/// The position of the first match from `begin` on, or -1. Items after it are never compared.
Py_ssize_t search(const Call &call, Py_ssize_t begin = 0) {
  for (Py_ssize_t index = begin; index < Py_SIZE(call[0]); ++index)
    if (call.simulator.matches(share(itemsOf(call[0])[index]), call[1])) return index;
  return -1;
}

Object sequenceContains(const Call &call) {
  return call.heap().guardItems(call[0]) ? boolean(search(call) >= 0) : call.unknown();
}

/// An empty sequence words the error.
Object notFound(const Call &call) {
  const Object empty = PyList_Check(call[0]) ? makeList({}) : makeTuple({});
  call.simulator.requireDeep(call[1], Look::Text, "searching for");
  return callObject(call.callable, {{empty, call[1]}});
}

Object sequenceIndex(const Call &call) {
  if (call.size() > 2) return applyRoles(call, {.roles = {Read, Compared, Inspected, Inspected}});
  if (!call.heap().guardItems(call[0])) return call.unknown();
  const Py_ssize_t index = search(call);
  return index < 0 ? notFound(call) : integer(index);
}

Object sequenceCount(const Call &call) {
  if (!call.heap().guardItems(call[0])) return call.unknown();
  int64_t count = 0;
  for (Py_ssize_t index = search(call); index >= 0; index = search(call, index + 1)) ++count;
  return integer(count);
}

Object removeItem(const Call &call) {
  if (!call.heap().guardItems(call[0])) return call.unknown();
  const Py_ssize_t index = search(call);
  if (index < 0) return notFound(call);
  if (call.simulator.recording()) call.heap().markChanged(call[0]);
  call.simulator.advance();
  check(PyList_SetSlice(call[0], index, index + 1, nullptr));
  return none();
}

/// Makes a key safe, and says whether a guard could name it.
bool guardKey(const Call &call, PyObject *dict, PyObject *key) {
  Heap &heap = call.heap();
  if (!heap.guardDeep(key, Look::Key) || (heap.virtualIds.contains(key) && heap.find(dict)))
    return false;
  return heap.find(key) || heap.isConstant(key) || heap.guardItems(dict);
}

Object dictContains(const Call &call) {
  return guardKey(call, call[0], call[1]) ? boolean(call.heap().item(call[0], call[1]))
                                          : call.unknown();
}

Object dictGet(const Call &call) {
  if (!guardKey(call, call[0], call[1])) return call.unknown();
  Object value = call.heap().item(call[0], call[1]);
  return value ? value : share(call.size() > 2 ? call[2] : Py_None);
}

Object dictGetItem(const Call &call) {
  if (!guardKey(call, call[0], call[1])) return call.unknown();
  if (Object value = call.heap().item(call[0], call[1])) return value;
  const Object missing = call.simulator.special(call[0], SOT_NAME("__missing__"));
  return missing ? call.simulator.callMethod(missing, call[0], {call[1]}, call.tail)
                 : call.native();
}

Object dictSetItem(const Call &call) {
  // dict's own method on an OrderedDict would leave its order behind.
  if (PyODict_Check(call[0]) != (PyDescr_TYPE(call.callable) == &PyODict_Type) ||
      !guardKey(call, call[0], call[1]))
    return call.unknown();
  call.heap().setItem(call[0], call[1], call[2]);
  call.simulator.advance();
  return none();
}

Object defaultItem(const Call &call) {
  Simulator &simulator = call.simulator;
  const Object factory =
      call.heap().descriptor(SOT_IMPORT("collections", "defaultdict.default_factory"), call[0]);
  if (factory == Py_None) return applyRoles(call, {.roles = {Stored, Key}});
  Object value = simulator.call(factory);
  simulator.operate(Operator::SetItem, {call[0], call[1], value});
  return value;
}

/// OrderedDict fills an instance through `__setitem__`, which a subclass may have replaced.
Object updateOrdered(const Call &call) {
  Simulator &simulator = call.simulator;
  const Object items =
      applyRoles({simulator, asObject(&PyDict_Type), call.arguments.withoutFirst()},
                 {.roles = {Mapping}, .storesKeywords = true});
  for (const Object keys = keysOf(items); PyObject * key : itemsOf(keys))
    simulator.operate(Operator::SetItem, {call[0], key, dictItem(items, key)});
  return none();
}

Object makeProxy(const Call &call) {
  return PyDict_Check(call[0]) ? call.native() : call.unknown();
}

/// A method of a mapping proxy is that of the dict behind it.
Object throughProxy(const Call &call) {
  PyObject *dict = referent(call[0], &PyDict_Type);
  const Object known = dict ? call.heap().referent(call[0], dict) : Object();
  if (!known) return call.unknown();
  const Object method = call.simulator.special(known, PyDescr_NAME(call.callable));
  return call.simulator.callMethod(method, known, {call.arguments.values.drop_front()}, call.tail);
}

Object viewContains(const Call &call) {
  PyObject *dict = referent(call[0], &PyDict_Type);
  if (call.heap().find(call[0]) || !call.heap().guardDeep(call[1], Look::Key))
    return call.unknown();
  return boolean(call.heap().item(dict, call[1]));
}

} // namespace

void addContainerRules(RuleTable &table) {
  for (const char *type : {"list", "tuple", "dict", "set", "frozenset"}) {
    table.add("builtins", type, "__len__", {length, 1, 1});
    table.add("builtins", type, "__iter__", {iterate, 1, 1});
  }

  for (const char *type : {"list", "tuple"}) {
    table.add("builtins", "", type, {.roles = {Drained}});
    table.add("builtins", type, "__getitem__", {sequenceItem, 2, 2});
    table.add("builtins", type, "__contains__", {sequenceContains, 2, 2});
    table.add("builtins", type, "index", {sequenceIndex, 2, 4});
    table.add("builtins", type, "count", {sequenceCount, 2, 2});
    table.add("builtins", type, "__add__", {.roles = {Read, Read}});
  }
  table.add("builtins", "list", "append", {append, 2, 2});
  table.add("builtins", "list", "copy __reversed__", {.roles = {Read}});
  table.add("builtins", "list", "clear reverse pop __delitem__", {.roles = {Mutated, Inspected}});
  table.add("builtins", "list", "extend __init__", {.roles = {Mutated, Drained}});
  table.add("builtins", "list", "insert", {.roles = {Mutated, Inspected, Stored}});
  table.add("builtins", "list", "remove", {removeItem, 2, 2});
  table.add("builtins", "list", "__setitem__", {listSetItem, 3, 3});

  for (auto [module, type] : {std::pair{"builtins", "dict"}, {"collections", "OrderedDict"}}) {
    table.add(module, type, "__setitem__", {dictSetItem, 3, 3});
    table.add(module, type, "__iter__", {iterate, 1, 1});
    table.add(module, type, "keys values items copy __reversed__", {.roles = {Read}});
    table.add(module, type, "pop setdefault __delitem__", {.roles = {Mutated, Key, Stored}});
    table.add(module, type, "clear popitem", {.roles = {Mutated, Inspected}});
    table.add(module, type, "fromkeys", {.roles = {Keys, Stored}});
  }
  table.add("builtins", "", "dict", {.roles = {Mapping}, .storesKeywords = true});
  table.add("builtins", "dict", "update __init__",
            {.roles = {Mutated, Mapping}, .storesKeywords = true});
  table.add("builtins", "dict", "__contains__", {dictContains, 2, 2});
  table.add("builtins", "dict", "__getitem__", {dictGetItem, 2, 2});
  table.add("builtins", "dict", "get", {dictGet, 2, 3});
  table.add("collections", "OrderedDict", "update __init__", {updateOrdered, 1, 2, true});
  table.add("collections", "OrderedDict", "move_to_end", {.roles = {Mutated, Key, Inspected}});
  table.add("collections", "defaultdict", "__init__",
            {.roles = {Mutated, Stored, Mapping}, .storesKeywords = true});
  table.add("collections", "defaultdict", "__missing__", {defaultItem, 2, 2});
  table.add("types", "", "MappingProxyType", {makeProxy, 1, 1});
  table.add("types", "MappingProxyType",
            "__getitem__ __contains__ __len__ __iter__ get keys values items copy",
            {throughProxy, 1, 3});

  for (PyTypeObject *view : {&PyDictKeys_Type, &PyDictValues_Type, &PyDictItems_Type})
    table.add(_PyType_Lookup(view, SOT_NAME("__len__")), {.roles = {Read}});
  table.add(_PyType_Lookup(&PyDictKeys_Type, SOT_NAME("__contains__")), {viewContains, 2, 2});

  for (const char *type : {"set", "frozenset"}) {
    table.add("builtins", "", type, {.roles = {Keys}});
    table.add("builtins", type, "__contains__", {.roles = {Read, Key}});
    table.add(
        "builtins", type,
        "copy union intersection difference symmetric_difference issubset issuperset isdisjoint",
        {.roles = {Read, Keys}, .repeatsLast = true});
  }
  table.add("builtins", "set", "add remove discard clear", {.roles = {Mutated, Key}});
  table.add("builtins", "set",
            "__init__ update difference_update intersection_update symmetric_difference_update",
            {.roles = {Mutated, Keys}, .repeatsLast = true});
}

} // namespace sot
