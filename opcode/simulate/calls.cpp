// Calls: Python functions are inlined, C callables need an `OpSpec` or a rule, and the rest break.
#include "opcode/simulate/simulator.h"

#include "opcode/cpython/activity.h"
#include "opcode/cpython/fault.h"
#include "opcode/cpython/native_thread.h"
#include "opcode/cpython/settings.h"
#include "opcode/cpython/skip.h"
#include "opcode/record/kinds.h"
#include "opcode/segment/warnings.h"
#include "opcode/simulate/rules/rules.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/SaveAndRestore.h>

namespace sot {

namespace {

/// Each inlined frame takes C stack.
constexpr int deepestInlining = 100, deepestCalls = 500;

/// Whether the instruction drops them when it is done: it is an operator, or a call such as `abs`.
bool operatesOnStack(const Activation &activation, Objects values) {
  const Op op = activation.instruction().op;
  return llvm::is_contained({Op::Unary, Op::Binary, Op::Call}, op) &&
         llvm::equal(values, topOf(activation.frame, op == Op::Binary ? 2 : 1));
}
constexpr size_t fewTracked = 256;

bool bindsAsMethod(PyObject *attribute) {
  return PyType_HasFeature(Py_TYPE(attribute), Py_TPFLAGS_METHOD_DESCRIPTOR);
}

/// What a bound method calls, or else the callable itself.
PyObject *unbound(PyObject *callable) {
  if (PyMethod_Check(callable)) return PyMethod_GET_FUNCTION(callable);
  PyObject *descriptor = unbindNative(callable).first;
  return descriptor ? descriptor : callable;
}

/// The descriptor of a class method in C that has an `OpSpec`, if `callable` is bound from one.
PyObject *specifiedClassMethod(PyObject *callable) {
  auto *function = reinterpret_cast<PyCFunctionObject *>(callable);
  if (!PyCFunction_Check(callable) || !(function->m_ml->ml_flags & METH_CLASS)) return nullptr;
  const Object name = own(PyUnicode_InternFromString(function->m_ml->ml_name));
  PyObject *found = _PyType_Lookup(asType(function->m_self), name);
  const bool isIt = found && Py_IS_TYPE(found, &PyClassMethodDescr_Type) &&
                    reinterpret_cast<PyMethodDescrObject *>(found)->d_method == function->m_ml;
  return isIt && findSpec(found) ? found : nullptr;
}

} // namespace

PyObject *callWithFirst(PyObject *first, Objects arguments) {
  if (arguments.empty()) return PyErr_Format(PyExc_TypeError, "expected a function");
  ObjectList values(arguments);
  return tryCall(std::exchange(values[0], first), {values});
}

PyObject *cacheLender() {
  static constexpr auto call =
      +[](PyObject *, PyObject *arguments) { return callWithFirst(Py_None, itemsOf(arguments)); };
  static PyMethodDef method{"with_cache", call, METH_VARARGS, nullptr};
  static PyObject *const function = PyCFunction_New(&method, nullptr);
  return function;
}

Object Simulator::lendCache(Arguments arguments) {
  if (recording() && !arguments.values.empty())
    control.breakHere({Category::UnknownCall, "calling " + describeObject(arguments[0])});
  return own(host.lendCache(arguments.values));
}

PyObject *Simulator::onFrame(Frame frame, bool throwing) noexcept {
  if (recording() && frame.generator() && recorder().generators.contains(frame.generator())) {
    if (NativeThread::enter().stackRoom() == StackRoom::Ample)
      return host.runInlined(frame, true, throwing);
    // Without the hook, the generators beneath it take no more stack than they do in CPython.
    recorder().trace.abortReason = {Category::Limit, stackLimit};
  } else if (recording() && !frame.generator() && frame.function() == awaitedFunction) {
    awaitedFunction = nullptr;
    const bool opaque = stack.top->opaque || stack.top->tail.continuation == Continuation::Opaque;
    return host.runInlined(frame, opaque, throwing);
  } else if (recording() && stack.top->inNativeCall && !isIdentityHash(frame.function())) {
    recorder().trace.abortReason = {Category::UnknownCall,
                                    "C code calls " + describeObject(frame.function())};
  }
  Unobserved unobserved;
  return frame.evaluate(throwing);
}

/// Calls a framework outside any program. Null if that raises.
PyObject *Simulator::callFramework(PyObject *callable, Arguments arguments) {
  return settings.reporting ? host.timeFrameworkCall(unbound(callable), callable, arguments)
                            : tryCall(callable, arguments);
}

Object Simulator::callUnknown(PyObject *callable, Arguments arguments) {
  if (recording()) {
    // Such as `x.item()`, `float(x)` and `math.sqrt(x)`.
    const bool readsTensor = !arguments.values.empty() && isTensor(arguments[0]) &&
                             (bindsAsMethod(callable) || findRule(callable));
    control.breakHere({readsTensor ? Category::TensorData : Category::UnknownCall,
                       "calling " + describeObject(callable)});
  }
  return callObject(callable, arguments);
}

Object Simulator::callNative(PyObject *callable, Arguments arguments) {
  llvm::SaveAndRestore native(stack.top->inNativeCall, true);
  return callObject(callable, arguments);
}

Object Simulator::callWithSelf(PyObject *callable, PyObject *self, Arguments arguments, Tail tail) {
  ObjectList values{self};
  llvm::append_range(values, arguments.values);
  return call(callable, {values, arguments.names}, tail);
}

Object Simulator::callMethod(PyObject *method, PyObject *self, Arguments arguments, Tail tail) {
  if (bindsAsMethod(method)) return callWithSelf(method, self, arguments, tail);
  return call(bind(method, self, Py_TYPE(self)), arguments, tail);
}

Object Simulator::call(PyObject *callable, Arguments arguments, Tail tail) {
  // An object can be its own `__call__`, which CPython answers with a RecursionError.
  llvm::SaveAndRestore nested(callDepth, callDepth + 1);
  if (callDepth > deepestCalls)
    control.breakHere({Category::Limit, "callables are nested over 500 deep"});
  if (isExec(callable)) return callExec(callable, arguments);
  if (callable == cacheLender()) return lendCache(arguments);
  if (!recording() && settings.reporting && findSpec(unbound(callable), arguments.values))
    return own(callFramework(callable, arguments));
  if (!recording()) return callObject(callable, arguments);
  if (const Rule *rule = findRule(callable)) return rule->apply({*this, callable, arguments, tail});
  if (const OpSpec *spec = findSpec(callable, arguments.values)) {
    if (spec->standIn) {
      heap().guardIdentity(spec->standIn);
      return callFunction(spec->standIn, arguments, tail);
    }
    const Object hook = findOverride(*spec, callable, arguments);
    return hook ? callOverridden(hook, callable, arguments) : callOp(*spec, callable, arguments);
  }
  if (PyFunction_Check(callable)) return callFunction(callable, arguments, tail);
  if (PyMethod_Check(callable))
    return callWithSelf(PyMethod_GET_FUNCTION(callable), PyMethod_GET_SELF(callable), arguments,
                        tail);
  return callOther(callable, arguments, tail);
}

Object Simulator::findOverride(const OpSpec &spec, PyObject *callable, Arguments arguments) {
  const Framework &framework = *spec.framework;
  auto isSubclass = [&](PyObject *value) {
    return !isTensor(value) && PyObject_TypeCheck(value, framework.tensorType);
  };
  if (!framework.overrideHook || spec.kind != CallKind::Tensor || !PyCFunction_Check(callable) ||
      llvm::count_if(arguments.values, isSubclass) != 1)
    return {};
  PyObject *wrapper = *llvm::find_if(arguments.values, isSubclass);
  if (!special(wrapper, framework.overrideMarker)) return {};
  // A mode would get the call first.
  if (const std::string &permission = recorder().useFramework(framework);
      permission != "native" && permission != "autocast")
    return {};
  // This guards the other arguments, by which the C code decides whom to call.
  ArgumentSummary summary;
  for (PyObject *argument : arguments.values)
    if (argument != wrapper && !recorder().operandsOf(argument, summary)) return {};
  const Object isEnabled = callObject(framework.overridesAreEnabled);
  if (!recorder().query(framework.overridesAreEnabled, {}, isEnabled) || isEnabled != Py_True)
    return {};
  const Object method = findAttribute(wrapper, framework.overrideHook);
  if (!recording() || !method || !PyMethod_Check(method.get())) return {};
  PyObject *hook = PyMethod_GET_FUNCTION(method.get());
  const bool isPlain =
      PyFunction_Check(hook) && !makesGenerator(codeOfFunction(hook)) && !frameworkDefining(hook);
  return isPlain ? share(hook) : Object();
}

/// The framework's own code parses the arguments and calls the hook, whose frame is inlined.
Object Simulator::callOverridden(PyObject *hook, PyObject *callable, Arguments arguments) {
  enterFunction(hook, {});
  if (!recording()) return callObject(callable, arguments);
  llvm::SaveAndRestore waiting(stack.top->tail, Tail{});
  llvm::SaveAndRestore awaited(awaitedFunction, hook);
  const auto checkDispatch = llvm::make_scope_exit([&] {
    if (recording() && awaitedFunction == hook)
      recorder().trace.abortReason = {Category::UnsupportedTensor,
                                      describeObject(callable) + " is given a tensor subclass"};
  });
  return callNative(callable, arguments);
}

Object Simulator::callOther(PyObject *callable, Arguments arguments, Tail tail) {
  if (auto [descriptor, self] = unbindNative(callable); descriptor) {
    if (PyCFunction_Check(callable) || !heap().find(callable))
      return callWithSelf(descriptor, self, arguments, tail);
  } else if (PyObject *method = specifiedClassMethod(callable)) {
    return callWithSelf(method, PyCFunction_GET_SELF(callable), arguments, tail);
  } else if (PyInstanceMethod_Check(callable)) {
    heap().guardIdentity(PyInstanceMethod_GET_FUNCTION(callable));
    return call(PyInstanceMethod_GET_FUNCTION(callable), arguments, tail);
  } else if (Object value = wrapperRules.callThrough({*this, callable, arguments, tail})) {
    return value;
  } else if (const OpSpec *spec = discoverSpec(callable)) {
    heap().guardIdentity(callable);
    return callOp(*spec, callable, arguments);
  } else if (const Object method = special(callable, SOT_NAME("__call__"))) {
    if (!wrappedSlot(method) || findRule(method))
      return callMethod(method, callable, arguments, tail);
    // pybind11's metaclass, for one, calls `type.__call__` and then checks the result.
    if (PyType_Check(callable) && roleOf(asType(callable)) == TypeRole::Value)
      return fold(callable, arguments, Look::Compare);
  }
  return callUnknown(callable, arguments);
}

void Simulator::enterFunction(PyObject *function, Arguments arguments) {
  PyCodeObject *code = codeOfFunction(function);
  heap().enterFunction(function);
  if (isSkipped(code))
    control.breakHere({Category::Skipped, describeObject(function) + " is marked with sot.skip"});
  else if (isOpaqueLibrary(function))
    control.breakHere({Category::UnknownCall, "calling " + describeObject(function)});
  else if (code->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR | CO_ITERABLE_COROUTINE))
    control.breakHere({Category::UnsupportedCode, describeObject(function) + " is a coroutine"});
  else if (stack.top->depth >= deepestInlining)
    control.breakHere({Category::Limit, "calls are nested over 100 deep"});
  else if (NativeThread::enter().stackRoom() != StackRoom::Ample)
    control.breakHere({Category::Limit, stackLimit});
  // CPython binds the arguments, so the defaults that it will use are announced first.
  auto readDefaults = [&](PyObject *name, bool mayVary) {
    const Object defaults = heap().field(&PyFunction_Type, name, function, mayVary);
    if (defaults != Py_None)
      control.require(heap().guardItems(defaults), "using the defaults of", function);
  };
  if (recording() && static_cast<int>(arguments.positionalCount()) < code->co_argcount)
    readDefaults(SOT_NAME("__defaults__"), false);
  if (recording() && code->co_kwonlyargcount > 0) readDefaults(SOT_NAME("__kwdefaults__"), true);
}

