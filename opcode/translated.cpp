#include "opcode/translated.h"

#include "opcode/export/handover.h"
#include "opcode/global/global_mode.h"
#include "opcode/native_thread.h"
#include "opcode/report/reporter.h"
#include "opcode/simulate/simulator.h"
#include "opcode/skip.h"

#include <structmember.h>

namespace sot {

namespace {

struct Translated {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject *target;
  /// Null, or a function that checks the arguments and lists their changing axes.
  PyObject *checkInputs;
  Translation *translation;
  /// The entry of the latest function that was called without a frame.
  Entry *entry;
  const char *latestFallback;
};

PyTypeObject *translatedType = nullptr;

Translated &unwrap(PyObject *object) { return *reinterpret_cast<Translated *>(object); }

/// Turns gradients off in every framework, for `training=False`.
class WithoutGradients {
public:
  WithoutGradients() {
    for (const Framework *framework : frameworks())
      if (framework->getGradMode && callObject(framework->getGradMode) == Py_True) {
        callObject(framework->setGradMode, {Py_False});
        switched.push_back(framework);
      }
  }
  WithoutGradients(const WithoutGradients &) = delete;
  WithoutGradients &operator=(const WithoutGradients &) = delete;
  ~WithoutGradients() {
    SavedError saved;
    for (const Framework *framework : switched)
      Object::steal(tryCall(framework->setGradMode, {Py_True}));
  }

private:
  llvm::SmallVector<const Framework *, 2> switched;
};

/// Registers the frameworks that have been imported since the last look.
void noticeFrameworks() {
  static Py_ssize_t knownModules = 0;
  const Py_ssize_t modules = PyDict_GET_SIZE(PyImport_GetModuleDict());
  if (modules == knownModules) return;
  if (callObject(SOT_IMPORT("sot._frameworks", "register_imported")) == Py_True)
    knownModules = modules;
}

/// Whether a frame of the function would begin with exactly these arguments as its first locals.
bool bindsDirectly(PyObject *function, Arguments arguments) {
  if (!PyFunction_Check(function) || arguments.names) return false;
  auto *code = reinterpret_cast<PyCodeObject *>(PyFunction_GET_CODE(function));
  return !(code->co_flags & (CO_VARARGS | CO_VARKEYWORDS)) && !makesGenerator(code) &&
         code->co_kwonlyargcount == 0 && code->co_argcount == std::ssize(arguments.values);
}

PyObject *runUntranslated(Translated &self, Arguments arguments, Category category,
                          const char *detail) {
  Translation &translation = *self.translation;
  ++translation.counts.fallbacks;
  if (std::exchange(self.latestFallback, detail) != detail) {
    Event event{Event::Fallback, {category, detail}};
    if (PyCodeObject *code = subjectOf(self.target))
      event.stack.push_back({share(code), code->co_firstlineno});
    translation.note(event, detail);
  }
  if (Reporter *reporting = reporter()) reporting->runsUntranslated(self.target);
  return tryCall(self.target, arguments);
}

DeclaredAxes checkInputs(const Translated &self, Arguments arguments) {
  DeclaredAxes declared;
  for (const Object pairs = callObject(self.checkInputs, arguments);
       PyObject * pair : itemsOf(pairs))
    declared[itemsOf(pair)[0]] = PyLong_AsUnsignedLongLongMask(itemsOf(pair)[1]);
  return declared;
}

PyObject *run(Translated &self, Arguments arguments, StackRoom room) {
  Translation &translation = *self.translation;
  DeclaredAxes declared;
  if (self.checkInputs) declared = checkInputs(self, arguments);
  // Once the interpreter shuts down, modules are cleared and none can be imported.
  if (settings.disabled || !Py_IsInitialized()) return tryCall(self.target, arguments);
  if (room != StackRoom::Ample)
    return runUntranslated(self, arguments, Category::Limit, stackLimit);
  if (isTraced())
    return runUntranslated(self, arguments, Category::Traced, "a debugger or profiler is active");
  if (translation.gainsNothing())
    return runUntranslated(self, arguments, Category::NoGain, "too little tensor work");

  // A segment that runs to the function's return needs neither the hook nor a frame.
  Replay outcome;
  const bool direct = bindsDirectly(self.target, arguments);
  if (direct) {
    PyObject *code = PyFunction_GET_CODE(self.target);
    if (!self.entry || self.entry->code != code)
      self.entry = &translation.cache.entry(reinterpret_cast<PyCodeObject *>(code), 0);
    replay(*self.entry, {self.target, arguments.values}, translation.options.native, outcome);
    if (outcome.segment && outcome.departure.kind == Exit::Return) {
      translation.accountReplay(*outcome.segment, 0);
      ++translation.counts.cacheHits;
      return outcome.departure.value.release();
    }
  }
  Simulator simulator(translation);
  simulator.declared = std::move(declared);
  return simulator.start(self.target, arguments, direct ? &outcome : nullptr);
}

PyObject *runWithBackend(Translated &self, Arguments arguments, StackRoom room) {
  PyObject *result = run(self, arguments, room);
  PyObject *backend = self.translation->backend;
  return backend ? raiseIfBackendFailed(backend, result) : result;
}

void beginCall(Translation &translation) {
  // Loading a framework's tables is most of what a first translation takes.
  const Interlude loading(translation.counts.calls == 0 ? reporter() : nullptr,
                          {Part::Translation});
  if (Py_IsInitialized()) noticeFrameworks();
  ++translation.counts.calls;
}

PyObject *call(Translated &self, Arguments arguments, StackRoom room) {
  beginCall(*self.translation);
  if (self.translation->options.training) return runWithBackend(self, arguments, room);
  WithoutGradients scope;
  return runWithBackend(self, arguments, room);
}

PyObject *vectorcall(PyObject *object, PyObject *const *values, size_t flags, PyObject *names) {
  Translated &self = unwrap(object);
  if (!self.target)
    return PyErr_Format(PyExc_ReferenceError, "the translated function has been collected");
  const size_t keywords = names ? PyTuple_GET_SIZE(names) : 0;
  const Arguments arguments{{values, PyVectorcall_NARGS(flags) + keywords},
                            keywords ? names : nullptr};
  try {
    const StackRoom room = NativeThread::enter().stackRoom();
    if (room == StackRoom::None)
      return PyErr_Format(PyExc_RecursionError,
                          "maximum recursion depth exceeded: the C stack is full");
    Unwatched unwatched;
    Unobserved unobserved;
    if (settings.reporting && Py_IsInitialized()) [[unlikely]]
      return reportStep(*self.translation, self.target,
                        [&] { return call(self, arguments, room); });
    return call(self, arguments, room);
  } catch (const PythonError &) {
    return nullptr;
  } catch (const std::bad_alloc &) {
    return PyErr_NoMemory();
  } catch (const std::exception &fault) {
    return PyErr_Format(PyExc_SystemError, "sot: internal fault in a half-done call: %s",
                        fault.what());
  }
}

PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *) {
  PyObject *target = nullptr, *checker = nullptr;
  int training = 0, native = 0, strict = 0;
  if (!PyArg_ParseTuple(arguments, "OOppp", &target, &checker, &training, &native, &strict))
    return nullptr;
  PyObject *object = type->tp_alloc(type, 0);
  if (!object) return nullptr;
  // Before 3.12 a subclass written in Python does not inherit vectorcall by itself.
  if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  Translated &self = unwrap(object);
  self.vectorcall = vectorcall;
  self.target = Py_NewRef(target);
  self.checkInputs = checker == Py_None ? nullptr : Py_NewRef(checker);
  self.translation = new (std::nothrow) Translation;
  if (!self.translation) {
    Py_DECREF(object);
    return PyErr_NoMemory();
  }
  self.translation->options = {training != 0, native != 0, strict != 0};
  return object;
}

int traverse(PyObject *object, visitproc visit, void *arg) {
  Translated &self = unwrap(object);
  Py_VISIT(Py_TYPE(object));
  Py_VISIT(self.target);
  Py_VISIT(self.checkInputs);
  if (self.translation) Py_VISIT(self.translation->backend.get());
  return self.translation ? self.translation->cache.traverse(visit, arg) : 0;
}

int clear(PyObject *object) {
  Translated &self = unwrap(object);
  Py_CLEAR(self.target);
  Py_CLEAR(self.checkInputs);
  self.entry = nullptr;
  delete std::exchange(self.translation, nullptr);
  return 0;
}

void destroy(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  PyObject_GC_UnTrack(object);
  clear(object);
  type->tp_free(object);
  Py_DECREF(type);
}

template <typename Function> PyType_Slot slot(int number, Function function) {
  return {number, reinterpret_cast<void *>(function)};
}

} // namespace

