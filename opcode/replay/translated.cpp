#include "opcode/replay/translated.h"

#include "opcode/cpython/back_edges.h"
#include "opcode/cpython/binding.h"
#include "opcode/cpython/fault.h"
#include "opcode/cpython/native_thread.h"
#include "opcode/cpython/skip.h"
#include "opcode/cpython/watch.h"
#include "opcode/replay/driver.h"
#include "opcode/replay/observer.h"
#include "opcode/simulate/rules/rules.h"
#include "opcode/tensors/tracers.h"

#include <structmember.h>

namespace sot {

namespace {

struct Cache {
  PyObject base;
  Translation *translation;
  /// The entry of the latest function that was called without a frame.
  Entry *entry;
  const char *latestFallback;
  /// The stack address of the latest call that was only forwarded. It has ample room.
  const void *forwardedAt;
  PyObject *weakReferences;
};

struct Translated {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject *target;
  Cache *cache;
  /// Null, or a function that checks the arguments and lists their changing axes.
  PyObject *checkInputs;
  /// For a method of a translated object: the original's class, and the method's name in it.
  PyObject *inheritedFrom, *name;
  /// Whether `strict` lets it run in Python when it is given no tensor.
  bool isLenient;

  Translation &translation() const { return *cache->translation; }
  /// What the reports name it by.
  PyObject *subject() const { return translation().forward ? translation().forward.get() : target; }
};

constexpr const char *tooLittleWork = "too little tensor work";

PyTypeObject *cacheType = nullptr, *translatedType = nullptr;

/// Lasts for a call. An object's options hold for calls that come from outside its family.
class FamilyScope : NonCopyable {
public:
  explicit FamilyScope(const Translation &translation)
      : previous(std::exchange(innermost, translation.options.family)), isInFamily(innermost != 0) {
    scopesInFamilies += isInFamily;
  }
  ~FamilyScope() {
    innermost = previous;
    scopesInFamilies -= isInFamily;
  }