Object Simulator::callFunction(PyObject *function, Arguments arguments, Tail tail) {
  enterFunction(function, arguments);
  if (!recording()) return callObject(function, arguments);

  PyCodeObject *code = codeOfFunction(function);
  if (makesGenerator(code)) {
    closureOf(function);
    const bool iterates = decode(code).iteratesWhenCalled && arguments.arePositional(1, 1) &&
                          isIterable(arguments[0]);
    Object iterator = iterates ? iterate(arguments[0]) : Object();
    Unobserved unobserved;
    Object generator = control.made(iterates ? own(callWithPlaceholders(function))
                                             : callObject(function, arguments));
    if (iterates) {
      Frame frame = Frame::ofGenerator(generator);
      frame.exchangeSlot(0, share(arguments[0]));
      frame.drop(iteratorSlots);
      frame.push(std::move(iterator));
      frame.push({});
    }
    if (recording()) recorder().generators[generator] = own(PyWeakref_NewRef(generator, nullptr));
    return generator;
  }
  llvm::SaveAndRestore waiting(stack.top->tail, isRecordedWhole(function) ? Tail{} : tail);
  llvm::SaveAndRestore awaited(awaitedFunction, function);
  return callObject(function, arguments);
}

Object Simulator::fold(PyObject *callable, Arguments arguments, Look look) {
  if (!recording()) return callObject(callable, arguments);
  // Scalars stay symbolic at the top, and in a flat tuple such as that of `"%d" % (n,)`.
  ObjectList symbolics;
  for (PyObject *argument : arguments.values)
    for (PyObject *part : PyTuple_CheckExact(argument) && heap().guardItems(argument)
                              ? itemsOf(argument)
                              : Objects(argument)) {
      if (scalars().find(part))
        symbolics.push_back(part);
      else if (!heap().guardDeep(part, look))
        return callUnknown(callable, arguments);
    }
  auto specializeAll = [&] {
    for (PyObject *symbolic : symbolics) scalars().specialize(symbolic);
  };
  Object value;
  try {
    value = callNative(callable, arguments);
  } catch (const PythonError &) {
    specializeAll();
    throw;
  }
  if (Object followed =
          symbolics.empty() ? Object() : recorder().hostCall(callable, arguments, value))
    return followed;
  specializeAll();
  return isAtom(value) ? value : control.made(std::move(value));
}

