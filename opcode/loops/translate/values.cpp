// Values: their parts and cells, constants, inputs, and the items of containers.
#include "opcode/loops/translate/translator.h"

#include "graph/ir/literal.h"
#include "opcode/loops/runtime/entry_points.h"

namespace sot::loops {

namespace {

size_t firstFieldOf(const Type &type, size_t part) {
  size_t first = type.ownFields;
  for (const Type *earlier : llvm::ArrayRef(type.parts).take_front(part))
    first += earlier->fields.size();
  return first;
}

template <typename T> int positionIn(std::vector<T> &list, T item) {
  const auto position = static_cast<int>(llvm::find(list, item) - list.begin());
  if (position == std::ssize(list)) list.push_back(item);
  return position;
}

/// A sum that starts from Python's zero is NumPy's from then on. One version serves both.
const Type *withEitherFlavor(const Type *type) {
  const bool widens = type->is(Kind::Number) && type->mayBeNumPy() && hasTwoFlavors(type->number);
  return widens ? numberType(type->number, Flavor::Either) : type;
}

} // namespace

Value Value::part(size_t index) const {
  const Type *part = type->parts[index];
  return {part, Ids(llvm::ArrayRef(fields).slice(firstFieldOf(*type, index), part->fields.size()))};
}

Values Value::items() const {
  Values all;
  for (size_t index = 0; is(Kind::Tuple) && index < type->parts.size(); ++index)
    all.push_back(part(index));
  return all;
}

void Value::setPart(size_t index, const Value &value) {
  llvm::copy(value.fields, fields.begin() + firstFieldOf(*type, index));
}

int Translator::tagOf(const Type *type) { return positionIn(code->types, type); }

Id Translator::offsetOf(int cell, int byte) {
  return out.integer(cell * static_cast<int64_t>(sizeof(Cell)) + byte);
}

void Translator::writeCell(int cell, const Value &value, const Value &before, uint32_t skipped) {
  const bool isNew = value.type != before.type;
  if (isNew) out.store(cellsParameter, offsetOf(cell, 0), out.integer(tagOf(value.type)));
  for (auto [index, field] : llvm::enumerate(value.type->fields))
    if ((isNew || value.fields[index] != before.fields[index]) && !(skipped >> index & 1))
      out.store(cellsParameter, offsetOf(cell, offsetof(Cell, words) + field.offset),
                value.fields[index]);
}

Value Translator::readCell(int cell, const Type *type) {
  Value value{type};
  for (const Field &field : type->fields)
    value.fields.push_back(field.fixed
                               ? out.integer(*field.fixed)
                               : out.load(field.dtype, cellsParameter,
                                          offsetOf(cell, offsetof(Cell, words) + field.offset)));
  return value;
}

/// `type` is a `join` of the value's.
Value Translator::coerce(const Value &value, const Type *type) {
  if (value.type == type) return value;
  if (type->is(Kind::Number)) return {type, {value.fields[0], isNumPys(value)}};
  Value result{type, Ids(llvm::ArrayRef(value.fields).take_front(type->ownFields))};
  for (auto [index, part] : llvm::enumerate(type->parts))
    llvm::append_range(result.fields, coerce(value.part(index), part).fields);
  return result;
}

Value Translator::compose(Kind kind, const Ids &own, llvm::ArrayRef<Value> parts, int step) {
  Type type{.kind = kind, .step = step};
  Ids fields = own;
  for (const Value &part : parts) {
    type.parts.push_back(part.type);
    llvm::append_range(fields, part.fields);
  }
  const Type *whole = intern(std::move(type));
  if (whole->words > Cell::capacity) throw Decline{"a tuple or an iterator has too many parts"};
  return {whole, std::move(fields)};
}

Id Translator::isNumPys(const Value &number) {
  return number.type->flavor == Flavor::Either ? number.fields.back()
                                               : out.truth(number.type->mayBeNumPy());
}

Value Translator::constant(PyObject *object) {
  const Type *type = classify(object);
  if (type->is(Kind::Number)) {
    // Python's numbers have fields of a whole word, whose bits are their literals.
    Cell cell;
    unbox(object, *type, cell.words);
    Value value{type};
    for (auto [index, field] : llvm::enumerate(type->fields))
      value.fields.push_back(out.constant(field.dtype, cell.words[index]));
    return value;
  }
  if (type->is(Kind::None)) return {type};
  if (auto *slice = reinterpret_cast<PySliceObject *>(object); type->is(Kind::Slice))
    return compose(Kind::Slice, {},
                   {constant(slice->start), constant(slice->stop), constant(slice->step)});
  Value whole = readOf({.name = share(object)});
  if (!type->is(Kind::Tuple)) return whole;
  Values items;
  for (PyObject *item : itemsOf(object)) items.push_back(constant(item));
  return compose(Kind::Tuple, {whole.fields[0]}, items);
}

Id Translator::addressOf(const Value &value) {
  if (!value.is(Kind::Known)) return value.fields[0];
  return out.load(DType::I64, cellsParameter,
                  offsetOf(-1 - value.type->input, offsetof(Cell, words)));
}

/// The code has no address in it, so the disk cache can keep it.
Id Translator::addressOf(const void *pointer) {
  return out.load(
      DType::I64, addressesParameter,
      out.integer(positionIn(code->addresses, pointer) * static_cast<int64_t>(sizeof pointer)));
}

int Translator::findInput(Input wanted) {
  auto found = llvm::find_if(inputs, [&](const Input &input) {
    return input.source == wanted.source && input.owner == wanted.owner &&
           input.index == wanted.index && input.name.get() == wanted.name.get();
  });
  const auto position = static_cast<int>(found - inputs.begin());
  if (found == inputs.end()) {
    Object sample = readInput(wanted, frame, samples);
    const bool isIterator = wanted.source == Input::Slot && wanted.home >= 0 &&
                            wanted.index >= rootFlow.code.localCount;
    // An iterator is taken apart only if the frame has the one reference.
    if (isIterator) sample = {};
    wanted.type = isIterator ? classifyIterator(frame.slot(wanted.index)) : classify(sample);
    if (wanted.type->is(Kind::Object) && sample) wanted.likeness = share(likenessOf(sample));
    if (wanted.isVariable()) {
      PyObject *container = containerOf(wanted, frame, samples);
      if (!container) throw Decline{"the variables are not in a plain dict"};
      const auto twin = llvm::find_if(inputs, [&](const Input &other) {
        return other.isVariable() && other.name.get() == wanted.name.get() &&
               containerOf(other, frame, samples) == container;
      });
      if (twin != inputs.end()) wanted.twin = static_cast<int>(twin - inputs.begin());
    }
    samples.push_back(std::move(sample));
    inputs.push_back(wanted);
  }
  Input &input = inputs[position];
  // The homes move while the passes find more variables.
  if (wanted.home >= 0) input.home = wanted.home;
  for (int used = position; used != rootFrame; used = inputs[used].owner) usedInputs.insert(used);
  if (input.twin < 0) return position;
  for (int used = input.twin; used != rootFrame; used = inputs[used].owner) usedInputs.insert(used);
  return input.twin;
}

/// What it is when the run begins.
Value Translator::inputValue(int position) {
  Value &value = inputValues[position];
  if (value.type) return value;
  Input &input = inputs[position];
  if (input.home >= 0) {
    input.type = withEitherFlavor(input.type);
    input.likeness = {};
  } else if (input.type->is(Kind::Object)) {
    return value = {intern({.kind = Kind::Known, .input = position, .cls = input.type->cls})};
  }
  out.within(Writer::Prologue, [&] { value = readCell(-1 - position, input.type); });
  if (value.is(Kind::Array)) independence.noteArray(position, value.fields);
  return value;
}

PyObject *Translator::knownAs(const Value &value) const {
  return value.is(Kind::Known) ? inputs[value.type->input].likeness.get() : nullptr;
}

/// The result means something only where `matches` is true. It borrows from the object.
Value Translator::unboxInline(Id object, const Type *type, Id &matches) {
  using enum graph::Op;
  auto isOfClass = [&](PyTypeObject *cls) {
    return out.apply(Equal, {out.load(DType::I64, object, out.integer(offsetof(PyObject, ob_type))),
                             addressOf(cls)});
  };
  code->borrows |=
      llvm::any_of(type->fields, [](auto &field) { return field.role == Field::Reference; });
  if (type->is(Kind::Object)) {
    matches = type->cls ? isOfClass(type->cls) : out.truth(true);
    return {type, {object}};
  }
  if (type == numberType(NPY_INT64, Flavor::Python)) {
    const Id value = callHelper(DType::I64, valueOfInteger, {object});
    matches = out.apply(NotEqual, {value, out.integer(INT64_MIN)});
    return {type, {value}};
  }
  if (type->is(Kind::Number) && type->number == NPY_DOUBLE && type->flavor != Flavor::Either) {
    // Another object may end with its header, so it is read there, to no purpose.
    matches = isOfClass(type->mayBeNumPy() ? scalarClass(NPY_DOUBLE) : &PyFloat_Type);
    const Id value = out.load(DType::F64, object,
                              out.select(matches, out.integer(sizeof(PyObject)), out.integer(0)));
    matches = out.both(matches, out.apply(Equal, {value, value}));
    return {type, {value}};
  }
  const int cell = scratchCell();
  const Id status = callHelper(DType::I64, unboxInto,
                               {runParameter, object, out.integer(tagOf(type)), out.integer(cell)});
  matches = out.apply(Equal, {status, out.integer(0)});
  return readCell(cell, type);
}

/// Ends the instruction with the object as its result, on one path for each observed type.
void Translator::pushUnboxed(int count, Id object) {
  const auto types = observed().results;
  if (types.empty()) throw Decline{"it has not run yet", true};
  path.wantsMerge |= types.size() > 1;
  for (const Type *type : types) {
    Id matches = 0;
    const Value value = unboxInline(object, type, matches);
    if (type != types.back()) {
      fork(matches, [&] { finish(count, value); });
    } else {
      require(matches);
      finish(count, value);
    }
  }
}

} // namespace sot::loops
