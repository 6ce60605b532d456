// What each instruction becomes. Families with more to say have files of their own.
#include "opcode/loops/translate/translator.h"

#include "opcode/loops/runtime/entry_points.h"

namespace sot::loops {

Value Translator::peek(int depth) {
  materialize(*(path.slots.end() - depth));
  return peekLazily(depth);
}

Value Translator::peekLazily(int depth) {
  const int slot = static_cast<int>(path.slots.size()) - depth;
  if (path.slots[slot].type) return path.slots[slot];
  return readOf({.source = Input::Slot, .index = slot - code->variableCount});
}

void Translator::drop(int count) {
  path.slots.resize(path.slots.size() - count);
  // A site writes its result above the stack.
  path.cells.resize(std::min(path.cells.size(), path.slots.size()));
}

void Translator::advance() {
  ++level().index;
  path.hasArrived = false;
}

void Translator::finish(int count, Value result) {
  drop(count);
  push(std::move(result));
  advance();
}

void Translator::finishCallable(int count, Value callable) {
  Value null{intern({})};
  drop(count);
  push(std::move(nullIsAboveCallable ? callable : null));
  finish(0, std::move(nullIsAboveCallable ? null : callable));
}

void Translator::execute() {
  if (executeOnTensors()) return;
  const Instruction &now = instruction();
  auto top = [&](int count) {
    Values values;
    for (int depth = count; depth > 0; --depth) values.push_back(peek(depth));
    return values;
  };
  switch (now.op) {
  case Op::Nop: advance(); break;
  case Op::Pop:
    // NumPy would compute it, and might warn.
    materialize(path.slots.back());
    drop(now.arg), advance();
    path.endsStatement = true;
    break;
  case Op::PushNull: finish(0, {intern({})}); break;
  case Op::Copy: finish(0, *(path.slots.end() - now.arg) = shared(peek(now.arg))); break;
  case Op::Swap: {
    Value deep = peekLazily(now.arg);
    *(path.slots.end() - now.arg) = peekLazily(1);
    path.slots.back() = std::move(deep);
    advance();
    break;
  }
  case Op::LoadConst: finish(0, constant(now.object)); break;

  case Op::LoadLocal:
  case Op::LoadCell:
  case Op::LoadGlobal:
  case Op::LoadName: loadVariable(); break;
  case Op::StoreLocal:
  case Op::StoreCell:
  case Op::StoreGlobal:
  case Op::StoreName: storeVariable(); break;
  case Op::TakeLocal: finish(0, std::exchange(localAt(now.arg), {intern({})})); break;
  case Op::CopyFreeVars:
    for (int index = 0, count = level().flow->code.freeCount; index < count; ++index)
      localAt(level().flow->code.localCount - count + index) =
          readOf({Input::Closure, level().function, index});
    advance();
    break;
  case Op::LoadAttr:
  case Op::LoadMethod: loadAttribute(); break;
  case Op::StoreAttr:
    if (storedAttributes.insert(now.object).second) hasLearnt = versionsAreStale = true;
    addSite({}, 2, {});
    break;

  case Op::Unary:
  case Op::Binary: {
    const auto op = static_cast<Operator>(now.arg);
    Values operands{peekLazily(1)};
    if (now.op == Op::Binary) operands.insert(operands.begin(), peekLazily(2));
    const auto count = static_cast<int>(operands.size());
    if (std::optional<Value> result = translateOperator(op, operands))
      finish(count, std::move(*result));
    else if (!translateArrayOperator(op, operands, count))
      generalSite(count);
    break;
  }
  case Op::Not: finish(1, pythonBool(out.negation(truthOfValue(peek(1))))); break;
  case Op::Truth: finish(1, pythonBool(truthOfValue(peek(1)))); break;
  case Op::Is: {
    const Id same = identity(peek(2), peek(1));
    finish(2, pythonBool(now.flag ? out.negation(same) : same));
    break;
  }
  case Op::Contains: addSite({}, 2, numberType(NPY_BOOL, Flavor::Python)); break;
  case Op::GetItem: getItem(); break;
  case Op::SetItem:
    setItem();
    path.endsStatement = true;
    break;

  case Op::BuildList:
    if (!onlyFeedsCall()) {
      addSite({}, now.arg, objectType(&PyList_Type));
      break;
    }
    [[fallthrough]];
  case Op::BuildTuple:
  case Op::BuildSlice: {
    Values parts = top(now.arg);
    for (Value &part : parts) part = shared(part);
    if (now.op == Op::BuildSlice) parts.resize(3, constant(Py_None));
    finish(now.arg, now.op == Op::BuildSlice ? compose(Kind::Slice, {}, parts)
                                             : compose(Kind::Tuple, {out.integer(0)}, parts));
    break;
  }
  case Op::BuildMap:
    if (now.arg > 0) throw Decline{"a dict is built"};
    addSite({}, 0, objectType(&PyDict_Type));
    break;
  case Op::ListAppend:
  case Op::ListExtend: addSite({}, 1, {}, peek(now.arg + 1)); break;
  case Op::Unpack: unpack(); break;

  case Op::Jump: jumpTo(now.target); break;
  case Op::JumpIf:
  case Op::JumpIfOrPop:
  case Op::JumpIfNone: {
    const Id answer =
        now.op == Op::JumpIfNone ? identity(peek(1), constant(Py_None)) : truthOfValue(peek(1));
    branch(now.flag ? answer : out.negation(answer), now.op == Op::JumpIfOrPop ? 0 : 1);
    break;
  }
  case Op::GetIter:
    if (std::optional<Value> iterator = iteratorOf(peek(1))) {
      beginUnrolling(*iterator);
      finish(1, std::move(*iterator));
    } else {
      generalSite(1);
    }
    break;
  case Op::ForIter: forIter(); break;
  case Op::Call: call(); break;
  case Op::Return: returnFromCall(); break;
  case Op::Raise:
  case Op::Reraise: throw Decline{"an exception is raised"};
  case Op::Format:
  case Op::Convert:
  case Op::BuildString: throw Decline{"a string is formatted"};
  case Op::MakeFunction:
  case Op::MakeCell: throw Decline{"a function, a generator or a comprehension is made"};
  case Op::BeforeWith:
  case Op::LoadSpecial: enterContext(); break;
  default: throw Decline{"its instruction has no native version"};
  }
}

Id Translator::truthOfValue(const Value &value) {
  using enum graph::Op;
  if (value.is(Kind::Number)) return convert(value, NPY_BOOL)[0];
  if (value.isElement()) return truthOfElement(value);
  if (value.is(Kind::None) || value.is(Kind::Tuple)) return out.truth(!value.type->parts.empty());
  if (isSequence(value)) return out.apply(NotEqual, {lengthOfSequence(value), out.integer(0)});
  if (!value.is(Kind::Object) && !value.is(Kind::Known))
    throw Decline{"the truth of an array is asked"};
  const Id answer = callHelper(DType::I64, truthOf, {addressOf(value)});
  require(out.apply(GreaterEqual, {answer, out.integer(0)}));
  return out.cast(answer, DType::Bool);
}

Id Translator::identity(const Value &left, const Value &right) {
  auto hasAddress = [](const Value &value) {
    return value.is(Kind::Object) || value.is(Kind::Known);
  };
  if (left.is(Kind::None) && !right.is(Kind::None)) return identity(right, left);
  if (right.is(Kind::None))
    return left.type == objectType(nullptr) || (left.is(Kind::Known) && !left.type->cls)
               ? out.apply(graph::Op::Equal, {addressOf(left), addressOf(Py_None)})
               : out.truth(left.is(Kind::None));
  if (hasAddress(left) && hasAddress(right))
    return out.apply(graph::Op::Equal, {addressOf(left), addressOf(right)});
  if (const Type *truth = numberType(NPY_BOOL, Flavor::Python);
      left.type == truth && right.type == truth)
    return out.apply(graph::Op::Equal, {left.fields[0], right.fields[0]});
  throw Decline{"`is` compares numbers, arrays or tuples"};
}

void Translator::branch(Id condition, int droppedIfTaken) {
  auto take = [&] {
    drop(droppedIfTaken);
    jumpTo(instruction().target);
  };
  const std::optional<int64_t> known = out.literalOf(condition);
  if (known == 1) return take();
  if (!known) {
    // Each arm would have to do them.
    writeDueChecks();
    fork(condition, take);
  }
  drop(1);
  advance();
}

void Translator::unpack() {
  const Value whole = peek(1);
  const int count = instruction().arg;
  Values items;
  if (whole.is(Kind::Tuple) && std::ssize(whole.type->parts) == count) {
    items = whole.items();
  } else if (whole.is(Kind::Array)) {
    require(out.apply(graph::Op::Equal, {whole.size(0), out.integer(count)}));
    for (int index = 0; index < count; ++index) items.push_back(rowOf(whole, out.integer(index)));
  } else if (isSequence(whole)) {
    const auto types = observed().results;
    if (types.empty() || !types[0]->is(Kind::Tuple))
      throw Decline{"it has not run yet", types.empty()};
    require(out.apply(graph::Op::Equal, {lengthOfSequence(whole), out.integer(count)}));
    for (auto [index, type] : llvm::enumerate(types[0]->parts)) {
      Id matches = 0;
      items.push_back(unboxInline(itemOfSequence(whole, out.integer(index)), type, matches));
      require(matches);
    }
  } else {
    throw Decline{"what is unpacked is no tuple, list or array of that length"};
  }
  drop(1);
  for (Value &item : llvm::reverse(items)) push(std::move(item));
  advance();
}

} // namespace sot::loops