  /// In a shared library, reading a thread's variable takes a call, which this mostly spares.
  static int64_t running() { return scopesInFamilies == 0 ? 0 : innermost; }

private:
  static inline thread_local int64_t innermost = 0;
  static inline int64_t scopesInFamilies = 0; ///< Of all threads. The GIL protects it.
  int64_t previous;
  bool isInFamily;
};

bool isCalledFromInside(const Translation &translation) {
  return translation.options.family != 0 && translation.options.family == FamilyScope::running();
}

Translated &unwrap(PyObject *object) { return *reinterpret_cast<Translated *>(object); }
Cache &asCache(PyObject *object) { return *reinterpret_cast<Cache *>(object); }

/// Turns gradients off in every framework, for `training=False`.
class WithoutGradients : NonCopyable {
public:
  WithoutGradients() {
    for (const Framework *framework : frameworks())
      if (framework->getGradMode && callObject(framework->getGradMode) == Py_True) {
        callObject(framework->setGradMode, {Py_False});
        switched.push_back(framework);
      }
  }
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
  if (!Py_IsInitialized()) return;
  const Py_ssize_t modules = PyDict_GET_SIZE(PyImport_GetModuleDict());
  if (modules == knownModules) return;
  if (callObject(SOT_IMPORT("sot._frameworks", "register_imported")) == Py_True)
    knownModules = modules;
}

PyObject *callTarget(const Translated &self, Arguments arguments) {
  const FamilyScope family(self.translation());
  return tryCall(self.target, arguments);
}

PyObject *runUntranslated(Translated &self, Arguments arguments, Category category,
                          const char *detail) {
  Translation &translation = self.translation();
  ++translation.counts.fallbacks;
  if (std::exchange(self.cache->latestFallback, detail) != detail) {
    Event event{Event::Fallback, {category, detail}};
    event.enter(subjectOf(self.subject()));
    translation.note(event, detail);
  }
  if (Profiler *timing = profiler()) timing->runsUntranslated(self.subject());
  return callTarget(self, arguments);
}

DeclaredAxes checkInputs(const Translated &self, Arguments arguments) {
  DeclaredAxes declared;
  for (const Object pairs = callObject(self.checkInputs, arguments);
       PyObject * pair : itemsOf(pairs))
    declared[itemsOf(pair)[0]] = PyLong_AsUnsignedLongLongMask(itemsOf(pair)[1]);
  return declared;
}

/// `start` has no function if the arguments could not be bound. This is not inlined, since a deep
/// recursion runs untranslated, and should not pay for its stack frame.
[[gnu::noinline]] PyObject *runTranslated(Translated &self, Arguments arguments,
                                          const EntryState &start, DeclaredAxes &declared) {
  Translation &translation = self.translation();
  // A segment that runs to the function's return needs neither the hook nor a frame.
  Replay outcome;
  const bool direct = start.function != nullptr;
  if (direct) {
    PyObject *code = PyFunction_GET_CODE(start.function);
    Entry *&entry = self.cache->entry;
    if (!entry || entry->code != code)
      entry = &translation.cache.entry(reinterpret_cast<PyCodeObject *>(code), 0);
    outcome.mayRace =
        translation.putsSpeedFirst() && !settings.reporting && !settings.verifiesRegions;
    replay(*entry, start, translation.options.native, outcome);
    if (outcome.segment && outcome.deopt.kind == Exit::Return) {
      translation.account.addRun(outcome.gain);
      ++translation.counts.cacheHits;
      PyObject *result =
          outcome.lap.isOurs ? outcome.deopt.value.release() : callTarget(self, arguments);
      if (outcome.lap.timedFor && result) outcome.lap.finish();
      return result;
    }
  }
  // Asking costs time, and the guards of every segment with tensor work fail under a tracer.
  if (!outcome.segment && isFrameworkTracing()) return callTarget(self, arguments);
  const FamilyScope family(translation);
  return Driver(translation, std::move(declared))
      .start(self.target, arguments, direct ? &outcome : nullptr);
}

[[gnu::noinline]] PyObject *bindAndRun(Translated &self, Arguments arguments,
                                       DeclaredAxes &declared) {
  BoundArguments bound;
  if (!bound.bind(self.target, arguments)) return runTranslated(self, arguments, {}, declared);
  return runTranslated(self, arguments, {bound.function, bound.slots}, declared);
}

PyObject *run(Translated &self, Arguments arguments, StackRoom room) {
  Translation &translation = self.translation();
  DeclaredAxes declared;
  if (self.checkInputs && !isCalledFromInside(translation)) declared = checkInputs(self, arguments);
  // Once the interpreter shuts down, modules are cleared and none can be imported.
  if (settings.disabled || !Py_IsInitialized()) return callTarget(self, arguments);
  if (self.isLenient && llvm::none_of(arguments.values, isTensor))
    return tryCall(self.target, arguments);
  if (room != StackRoom::Ample)
    return runUntranslated(self, arguments, Category::Limit, stackLimit);
  if (isTraced())
    return runUntranslated(self, arguments, Category::Traced, "a debugger or profiler is active");
  if (translation.gainsNothing() &&
      !(translation.retrial.wantsLook() && translation.reconsider(self.target, arguments.values)))
    return runUntranslated(self, arguments, Category::NoGain, tooLittleWork);
  if (!bindsDirectly(self.target, arguments)) return bindAndRun(self, arguments, declared);
  return runTranslated(self, arguments, {self.target, arguments.values}, declared);
}

void beginCall(Translation &translation) {
  // Loading a framework's tables is most of what a first translation takes.
  if (Profiler *timing = profiler(); timing && translation.counts.calls == 0)
    timing->during(Part::Translation, noticeFrameworks);
  else
    noticeFrameworks();
  ++translation.counts.calls;
}

bool keepsGradients(const Translation &translation) {
  return translation.options.training || isCalledFromInside(translation);
}

PyObject *call(Translated &self, Arguments arguments, StackRoom room) {
  beginCall(self.translation());
  std::optional<WithoutGradients> scope;
  if (!keepsGradients(self.translation())) scope.emplace();
  Object result = Object::steal(run(self, arguments, room));
  // A backend's failure is raised only after the call, so that the user's function is neither left
  // halfway nor able to catch it.
  if (PyObject *backend = self.translation().backend; backend && result)
    own(PyObject_CallMethodNoArgs(backend, SOT_NAME("raise_failure")));
  return result.release();
}

/// Lets the translator that has taken the hook see the target's frames, and no others.
PyObject *callForTracer(const Translated &self, Arguments arguments) {
  std::optional<WithoutGradients> scope;
  {
    const Hidden hidden;
    if (self.checkInputs && !isCalledFromInside(self.translation())) checkInputs(self, arguments);
    if (!keepsGradients(self.translation())) {
      noticeFrameworks();
      scope.emplace();
    }
  }
  return callTarget(self, arguments);
}

[[gnu::noinline]] PyObject *callInFull(Translated &self, PyObject *const *values, size_t flags,
                                       PyObject *names) {
  if (!self.target || !self.cache->translation)
    return PyErr_Format(PyExc_ReferenceError, "the translated function has been collected");
  const Arguments arguments = vectorcallArguments(values, PyVectorcall_NARGS(flags), names);
  return catchForPython([&] {
    const StackRoom room = NativeThread::enter().stackRoom();
    if (room == StackRoom::None)
      return PyErr_Format(PyExc_RecursionError,
                          "maximum recursion depth exceeded: the C stack is full");
    Unwatched unwatched;
    Unobserved unobserved;
    if (isHookTaken() && Py_IsInitialized()) [[unlikely]]
      return callForTracer(self, arguments);
    if (settings.reporting && Py_IsInitialized()) [[unlikely]]
      return Profiler::profileCall(self.translation(), self.subject(),
                                   [&] { return call(self, arguments, room); });
    return call(self, arguments, room);
  });
}

/// Whether the function has been given up, and this call needs nothing but to be counted.
bool onlyForwards(const Translated &self) {
  if (!self.target || self.cache->latestFallback != tooLittleWork) return false;
  const Translation *translation = self.cache->translation;
  return translation && translation->gainsNothing() && translation->options.training &&
         !self.checkInputs && !self.isLenient && !settings.reporting && !settings.disabled &&
         !Watcher::current && !currentListener();
}

/// For the calls of a function that was given up which have more to do than to be counted.
[[gnu::noinline]] PyObject *forwardInFull(Translated &self, PyObject *const *values, size_t flags,
                                          PyObject *names, bool looks) {
  return catchForPython([&] {
    Translation &translation = self.translation();
    if (looks &&
        translation.reconsider(
            self.target, vectorcallArguments(values, PyVectorcall_NARGS(flags), names).values))
      return callInFull(self, values, flags, names);
    ++translation.counts.calls;
    ++translation.counts.fallbacks;
    const FamilyScope family(translation);
    return PyObject_Vectorcall(self.target, values, flags, names);
  });
}

PyObject *vectorcall(PyObject *object, PyObject *const *values, size_t flags, PyObject *names) {
  Translated &self = unwrap(object);
  if (!onlyForwards(self)) return callInFull(self, values, flags, names);
  if (const void *here = __builtin_frame_address(0); here != self.cache->forwardedAt) {
    if (NativeThread::enter().stackRoom() != StackRoom::Ample)
      return callInFull(self, values, flags, names);
    self.cache->forwardedAt = here;
  }
  Translation &translation = self.translation();
  const bool looks = translation.retrial.wantsLook();
  if (looks || FamilyScope::running() != translation.options.family ||
      !PyFunction_Check(self.target))
    return forwardInFull(self, values, flags, names, looks);
  ++translation.counts.calls;
  ++translation.counts.fallbacks;
  // A tail call leaves no frame. Beneath a framework's deep calls, each would mispredict its
  // return.
  return reinterpret_cast<PyFunctionObject *>(self.target)
      ->vectorcall(self.target, values, flags, names);
}

/// The descriptor of the slot in which a translated object keeps its original, or null.
PyObject *slotOfOriginal(PyObject *instance) {
  PyObject *slot = _PyType_Lookup(Py_TYPE(instance), SOT_NAME("_sot_target"));
  return slot && Py_IS_TYPE(slot, &PyMemberDescr_Type) ? slot : nullptr;
}

/// Whether an inherited method is still that of the original, whose class may also have changed.
bool isCurrent(const Translated &self, PyObject *instance) {
  if (_PyType_Lookup(asType(self.inheritedFrom), self.name) != self.target) return false;
  PyObject *slot = slotOfOriginal(instance);
  if (!slot) return false;
  const Object original = Object::steal(PyMemberDescr_Type.tp_descr_get(slot, instance, nullptr));
  if (!original) PyErr_Clear();
  return original && typeOf(original) == self.inheritedFrom;
}

/// The usual cases of `__get__`. The subclass's Python method has them all.
PyObject *bindTo(PyObject *object, PyObject *instance, PyObject *owner) {
  const Translated &self = unwrap(object);
  const bool isUnbound = !instance || instance == Py_None;
  if (!self.inheritedFrom) return isUnbound ? Py_NewRef(object) : PyMethod_New(object, instance);
  if (!isUnbound && isCurrent(self, instance)) return PyMethod_New(object, instance);
  const Hidden hidden;
  return tryCall(_PyType_Lookup(Py_TYPE(object), SOT_NAME("__get__")),
                 {{object, isUnbound ? Py_None : instance, owner ? owner : Py_None}});
}

/// Records `bindTo` with a third of the guards that the Python method would need.
Object recordBinding(const Call &call) {
  PyObject *object = call[0], *instance = call[1];
  if (!PyObject_TypeCheck(object, translatedType)) return call.unknown();
  const Translated &self = unwrap(object);
  Heap &heap = call.heap();
  heap.guardIdentity(call.callable);
  if (self.inheritedFrom) {
    heap.guardIdentity(object);
    if (heap.classAttribute(asType(self.inheritedFrom), self.name) != self.target ||
        (instance != Py_None && !isCurrent(self, instance)))
      return call.unknown();
    heap.guardIdentity(self.target);
    // Reading the original guards its class.
    if (instance != Py_None) heap.descriptor(slotOfOriginal(instance), instance);
  }
  if (instance == Py_None) return share(object);
  return call.control().made(own(PyMethod_New(object, instance)));
}

void addBindingRules(RuleTable &table) {
  const Rule binding{recordBinding, 2, 3};
  table.add(SOT_IMPORT("sot._wrapper.functions", "TranslatedFunction.__get__"), binding);
  table.add(SOT_IMPORT("sot._wrapper.twins", "TranslatedMethod.__get__"), binding);
}

/// For a translated callable that a recording may look through: what it wraps. Otherwise null.
PyObject *inlinableTarget(PyObject *object) {
  const Translation *translation =
      PyObject_TypeCheck(object, translatedType) ? translationOf(object) : nullptr;
  if (!translation) return nullptr;
  const bool isPlain = translation->options.training &&
                       translation->options.strictness == Strictness::Lenient &&
                       !translation->backend && !unwrap(object).checkInputs;
  return isPlain || isCalledFromInside(*translation) ? unwrap(object).target : nullptr;
}

PyObject *targetReader() {
  auto read = [](PyObject *, PyObject *wrapper) {
    PyObject *target = inlinableTarget(wrapper);
    return Py_NewRef(target ? target : Py_None);
  };
  static PyMethodDef definition{"original", read, METH_O, nullptr};
  static PyObject *const function = own(PyCFunction_New(&definition, nullptr)).release();
  return function;
}

Object callThrough(const Call &call) {
  PyObject *target = inlinableTarget(call.callable);
  if (!target) return {};
  if (translationOf(call.callable)->options.family != 0) {
    call.heap().guardIdentity(call.callable);
    call.heap().guardIdentity(target);
    return call.simulator.call(target, call.arguments, call.tail);
  }
  // A function's wrapper may be a new one at each call, so only what it wraps is guarded.
  const Object known = call.simulator.recorder().readState(targetReader(), {call.callable}, target);
  return known ? call.simulator.call(known, call.arguments, call.tail) : call.unknown();
}

/// A subclass spells `__call__` and `__get__` in Python for tracers to read. Real calls skip those.
void keepSlotsNative(PyTypeObject *type) {
  type->tp_call = PyVectorcall_Call;
  type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
  if (type->tp_descr_get) type->tp_descr_get = bindTo;
}

PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *) {
  PyObject *target = nullptr, *cache = nullptr, *checker = nullptr;
  PyObject *inheritedFrom = nullptr, *name = nullptr;
  int isLenient = 0;
  if (!PyArg_ParseTuple(arguments, "OO!O|O!Up", &target, cacheType, &cache, &checker, &PyType_Type,
                        &inheritedFrom, &name, &isLenient))
    return nullptr;
  PyObject *object = type->tp_alloc(type, 0);
  if (!object) return nullptr;
  keepSlotsNative(type);
  Translated &self = unwrap(object);
  self.vectorcall = vectorcall;
  self.target = Py_NewRef(target);
  self.cache = &asCache(Py_NewRef(cache));
  self.checkInputs = checker == Py_None ? nullptr : Py_NewRef(checker);
  self.inheritedFrom = name ? Py_NewRef(inheritedFrom) : nullptr;
  self.name = Py_XNewRef(name);
  self.isLenient = isLenient != 0;
  return object;
}

int traverse(PyObject *object, visitproc visit, void *arg) {
  const Translated &self = unwrap(object);
  for (PyObject *part :
       {typeOf(object), self.target, asObject(self.cache), self.checkInputs, self.inheritedFrom})
    Py_VISIT(part);
  return 0;
}

int clear(PyObject *object) {
  Translated &self = unwrap(object);
  Py_CLEAR(self.target);
  Py_CLEAR(self.cache);
  Py_CLEAR(self.checkInputs);
  Py_CLEAR(self.inheritedFrom);
  Py_CLEAR(self.name);
  return 0;
}

Object makeCache(const Options &options, PyObject *backend, PyObject *forward) {
  Object cache = own(cacheType->tp_alloc(cacheType, 0));
  Translation &translation = *(asCache(cache).translation = new Translation);
  translation.owner = cache;
  translation.options = options;
  if (backend != Py_None) translation.backend = share(backend);
  if (forward != Py_None) translation.forward = share(forward);
  return cache;
}

PyObject *createCache(PyTypeObject *, PyObject *arguments, PyObject *) {
  int training = 0, native = 0, strict = 0;
  long long family = 0;
  PyObject *backend = nullptr, *forward = nullptr;
  if (!PyArg_ParseTuple(arguments, "pppLOO", &training, &native, &strict, &family, &backend,
                        &forward))
    return nullptr;
  const Options options{training != 0, native != 0,
                        strict ? Strictness::NoBreaks : Strictness::Lenient, family};
  return catchForPython([&] { return makeCache(options, backend, forward).release(); });
}

int traverseCache(PyObject *object, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(object));
  const Translation *translation = asCache(object).translation;
  if (!translation) return 0;
  Py_VISIT(translation->backend.get());
  Py_VISIT(translation->forward.get());
  return translation->cache.traverse(visit, arg);
}

