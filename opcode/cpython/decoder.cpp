#include "opcode/cpython/internals.h"

#include "opcode/cpython/opcodes.h"
#include "opcode/cpython/watch.h"

#include <llvm/ADT/STLExtras.h>

#include <memory>

namespace sot {

namespace {

std::vector<RawInstruction> readOpcodes(PyCodeObject *code) {
  Object bytes = own(PyCode_GetCode(code));
  const auto *units = reinterpret_cast<const uint8_t(*)[2]>(PyBytes_AS_STRING(bytes.get()));
  const int count = static_cast<int>(PyBytes_GET_SIZE(bytes.get()) / 2);
  std::vector<RawInstruction> opcodes;
  for (int unit = 0, prefix = 0; unit < count;) {
    RawInstruction raw{units[unit][0], prefix << 8 | units[unit][1], unit, unit + 1};
    while (raw.end < count && units[raw.end][0] == CACHE) ++raw.end;
    unit = raw.end;
    prefix = raw.opcode == EXTENDED_ARG ? raw.arg : 0;
    if (raw.opcode != EXTENDED_ARG) opcodes.push_back(raw);
  }
  return opcodes;
}

/// Takes the next opcode, together with those that only prepare or complete it.
RawInstruction takeOpcode(PyCodeObject *code, llvm::ArrayRef<RawInstruction> &rest) {
  auto take = [&] { return std::exchange(rest, rest.drop_front()).front(); };
  RawInstruction raw = take();
  PyObject *keywords = nullptr;
#if PY_MINOR_VERSION <= 12
  // CPython holds the keyword names in a C local, so it cannot resume between these and CALL.
  if (raw.opcode == KW_NAMES && !rest.empty()) {
#else
  if (raw.opcode == LOAD_CONST && !rest.empty() && rest.front().opcode == CALL_KW) {
#endif
    keywords = PyTuple_GET_ITEM(code->co_consts, raw.arg);
    raw = take();
  }
#if PY_MINOR_VERSION == 11
  if (raw.opcode == PRECALL && !rest.empty()) raw = take();
#endif
  raw.keywords = keywords;
#if PY_MINOR_VERSION >= 13
  // No exit stands before these, so a function that is half made is never seen from outside.
  if (raw.opcode == MAKE_FUNCTION)
    for (raw.arg = 0; !rest.empty() && rest.front().opcode == SET_FUNCTION_ATTRIBUTE;) {
      raw.arg |= rest.front().arg;
      raw.end = take().end;
    }
#endif
  return raw;
}

void readInstructions(PyCodeObject *code, DecodedCode &decoded) {
  const std::vector<RawInstruction> opcodes = readOpcodes(code);
  for (llvm::ArrayRef<RawInstruction> rest = opcodes; !rest.empty();) {
    const RawInstruction raw = takeOpcode(code, rest);
    int first = static_cast<int>(decoded.indexOfUnit.size());
    decoded.indexOfUnit.resize(raw.end, static_cast<int>(decoded.instructions.size()));
    for (Instruction instruction : translate(code, raw)) {
      instruction.firstUnit = std::exchange(first, -1);
      instruction.unit = raw.unit;
      decoded.instructions.push_back(instruction);
    }
  }
  for (Instruction &instruction : decoded.instructions)
    if (instruction.target >= 0) instruction.target = decoded.indexOfUnit.at(instruction.target);
#if PY_MINOR_VERSION >= 15
  for (const RawInstruction &raw : opcodes) {
    if (raw.opcode == RETURN_GENERATOR || !(code->co_flags & CO_GENERATOR)) break;
    decoded.iteratesWhenCalled |= raw.opcode == GET_ITER;
  }
#endif
}

/// The format is described in CPython's `exception_handling_notes.txt`.
void readHandlers(PyCodeObject *code, DecodedCode &decoded) {
  const char *next = PyBytes_AS_STRING(code->co_exceptiontable);
  const char *end = next + PyBytes_GET_SIZE(code->co_exceptiontable);
  auto number = [&] {
    int value = *next & 63;
    while (*next++ & 64) value = value << 6 | (*next & 63);
    return value;
  };
  while (next < end) {
    const int start = number(), size = number(), target = number(), entry = number();
    for (Instruction &instruction :
         llvm::drop_begin(decoded.instructions, decoded.indexOfUnit.at(start))) {
      if (instruction.unit >= start + size) break;
      instruction.handler = {decoded.indexOfUnit.at(target), entry >> 1, (entry & 1) != 0};
    }
  }
}

/// In one pass, since each lookup of a line searches the table from its start.
void readLines(PyCodeObject *code, DecodedCode &decoded) {
  const SavedError saved;
  // In 3.11 an ordinary call would fail at the recursion limit.
  const Object method = attribute(asObject(code), SOT_NAME("co_lines"));
  const PyCFunction iterateLines = PyCFunction_GET_FUNCTION(method.get());
  const Object ranges = own(PySequence_List(own(iterateLines(asObject(code), nullptr))));
  Objects rest = itemsOf(ranges);
  for (Instruction &instruction : decoded.instructions) {
    const auto offset = static_cast<long>(instruction.unit * sizeof(_Py_CODEUNIT));
    rest = rest.drop_while(
        [&](PyObject *range) { return PyLong_AsLong(itemsOf(range)[1]) <= offset; });
    PyObject *line = rest.empty() ? Py_None : itemsOf(rest.front())[2];
    instruction.line =
        line == Py_None ? code->co_firstlineno : static_cast<int>(PyLong_AsLong(line));
  }
}

void readSlots(PyCodeObject *code, DecodedCode &decoded) {
  decoded.localCount = code->co_nlocalsplus;
  decoded.freeCount = code->co_nfreevars;
  decoded.firstIsCell =
      decoded.localCount > 0 && (_PyLocals_GetKind(code->co_localspluskinds, 0) & CO_FAST_CELL);
  for (int slot = decoded.localCount - decoded.freeCount; slot < decoded.localCount; ++slot)
    if (PyUnicode_Compare(slotName(code, slot), SOT_NAME("__class__")) == 0)
      decoded.classCell = slot;
}

} // namespace

const DecodedCode &decode(PyCodeObject *code) {
  static const CodeSlot slot([](void *stored) { delete static_cast<DecodedCode *>(stored); });
  if (void *stored = slot.get(code)) return *static_cast<DecodedCode *>(stored);

  auto decoded = std::make_unique<DecodedCode>();
  readInstructions(code, *decoded);
  readHandlers(code, *decoded);
  readLines(code, *decoded);
  readSlots(code, *decoded);
  // The collector may have run a finaliser meanwhile, which has decoded it too.
  if (void *stored = slot.get(code)) return *static_cast<DecodedCode *>(stored);
  slot.set(code, decoded.get());
  return *decoded.release();
}

bool runsCodeWhenClosed(const DecodedCode &code, int index) {
  int handler = code.instructions[index].handler.target;
  if (handler >= 0 && code.instructions[handler].op == Op::EndDelegation)
    handler = code.instructions[handler].handler.target;
  return handler >= 0 && code.instructions[handler].op != Op::LeaveGenerator;
}

PyObject *slotName(PyCodeObject *code, int slot) {
  return slot < code->co_nlocalsplus ? PyTuple_GET_ITEM(code->co_localsplusnames, slot) : nullptr;
}

} // namespace sot