Object Simulator::callOp(const OpSpec &spec, PyObject *callable, Arguments arguments) {
  if (!recording()) return callObject(callable, arguments);
  control.publishStoresBefore(spec);
  if (!recording()) return own(callFramework(callable, arguments));
  TensorCall tensorCall(recorder(), spec, callable, arguments);
  if (std::optional<Reason> refusal = tensorCall.prepare()) control.breakHere(*refusal);
  if (recording()) control.placeExitBefore(tensorCall);
  if (!recording()) return own(callFramework(callable, arguments));

  Object value;
  FrameCanary canary;
  TensorCall::Site site = control.siteOfCall();
  {
    Unobserved unobserved;
    // NumPy's warnings are about the data, so they say nothing of the next call.
    std::optional<WarningWatch> watch;
    if (!spec.framework->errorVariable) watch.emplace(stack.top->frame, stack.top->instruction());
    const std::optional<Elision> elision =
        operatesOnStack(*stack.top, arguments.values) ? tensorCall.elide() : std::nullopt;
    canary.place();
    value = Object::steal(elision ? callFramework(elision->ufunc, {elision->arguments})
                          : tensorCall.isStep() ? callFramework(callable, arguments)
                                                : tryCall(callable, arguments));
    site.warns = watch && watch->hasWarned();
  }
  if (!value) {
    if (isInterruption()) control.abandon();
    if (recording() && !tensorCall.alwaysRaises())
      control.breakHere({Category::Exception, describeObject(callable) + " raised an exception"});
    throw PythonError{};
  }
  // Only a step is repeated by every replay, from its own line.
  if (site.warns && !tensorCall.isStep()) {
    control.breakQuietly();
    return value;
  }
  // The check is left out where it is expensive; the end of the recording has one too.
  if (canary.isDisturbed() && heap().tracked().size() < fewTracked) heap().noteForeignCode();
  if (tensorCall.isStep()) {
    site.location = control.locate();
    control.placeExitIfWarning(tensorCall, site);
    if (!recording()) return value;
  }
  // The program's own Python, as in an `autograd.Function`, may give anything next time. Only the
  // register of a lone tensor can take that.
  const bool isOpen = spec.framework->getGradMode && tensorCall.draws() &&
                      !tensorCall.hasWritten() && canary.isDisturbed() &&
                      (!isTensor(value) || llvm::is_contained(arguments.values, value.get()));
  Object followed = isOpen ? Object() : tensorCall.commit(value, site);
  if (followed && tensorCall.isStep()) control.noteStep(site);
  if (followed) return recorder().findScope(followed) ? control.made(followed) : followed;
  // The call is not among the steps, so an exit before it still holds, unless it has written.
  if (tensorCall.hasWritten()) advance();
  if (tensorCall.metSharedScalar)
    control.breakQuietly();
  else
    control.breakHere({Category::TensorData,
                       "the result of " + describeObject(callable) + " cannot be followed"});
  return value;
}

