// What each instruction does. Families with more to say have files of their own.
#include "opcode/simulate/simulator.h"

#include "opcode/record/kinds.h"
#include "opcode/simulate/rules/rules.h"

namespace sot {

Flow Simulator::execute(Activation &activation) {
  const Instruction &instruction = activation.instruction();
  Frame frame = activation.frame;
  auto store = [&](Operator op, int inputs, Objects operands) {
    operate(op, operands, {Continuation::Discard, inputs});
    frame.drop(inputs);
    return Flow::Next;
  };

  switch (instruction.op) {
  case Op::Nop: return Flow::Next;
  case Op::Pop: frame.drop(instruction.arg); return Flow::Next;
  case Op::PushNull: return replace(frame, 0, {});
  case Op::Copy: return replace(frame, 0, share(frame.peek(instruction.arg)));
  case Op::Swap: {
    Object value = frame.pop();
    return replace(frame, 0,
                   frame.exchangeSlot(frame.slotCount() + 1 - instruction.arg, std::move(value)));
  }
  case Op::LoadConst: return replace(frame, 0, share(instruction.object));

  case Op::LoadLocal... Op::LoadBuildClass: return executeVariable(activation);

  case Op::LoadAttr:
    return replace(frame, 1,
                   getAttribute(frame.peek(1), instruction.object, {Continuation::Result, 1}));
  case Op::LoadMethod:
    return replaceByCallable(frame, 1, getAttribute(frame.peek(1), instruction.object));
  case Op::LoadSpecial: {
    PyObject *owner = frame.peek(1);
    Object method = special(owner, instruction.object);
    if (!method) return control.deoptimize();
    method = bind(method, owner, Py_TYPE(owner));
    return replaceByCallable(frame, 1, std::move(method));
  }
  case Op::StoreAttr:
    setAttribute(frame.peek(1), instruction.object, frame.peek(2), {Continuation::Discard, 2});
    frame.drop(2);
    return Flow::Next;
  case Op::DeleteAttr:
    setAttribute(frame.peek(1), instruction.object, nullptr, {Continuation::Discard, 1});
    frame.drop(1);
    return Flow::Next;
  case Op::ImportName:
  case Op::ImportFrom: return executeImport(frame, instruction);

  case Op::Unary:
    return replace(frame, 1,
                   operate(static_cast<Operator>(instruction.arg), topOf(frame, 1),
                           {Continuation::Result, 1}));
  case Op::Binary:
    return replace(frame, 2, operate(static_cast<Operator>(instruction.arg), topOf(frame, 2)));
  case Op::Not: return replace(frame, 1, boolean(!truth(frame.peek(1))));
  case Op::Truth: return replace(frame, 1, boolean(truth(frame.peek(1))));
  case Op::Is:
    return replace(frame, 2, boolean(identical(frame.peek(2), frame.peek(1)) != instruction.flag));
  case Op::Contains:
    return replace(frame, 2, boolean(contains(frame.peek(1), frame.peek(2)) != instruction.flag));
  case Op::GetItem:
    return replace(frame, 2,
                   operate(Operator::GetItem, topOf(frame, 2), {Continuation::Result, 2}));
  case Op::SetItem:
    return store(Operator::SetItem, 3, {frame.peek(2), frame.peek(1), frame.peek(3)});
  case Op::DelItem: return store(Operator::DelItem, 2, topOf(frame, 2));

  case Op::BuildTuple... Op::ListToTuple: return executeDisplay(frame, instruction);
  case Op::ListAppend... Op::DictMerge: return executeUpdate(frame, instruction);
  case Op::Unpack:
  case Op::UnpackStarred: return executeUnpack(frame, instruction);
  case Op::MakeFunction: return makeFunction(frame, instruction);

  case Op::GetLength: return replace(frame, 0, length(frame.peek(1)));
  case Op::MatchFlag... Op::MatchClass: return executeMatch(frame, instruction);

  case Op::Jump: return Flow::Jump;
  case Op::JumpIf:
  case Op::JumpIfOrPop:
  case Op::JumpIfNone: {
    const bool answer =
        instruction.op == Op::JumpIfNone ? frame.peek(1) == Py_None : truth(frame.peek(1));
    const bool jumps = answer == instruction.flag;
    if (!jumps || instruction.op != Op::JumpIfOrPop) frame.drop(1);
    return jumps ? Flow::Jump : Flow::Next;
  }
  case Op::GetIter:
  case Op::ForIter:
  case Op::Send: return executeIteration(frame, instruction);
  case Op::Call: return executeCall(frame, instruction);
  case Op::CallUnpacked: return executeUnpackedCall(frame, instruction);
  case Op::Return:
    stack.result = instruction.object ? share(instruction.object) : frame.pop();
    return Flow::Return;
  case Op::Yield: stack.result = frame.pop(); return Flow::Yield;

  case Op::BeforeWith... Op::Reraise: return executeException(frame, instruction);
  case Op::Raise: return executeRaise(frame, instruction);

  case Op::Unsupported: break;
  }
  return control.fallBack(
      {Category::UnsupportedCode, "the opcode " + text(instruction.object) + " runs in CPython"});
}

/// Whether this is the method `resize` of an array, which refuses to run if that may be shared.
static bool countsReferences(PyObject *callable) {
  return PyCFunction_Check(callable) && PyCFunction_GET_SELF(callable) &&
         isTensor(PyCFunction_GET_SELF(callable)) &&
         llvm::StringRef(reinterpret_cast<PyCFunctionObject *>(callable)->m_ml->ml_name) ==
             "resize" &&
         unbindNative(callable).first;
}

Flow Simulator::executeCall(Frame frame, const Instruction &instruction) {
  const int inputs = instruction.arg + 2;
  if (nullIsAboveCallable && countsReferences(frame.peek(inputs))) {
    // It must find the stack as CPython would have made it, with no bound method.
    if (recording()) control.breakHere({Category::TensorData, "calling ndarray.resize"});
    const auto [descriptor, self] = unbindNative(frame.peek(inputs));
    frame.exchangeSlot(frame.slotCount() - inputs + 1, share(self));
    frame.exchangeSlot(frame.slotCount() - inputs, share(descriptor));
    frame.borrowFromVariable(inputs - 1);
  }
  ObjectList values = topOf(frame, inputs);
  llvm::erase(values, nullptr);
  if (asksForFallback(values.front())) {
    if (recording()) heap().guardIdentity(values.front());
    return control.fallBack({Category::Requested, "psdb.fallback is called"});
  }
  Object value = call(values.front(), {Objects(values).drop_front(), instruction.object},
                      {Continuation::Result, inputs});
  return replace(frame, inputs, std::move(value));
}

Flow Simulator::executeUnpackedCall(Frame frame, const Instruction &instruction) {
  const int above = instruction.flag ? 1 : 0, inputs = above + 3;
  PyObject *keywords = above ? frame.peek(1) : nullptr, *positional = frame.peek(above + 1);
  PyObject *callable = frame.peek(above + (nullIsAboveCallable ? 3 : 2));
  if (!isIterable(positional) || (keywords && !PyDict_CheckExact(keywords)))
    return control.deoptimize();
  if (keywords) requireItems(keywords, "unpacking");
  const Object names = keywords && PyDict_GET_SIZE(keywords) > 0 ? keysOf(keywords) : Object();
  if (names &&
      !llvm::all_of(itemsOf(names), [](PyObject *name) { return PyUnicode_CheckExact(name); }))
    return control.deoptimize();

  const Object values = drain(positional);
  if (names)
    for (PyObject *name : itemsOf(names)) check(PyList_Append(values, dictItem(keywords, name)));
  return replace(frame, inputs,
                 call(callable, {itemsOf(values), names}, {Continuation::Result, inputs}));
}

Flow Simulator::executeIteration(Frame frame, const Instruction &instruction) {
  if (instruction.op == Op::GetIter) {
    if (instruction.flag && PyCoro_CheckExact(frame.peek(1))) return control.deoptimize();
    return replace(frame, 1, iterate(frame.peek(1)));
  }
  const int inputs = iteratorSlots + (instruction.op == Op::Send ? 1 : 0);
  PyObject *iterator = frame.peek(inputs), *value = nullptr;
  // CPython began this loop, and walks a sequence by index.
  if (iteratorSlots == 2 && frame.peek(inputs - 1)) return control.deoptimize();
  if (instruction.op == Op::ForIter) {
    // The loop began before the segment, so the break that this comes from has been reported.
    if (recording() && heap().find(iterator) && !isPythonClass(Py_TYPE(iterator)))
      control.breakQuietly();
    if (Object item = next(iterator)) return replace(frame, 0, std::move(item));
    frame.drop(inputs);
    return Flow::Jump;
  }

  if (recording())
    control.require(!heap().find(iterator) && !isPythonClass(Py_TYPE(iterator)), "yielding from",
                    iterator);
  advance();
  const PySendResult status = PyIter_Send(iterator, frame.peek(1), &value);
  replace(frame, status == PYGEN_RETURN ? inputs : 1, own(value));
  return status == PYGEN_RETURN ? Flow::Jump : Flow::Next;
}

} // namespace sot
