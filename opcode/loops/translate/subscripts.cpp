// Elements and views of arrays, and items of lists and tuples.
#include "opcode/loops/translate/translator.h"

#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/runtime/shortcuts.h"

namespace sot::loops {

namespace {

bool isSimpleSlice(const Value &slice) {
  return slice.is(Kind::Slice) && llvm::all_of(slice.type->parts, [](const Type *part) {
           return part->is(Kind::None) || part->isInteger();
         });
}

} // namespace

Id Translator::checkedIndex(const Value &index, Id size) {
  using enum graph::Op;
  Id position = out.cast(index.fields[0], DType::I64);
  // Code for negative indices is written only where one has been seen.
  if (isSignedInteger(dtypeOf(index.type->number)) &&
      (out.literalOf(position) || observed().hasNegativeIndex))
    position = out.select(out.apply(Less, {position, out.integer(0)}),
                          out.apply(Add, {position, size}), position);
  require(out.apply(Less, {out.cast(position, DType::U64), out.cast(size, DType::U64)}));
  // No array or list is longer, and a small step over either end of int64 gives no index.
  constexpr int bitsOfSize = 60;
  llvm::erase_if(path.unproven, [&](const auto &one) { return one.first == index.fields[0]; });
  path.magnitudes[index.fields[0]] = bitsOfSize;
  return position;
}

Translator::Cut Translator::cut(const Value &slice, Id size) {
  using enum graph::Op;
  constexpr int64_t longestStep = int64_t{1} << 31;
  const Id zero = out.integer(0), one = out.integer(1);
  const Id step = slice.part(2).is(Kind::None) ? one : asIndex(slice.part(2));
  const bool rises = out.literalOf(step).value_or(1) > 0;
  const Id distance = rises ? step : out.apply(Sub, {zero, step});
  require(out.both(out.apply(Greater, {distance, zero}),
                   out.apply(Less, {distance, out.integer(longestStep)})));
  const Id least = out.integer(rises ? 0 : -1), most = out.apply(Add, {size, least});
  auto bound = [&](const Value &given, bool isLow) {
    if (given.is(Kind::None)) return isLow ? least : most;
    const Id value = asIndex(given);
    return out.select(out.apply(Less, {value, zero}),
                      out.apply(Maximum, {out.apply(Add, {value, size}), least}),
                      out.apply(Minimum, {value, most}));
  };
  const Id start = bound(slice.part(0), rises), stop = bound(slice.part(1), !rises);
  Id count = out.apply(
      Maximum, {rises ? out.apply(Sub, {stop, start}) : out.apply(Sub, {start, stop}), zero});
  if (distance != one)
    count =
        out.apply(TruncDiv, {out.apply(Add, {count, out.apply(Sub, {distance, one})}), distance});
  // NumPy's empty slice starts at the first element, with a step of one.
  const Id isEmpty = out.apply(Equal, {count, zero});
  return {out.select(isEmpty, zero, start), count, out.select(isEmpty, one, step)};
}

Id Translator::newSerial() {
  const Id number = out.apply(graph::Op::Add, {out.read(serial), out.integer(1)});
  out.write(serial, number);
  return number;
}

Value Translator::viewOf(const Value &array, Id offset, const Ids &sizes, const Ids &strides) {
  const Type &type = *array.type;
  if (sizes.size() > mostAxes) throw Decline{"an array has too many axes"};
  Value view{arrayType(type.number, static_cast<int>(sizes.size()), type.isWritable,
                       out.literalOf(strides.back()) == bytesOf(type.number)),
             {array.fields[ArrayObject], newSerial(),
              out.apply(graph::Op::Add, {array.fields[ArrayData], offset})}};
  llvm::append_range(view.fields, sizes);
  llvm::append_range(view.fields, strides);
  return view;
}

Translator::Subscript Translator::subscript(const Value &array, const Value &key) {
  using enum graph::Op;
  const Values parts = key.is(Kind::Tuple) ? key.items() : Values{key};
  int spare = array.type->rank, ellipses = 0;
  for (const Value &part : parts) {
    if (part.type->isInteger() || isSimpleSlice(part))
      --spare;
    else if (knownAs(part) == Py_Ellipsis)
      ++ellipses;
    else if (!part.is(Kind::None))
      return {};
  }
  if (spare < 0 || ellipses > 1) return {};

  Ids sizes, strides;
  // The last axis comes last, so that the rest of the offset stays out of an inner loop.
  Id data = array.fields[ArrayData], offset = out.integer(0);
  int axis = 0, ownAxis = -1;
  auto move = [&](Id position) {
    data = out.apply(
        Add, {data, std::exchange(offset, out.apply(Mul, {position, array.stride(axis++)}))});
  };
  auto keepAxes = [&] {
    for (; spare > 0; --spare, ++axis)
      sizes.push_back(array.size(axis)), strides.push_back(array.stride(axis));
  };
  for (const Value &part : parts) {
    if (part.type->isInteger()) {
      if (ownAxis < 0 && independence.isCounter(part.fields[0])) ownAxis = axis;
      move(checkedIndex(part, array.size(axis)));
    } else if (part.is(Kind::Slice)) {
      const Cut piece = cut(part, array.size(axis));
      sizes.push_back(piece.count),
          strides.push_back(out.apply(Mul, {array.stride(axis), piece.step}));
      move(piece.start);
    } else if (part.is(Kind::None)) {
      sizes.push_back(out.integer(1)), strides.push_back(out.integer(0));
    } else {
      keepAxes();
    }
  }
  keepAxes();
  if (sizes.empty()) {
    if (ownAxis >= 0) independence.noteOwnPart(array.fields, ownAxis, data, offset);
    return ellipses ? Subscript{} : Subscript{Element{data, offset}};
  }
  Value moved = array;
  moved.fields[ArrayData] = data;
  const Value view = viewOf(moved, offset, sizes, strides);
  if (ownAxis >= 0)
    independence.noteOwnPart(array.fields, ownAxis, view.fields[ArrayData], std::nullopt);
  return {std::nullopt, view};
}

Value Translator::loadElement(int number, Element element) {
  const DType dtype = dtypeOf(number);
  Ids fields{out.load(dtype, element.data, element.offset)};
  if (isComplex(number))
    fields.push_back(
        out.load(dtype, element.data,
                 out.apply(graph::Op::Add, {element.offset, out.integer(itemSize(dtype))})));
  return numberOf(numberType(number, Flavor::NumPy), std::move(fields), {});
}

/// The index is in range.
Value Translator::rowOf(const Value &array, Id index) {
  const Id offset = out.apply(graph::Op::Mul, {index, array.stride(0)});
  if (array.type->rank == 1)
    return loadElement(array.type->number, {array.fields[ArrayData], offset});
  Ids sizes, strides;
  for (int axis = 1; axis < array.type->rank; ++axis)
    sizes.push_back(array.size(axis)), strides.push_back(array.stride(axis));
  return viewOf(array, offset, sizes, strides);
}

bool Translator::isSequence(const Value &value) {
  return value.type->cls == &PyList_Type || value.type->cls == &PyTuple_Type;
}

Id Translator::lengthOfSequence(const Value &sequence) {
  return out.load(DType::I64, addressOf(sequence), out.integer(offsetof(PyVarObject, ob_size)));
}

Id Translator::itemOfSequence(const Value &sequence, Id index) {
  using enum graph::Op;
  const Id object = addressOf(sequence);
  const Id items = sequence.type->cls == &PyList_Type
                       ? out.load(DType::I64, object, out.integer(offsetof(PyListObject, ob_item)))
                       : out.apply(Add, {object, out.integer(offsetof(PyTupleObject, ob_item))});
  return out.load(DType::I64, items, out.apply(Mul, {index, out.integer(sizeof(PyObject *))}));
}

bool Translator::isPlainText(const Value &value) {
  static_assert(offsetof(PyASCIIObject, length) == offsetof(PyVarObject, ob_size));
  return value.type->cls == &PyUnicode_Type && !observed().isIrregular;
}

Value Translator::characterOf(const Value &text, Id index) {
  const Id character = callHelper(DType::I64, characterAt, {addressOf(text), index});
  require(out.apply(graph::Op::NotEqual, {character, out.integer(0)}));
  return {objectType(&PyUnicode_Type), {character}};
}

/// A tuple as the object that it is, unless machine code has made it.
std::optional<Value> Translator::asSequence(const Value &value) {
  if (isSequence(value)) return Value{objectType(value.type->cls), {addressOf(value)}};
  if (!value.is(Kind::Tuple) || out.literalOf(value.fields[0])) return std::nullopt;
  require(out.apply(graph::Op::NotEqual, {value.fields[0], out.integer(0)}));
  return Value{objectType(&PyTuple_Type), {value.fields[0]}};
}

/// An item of a tuple whose items all have one type, or whose index is constant.
std::optional<Value> Translator::itemOfTuple(const Value &tuple, const Value &index) {
  const auto count = std::ssize(tuple.type->parts);
  if (const auto literal = out.literalOf(index.fields[0]);
      literal && *literal >= -count && *literal < count)
    return tuple.part(*literal < 0 ? *literal + count : *literal);
  const Type *common = count ? tuple.type->parts[0] : nullptr;
  for (const Type *part : tuple.type->parts) common = join(common, part);
  if (!common) return std::nullopt;
  const Id position = checkedIndex(index, out.integer(count));
  Value item = coerce(tuple.part(0), common);
  for (int64_t other = 1; other < count; ++other) {
    const Value part = coerce(tuple.part(other), common);
    for (auto [field, instead] : llvm::zip(item.fields, part.fields))
      field =
          out.select(out.apply(graph::Op::Equal, {position, out.integer(other)}), instead, field);
  }
  return item;
}

void Translator::getItem() {
  const Value container = peek(2), key = peek(1);
  if (container.is(Kind::Array)) {
    if (auto [element, view] = subscript(container, key); element || view)
      return finish(2, view ? *view : loadElement(container.type->number, *element));
    if (key.is(Kind::Array) && key.type->rank == 1 && PyTypeNum_ISINTEGER(key.type->number) &&
        key.type->number != NPY_UINT64)
      return addShortcut({}, shortcuts::take, 2,
                         madeArray(container.type->number, container.type->rank), {container, key});
  } else if (key.type->isInteger()) {
    if (auto item = container.is(Kind::Tuple) ? itemOfTuple(container, key) : std::nullopt)
      return finish(2, std::move(*item));
    if (isPlainText(container))
      return finish(2, characterOf(container, checkedIndex(key, lengthOfSequence(container))));
    if (const std::optional<Value> sequence = asSequence(container))
      return pushUnboxed(2,
                         itemOfSequence(*sequence, checkedIndex(key, lengthOfSequence(*sequence))));
  }
  generalSite(2);
}

void Translator::setItem() {
  const Value array = peek(2);
  if (array.type->cls == &PyList_Type && peek(1).type->isInteger() && peek(3).is(Kind::Number)) {
    const Value index = pythonInteger(checkedIndex(peek(1), lengthOfSequence(array)));
    return addShortcut({}, shortcuts::setListItem, 3, nullptr,
                       {asSequence(array).value_or(array), index, peek(3)});
  }
  if (!array.is(Kind::Array) || !array.type->isWritable) return addSite({}, 3, {});
  const int number = array.type->number;
  const auto [element, view] = subscript(array, peek(1));
  if (const Value lazy = peekLazily(3); view && lazy.expression && lazy.type->number == number &&
                                        lazy.type->rank == 1 && view->type->rank == 1) {
    drop(3);
    assignExpression(*view, lazy);
    return advance();
  }
  const Value value = asNumber(peek(3));
  const bool isNumber =
      value.is(Kind::Number) && (isComplex(number) || !isComplex(value.type->number));
  if (element && isNumber) {
    const Ids halves = convert(value, number);
    beginEffect();
    Id offset = element->offset;
    for (Id half : halves) {
      out.store(element->data, offset, half);
      offset = out.apply(graph::Op::Add, {offset, out.integer(itemSize(dtypeOf(number)))});
    }
    ++code->operations;
    return drop(3), advance();
  }
  // An augmented assignment stores the view that it has updated.
  if (view && value.type == view->type &&
      llvm::equal(llvm::drop_begin(value.fields, ArrayData),
                  llvm::drop_begin(view->fields, ArrayData)))
    return drop(3), advance();
  if (view && isNumber)
    return addShortcut({}, shortcuts::assign, 3, nullptr,
                       {*view, Value{numberType(number, Flavor::NumPy), convert(value, number)}});
  if (view && value.is(Kind::Array) && PyArray_CanCastSafely(value.type->number, number))
    return addShortcut({}, shortcuts::assign, 3, nullptr, {*view, value});
  addSite({}, 3, {});
}

} // namespace sot::loops
