// Locals, cells, globals, and the names of module-level code.
#include "opcode/simulate/simulator.h"

namespace sot {

Object Simulator::cellContents(PyObject *cell) {
  return recording() ? heap().cell(cell) : share(PyCell_GET(cell));
}

Object Simulator::closureOf(PyObject *function) {
  if (!recording()) return share(PyFunction_GET_CLOSURE(function));
  return heap().field(&PyFunction_Type, SOT_NAME("__closure__"), function);
}

Object Simulator::findName(Objects scopes, PyObject *name) {
  for (PyObject *scope : scopes) {
    if (recording()) heap().guardScope(scope);
    if (Object value = recording() ? heap().item(scope, name) : share(dictItem(scope, name)))
      return value;
  }
  return {};
}

std::pair<Object, Object> Simulator::implicitSuper() {
  if (stack.top->code.classCell < 0 || stack.top->frame.code()->co_argcount == 0) return {};
  PyObject *self = control.readVariable(*stack.top, 0);
  if (!self) return {};
  return {cellContents(control.readVariable(*stack.top, stack.top->code.classCell)),
          stack.top->code.firstIsCell && PyCell_Check(self) ? cellContents(self) : share(self)};
}

Flow Simulator::executeVariable(Activation &activation) {
  const Instruction &instruction = activation.instruction();
  Frame frame = activation.frame;
  const int slot = instruction.arg;
  auto setLocal = [&](int index, Object value) {
    control.writeVariable(activation, index, std::move(value));
    return Flow::Next;
  };
  auto setCell = [&](PyObject *value) {
    PyObject *cell = control.readVariable(activation, slot);
    if (recording())
      heap().setCell(cell, value);
    else
      check(PyCell_Set(cell, value));
    return Flow::Next;
  };
  // Where a variable is unbound, CPython raises its own error.
  auto load = [&](Object value) {
    if (!value) return control.deoptimize();
    return instruction.flag ? replaceByCallable(frame, 0, std::move(value))
                            : replace(frame, 0, std::move(value));
  };

  switch (instruction.op) {
  case Op::LoadLocal: return load(share(control.readVariable(activation, slot)));
  case Op::StoreLocal: return setLocal(slot, frame.pop());
  case Op::DeleteLocal:
    return control.readVariable(activation, slot) ? setLocal(slot, {}) : control.deoptimize();
  case Op::TakeLocal:
    frame.push(share(control.readVariable(activation, slot)));
    return setLocal(slot, {});
  case Op::MakeCell: return setLocal(slot, own(PyCell_New(control.readVariable(activation, slot))));
  case Op::CopyFreeVars: {
    const Object closure = closureOf(frame.function());
    const int firstFree = activation.code.localCount - activation.code.freeCount;
    for (auto [index, cell] : llvm::enumerate(itemsOf(closure)))
      setLocal(firstFree + static_cast<int>(index), share(cell));
    return Flow::Next;
  }
  case Op::LoadCell: return load(cellContents(control.readVariable(activation, slot)));
  case Op::StoreCell: return setCell(frame.pop());
  case Op::DeleteCell:
    return cellContents(control.readVariable(activation, slot)) ? setCell(nullptr)
                                                                : control.deoptimize();
  default: break;
  }

  if (!PyDict_CheckExact(frame.globals()) || !PyDict_CheckExact(frame.builtins()))
    return control.fallBack({Category::UnsupportedCode, "the globals are not a plain dict"});
  const bool isName = instruction.op >= Op::LoadName && instruction.op <= Op::DeleteName;
  PyObject *scope = isName ? frame.locals() : frame.globals();
  if (!scope || !PyDict_CheckExact(scope))
    return control.fallBack({Category::UnsupportedCode, "the namespace is not a plain dict"});
  if (instruction.op == Op::LoadGlobal || instruction.op == Op::LoadName) {
    const std::array scopes{scope, frame.globals(), frame.builtins()};
    Object value =
        findName(Objects(scopes).drop_front(scope == frame.globals()), instruction.object);
    return value && isLazyImport(value) ? control.deoptimize() : load(std::move(value));
  }
  if (instruction.op == Op::LoadBuildClass) {
    control.breakHere({Category::UnsupportedCode, "a class is defined"});
    return load(share(dictItem(frame.builtins(), SOT_NAME("__build_class__"))));
  }
  if (recording()) heap().guardScope(scope);
  if (instruction.op == Op::DeleteGlobal || instruction.op == Op::DeleteName) {
    control.breakHere({Category::UnsupportedCode, "a global is deleted"});
    if (!dictItem(scope, instruction.object)) return control.deoptimize();
    storeDictItem(scope, instruction.object, nullptr);
  } else if (recording()) {
    heap().setItem(scope, instruction.object, frame.pop());
  } else {
    storeDictItem(scope, instruction.object, frame.pop());
  }
  return Flow::Next;
}

Object Simulator::callExec(PyObject *exec, Arguments arguments) {
  struct FirstFrame final : FrameListener {
    explicit FirstFrame(Host &host) : host(host) {}
    PyObject *onFrame(Frame frame, bool throwing) noexcept override {
      const Unobserved unobserved;
      // Compiling may call functions first, such as those that show a warning.
      if (frame.locals() && std::exchange(isAwaited, false)) return host.runExecuted(frame);
      return frame.evaluate(throwing);
    }
    Host &host;
    bool isAwaited = true;
  } listener(host);
  if (recording()) control.breakHere({Category::UnknownCall, "calling " + describeObject(exec)});
  const ListenScope scope(&listener);
  return callObject(exec, arguments);
}

bool Simulator::isExec(PyObject *callable) {
  if (!PyCFunction_CheckExact(callable)) return false;
  static PyObject *const builtins = PyImport_AddModule("builtins");
  return PyCFunction_GET_SELF(callable) == builtins &&
         llvm::StringRef(reinterpret_cast<PyCFunctionObject *>(callable)->m_ml->ml_name) == "exec";
}

} // namespace sot
