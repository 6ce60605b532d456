// Raising and handling exceptions, and `with`.
//
// An exception that is raised and handled within a segment leaves no trace in it. One that came
// from outside is handled for real, since the thread's state and its traceback change.
#include "opcode/simulate/simulator.h"

namespace sot {

namespace {

bool isException(PyObject *object) {
  return PyExceptionClass_Check(object) || PyExceptionInstance_Check(object);
}

bool isCatchable(PyObject *classes) {
  auto isClass = [](PyObject *object) { return PyExceptionClass_Check(object); };
  return PyTuple_Check(classes) ? llvm::all_of(itemsOf(classes), isClass) : isClass(classes);
}

} // namespace

Flow Simulator::executeException(Frame frame, const Instruction &instruction) {
  PyObject *value = frame.peek(1);
  const bool isLiveIn = recording() && heap().find(value);
  switch (instruction.op) {
  case Op::BeforeWith: {
    const Object enter = special(value, SOT_NAME("__enter__")),
                 leave = special(value, SOT_NAME("__exit__"));
    if (!enter || !leave) return control.deoptimize();
    Object bound = bind(leave, value, Py_TYPE(value));
    Object entered = callMethod(enter, value, {}, {Continuation::Entered, 1, bound});
    replace(frame, 1, std::move(bound));
    return replace(frame, 0, std::move(entered));
  }
  case Op::WithExcept: {
    if (isLiveIn) control.breakQuietly();
    const Object traceback = Object::steal(PyException_GetTraceback(value));
    ObjectList values = topOf(frame, instruction.arg + 3);
    values.truncate(instruction.arg);
    llvm::erase(values, nullptr);
    values.append({typeOf(value), value, traceback ? traceback.get() : Py_None});
    return replace(frame, 0, call(values.front(), {Objects(values).drop_front()}));
  }
  case Op::PushException: {
    if (isLiveIn) control.breakQuietly();
    if (recording()) ++recorder().handlerDepth;
    Object exception = frame.pop();
    frame.push(exchangeHandledException(exception));
    return replace(frame, 0, std::move(exception));
  }
  case Op::PopException:
    if (recording() && recorder().handlerDepth == 0) control.breakQuietly();
    if (recording()) --recorder().handlerDepth;
    exchangeHandledException(frame.pop());
    return Flow::Next;
  case Op::MatchException:
    if (!isCatchable(value)) return control.deoptimize();
    return replace(frame, 1, boolean(PyErr_GivenExceptionMatches(frame.peek(2), value) != 0));
  case Op::LeaveGenerator:
    return PyErr_GivenExceptionMatches(value, PyExc_StopIteration) ? control.deoptimize()
                                                                   : Flow::Next;
  case Op::EndDelegation:
    if (isLiveIn) control.breakQuietly();
    if (PyErr_GivenExceptionMatches(value, PyExc_StopIteration)) {
      Object returned = share(reinterpret_cast<PyStopIterationObject *>(value)->value);
      replace(frame, iteratorSlots + 2, none());
      if (iteratorSlots == 2) frame.push({});
      return replace(frame, 0, returned ? std::move(returned) : none());
    }
    [[fallthrough]];
  default:
    if (isLiveIn) control.breakQuietly();
    if (instruction.arg) frame.restorePosition(frame.peek(instruction.arg + 1));
    restoreException(frame.pop());
    return Flow::Reraise;
  }
}

Flow Simulator::executeRaise(Frame frame, const Instruction &instruction) {
  const int inputs = instruction.arg;
  if (inputs == 0) {
    if (recording() && recorder().handlerDepth == 0) control.breakQuietly();
    Object handled = Object::steal(PyErr_GetHandledException());
    if (!handled) return control.deoptimize();
    restoreException(std::move(handled));
    return Flow::Reraise;
  }

  PyObject *raised = frame.peek(inputs), *cause = inputs == 2 ? frame.peek(1) : nullptr;
  if (!isException(raised) || (cause && cause != Py_None && !isException(cause)))
    return control.deoptimize();
  if (recording() && PyExceptionInstance_Check(raised) && heap().find(raised))
    control.breakQuietly();
  auto instantiate = [&](PyObject *exception) {
    if (!PyExceptionClass_Check(exception)) return share(exception);
    Object instance = call(exception);
    if (PyExceptionInstance_Check(instance.get())) return instance;
    PyErr_Format(PyExc_TypeError,
                 "calling %R should have returned an instance of BaseException, not %R", exception,
                 typeOf(instance));
    throw PythonError{};
  };
  const Object exception = instantiate(raised);
  if (cause)
    PyException_SetCause(exception, cause == Py_None ? nullptr : instantiate(cause).release());
  PyErr_SetObject(typeOf(exception), exception);
  throw PythonError{};
}

} // namespace sot
