// Elements and rows of PyTorch's and Paddle's tensors, and what can be asked of them.
//
// An element is a view, so it is loaded where it is used, and not where it is taken.
#include "opcode/loops/tensors.h"

#include "opcode/loops/runtime/entry_points.h"
#include "opcode/loops/translate/translator.h"

namespace sot::loops {

namespace {

bool isTensorValue(const Value &value) { return value.is(Kind::Tensor); }

/// PyTorch takes an element of uint8 for a mask.
bool isIndexElement(const Value &value) {
  return value.isElement() && (value.type->number == NPY_INT64 || value.type->number == NPY_INT32);
}

/// Nobody can tell the class of such a shape, which is the framework's own.
bool onlyReadsShape(const Instruction &load) {
  const Instruction *next = &load + 1;
  return next->op == Op::Unpack || (next->op == Op::LoadConst && PyLong_CheckExact(next->object) &&
                                    next[1].op == Op::GetItem);
}

bool isOfMath(PyObject *callable) {
  return PyCFunction_Check(callable) &&
         PyCFunction_GET_SELF(callable) == PyCFunction_GET_SELF(SOT_IMPORT("math", "sqrt"));
}

} // namespace

void Translator::guardTensors() {
  Types types = code->types;
  for (const Input &input : code->inputs) types.push_back(input.type);
  for (const Type *type : types)
    if (type)
      forEachTensor(*type, [&](const Type &tensor, int, int) {
        if (code->tensorClass && code->tensorClass != tensor.cls)
          throw Decline{"it has the tensors of two frameworks"};
        code->tensorClass = tensor.cls;
      });
  if (!code->tensorClass) return;
  independence.refute();
  code->tensorSettings = settingsOf(rulesOf(code->tensorClass));
  if (!code->tensorSettings) throw Decline{"the framework is in a special mode"};
}

/// The index is in range.
Value Translator::rowOfTensor(const Value &tensor, Id index) {
  using enum graph::Op;
  Type type = *tensor.type;
  --type.rank;
  Value row{
      intern(type),
      {tensor.fields[ArrayObject], newSerial(),
       out.apply(Add, {tensor.fields[ArrayData], out.apply(Mul, {index, tensor.stride(0)})})}};
  for (int axis = 1; axis <= type.rank; ++axis) row.fields.push_back(tensor.size(axis));
  for (int axis = 1; axis <= type.rank; ++axis) row.fields.push_back(tensor.stride(axis));
  const Id position = tensor.fields[positionField(*tensor.type)];
  row.fields.push_back(out.apply(Add, {out.apply(Mul, {position, tensor.size(0)}), index}));
  if (type.rank == 0) row.fields.push_back(out.number(dtypeOf(type.number), 0));
  noteTensorCall();
  return row;
}

Value Translator::subscriptOfTensor(Value tensor, const Value &key) {
  using enum graph::Op;
  const Values parts = key.is(Kind::Tuple) ? key.items() : Values{key};
  if (parts.empty() || std::ssize(parts) > tensor.type->rank ||
      !llvm::all_of(parts, [&](const Value &part) {
        return isIndexElement(part) ? part.type->cls == tensor.type->cls
                                    : part.type->isInteger() && part.type->number == NPY_INT64;
      }))
    throw Decline{"a tensor's subscript is not of ints"};
  for (const Value &part : parts) {
    const Id index = asIndex(part.isElement() ? itemOf(part) : part), size = tensor.size(0);
    const Id position =
        out.select(out.apply(Less, {index, out.integer(0)}), out.apply(Add, {index, size}), index);
    require(out.apply(Less, {out.cast(position, DType::U64), out.cast(size, DType::U64)}));
    tensor = rowOfTensor(tensor, position);
  }
  return tensor;
}

/// False if the instruction has no tensor, or needs no more than its number.
bool Translator::executeOnTensors() {
  const Instruction &now = instruction();
  switch (now.op) {
  case Op::GetItem:
  case Op::SetItem: {
    const Value container = peekLazily(2), key = peekLazily(1);
    if (isSequence(container) && isIndexElement(key)) path.slots.back() = itemOf(key);
    if (!container.is(Kind::Tensor)) return false;
    const Value view = subscriptOfTensor(container, key);
    if (now.op == Op::GetItem) return finish(2, view), true;
    assignElement(view, peek(3));
    drop(3), advance();
    return path.endsStatement = true;
  }
  case Op::Binary: return updateElement(static_cast<Operator>(now.arg));
  case Op::LoadAttr:
  case Op::LoadMethod:
    if (!peekLazily(1).is(Kind::Tensor)) return false;
    return loadTensorAttribute(peek(1)), true;
  case Op::Unpack: {
    const Value whole = peekLazily(1);
    if (!whole.is(Kind::Tensor) || whole.isElement()) return false;
    require(out.apply(graph::Op::Equal, {whole.size(0), out.integer(now.arg)}));
    drop(1);
    for (int index = now.arg; index-- > 0;) push(rowOfTensor(whole, out.integer(index)));
    return advance(), true;
  }
  default: return false;
  }
}

void Translator::loadTensorAttribute(const Value &tensor) {
  const Instruction &load = instruction();
  PyObject *name = load.object, *inClass = _PyType_Lookup(tensor.type->cls, name);
  if (load.op == Op::LoadMethod && inClass &&
      PyType_HasFeature(Py_TYPE(inClass), Py_TPFLAGS_METHOD_DESCRIPTOR)) {
    const Value method = constant(inClass);
    drop(1);
    push(method);
    return finish(0, tensor);
  }
  if (load.op == Op::LoadAttr && name == SOT_NAME("ndim"))
    return finish(1, pythonInteger(out.integer(tensor.type->rank)));
  if (load.op != Op::LoadAttr || name != SOT_NAME("shape") || !onlyReadsShape(load))
    throw Decline{"it reads " + text(name) + " of a tensor"};
  Values shape;
  for (int axis = 0; axis < tensor.type->rank; ++axis)
    shape.push_back(pythonInteger(tensor.size(axis)));
  finish(1, compose(Kind::Tuple, {out.integer(0)}, shape));
}

std::optional<Value> Translator::queryTensor(const Call &call, PyObject *callee) {
  const Value &tensor = call.arguments[0];
  if (!tensor.is(Kind::Tensor) || !call.has(1, 2)) return std::nullopt;
  const int rank = tensor.type->rank;
  const OpSpec *spec = findSpec(callee);
  if (call.has(2, 2)) {
    const Value &given = call.arguments[1];
    const auto axis = given.type->isInteger() ? out.literalOf(given.fields[0]) : std::nullopt;
    if (!spec || spec->kind != CallKind::Shape || !axis || *axis < -rank || *axis >= rank)
      return std::nullopt;
    return pythonInteger(tensor.size(static_cast<int>(*axis + rank) % rank));
  }
  auto isMethod = [&](PyObject *name) { return callee == _PyType_Lookup(tensor.type->cls, name); };
  if (isMethod(SOT_NAME("dim"))) return pythonInteger(out.integer(rank));
  if (spec && spec->kind == CallKind::Numel) {
    Id count = out.integer(1);
    for (int axis = 0; axis < rank; ++axis)
      count = out.apply(graph::Op::Mul, {count, tensor.size(axis)});
    return pythonInteger(count);
  }
  if (rank > 0)
    return callee == SOT_IMPORT("builtins", "len") ? std::optional(pythonInteger(tensor.size(0)))
                                                   : std::nullopt;
  if (isMethod(SOT_NAME("item"))) return itemOf(tensor);
  if (callee == asObject(&PyBool_Type)) return pythonBool(truthOfElement(tensor));
  if (callee == SOT_IMPORT("builtins", "abs")) return tensorOperator(Operator::Absolute, tensor);
  return std::nullopt;
}

bool Translator::translateTensorCall(const Call &call, PyObject *callee) {
  if (llvm::none_of(call.arguments, isTensorValue)) return false;
  if (std::optional<Value> answer = queryTensor(call, callee))
    return finish(call.inputs, std::move(*answer)), true;

  // These ask an element for its number, and nothing else.
  const bool counts = callee == asObject(&PyRange_Type), isMath = isOfMath(callee);
  if (counts || isMath || callee == asObject(&PyLong_Type) || callee == asObject(&PyFloat_Type)) {
    if (call.names || llvm::any_of(call.arguments, [&](const Value &one) {
          return one.is(Kind::Tensor) && !(counts ? isIndexElement(one) : one.isElement());
        }))
      return false;
    if (!counts && !resultOf(callee, call.arguments)) return false;
    Call onNumbers = call;
    for (Value &argument : onNumbers.arguments)
      if (argument.isElement()) argument = isMath ? itemOf(argument, NPY_DOUBLE) : itemOf(argument);
    return translateBuiltin(onNumbers);
  }

  // After a call that enters Python, the loop would have to leave.
  const OpSpec *spec = findSpec(callee);
  if (!spec || !spec->framework->exchangeTable || spec->kind != CallKind::Tensor ||
      spec->specialize || Py_SIZE(spec->writes.get()) > 0 || call.names ||
      !(PyCFunction_Check(callee) || Py_IS_TYPE(callee, &PyMethodDescr_Type)))
    return false;
  generalSite(call.inputs);
  return true;
}

/// A site has made objects of the results among its operands, and variables may be the same ones.
void Translator::reloadTensors() {
  for (auto [slot, value] : llvm::enumerate(path.slots))
    if (value.type && value.type->hasTensors)
      path.cells[slot] = value = readCell(static_cast<int>(slot), value.type);
}

} // namespace sot::loops