int clearCache(PyObject *object) {
  Cache &self = asCache(object);
  self.entry = nullptr;
  delete std::exchange(self.translation, nullptr);
  return 0;
}

void destroy(PyObject *object) {
  PyTypeObject *type = Py_TYPE(object);
  PyObject_GC_UnTrack(object);
  if (type == cacheType) {
    PyObject_ClearWeakRefs(object);
    clearCache(object);
  } else {
    clear(object);
  }
  type->tp_free(object);
  Py_DECREF(type);
}

template <typename Function> PyType_Slot slot(int number, Function function) {
  return {number, reinterpret_cast<void *>(function)};
}

} // namespace

Object makeCacheType() {
  static PyMemberDef members[] = {
      {"__weaklistoffset__", T_PYSSIZET, offsetof(Cache, weakReferences), READONLY, nullptr}, {}};
  static PyType_Slot slots[] = {slot(Py_tp_new, createCache),  slot(Py_tp_traverse, traverseCache),
                                slot(Py_tp_clear, clearCache), slot(Py_tp_dealloc, destroy),
                                slot(Py_tp_members, members),  {}};
  static PyType_Spec spec{"sot._core.Cache", sizeof(Cache), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
                          slots};
  Object type = own(PyType_FromSpec(&spec));
  cacheType = asType(type);
  return type;
}

