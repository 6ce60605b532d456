// `import` of a module that is loaded already is a read of `sys.modules`.
#include "opcode/simulate/simulator.h"

namespace sot {

/// Null if the import system has to be asked.
Object Simulator::importedModule(Frame frame, PyObject *name, PyObject *names, PyObject *level) {
  Heap &known = heap();
  for (PyObject *scope : {frame.builtins(), frame.globals()}) known.guardScope(scope);
  known.guardDictIdentity(PyImport_GetModuleDict());
  const Object importer = known.item(frame.builtins(), SOT_NAME("__import__"));
  if (!importer || !PyCFunction_Check(importer.get()) || !known.isConstant(level) ||
      !known.guardDeep(names, Look::Text))
    return {};

  std::string path = text(name);
  if (long ups = PyLong_AsLong(level); ups > 0) {
    const Object package = known.item(frame.globals(), SOT_NAME("__package__"));
    if (!package || !PyUnicode_CheckExact(package.get()) || !known.isConstant(package)) return {};
    std::string base = text(package);
    for (; ups > 1; --ups) {
      if (base.rfind('.') == std::string::npos) return {};
      base.resize(base.rfind('.'));
    }
    path = path.empty() ? base : base + "." + path;
  }
  auto loaded = [&](llvm::StringRef full) {
    Object module =
        known.item(PyImport_GetModuleDict(), own(PyUnicode_InternFromString(full.str().c_str())));
    return module && PyModule_Check(module.get()) ? module : Object();
  };
  Object module = loaded(path);
  if (!module) return {};
  if (names == Py_None) return loaded(llvm::StringRef(path).split('.').first);
  const bool complete = llvm::all_of(
      itemsOf(names), [&](PyObject *wanted) -> bool { return known.ownAttribute(module, wanted); });
  return complete ? module : Object();
}

Flow Simulator::executeImport(Frame frame, const Instruction &instruction) {
  PyObject *name = instruction.object;
  if (instruction.op == Op::ImportFrom) {
    Object value = findAttribute(frame.peek(1), name);
    return value ? replace(frame, 0, std::move(value)) : control.deoptimize();
  }
  if (!PyDict_CheckExact(frame.builtins()) || !dictItem(frame.builtins(), SOT_NAME("__import__")))
    return control.deoptimize();
  Object module =
      recording() ? importedModule(frame, name, frame.peek(1), frame.peek(2)) : Object();
  if (!module) {
    control.breakHere({Category::UnknownCall, "importing " + text(name)});
    module = callObject(dictItem(frame.builtins(), SOT_NAME("__import__")),
                        {{name, frame.globals(), frame.locals() ? frame.locals() : Py_None,
                          frame.peek(1), frame.peek(2)}});
  }
  return replace(frame, 2, std::move(module));
}

} // namespace sot
