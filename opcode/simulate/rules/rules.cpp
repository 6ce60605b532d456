#include "opcode/simulate/rules/rules.h"

#include "opcode/record/kinds.h"

#include <llvm/ADT/StringExtras.h>

namespace sot {

namespace {

/// A class method of a C type is a new object on every access, but keeps its definition.
const void *keyOf(PyObject *callable) {
  if (!PyCFunction_Check(callable)) return callable;
  PyMethodDef *definition = reinterpret_cast<PyCFunctionObject *>(callable)->m_ml;
  return definition->ml_flags & METH_CLASS ? static_cast<const void *>(definition) : callable;
}

} // namespace

Object Rule::apply(const Call &call) const {
  // A method that is called on the wrong kind of object only raises.
  if ((Py_IS_TYPE(call.callable, &PyMethodDescr_Type) ||
       Py_IS_TYPE(call.callable, &PyWrapperDescr_Type)) &&
      (call.arguments.positionalCount() == 0 ||
       !PyObject_TypeCheck(call[0], PyDescr_TYPE(call.callable))))
    return call.unknown();
  if (!function) return applyRoles(call, *this);
  const size_t count = call.arguments.positionalCount();
  if (count < fewest || count > most || (call.arguments.keywordCount() > 0 && !takesKeywords))
    return call.unknown();
  return function(call);
}

void RuleTable::add(PyObject *callable, const Rule &rule) {
  Py_INCREF(callable); // The table lives as long as the process.
  rules[keyOf(callable)] = rule;
}

void RuleTable::add(const char *module, const char *owner, llvm::StringRef names,
                    const Rule &rule) {
  const Object scope = importObject(module, owner);
  for (llvm::StringRef name : llvm::split(names, ' ')) {
    const Object callable = Object::steal(PyObject_GetAttrString(scope, name.str().c_str()));
    PyErr_Clear();
    // What the user has replaced with Python code is inlined like any other.
    if (callable && !PyFunction_Check(callable.get())) add(callable, rule);
  }
}

const Rule *RuleTable::find(PyObject *callable) const {
  auto found = rules.find(keyOf(callable));
  return found == rules.end() ? nullptr : &found->second;
}

const Rule *findRule(PyObject *callable) {
  static const RuleTable *table = nullptr;
  if (!table) {
    // Importing may let another thread in, which then builds an equal table.
    Unobserved unobserved;
    auto *built = new RuleTable;
    for (auto add : {addScalarRules, addObjectRules, addContainerRules, addIterationRules,
                     addStateRules, addPsdbRules, wrapperRules.add})
      add(*built);
    table = built;
  }
  if (const Rule *rule = table->find(callable)) return rule;
  // A framework's shape type moves its items about just as the tuple or list that it extends.
  if (wrappedSlot(callable) && roleOf(PyDescr_TYPE(callable)) == TypeRole::Sequence)
    if (PyObject *inherited =
            _PyType_Lookup(PyDescr_TYPE(callable)->tp_base, PyDescr_NAME(callable)))
      return table->find(inherited);
  if (const Rule *rule = findComparisonRule(callable)) return rule;
  return findErrorStateRule(callable);
}

} // namespace sot
