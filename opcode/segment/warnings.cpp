#include "opcode/segment/warnings.h"

#include "opcode/cpython/objects.h"
#include "opcode/cpython/watch.h"

namespace sot {

namespace {

/// The first thing that a warning does with its frame is to look this up among the globals.
PyObject *registryName() { return SOT_NAME("__warningregistry__"); }

/// A key with the hash of that name, so that the look-up compares the two.
struct Trap {
  PyObject base;
  /// The globals that it lies in and those that they stand for, or nulls if it is to raise. If only
  /// the latter are null, they are those of the frame beneath.
  PyObject *globals, *realGlobals;
  bool sprung;
};

PyObject *stoppedWarning() {
  static PyObject *const type = [] {
    const SavedError saved;
    return PyErr_NewException("sot._core.StoppedWarning", PyExc_BaseException, nullptr);
  }();
  return type;
}

PyObject *globalsBeneath(PyObject *shadowGlobals) {
  PyObject *above = nullptr, *found = nullptr;
  forEachRunningFrame([&](Frame frame) {
    if (std::exchange(above, frame.globals()) == shadowGlobals) found = frame.globals();
    return !found;
  });
  return found;
}

PyObject *spring(PyObject *self, PyObject *, int) {
  auto &trap = *reinterpret_cast<Trap *>(self);
  if (!trap.globals) return PyErr_Format(stoppedWarning(), "a warning is left to Python");
  PyObject *real = trap.realGlobals ? trap.realGlobals : globalsBeneath(trap.globals);
  if (!real || std::exchange(trap.sprung, true)) Py_RETURN_FALSE;
  return catchForPython([&] {
    // Storing the registry compares its key with the trap again.
    PyObject *registry =
        own(Py_XNewRef(PyDict_SetDefault(real, registryName(), own(PyDict_New()))));
    storeDictItem(trap.globals, registryName(), registry);
    PyObject *name = dictItem(real, SOT_NAME("__name__"));
    if (name || dictItem(trap.globals, SOT_NAME("__name__")))
      storeDictItem(trap.globals, SOT_NAME("__name__"), name);
    trap.sprung = trap.realGlobals != nullptr;
    return Py_NewRef(Py_False);
  });
}

Py_hash_t hashOfRegistry(PyObject *) { return PyObject_Hash(registryName()); }

Object makeTrap() {
  static PyType_Slot slots[] = {{Py_tp_hash, reinterpret_cast<void *>(hashOfRegistry)},
                                {Py_tp_richcompare, reinterpret_cast<void *>(spring)},
                                {}};
  static PyType_Spec spec{"sot._core.WarningTrap", sizeof(Trap), 0,
                          Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  static PyObject *const type = own(PyType_FromSpec(&spec)).release();
  return own(PyType_GenericAlloc(asType(type), 0));
}

/// C code that imports wants the builtins of the current frame.
Object globalsWith(PyObject *trap, PyObject *builtins, PyObject *name) {
  Object globals = own(PyDict_New());
  if (trap) storeDictItem(globals, trap, Py_None);
  storeDictItem(globals, SOT_NAME("__builtins__"), builtins);
  if (name) storeDictItem(globals, SOT_NAME("__name__"), name);
  return globals;
}

Object watchingShadow(PyObject *trap, Frame running, PyObject *realGlobals) {
  const Object globals =
      globalsWith(trap, running.builtins(), dictItem(running.globals(), SOT_NAME("__name__")));
  auto &fields = *reinterpret_cast<Trap *>(trap);
  fields.globals = globals;
  fields.realGlobals = realGlobals;
  return makeShadowFrame(running.code(), globals);
}

PyObject *stoppingGlobals() {
  static PyObject *const globals =
      globalsWith(makeTrap(), SOT_IMPORT("builtins", "__dict__"), SOT_NAME("sot._core")).release();
  return globals;
}

/// Whether NumPy's Python code is running, for a step of this thread that must not warn.
bool numpyMustNotWarn() {
  PyObject *innermost = nullptr;
  bool isStopped = false;
  forEachRunningFrame([&](Frame frame) {
    if (!innermost) innermost = frame.globals();
    isStopped = frame.globals() == stoppingGlobals();
    return !isStopped;
  });
  PyObject *name = isStopped ? dictItem(innermost, SOT_NAME("__name__")) : nullptr;
  return name && PyUnicode_Check(name) && text(name).starts_with("numpy.");
}

PyObject *stopCategory(PyObject *, PyObject *category) {
  return catchForPython([&] {
    // The collector may come upon an open file at any time.
    if (category == PyExc_ResourceWarning || !numpyMustNotWarn()) return Py_NewRef(Py_False);
    return PyErr_Format(stoppedWarning(), "a warning is left to Python");
  });
}

/// Other threads see an ordinary filter, which they may even pickle, for a category that no warning
/// has. The work is done by the test for a subclass.
PyObject *stoppingFilter() {
  static PyObject *const filter = [] {
    static PyMethodDef test{"__subclasscheck__", stopCategory, METH_O, nullptr};
    const Object metaclass =
        own(PyObject_CallFunction(asObject(&PyType_Type), "s(O){sO}", "_Stopping", &PyType_Type,
                                  test.ml_name, own(PyCFunction_New(&test, nullptr)).get()));
    const Object category = own(PyObject_CallFunction(metaclass, "s(O){ss}", "_NoWarning",
                                                      PyExc_Warning, "__module__", "sot._core"));
    storeDictItem(SOT_IMPORT("sot._core", "__dict__"), SOT_NAME("_NoWarning"), category);
    return own(Py_BuildValue("sOOOi", "ignore", Py_None, category.get(), Py_None, 0)).release();
  }();
  return filter;
}

bool mayRunPython(PyObject *callable) {
  return !PyCFunction_Check(callable) && typeOf(callable) != SOT_IMPORT("numpy", "ufunc");
}

} // namespace

void ErrorScope::prepareFor(const Step &step) {
  if (step.kind == Step::Tensor) applySettings(*step.framework, step.errorSettings);
  if (step.issuesWarnings()) return reset(raisingToken);
  if (step.kind != Step::Tensor || !step.framework->errorVariable) return;
  if (!filters && mayRunPython(step.callable)) addFilter();
  if (raisingToken) return;
  if (ErrorState state = errorState(*step.framework); state.traps) {
    variable = step.framework->errorVariable;
    raisingToken = own(PyContextVar_Set(variable, state.raising));
  }
}

void ErrorScope::changeSettings(const Framework &framework, PyObject *wanted) {
  stop();
  if (!wanted) return;
  variable = framework.errorVariable;
  settingsToken = own(PyContextVar_Set(variable, amendedErrorState(framework, wanted)));
  settings = wanted;
}

// The filter changes no verdict that a registry holds, so the filters keep their version.
void ErrorScope::addFilter() {
  PyObject *filter = stoppingFilter();
  Object list = warningFilters();
  if (!list || !PyList_Check(list.get())) return;
  check(PyList_Insert(list, 0, filter));
  filters = std::move(list);
}

void ErrorScope::removeFilter() {
  const Object list = std::exchange(filters, {});
  const Py_ssize_t position = llvm::find(itemsOf(list), stoppingFilter()) - itemsOf(list).begin();
  const SavedError saved;
  PyList_SetSlice(list, position, position + 1, nullptr);
}

void ErrorScope::stop() {
  if (filters) removeFilter();
  reset(raisingToken);
  reset(settingsToken);
  settings = nullptr;
}

void ErrorScope::reset(Object &token) const {
  if (!token) return;
  SavedError saved;
  PyContextVar_Reset(variable, std::exchange(token, {}));
}

Object frameThatIssuesWarnings(Frame running, bool globalsVary) {
  if (globalsVary) return watchingShadow(makeTrap(), running, nullptr);
  PyObject *real = running.globals();
  if (isImported(real)) return makeShadowFrame(running.code(), real);
  const Object globals =
      globalsWith(nullptr, running.builtins(), dictItem(real, SOT_NAME("__name__")));
  storeDictItem(globals, registryName(),
                own(Py_XNewRef(PyDict_SetDefault(real, registryName(), own(PyDict_New())))));
  return makeShadowFrame(running.code(), globals);
}

PyObject *frameThatStopsWarnings() {
  static PyObject *const frame = [] {
    const Object code = own(asObject(PyCode_NewEmpty("<sot>", "<replay>", 1)));
    return makeShadowFrame(reinterpret_cast<PyCodeObject *>(code.get()), stoppingGlobals())
        .release();
  }();
  return frame;
}

bool isStoppedWarning() { return PyErr_ExceptionMatches(stoppedWarning()); }

WarningWatch::WarningWatch(Frame running, const Instruction &instruction)
    : trap(makeTrap()), shadow(watchingShadow(trap, running, running.globals())),
      scope(shadow, &instruction, ShadowScope::InsteadOfCurrent) {}

bool WarningWatch::hasWarned() const { return reinterpret_cast<Trap *>(trap.get())->sprung; }

} // namespace sot
