// Ranges and iterators, which become counters.
#include "opcode/loops/translate/translator.h"

#include "opcode/loops/runtime/entry_points.h"

namespace sot::loops {

/// With a step of -1, as `reversed` gives it.
std::optional<Value> Translator::iteratorOf(const Value &iterable, int step) {
  using enum graph::Op;
  const Type &type = *iterable.type;
  if (type.isIterator() && step > 0) return iterable;
  if (type.is(Kind::Range)) {
    if (step > 0) return compose(Kind::Counter, iterable.fields, {}, type.step);
    if (!type.step) return std::nullopt;
    const Id unit = iterable.fields[RangeStep];
    return compose(Kind::Counter,
                   {exact(Sub, iterable.fields[RangeStop], unit),
                    exact(Sub, iterable.fields[RangeStart], unit), out.integer(-type.step)},
                   {}, -type.step);
  }
  std::optional<Value> source = type.is(Kind::Array) ? shared(iterable) : asSequence(iterable);
  if (type.cls == &PyUnicode_Type) source = Value{objectType(type.cls), {addressOf(iterable)}};
  if (type.is(Kind::Tensor) && type.rank > 0 && step > 0) source = iterable;
  if (!source) return std::nullopt;
  const Id first =
      step > 0 ? out.integer(0) : out.apply(Sub, {lengthOfSource(*source), out.integer(1)});
  return compose(Kind::Cursor, {first}, *source, step);
}

Id Translator::lengthOfSource(const Value &source) {
  return source.type->rank > 0 ? source.size(0) : lengthOfSequence(source);
}

Id Translator::hasNext(const Value &iterator) {
  using enum graph::Op;
  const Ids &fields = iterator.fields;
  if (iterator.is(Kind::Counter))
    return out.select(out.apply(Greater, {fields[RangeStep], out.integer(0)}),
                      out.apply(Less, {fields[RangeStart], fields[RangeStop]}),
                      out.apply(Greater, {fields[RangeStart], fields[RangeStop]}));
  if (iterator.is(Kind::Cursor))
    return out.apply(Less, {out.cast(fields[0], DType::U64),
                            out.cast(lengthOfSource(iterator.part(0)), DType::U64)});
  Id all = out.truth(!iterator.type->parts.empty());
  for (size_t index = 0; index < iterator.type->parts.size(); ++index)
    all = out.both(all, hasNext(iterator.part(index)));
  return all;
}

/// `expected` is the type that has been observed for the item, if any.
Value Translator::takeNext(Value &iterator, const Type *expected) {
  const Type &type = *iterator.type;
  auto count = [&](Id step) {
    return std::exchange(iterator.fields[0], out.apply(graph::Op::Add, {iterator.fields[0], step}));
  };
  if (type.is(Kind::Counter)) return pythonInteger(count(iterator.fields[RangeStep]));
  if (type.is(Kind::Cursor)) {
    const Value source = iterator.part(0);
    const Id index = count(out.integer(type.step));
    if (source.is(Kind::Array)) return rowOf(source, index);
    if (source.is(Kind::Tensor)) return rowOfTensor(source, index);
    if (!isSequence(source)) return characterOf(source, index);
    if (!expected) throw Decline{"it has not run yet", true};
    Id matches = 0;
    Value item = unboxInline(itemOfSequence(source, index), expected, matches);
    require(matches);
    return item;
  }
  Values items;
  // It starts below 2^61.
  if (type.is(Kind::Enumerate)) path.magnitudes[iterator.fields[0]] = 62;
  if (type.is(Kind::Enumerate)) items.push_back(pythonInteger(count(out.integer(1))));
  const bool isKnown = expected && expected->parts.size() == items.size() + type.parts.size();
  for (size_t index = 0; index < type.parts.size(); ++index) {
    Value part = iterator.part(index);
    items.push_back(takeNext(part, isKnown ? expected->parts[items.size()] : nullptr));
    iterator.setPart(index, part);
  }
  return compose(Kind::Tuple, {out.integer(0)}, items);
}

void Translator::endIteration() {
  // The driver ends the frame's own loop, so that the real iterator dies as it would.
  if (!level().flow->contains(instruction().target)) {
    path.isLeaving = true;
    path.hasArrived = false;
    return;
  }
  drop(iteratorSlots);
  jumpTo(instruction().target);
}

void Translator::forIter() {
  if (isUnrolledHead()) return advanceUnrolled();
  Value iterator = peek(iteratorSlots);
  if (iteratorSlots > 1 && !peek(1).is(Kind::Unbound)) throw Decline{"CPython has begun this loop"};
  if (!iterator.type->isIterator()) return generalSite(0, {.mayDrop = true});
  fork(out.negation(hasNext(iterator)), [&] { endIteration(); });
  Value &slot = *(path.slots.end() - iteratorSlots);
  if (iterator.is(Kind::Cursor) && isSequence(iterator.part(0))) {
    slot.fields[0] =
        out.apply(graph::Op::Add, {iterator.fields[0], out.integer(iterator.type->step)});
    return pushUnboxed(0, itemOfSequence(iterator.part(0), iterator.fields[0]));
  }
  const auto types = observed().results;
  Value item = takeNext(iterator, types.empty() ? nullptr : types[0]);
  slot = std::move(iterator);
  finish(0, std::move(item));
}

bool Translator::translateRange(const Call &call) {
  using enum graph::Op;
  if (!call.has(1, 3) ||
      !llvm::all_of(call.arguments, [](auto &one) { return one.type->isInteger(); }))
    return false;
  Ids fields;
  for (const Value &argument : call.arguments) fields.push_back(asIndex(argument));
  if (fields.size() == 1) fields.insert(fields.begin(), out.integer(0));
  if (fields.size() == 2) fields.push_back(out.integer(1));
  const int64_t step = out.literalOf(fields[RangeStep]).value_or(0);
  const bool isUnit = step == 1 || step == -1;
  if (!isUnit) {
    require(out.apply(NotEqual, {fields[RangeStep], out.integer(0)}));
    // The counter stops within one step of the end.
    exact(Add, fields[RangeStop], fields[RangeStep]);
  }
  finish(call.inputs, compose(Kind::Range, fields, {}, isUnit ? static_cast<int>(step) : 0));
  return true;
}

/// For `reversed`, `enumerate` and `zip`.
bool Translator::translateIterator(const Call &call) {
  const bool zips = call.callable == asObject(&PyZip_Type),
             counts = call.callable == asObject(&PyEnum_Type);
  llvm::ArrayRef<Value> arguments = call.arguments;
  const bool namesStart = counts && call.names && arguments.size() == 2 &&
                          Py_SIZE(call.names) == 1 && itemsOf(call.names)[0] == SOT_NAME("start");
  if (!namesStart && !call.has(1, zips ? SIZE_MAX : counts ? 2 : 1)) return false;
  Ids own;
  if (counts) {
    if (arguments.size() == 2 && !arguments[1].type->isInteger()) return false;
    own = {arguments.size() == 2 ? asIndex(arguments[1]) : out.integer(0)};
    requireExactAsDouble(own[0]);
    arguments = arguments.take_front();
  }
  Values parts;
  for (const Value &argument : arguments) {
    const std::optional<Value> iterator = iteratorOf(argument, zips || counts ? 1 : -1);
    if (!iterator) return false;
    parts.push_back(*iterator);
  }
  finish(call.inputs,
         zips || counts ? compose(zips ? Kind::Zip : Kind::Enumerate, own, parts) : parts[0]);
  return true;
}

} // namespace sot::loops
