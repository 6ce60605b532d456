// Instructions that build containers, strings and functions, and that take sequences apart.
#include "opcode/simulate/simulator.h"

namespace sot {

namespace {

PyObject *converterFor(int conversion) {
  if (conversion == 1) return asObject(&PyUnicode_Type);
  return conversion == 2 ? SOT_IMPORT("builtins", "repr") : SOT_IMPORT("builtins", "ascii");
}

} // namespace

Flow Simulator::executeDisplay(Frame frame, const Instruction &instruction) {
  int inputs = instruction.arg;
  if (instruction.op == Op::BuildMap) inputs *= 2;
  if (instruction.op == Op::BuildConstKeyMap) inputs += 1;
  if (instruction.op == Op::Format || instruction.op == Op::Convert ||
      instruction.op == Op::ListToTuple)
    inputs = instruction.flag ? 2 : 1;
  const ObjectList values = topOf(frame, inputs);
  auto key = [&](PyObject *value) {
    requireDeep(value, Look::Key, "hashing");
    return value;
  };

  Object built;
  switch (instruction.op) {
  case Op::BuildTuple: built = makeTuple(values); break;
  case Op::BuildList: built = makeList(values); break;
  case Op::BuildSlice:
    built = own(PySlice_New(values[0], values[1], inputs == 3 ? values[2] : nullptr));
    break;
  case Op::BuildSet:
    built = control.made(own(PySet_New(nullptr)));
    for (PyObject *value : values) check(PySet_Add(built, key(value)));
    break;
  case Op::BuildMap:
    built = own(PyDict_New());
    for (int index = 0; index < inputs; index += 2)
      storeDictItem(built, key(values[index]), values[index + 1]);
    break;
  case Op::BuildConstKeyMap:
    built = own(PyDict_New());
    for (auto [name, value] : llvm::zip(itemsOf(values.back()), values))
      storeDictItem(built, key(name), value);
    break;
  case Op::BuildString:
    built = fold(SOT_IMPORT("builtins", "str.join"), {{SOT_NAME(""), makeTuple(values)}});
    break;
  case Op::ListToTuple:
    requireItems(values[0], "unpacking");
    built = own(PyList_AsTuple(values[0]));
    break;
  case Op::Convert: built = toText(converterFor(instruction.arg), values[0]); break;
  default:
    built = instruction.arg ? toText(converterFor(instruction.arg), values[0]) : share(values[0]);
    if (instruction.flag || !PyUnicode_CheckExact(built.get()))
      built = toText(SOT_IMPORT("builtins", "format"), built,
                     instruction.flag ? values[1] : SOT_NAME(""));
  }
  return replace(frame, inputs, std::move(built));
}

/// A break can leave a display half built, so its container may be live-in: the methods' rules
/// apply.
Flow Simulator::executeUpdate(Frame frame, const Instruction &instruction) {
  const int inputs = instruction.op == Op::MapAdd ? 2 : 1;
  ObjectList values = topOf(frame, inputs);
  PyObject *target = frame.peek(inputs + instruction.arg), *method = nullptr;
  Object items;
  switch (instruction.op) {
  case Op::ListAppend: method = SOT_NAME("append"); break;
  case Op::SetAdd: method = SOT_NAME("add"); break;
  case Op::MapAdd: method = SOT_NAME("__setitem__"); break;
  case Op::SetUpdate: method = SOT_NAME("update"); break;
  case Op::ListExtend:
    if (!isIterable(values[0])) return control.deoptimize();
    method = SOT_NAME("extend");
    break;
  default:
    if (!PyDict_Check(values[0]) && !special(values[0], SOT_NAME("keys")))
      return control.deoptimize();
    items = dictOf(values[0]);
    values[0] = items;
    method = SOT_NAME("update");
    requireItems(target, "updating");
    if (instruction.op == Op::DictMerge && llvm::any_of(itemsOf(keysOf(items)), [&](PyObject *key) {
          return dictItem(target, key);
        })) {
      if (items != frame.peek(1)) advance();
      replace(frame, 1, std::move(items));
      return control.deoptimize();
    }
  }
  callMethod(_PyType_Lookup(Py_TYPE(target), method), target, {values});
  frame.drop(inputs);
  return Flow::Next;
}

Flow Simulator::executeUnpack(Frame frame, const Instruction &instruction) {
  if (!isIterable(frame.peek(1))) return control.deoptimize();
  const bool starred = instruction.op == Op::UnpackStarred;
  const Py_ssize_t before = starred ? instruction.arg & 0xFF : instruction.arg;
  const Py_ssize_t after = starred ? instruction.arg >> 8 : 0;
  Object items = drain(frame.peek(1), starred ? PY_SSIZE_T_MAX : before + 1);
  const Py_ssize_t count = Py_SIZE(items.get());
  if (starred ? count < before + after : count != before) {
    // CPython finds the same number of items in these, and raises its own error.
    if (!PyTuple_CheckExact(frame.peek(1)) && !PyList_CheckExact(frame.peek(1)) &&
        !PyDict_CheckExact(frame.peek(1))) {
      advance();
      replace(frame, 1, own(PyObject_GetIter(items)));
    }
    return control.deoptimize();
  }
  frame.drop(1);
  const Objects all = itemsOf(items);
  for (PyObject *item : llvm::reverse(all.take_back(after))) frame.push(share(item));
  if (starred) frame.push(makeList(all.drop_front(before).drop_back(after)));
  for (PyObject *item : llvm::reverse(all.take_front(before))) frame.push(share(item));
  return Flow::Next;
}

Flow Simulator::makeFunction(Frame frame, const Instruction &instruction) {
  if (recording()) heap().guardScope(frame.globals());
  Object function = own(PyFunction_New(frame.pop(), frame.globals()));
  completeFunction(function, instruction.arg, [&] { return frame.pop(); });
  return replace(frame, 0, control.made(std::move(function)));
}

} // namespace sot
