// What the actions of an exit do. Containers are made empty and filled later, which allows cycles.
#pragma once

#include "opcode/cpython/frame.h"
#include "opcode/cpython/lru_cache.h"
#include "opcode/cpython/objects.h"

namespace sot::materializers {

inline Object tupleOfClass(Objects typeAndItems) {
  PyTypeObject *type = asType(typeAndItems.front());
  Object arguments = makeTuple(makeTuple(typeAndItems.drop_front()).get());
  return own(nativeBase(type)->tp_new(type, arguments, nullptr));
}

/// An instance of a class, without running its Python code.
inline Object blank(Objects type) {
  return own(nativeBase(asType(type[0]))->tp_new(asType(type[0]), makeTuple({}), nullptr));
}

inline Object call(Objects callableAndArguments) {
  return callObject(callableAndArguments.front(), {callableAndArguments.drop_front()});
}

/// As unpickling does it: a callable, its arguments, and perhaps a state.
inline Object reduced(Objects parts) {
  Object result = callObject(parts[0], {itemsOf(parts[1])});
  if (parts.size() > 2 && parts[2] != Py_None)
    callObject(attribute(result, SOT_NAME("__setstate__")), {parts[2]});
  return result;
}

inline Object bindDescriptor(Objects descriptorAndSelf) {
  PyObject *descriptor = descriptorAndSelf[0], *self = descriptorAndSelf[1];
  return own(Py_TYPE(descriptor)->tp_descr_get(descriptor, self, typeOf(self)));
}

/// The method that gives a view, the dict, and the position.
inline Object dictIterator(Objects parts) {
  Object iterator = own(PyObject_GetIter(callObject(parts[0], {parts[1]})));
  for (Py_ssize_t skipped = PyLong_AsSsize_t(parts[2]); skipped > 0; --skipped)
    Py_XDECREF(PyIter_Next(iterator));
  return iterator;
}

inline Object cell(Objects) { return own(PyCell_New(nullptr)); }

/// Code, globals, and then the values of `fieldsOfFunction`, which may be null.
inline Object function(Objects parts) {
  Object result = own(PyFunction_New(parts[0], parts[1]));
  for (auto [field, value] : llvm::zip(fieldsOfFunction(result), parts.drop_front(2)))
    Py_XSETREF(*field, Py_XNewRef(value));
  return result;
}

inline Object generator(Objects function) { return own(callWithPlaceholders(function[0])); }

inline Object setContext(Objects variableAndValue) {
  return own(PyContextVar_Set(variableAndValue[0], variableAndValue[1]));
}

inline Object spentToken(Objects variable) {
  Object token = own(PyContextVar_Set(variable[0], Py_None));
  check(PyContextVar_Reset(variable[0], token));
  return token;
}

/// Calls a cached function if that only counts a hit: the wrapper, keyword names and arguments.
inline Object hitCache(Objects parts) {
  const Arguments arguments{parts.drop_front(2), parts[1]};
  return cachedResult(parts[0], arguments) ? callObject(parts[0], arguments) : Object();
}

inline Object appendToList(Objects listAndItems) {
  for (PyObject *item : listAndItems.drop_front()) check(PyList_Append(listAndItems[0], item));
  return {};
}

inline Object refillList(Objects listAndItems) {
  check(PyList_SetSlice(listAndItems[0], 0, PY_SSIZE_T_MAX, nullptr));
  return appendToList(listAndItems);
}

/// A null value removes its key.
inline Object storeInDict(Objects dictAndPairs) {
  for (size_t index = 1; index < dictAndPairs.size(); index += 2)
    if (dictAndPairs[index + 1] || dictItem(dictAndPairs[0], dictAndPairs[index]))
      storeDictItem(dictAndPairs[0], dictAndPairs[index], dictAndPairs[index + 1]);
  return {};
}

inline Object addToSet(Objects setAndMembers) {
  for (PyObject *member : setAndMembers.drop_front()) check(PySet_Add(setAndMembers[0], member));
  return {};
}

inline Object storeInCell(Objects cellAndValue) {
  check(PyCell_Set(cellAndValue[0], cellAndValue[1]));
  return {};
}

inline Object storeMember(Objects objectDescriptorAndValue) {
  const Objects parts = objectDescriptorAndValue;
  // Deleting a slot that was only filled within the segment finds it empty.
  if (Py_TYPE(parts[1])->tp_descr_set(parts[1], parts[0], parts[2]) < 0) PyErr_Clear();
  return {};
}

inline Object storeAttributes(Objects objectAndDict) {
  replaceInstanceDict(objectAndDict[0], objectAndDict[1]);
  return {};
}

/// A generator, its position or null if it has not started, and its slots.
inline Object refillGenerator(Objects parts) {
  Frame frame = Frame::ofGenerator(parts[0]);
  llvm::SmallVector<Object, 16> slots;
  for (PyObject *slot : parts.drop_front(2)) slots.push_back(share(slot));
  frame.assign(slots);
  if (parts[1]) {
    frame.restorePosition(parts[1]);
    markSuspended(parts[0]);
  }
  return {};
}

} // namespace sot::materializers
