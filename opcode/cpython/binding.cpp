#include "opcode/cpython/binding.h"

#include "opcode/cpython/instruction.h"

#include <llvm/ADT/STLExtras.h>

namespace sot {

bool BoundArguments::bind(PyObject *callable, Arguments arguments) {
  PyObject *self = PyMethod_Check(callable) ? PyMethod_GET_SELF(callable) : nullptr;
  function = self ? PyMethod_GET_FUNCTION(callable) : callable;
  if (!PyFunction_Check(function)) return false;
  PyCodeObject *code = codeOfFunction(function);
  if (makesGenerator(code)) return false;

  if (self) slots.push_back(self);
  llvm::append_range(slots, arguments.values.take_front(arguments.positionalCount()));
  const size_t positional = std::min<size_t>(slots.size(), code->co_argcount);
  if (code->co_flags & CO_VARARGS)
    extraPositional = makeTuple(Objects(slots).drop_front(positional));
  else if (slots.size() > positional)
    return false;
  slots.truncate(positional);
  slots.resize(code->co_argcount + code->co_kwonlyargcount);
  if (code->co_flags & CO_VARKEYWORDS) extraKeywords = own(PyDict_New());

  for (size_t index = 0; index < arguments.keywordCount(); ++index)
    if (!bindKeyword(code, itemsOf(arguments.names)[index],
                     arguments[arguments.positionalCount() + index]))
      return false;
  // An allocation may have run a finaliser.
  if (codeOfFunction(function) != code || !bindDefaults()) return false;
  if (extraPositional) slots.push_back(extraPositional);
  if (extraKeywords) slots.push_back(extraKeywords);
  return true;
}

bool BoundArguments::bindKeyword(PyCodeObject *code, PyObject *name, PyObject *value) {
  if (!PyUnicode_CheckExact(name)) return false;
  const bool isInterned = PyUnicode_CHECK_INTERNED(name);
  for (int index = code->co_posonlyargcount; index < std::ssize(slots); ++index)
    if (PyObject *parameter = slotName(code, index);
        parameter == name || (!isInterned && PyUnicode_Compare(parameter, name) == 0))
      return std::exchange(slots[index], value) == nullptr;
  return extraKeywords && check(PyDict_SetItem(extraKeywords, name, value)) == 0;
}

PyObject *defaultOf(PyObject *function, int parameter) {
  PyCodeObject *code = codeOfFunction(function);
  if (parameter >= code->co_argcount) {
    PyObject *defaults = PyFunction_GET_KW_DEFAULTS(function);
    return defaults ? dictItem(defaults, slotName(code, parameter)) : nullptr;
  }
  PyObject *defaults = PyFunction_GET_DEFAULTS(function);
  const Py_ssize_t position = defaults ? Py_SIZE(defaults) - code->co_argcount + parameter : -1;
  return position < 0 ? nullptr : itemsOf(defaults)[position];
}

bool BoundArguments::bindDefaults() {
  for (int index = 0; index < std::ssize(slots); ++index) {
    if (slots[index]) continue;
    slots[index] = defaultOf(function, index);
    if (!slots[index]) return false;
    defaults.add(share(slots[index]));
  }
  return true;
}

} // namespace sot
