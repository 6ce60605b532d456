#include "opcode/cpython/internals.h"

#include "opcode/cpython/instruction.h"

#include <memory>

namespace sot {

const bool nullIsAboveCallable = false;

namespace {

/// One opcode with its whole argument.
struct RawInstruction {
  int opcode = 0;
  int arg = 0;
  int unit = 0;
  int end = 0; ///< The unit after its inline caches.
};

Instruction plain(Op op, int arg = 0, bool flag = false) {
  return {.op = op, .flag = flag, .arg = arg};
}
Instruction with(Op op, PyObject *object, bool flag = false) {
  return {.op = op, .flag = flag, .object = object};
}
/// The target is a unit until every instruction is known.
Instruction jump(Op op, int unit, bool flag = false) {
  return {.op = op, .flag = flag, .target = unit};
}
Instruction apply(Op op, Operator first, int offset = 0) {
  return plain(op, static_cast<int>(first) + offset);
}

Instruction translate(PyCodeObject *code, const RawInstruction &raw) {
  const int arg = raw.arg, forward = raw.end + arg, backward = raw.end - arg;
  auto name = [&](int index) { return PyTuple_GET_ITEM(code->co_names, index); };
  switch (raw.opcode) {
  case NOP:
  case RESUME: return plain(Op::Nop);
  case POP_TOP: return plain(Op::Pop, 1);
  case PUSH_NULL: return plain(Op::PushNull);
  case COPY: return plain(Op::Copy, arg);
  case SWAP: return plain(Op::Swap, arg);

  case LOAD_CONST: return with(Op::LoadConst, PyTuple_GET_ITEM(code->co_consts, arg));
  case LOAD_ASSERTION_ERROR: return with(Op::LoadConst, PyExc_AssertionError);
  case LOAD_CLOSURE:
  case LOAD_FAST: return plain(Op::LoadLocal, arg);
  case STORE_FAST: return plain(Op::StoreLocal, arg);
  case DELETE_FAST: return plain(Op::DeleteLocal, arg);
  case MAKE_CELL: return plain(Op::MakeCell, arg);
  case COPY_FREE_VARS: return plain(Op::CopyFreeVars);
  case LOAD_DEREF: return plain(Op::LoadCell, arg);
  case STORE_DEREF: return plain(Op::StoreCell, arg);
  case DELETE_DEREF: return plain(Op::DeleteCell, arg);
  case LOAD_GLOBAL: return with(Op::LoadGlobal, name(arg >> 1), arg & 1);
  case STORE_GLOBAL: return with(Op::StoreGlobal, name(arg));
  case DELETE_GLOBAL: return with(Op::DeleteGlobal, name(arg));
  case LOAD_ATTR: return with(Op::LoadAttr, name(arg));
  case LOAD_METHOD: return with(Op::LoadMethod, name(arg));
  case STORE_ATTR: return with(Op::StoreAttr, name(arg));
  case DELETE_ATTR: return with(Op::DeleteAttr, name(arg));
  case IMPORT_NAME: return with(Op::ImportName, name(arg));
  case IMPORT_FROM: return with(Op::ImportFrom, name(arg));

  case UNARY_POSITIVE: return apply(Op::Unary, Operator::Plus);
  case UNARY_NEGATIVE: return apply(Op::Unary, Operator::Negate);
  case UNARY_INVERT: return apply(Op::Unary, Operator::Invert);
  case UNARY_NOT: return plain(Op::Not);
  case BINARY_OP: return apply(Op::Binary, Operator::Add, arg);
  case COMPARE_OP: return apply(Op::Binary, Operator::Less, arg);
  case IS_OP: return plain(Op::Is, 0, arg);
  case CONTAINS_OP: return plain(Op::Contains, 0, arg);
  case BINARY_SUBSCR: return plain(Op::GetItem);
  case STORE_SUBSCR: return plain(Op::SetItem);
  case DELETE_SUBSCR: return plain(Op::DelItem);

  case BUILD_TUPLE: return plain(Op::BuildTuple, arg);
  case BUILD_LIST: return plain(Op::BuildList, arg);
  case BUILD_SET: return plain(Op::BuildSet, arg);
  case BUILD_MAP: return plain(Op::BuildMap, arg);
  case BUILD_CONST_KEY_MAP: return plain(Op::BuildConstKeyMap, arg);
  case BUILD_SLICE: return plain(Op::BuildSlice, arg);
  case BUILD_STRING: return plain(Op::BuildString, arg);
  case FORMAT_VALUE: return plain(Op::Format, arg & FVC_MASK, arg & FVS_MASK);
  case LIST_APPEND: return plain(Op::ListAppend, arg);
  case SET_ADD: return plain(Op::SetAdd, arg);
  case MAP_ADD: return plain(Op::MapAdd, arg);
  case LIST_EXTEND: return plain(Op::ListExtend, arg);
  case SET_UPDATE: return plain(Op::SetUpdate, arg);
  case DICT_UPDATE: return plain(Op::DictUpdate, arg);
  case DICT_MERGE: return plain(Op::DictMerge, arg);
  case LIST_TO_TUPLE: return plain(Op::ListToTuple);
  case UNPACK_SEQUENCE: return plain(Op::Unpack, arg);
  case UNPACK_EX: return plain(Op::UnpackStarred, arg);

  case GET_LEN: return plain(Op::GetLength);
  case MATCH_MAPPING: return plain(Op::MatchFlag, Py_TPFLAGS_MAPPING);
  case MATCH_SEQUENCE: return plain(Op::MatchFlag, Py_TPFLAGS_SEQUENCE);
  case MATCH_KEYS: return plain(Op::MatchKeys);
  case MATCH_CLASS: return plain(Op::MatchClass, arg);

  case JUMP_FORWARD: return jump(Op::Jump, forward);
  case JUMP_BACKWARD: return jump(Op::Jump, backward, true);
  case JUMP_BACKWARD_NO_INTERRUPT: return jump(Op::Jump, backward);
  case POP_JUMP_FORWARD_IF_TRUE: return jump(Op::JumpIf, forward, true);
  case POP_JUMP_FORWARD_IF_FALSE: return jump(Op::JumpIf, forward, false);
  case POP_JUMP_BACKWARD_IF_TRUE: return jump(Op::JumpIf, backward, true);
  case POP_JUMP_BACKWARD_IF_FALSE: return jump(Op::JumpIf, backward, false);
  case POP_JUMP_FORWARD_IF_NONE: return jump(Op::JumpIfNone, forward, true);
  case POP_JUMP_FORWARD_IF_NOT_NONE: return jump(Op::JumpIfNone, forward, false);
  case POP_JUMP_BACKWARD_IF_NONE: return jump(Op::JumpIfNone, backward, true);
  case POP_JUMP_BACKWARD_IF_NOT_NONE: return jump(Op::JumpIfNone, backward, false);
  case JUMP_IF_TRUE_OR_POP: return jump(Op::JumpIfOrPop, forward, true);
  case JUMP_IF_FALSE_OR_POP: return jump(Op::JumpIfOrPop, forward, false);
  case GET_ITER: return plain(Op::GetIter);
  case GET_YIELD_FROM_ITER: return plain(Op::GetIter, 0, true);
  case FOR_ITER: return jump(Op::ForIter, forward);
  case CALL: return plain(Op::Call, arg);
  case CALL_FUNCTION_EX: return plain(Op::CallUnpacked, 0, arg & 1);
  case MAKE_FUNCTION: return plain(Op::MakeFunction, arg);
  case RETURN_VALUE: return plain(Op::Return);
  case YIELD_VALUE: return plain(Op::Yield);
  case SEND: return jump(Op::Send, forward);

  case BEFORE_WITH: return plain(Op::BeforeWith);
  case WITH_EXCEPT_START: return plain(Op::WithExcept);
  case PUSH_EXC_INFO: return plain(Op::PushException);
  case POP_EXCEPT: return plain(Op::PopException);
  case CHECK_EXC_MATCH: return plain(Op::MatchException);
  case RAISE_VARARGS: return plain(Op::Raise, arg);
  case RERAISE: return plain(Op::Reraise, arg);
  case LOAD_BUILD_CLASS: return plain(Op::LoadBuildClass);
  default:
    return with(Op::Unsupported, PyList_GET_ITEM(SOT_IMPORT("opcode", "opname"), raw.opcode));
  }
}

void readInstructions(PyCodeObject *code, DecodedCode &decoded) {
  Object bytes = own(PyCode_GetCode(code));
  const auto *units = reinterpret_cast<const uint8_t(*)[2]>(PyBytes_AS_STRING(bytes.get()));
  const int count = static_cast<int>(PyBytes_GET_SIZE(bytes.get()) / 2);
  PyObject *keywords = nullptr;
  for (int unit = 0, first = 0, prefix = 0; unit < count;) {
    RawInstruction raw{units[unit][0], prefix << 8 | units[unit][1], unit, unit + 1};
    while (raw.end < count && units[raw.end][0] == CACHE) ++raw.end;
    unit = raw.end;
    prefix = raw.opcode == EXTENDED_ARG ? raw.arg : 0;
    // CPython holds the keyword names in a C local, so it cannot resume between these and CALL.
    if (raw.opcode == KW_NAMES) keywords = PyTuple_GET_ITEM(code->co_consts, raw.arg);
    if (raw.opcode == EXTENDED_ARG || raw.opcode == KW_NAMES || raw.opcode == PRECALL) continue;

    Instruction instruction = translate(code, raw);
    if (instruction.op == Op::Call) instruction.object = std::exchange(keywords, nullptr);
    instruction.firstUnit = std::exchange(first, raw.end);
    instruction.unit = raw.unit;
    decoded.indexOfUnit.resize(raw.end, static_cast<int>(decoded.instructions.size()));
    decoded.instructions.push_back(instruction);
  }
  for (Instruction &instruction : decoded.instructions)
    if (instruction.target >= 0) instruction.target = decoded.indexOfUnit.at(instruction.target);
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
    for (int unit = start; unit < start + size; ++unit)
      decoded.instructions[decoded.indexOfUnit.at(unit)].handler = {decoded.indexOfUnit.at(target),
                                                                    entry >> 1, (entry & 1) != 0};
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
  static const Py_ssize_t extra = _PyEval_RequestCodeExtraIndex(
      [](void *stored) { delete static_cast<DecodedCode *>(stored); });
  void *stored = nullptr;
  check(_PyCode_GetExtra(asObject(code), extra, &stored));
  if (stored) return *static_cast<DecodedCode *>(stored);

  auto decoded = std::make_unique<DecodedCode>();
  readInstructions(code, *decoded);
  readHandlers(code, *decoded);
  readSlots(code, *decoded);
  check(_PyCode_SetExtra(asObject(code), extra, decoded.get()));
  return *decoded.release();
}

bool runsCodeWhenClosed(const DecodedCode &code, int index) {
  return code.instructions[index].handler.target >= 0;
}

int lineOf(PyCodeObject *code, const Instruction &instruction) {
  int line = PyCode_Addr2Line(code, instruction.unit * static_cast<int>(sizeof(_Py_CODEUNIT)));
  return line < 0 ? code->co_firstlineno : line;
}

PyObject *slotName(PyCodeObject *code, int slot) {
  return slot < code->co_nlocalsplus ? PyTuple_GET_ITEM(code->co_localsplusnames, slot) : nullptr;
}

} // namespace sot