void Simulator::requireNoResult(PyObject *ofInitialiser) {
  if (ofInitialiser == Py_None) return;
  PyErr_Format(PyExc_TypeError, "__init__() should return None, not '%.200s'",
               Py_TYPE(ofInitialiser)->tp_name);
  throw PythonError{};
}

Object Simulator::construct(PyTypeObject *type, Arguments arguments, Tail tail) {
  PyObject *self = asObject(type);
  if (roleOf(type) == TypeRole::Value) return fold(self, arguments, Look::Compare);
  if (!canInstantiate(*this, type)) {
    control.breakHere({Category::UnknownCall, "creating a " + describeObject(self)});
    return callWithSelf(SOT_IMPORT("builtins", "type.__call__"), self, arguments, {});
  }
  const Object allocate = heap().classAttribute(type, SOT_NAME("__new__"));
  Object instance = callWithSelf(bind(allocate, nullptr, type), self, arguments, {});
  if (!PyObject_TypeCheck(instance.get(), type)) return instance;

  const bool resumable = tail.continuation == Continuation::Result;
  const Tail initialising =
      resumable ? Tail{Continuation::Instance, tail.inputs, instance} : Tail{};
  requireNoResult(
      callMethod(special(instance, SOT_NAME("__init__")), instance, arguments, initialising));
  return instance;
}

} // namespace sot