Object makeTranslatedType() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Translated, vectorcall), READONLY, nullptr},
      {"__wrapped__", T_OBJECT, offsetof(Translated, target), READONLY, nullptr},
      {}};
  static PyType_Slot slots[] = {slot(Py_tp_new, create),
                                slot(Py_tp_call, PyVectorcall_Call),
                                slot(Py_tp_traverse, traverse),
                                slot(Py_tp_clear, clear),
                                slot(Py_tp_dealloc, destroy),
                                slot(Py_tp_members, members),
                                {}};
  static PyType_Spec spec{"sot._core.Translated", sizeof(Translated), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                              Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                          slots};
  Object type = own(PyType_FromSpec(&spec));
  translatedType = asType(type);
  return type;
}

Translation *translationOf(PyObject *object) {
  return PyObject_TypeCheck(object, translatedType) ? unwrap(object).translation : nullptr;
}

PyObject *runFrame(PyObject *translated, Frame frame) noexcept {
  Translation &translation = *unwrap(translated).translation;
  bool entered = false;
  auto enter = [&] {
    beginCall(translation);
    entered = true;
    return Simulator(translation).run(frame);
  };
  try {
    return settings.reporting ? reportStep(translation, unwrap(translated).target, enter) : enter();
  } catch (const PythonError &) {
    return entered ? nullptr : frame.evaluate(true);
  } catch (const std::bad_alloc &) {
    return entered ? PyErr_NoMemory() : frame.evaluate(false);
  }
}

PyObject *inlinableTarget(PyObject *object) {
  const Translation *translation = translationOf(object);
  return translation && translation->options.training && !translation->options.strict &&
                 !translation->backend && !unwrap(object).checkInputs
             ? unwrap(object).target
             : nullptr;
}

} // namespace sot
