// Arithmetic on small arrays is put off, and then done in one pass over the elements. Only what is
// rounded exactly takes part, so the result has NumPy's bits.
#include "opcode/loops/translate/translator.h"

#include "graph/compile.h"
#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/translate/element_loop.h"
#include "opcode/loops/translate/ufuncs.h"

#include <llvm/ADT/StringSwitch.h>

namespace sot::loops {

/// A leaf is an Array in memory or a Number.
struct Expression {
  graph::Op op = graph::Op::Input;
  DType dtype = DType::Bool;
  llvm::SmallVector<std::shared_ptr<const Expression>, 2> operands;
  Value leaf;
  bool isShort = false; ///< Its rows have been too short for vectors.
};

namespace {

/// Each takes a millisecond or two to compile.
constexpr int mostElementPasses = 32;

std::optional<graph::Op> fusedOpOf(llvm::StringRef ufunc, DType dtype) {
  using enum graph::Op;
  llvm::StringSwitch<std::optional<graph::Op>> rows(ufunc);
  rows.Case("add", Add).Case("subtract", Sub).Cases("multiply", "square", Mul);
  rows.Case("negative", Neg).Case("absolute", Abs);
  if (isFloat(dtype))
    rows.Case("divide", Div)
        .Case("sqrt", Sqrt)
        .Case("rint", Rint)
        .Case("floor", Floor)
        .Case("ceil", Ceil);
  else
    rows.Case("minimum", Minimum)
        .Case("maximum", Maximum)
        .Case("bitwise_and", And)
        .Case("bitwise_or", Or)
        .Case("bitwise_xor", Xor);
  return dtype == DType::Bool ? std::nullopt : rows.Default(std::nullopt);
}

void forEachArray(const Expression &expression, llvm::function_ref<void(const Value &)> visit) {
  if (expression.leaf.is(Kind::Array)) visit(expression.leaf);
  for (const auto &operand : expression.operands) forEachArray(*operand, visit);
}

std::shared_ptr<const Expression> expressionOf(const Value &value) {
  if (value.expression) return value.expression;
  return std::make_shared<Expression>(
      Expression{.dtype = dtypeOf(value.type->number), .leaf = value});
}

} // namespace

std::optional<Value> Translator::fuse(llvm::StringRef ufunc, const UfuncLoop &loop,
                                      const Values &operands) {
  const int number = loop.numbers.back();
  const DType dtype = dtypeOf(number);
  const std::optional<graph::Op> op = fusedOpOf(ufunc, dtype);
  const Observed seen = observed();
  int rank = 0;
  for (const Value &operand : operands) rank = std::max(rank, operand.type->rank);
  if (!op || rank == 0 || isComplex(number) ||
      llvm::count(loop.numbers, number) != std::ssize(loop.numbers) || seen.isUnusual ||
      seen.isIrregular || elementPasses >= mostElementPasses)
    return std::nullopt;

  Expression whole{.op = *op, .dtype = dtype, .isShort = seen.isShort()};
  std::vector<std::optional<Id>> sizes(rank);
  for (const Value &operand : operands) {
    whole.operands.push_back(expressionOf(operand));
    if (operand.temporaryOf >= 0) code->sites[operand.temporaryOf].isTemporary = true;
    for (int axis = 0; axis < operand.type->rank; ++axis) {
      std::optional<Id> &size = sizes[rank - operand.type->rank + axis];
      if (size && size != operand.size(axis))
        require(out.apply(graph::Op::Equal, {*size, operand.size(axis)}));
      if (!size) size = operand.size(axis);
    }
  }
  if (ufunc == "square") whole.operands.push_back(whole.operands[0]);
  Value result{arrayType(number, rank, true, true), Ids(ArraySizes + 2 * rank)};
  for (int axis = 0; axis < rank; ++axis)
    result.fields[ArraySizes + axis] = sizes[axis].value_or(0);
  result.expression = std::make_shared<Expression>(std::move(whole));
  ++code->operations;
  return result;
}

/// Computes the expression into an array of its shape. If `checks`, the result tells whether every
/// element was finite.
std::optional<Id> Translator::evaluateInto(const Value &target, const Expression &expression,
                                           bool isShort, bool checks) {
  using enum graph::Op;
  ++elementPasses;
  const int rank = target.type->rank;
  Ids sizes;
  for (int axis = 0; axis < rank; ++axis) sizes.push_back(target.size(axis));
  ElementLoop loop(out, sizes);
  bool isDense = true;
  auto streamOf = [&](const Value &array) {
    isDense &= array.type->isDense;
    return loop.addStream(dtypeOf(array.type->number), array.fields[ArrayData],
                          llvm::ArrayRef(array.fields).take_back(array.type->rank));
  };
  const ElementLoop::Stream destination = streamOf(target);
  std::map<const Value *, ElementLoop::Stream> streams;
  forEachArray(expression, [&](const Value &array) {
    if (!streams.contains(&array)) streams.emplace(&array, streamOf(array));
  });
  const unsigned lanes =
      isDense && !isShort ? graph::hostProcessor().vectorBytes / itemSize(expression.dtype) : 1;

  return loop.write(lanes, [&]() -> std::optional<Id> {
    Ids unchecked;
    std::map<const Expression *, Id> values;
    std::function<Id(const Expression &)> compute = [&](const Expression &node) {
      if (const auto known = values.find(&node); known != values.end()) return known->second;
      if (node.leaf.is(Kind::Number)) return node.leaf.fields[0];
      if (node.leaf.type) return values[&node] = loop.load(streams.at(&node.leaf));
      Ids operands;
      for (const auto &operand : node.operands)
        operands.push_back(out.cast(compute(*operand), node.dtype));
      // All else passes an infinity or a NaN on.
      if (node.op == Div && !node.operands[1]->leaf.type) unchecked.push_back(operands[1]);
      return values[&node] = out.apply(node.op, operands);
    };
    unchecked.push_back(compute(expression));
    loop.store(destination, unchecked.back());
    if (!checks) return std::nullopt;
    Id areFinite = out.truth(true);
    for (Id value : unchecked) areFinite = out.both(areFinite, out.apply(IsFinite, value));
    return areFinite;
  });
}

void Translator::allocate(Value &value) {
  using enum graph::Op;
  const int rank = value.type->rank;
  Site site{.endCell = path.flushedCells,
            .result = value.type,
            .number = static_cast<int>(code->sites.size()),
            .unrootedArrays = path.unrootedArrays++};
  const int cell = scratchCell();
  Id count = out.integer(1);
  for (int axis = 0; axis < rank; ++axis) {
    out.store(cellsParameter,
              offsetOf(cell, offsetof(Cell, words) + sizeof(int64_t) * (ArraySizes + axis)),
              value.size(axis));
    count = out.apply(Mul, {count, value.size(axis)});
  }
  const Id status = callHelper(DType::I64, allocateInto,
                               {runParameter, out.integer(site.number), out.integer(cell)});
  require(out.apply(Equal, {status, out.integer(0)}));
  const Value made = readCell(cell, value.type);
  for (auto [index, field] : llvm::enumerate(value.fields))
    if (index < ArraySizes || index >= size_t{ArraySizes} + rank) field = made.fields[index];
  value.temporaryOf = site.number;
  code->sites.push_back(std::move(site));
  burnFuel(count);
}

/// For `np.array` of a few numbers.
bool Translator::translateVector(const Call &call) {
  const Values items = call.has(1, 1) ? call.arguments[0].items() : Values();
  if (items.empty() ||
      !llvm::all_of(items, [](const Value &item) { return item.is(Kind::Number); }))
    return false;
  // Python's numbers do not adapt here.
  int number = items[0].type->number;
  for (const Value &item : items) {
    auto descriptor = [](int one) { return reinterpret_cast<PyArray_Descr *>(descriptorOf(one)); };
    const Object common =
        own(asObject(PyArray_PromoteTypes(descriptor(number), descriptor(item.type->number))));
    number = reinterpret_cast<PyArray_Descr *>(common.get())->type_num;
  }
  if (!isSupported(number)) return false;
  Ids halves;
  for (const Value &item : items) llvm::append_range(halves, convert(item, number));
  Value vector{arrayType(number, 1, true, true), Ids(ArraySizes + 2)};
  vector.fields[ArraySizes] = out.integer(std::ssize(items));
  allocate(vector);
  for (auto [index, half] : llvm::enumerate(halves))
    out.store(vector.fields[ArrayData], out.integer(index * itemSize(dtypeOf(number))), half);
  ++code->operations;
  finish(call.inputs, std::move(vector));
  return true;
}

void Translator::materialize(Value &value) {
  using enum graph::Op;
  if (!value.expression) return;
  const std::shared_ptr<const Expression> expression = std::exchange(value.expression, nullptr);
  // NumPy would follow another order of the operands' axes.
  forEachArray(*expression, [&](const Value &array) {
    for (int axis = 1; axis < array.type->rank; ++axis) {
      const Id isFlat = out.either(out.apply(LessEqual, {array.size(axis - 1), out.integer(1)}),
                                   out.apply(LessEqual, {array.size(axis), out.integer(1)}));
      const Id descends = out.apply(GreaterEqual, {out.apply(Abs, array.stride(axis - 1)),
                                                   out.apply(Abs, array.stride(axis))});
      require(array.type->rank == 2 ? out.either(isFlat, descends) : descends);
    }
  });

  allocate(value);
  if (const auto areFinite = evaluateInto(value, *expression, expression->isShort,
                                          isFloat(expression->dtype) && traps))
    require(*areFinite);
}

void Translator::burnFuel(Id count) {
  using enum graph::Op;
  // It has saved a call of NumPy, and has kept others waiting by its length.
  constexpr int64_t fuelOfCall = 64;
  const Id spent =
      out.apply(Add, {out.apply(ShiftRight, {count, out.integer(3)}), out.integer(fuelOfCall)});
  out.write(fuel, out.apply(Sub, {out.read(fuel), spent}));
}

void Translator::materializeAll(Values &values) {
  for (Value &value : values) {
    if (!value.expression) continue;
    Value &slot = *llvm::find_if(
        path.slots, [&](const Value &one) { return one.expression == value.expression; });
    materialize(slot);
    value = slot;
  }
}

/// The whole is computed first, so that a failed check has changed nothing, and operands may
/// overlap the target.
void Translator::assignExpression(const Value &target, Value value) {
  const bool isShort = value.expression->isShort;
  for (int axis = 0; axis < target.type->rank; ++axis)
    if (target.size(axis) != value.size(axis))
      require(out.apply(graph::Op::Equal, {target.size(axis), value.size(axis)}));
  materialize(value);
  code->sites[value.temporaryOf].isTemporary = true;
  beginEffect();
  evaluateInto(target, *expressionOf(value), isShort, false);
}

} // namespace sot::loops
