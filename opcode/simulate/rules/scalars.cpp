// Pure functions of numbers and strings, and the `operator` module.
#include "opcode/simulate/rules/rules.h"

#include "opcode/cpython/operators.h"

namespace sot {

namespace {

using namespace argument_roles;

/// For functions that take an iterable of scalars last.
Object foldItems(const Call &call) {
  PyObject *last = call.arguments.values.back();
  if (!isIterable(last)) return call.unknown();
  const Object items = own(PyList_AsTuple(call.simulator.drain(last)));
  ObjectList values(call.arguments.values.drop_back());
  values.push_back(items);
  return call.simulator.fold(call.callable, {values});
}

/// `int(x)` and the like, which leave a value of their own type as it is.
Object convert(const Call &call) {
  if (!call.arguments.arePositional(1, 1)) return fold(call);
  PyObject *value = call[0];
  if (call.callable == asObject(&PyUnicode_Type))
    return PyUnicode_CheckExact(value) ? share(value) : call.simulator.toText(call.callable, value);
  const bool toInteger = call.callable != asObject(&PyFloat_Type);
  return (toInteger ? PyLong_CheckExact(value) : PyFloat_CheckExact(value)) ? share(value)
                                                                            : fold(call);
}

Object show(const Call &call) { return call.simulator.toText(call.callable, call[0]); }

Object format(const Call &call) {
  if (call.size() == 2 && !PyUnicode_CheckExact(call[1])) return call.unknown();
  return call.simulator.toText(call.callable, call[0], call.size() == 2 ? call[1] : SOT_NAME(""));
}

Object truth(const Call &call) {
  return boolean(call.size() == 1 && call.simulator.truth(call[0]));
}

Object operate(const Call &call) {
  const Operator op = operatorOf(call.callable).value();
  const size_t arity = op == Operator::SetItem ? 3 : isUnary(op) ? 1 : 2;
  if (call.size() != arity) return call.unknown();
  Object value = call.simulator.operate(op, call.arguments.values);
  return op > Operator::GetItem ? none() : value;
}

template <Operator Op> Object operateAs(const Call &call) {
  if (Op == Operator::Power && call.size() == 3) return fold(call);
  return call.simulator.operate(Op, call.arguments.values);
}

Object divide(const Call &call) {
  Simulator &simulator = call.simulator;
  if (!PyLong_CheckExact(call[0]) || !PyLong_CheckExact(call[1]) || !simulator.truth(call[1]))
    return fold(call);
  return makeTuple({simulator.operate(Operator::FloorDivide, call.arguments.values),
                    simulator.operate(Operator::Modulo, call.arguments.values)});
}

} // namespace

void addScalarRules(RuleTable &table) {
  const Rule pure{fold<>, 0, anyNumber, true};
  for (PyTypeObject *type :
       {&PyLong_Type, &PyFloat_Type, &PyBool_Type, &PyComplex_Type, &PyUnicode_Type, &PyBytes_Type,
        &PyRange_Type, &PySlice_Type, asType(SOT_IMPORT("re", "Pattern"))})
    for (const Object members = own(PyDict_Values(classDict(type)));
         PyObject * method : itemsOf(members))
      if (Py_IS_TYPE(method, &PyMethodDescr_Type) || Py_IS_TYPE(method, &PyWrapperDescr_Type))
        table.add(method, pure);
  for (const char *type : {"int", "float", "str"})
    table.add("builtins", type, "__eq__ __ne__ __hash__", {fold<Look::Compare>, 1, 2});
  const Object math = importObject("math", "__dict__");
  for (const Object functions = own(PyDict_Values(math)); PyObject * function : itemsOf(functions))
    if (PyCFunction_Check(function)) table.add(function, pure);

  table.add("builtins", "", "complex round ord chr bin hex oct", pure);
  table.add("builtins", "", "int float str", {convert, 0, 3, true});
  table.add("_operator", "", "index", {convert, 1, 1});
  table.add("math", "", "ceil floor trunc", {convert, 1, 1});
  table.add("builtins", "", "bool", {truth, 0, 1});
  table.add("builtins", "", "repr ascii", {show, 1, 1});
  table.add("builtins", "", "format", {format, 1, 2});
  table.add("builtins", "", "slice", {.roles = {Stored, Stored, Stored}});
  table.add("builtins", "str", "join", {foldItems, 2, 2});
  table.add("math", "", "fsum", {foldItems, 1, 1});
  table.add("sys", "", "intern", pure);

  for (int index = 0; index < operatorCount; ++index)
    table.add(infoOf(static_cast<Operator>(index)).function, {operate, 1, 3});
  table.add("builtins", "", "abs", {operateAs<Operator::Absolute>, 1, 1});
  table.add("builtins", "", "pow", {operateAs<Operator::Power>, 2, 3});
  table.add("builtins", "", "divmod", {divide, 2, 2});
  table.add("_operator", "", "truth", {truth, 1, 1});
  table.add("_operator", "", "not_",
            {[](const Call &call) { return boolean(!call.simulator.truth(call[0])); }, 1, 1});
  table.add(
      "_operator", "", "is_",
      {[](const Call &call) { return boolean(call.simulator.identical(call[0], call[1])); }, 2, 2});
  table.add("_operator", "", "is_not",
            {[](const Call &call) { return boolean(!call.simulator.identical(call[0], call[1])); },
             2, 2});
  table.add(
      "_operator", "", "contains",
      {[](const Call &call) { return boolean(call.simulator.contains(call[0], call[1])); }, 2, 2});
}

} // namespace sot
