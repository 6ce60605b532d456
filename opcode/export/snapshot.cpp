#include "opcode/cpython/instruction.h"
#include "opcode/native/autograd.h"
#include "opcode/report/program_text.h"
#include "opcode/segment/to_python.h"

#include <functional>

namespace sot {

namespace {

Object orNone(PyObject *object) { return object ? share(object) : none(); }
Object number(size_t value) { return integer(static_cast<int64_t>(value)); }

Object sizeRecord(const graph::Dim &size) {
  return size.isConstant() ? integer(size.constant()) : string(size.str());
}

Object extentRecord(const Extent &extent) {
  return makeTuple({sizeRecord(extent.value), boolean(extent.binds)});
}

Object operandRecord(const Operand &operand) {
  auto group = [&](const char *kind) {
    return makeTuple({string(kind), listOf(*operand.items, operandRecord), orNone(operand.object)});
  };
  switch (operand.kind) {
  case Operand::Constant: return makeTuple({string("constant"), operand.object});
  case Operand::Register: return makeTuple({string("register"), integer(operand.index)});
  case Operand::Size: return makeTuple({string("size"), sizeRecord(*operand.size)});
  case Operand::Tuple: return group("tuple");
  case Operand::List: return group("list");
  case Operand::Slice: return group("slice");
  default: return makeTuple({string("constant"), Py_None});
  }
}

Object layoutRecord(const Layout *layout) {
  if (!layout) return none();
  const Signature &signature = layout->signature;
  return makeTuple({string(layout->framework->name), asObject(layout->type),
                    string(signature.typeName()), integer(signature.code), integer(signature.bits),
                    boolean(signature.needsGradient), integer(signature.deviceType),
                    integer(signature.deviceId), listOf(layout->sizes, extentRecord),
                    listOf(layout->strides, extentRecord)});
}

const char *kindName(ValueCheck::Kind kind) {
  switch (kind) {
  case ValueCheck::Identical: return "identical";
  case ValueCheck::Equal: return "equal";
  case ValueCheck::Type: return "type";
  case ValueCheck::Integer: return "integer";
  case ValueCheck::Tensor: return "tensor";
  case ValueCheck::Sequence: return "sequence";
  default: return "other";
  }
}

Object expectationRecord(const ValueCheck &expected) {
  return makeTuple({string(kindName(expected.kind)), integer(expected.target),
                    operandRecord(expected.operand),
                    expected.extent ? extentRecord(*expected.extent) : none(),
                    expected.items ? listOf(*expected.items, expectationRecord) : none(),
                    boolean(expected.isView)});
}

const char *readName(Guard::Read read) {
  switch (read) {
  case Guard::Holder:
  case Guard::Referent: return "same";
  case Guard::Slot: return "slot";
  case Guard::Function: return "function";
  case Guard::Item: return "item";
  case Guard::Element: return "element";
  case Guard::Length: return "length";
  case Guard::InstanceDict: return "dict";
  case Guard::ClassAttribute:
  case Guard::OwnAttribute: return "attribute";
  case Guard::Cell: return "cell";
  case Guard::Descriptor: return "descriptor";
  case Guard::Call: return "call";
  default: return "other";
  }
}

Object guardRecord(const Guard &guard, PyCodeObject *code) {
  const bool isSlot = guard.read == Guard::Slot;
  PyObject *key = isSlot ? slotName(code, static_cast<int>(guard.holder.index)) : guard.key;
  const Operand argument = guard.argument ? *guard.argument : Operand();
  return makeTuple({string(readName(guard.read)),
                    isSlot ? makeTuple({string("constant"), integer(guard.holder.index)})
                           : operandRecord(guard.holder),
                    orNone(key), operandRecord(argument), expectationRecord(guard.expected)});
}

Object stepRecord(const Step &step) {
  static constexpr const char *kinds[] = {"tensor", "state", "host", "check"};
  return makeTuple(
      {string(kinds[step.kind]), step.framework ? string(step.framework->name) : none(),
       orNone(step.callable), string(describeObject(step.callable)), orNone(step.lower),
       listOf(step.arguments, operandRecord), step.names ? share(step.names) : makeTuple({}),
       expectationRecord(step.result), step.condition ? string(step.condition->str()) : none(),
       listOf(step.written, number), boolean(step.writesHistory), boolean(step.draws),
       callStackOf(step)});
}

/// The registers and sizes that an exit needs; those of its result come first, in their order.
/// The last one also stands for all that the segment leaves in Python objects.
Object exitRecord(const Exit &exit, const Segment &segment) {
  OwnedList leaves;
  llvm::DenseSet<uint32_t> followed;
  std::function<void(const Operand &)> visit = [&](const Operand &operand) {
    if (operand.kind == Operand::Register || operand.kind == Operand::Size)
      leaves.add(operandRecord(operand));
    if (operand.kind == Operand::Made && followed.insert(operand.index).second)
      for (const Operand &part : exit.actions[operand.index].operands) part.walk(visit);
  };
  exit.forEachOperand(visit);
  if (&exit == &segment.exits.back())
    for (const Exit &earlier : llvm::drop_end(segment.exits))
      for (const Store &store : earlier.stores)
        if (store.neededUntil == noExit) store.forEachOperand(visit);
  return makeList(leaves);
}

Object regionRecord(const Region &region, llvm::ArrayRef<int64_t> symbols) {
  OwnedList launches, graphs;
  for (auto [id, bytes] : llvm::zip(region.code->kernelIds(), region.code->traffic(symbols)))
    if (bytes) launches.add(makeTuple({own(PyLong_FromUnsignedLongLong(id)), integer(*bytes)}));
  graphs.add(string(region.code->describe()));
  if (region.backward) graphs.add(string(region.backward->code->describe()));
  return makeTuple(
      {number(region.begin), number(region.end), makeList(launches), makeList(graphs)});
}

} // namespace

Object snapshotOf(const Segment &segment) {
  const llvm::ArrayRef<int64_t> symbols = segment.latest.empty() ? segment.hints : segment.latest;
  return makeTuple(
      {asObject(segment.code), integer(segment.position), string(programText(segment)),
       listOf(segment.guards, [&](const Guard &guard) { return guardRecord(guard, segment.code); }),
       listOf(segment.steps, stepRecord),
       listOf(segment.exits, [&](const Exit &exit) { return exitRecord(exit, segment); }),
       listOf(segment.layouts, layoutRecord), listOf(segment.lastUse, number),
       listOf(segment.measured, number), listOf(symbols, integer),
       listOf(regionsOf(segment),
              [&](const Region &region) { return regionRecord(region, symbols); })});
}

} // namespace sot