Object makeTranslatedType() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(Translated, vectorcall), READONLY, nullptr},
      {"_sot_target", T_OBJECT, offsetof(Translated, target), READONLY, nullptr},
      {"_sot_cache", T_OBJECT, offsetof(Translated, cache), READONLY, nullptr},
      {"_sot_class", T_OBJECT, offsetof(Translated, inheritedFrom), READONLY, nullptr},
      {"_sot_name", T_OBJECT, offsetof(Translated, name), READONLY, nullptr},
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
  wrapperRules = {addBindingRules, callThrough};
  loops::unwrapTranslated = inlinableTarget;
  return type;
}

Translation *translationOf(PyObject *object) {
  if (PyObject_TypeCheck(object, translatedType)) object = asObject(unwrap(object).cache);
  return object && Py_IS_TYPE(object, cacheType) ? asCache(object).translation : nullptr;
}

Translation &unshareCache(PyObject *translated) {
  Translated &self = unwrap(translated);
  Object cache = makeCache(self.translation().options, self.translation().backend, Py_None);
  Py_DECREF(std::exchange(self.cache, &asCache(cache.release())));
  return self.translation();
}

PyObject *runFrame(PyObject *translated, Frame frame) noexcept {
  Translation &translation = unwrap(translated).translation();
  const FamilyScope family(translation);
  bool entered = false;
  auto enter = [&] {
    beginCall(translation);
    entered = true;
    return Driver(translation).run(frame);
  };
  try {
    return settings.reporting ? Profiler::profileCall(translation, unwrap(translated).target, enter)
                              : enter();
  } catch (const PythonError &) {
    return entered ? nullptr : frame.evaluate(true);
  } catch (const std::bad_alloc &) {
    return entered ? PyErr_NoMemory() : frame.evaluate(false);
  }
}

bool runLoop(PyObject *translated, Frame frame, int head) noexcept {
  Translation &translation = unwrap(translated).translation();
  bool entered = false, raises = false;
  auto enter = [&] {
    beginCall(translation);
    entered = true;
    raises = !Driver(translation).runLoop(frame, head);
    return raises ? nullptr : Py_NewRef(Py_None);
  };
  const Object result = Object::steal(catchForPython([&] {
    return settings.reporting ? Profiler::profileCall(translation, unwrap(translated).target, enter)
                              : enter();
  }));
  if (raises) return continueByRaising(frame);
  // The frame has moved on, so the failure of a report can no longer be raised at the head.
  if (!result && entered) dismissError(translated);
  return result || entered;
}

} // namespace sot
