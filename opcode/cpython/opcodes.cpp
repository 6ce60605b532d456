#include "opcode/cpython/internals.h"

#include "opcode/cpython/opcodes.h"

namespace sot {

const bool nullIsAboveCallable = PY_MINOR_VERSION >= 13;
const int iteratorSlots = PY_MINOR_VERSION >= 15 ? 2 : 1;

namespace {

Instruction plain(Op op, int arg = 0, bool flag = false) {
  return {.op = op, .flag = flag, .arg = arg};
}
Instruction with(Op op, PyObject *object, bool flag = false) {
  return {.op = op, .flag = flag, .object = object};
}
Instruction jump(Op op, int unit, bool flag = false) {
  return {.op = op, .flag = flag, .target = unit};
}
Instruction apply(Op op, Operator first, int offset = 0) {
  return plain(op, static_cast<int>(first) + offset);
}

Instruction call(int count, PyObject *keywords = nullptr) {
  return {.op = Op::Call, .arg = count, .object = keywords};
}
Instruction unsupported(int opcode) {
  return with(Op::Unsupported, PyList_GET_ITEM(opcodeNames(), opcode));
}

} // namespace

PyObject *opcodeNames() { return SOT_IMPORT("opcode", "opname"); }

Instructions translate(PyCodeObject *code, const RawInstruction &raw) {
  const int arg = raw.arg, forward = raw.end + arg, backward = raw.end - arg;
  auto name = [&](int index) { return PyTuple_GET_ITEM(code->co_names, index); };
  [[maybe_unused]] auto pair = [&](Op first, Op second) {
    return Instructions{plain(first, arg >> 4), plain(second, arg & 15)};
  };
  switch (raw.opcode) {
  case NOP:
  case RESUME: return {plain(Op::Nop)};
  case POP_TOP: return {plain(Op::Pop, 1)};
  case PUSH_NULL: return {plain(Op::PushNull)};
  case COPY: return {plain(Op::Copy, arg)};
  case SWAP: return {plain(Op::Swap, arg)};

  case LOAD_CONST: return {with(Op::LoadConst, PyTuple_GET_ITEM(code->co_consts, arg))};
  case LOAD_FAST: return {plain(Op::LoadLocal, arg)};
  case STORE_FAST: return {plain(Op::StoreLocal, arg)};
  case DELETE_FAST: return {plain(Op::DeleteLocal, arg)};
  case MAKE_CELL: return {plain(Op::MakeCell, arg)};
  case COPY_FREE_VARS: return {plain(Op::CopyFreeVars)};
  case LOAD_DEREF: return {plain(Op::LoadCell, arg)};
  case STORE_DEREF: return {plain(Op::StoreCell, arg)};
  case DELETE_DEREF: return {plain(Op::DeleteCell, arg)};
  case LOAD_GLOBAL: return {with(Op::LoadGlobal, name(arg >> 1), arg & 1)};
  case STORE_GLOBAL: return {with(Op::StoreGlobal, name(arg))};
  case DELETE_GLOBAL: return {with(Op::DeleteGlobal, name(arg))};
  case LOAD_NAME: return {with(Op::LoadName, name(arg))};
  case STORE_NAME: return {with(Op::StoreName, name(arg))};
  case DELETE_NAME: return {with(Op::DeleteName, name(arg))};
  case STORE_ATTR: return {with(Op::StoreAttr, name(arg))};
  case DELETE_ATTR: return {with(Op::DeleteAttr, name(arg))};
  case IMPORT_FROM: return {with(Op::ImportFrom, name(arg))};

  case UNARY_NEGATIVE: return {apply(Op::Unary, Operator::Negate)};
  case UNARY_INVERT: return {apply(Op::Unary, Operator::Invert)};
  case UNARY_NOT: return {plain(Op::Not)};
  case BINARY_OP:
    return {arg > NB_INPLACE_XOR ? plain(Op::GetItem) : apply(Op::Binary, Operator::Add, arg)};
  case IS_OP: return {plain(Op::Is, 0, arg)};
  case CONTAINS_OP: return {plain(Op::Contains, 0, arg)};
  case STORE_SUBSCR: return {plain(Op::SetItem)};
  case DELETE_SUBSCR: return {plain(Op::DelItem)};

  case BUILD_TUPLE: return {plain(Op::BuildTuple, arg)};
  case BUILD_LIST: return {plain(Op::BuildList, arg)};
  case BUILD_SET: return {plain(Op::BuildSet, arg)};
  case BUILD_MAP: return {plain(Op::BuildMap, arg)};
  case BUILD_SLICE: return {plain(Op::BuildSlice, arg)};
  case BUILD_STRING: return {plain(Op::BuildString, arg)};
  case LIST_APPEND: return {plain(Op::ListAppend, arg)};
  case SET_ADD: return {plain(Op::SetAdd, arg)};
  case MAP_ADD: return {plain(Op::MapAdd, arg)};
  case LIST_EXTEND: return {plain(Op::ListExtend, arg)};
  case SET_UPDATE: return {plain(Op::SetUpdate, arg)};
  case DICT_UPDATE: return {plain(Op::DictUpdate, arg)};
  case DICT_MERGE: return {plain(Op::DictMerge, arg)};
  case UNPACK_SEQUENCE: return {plain(Op::Unpack, arg)};
  case UNPACK_EX: return {plain(Op::UnpackStarred, arg)};

  case GET_LEN: return {plain(Op::GetLength)};
  case MATCH_MAPPING: return {plain(Op::MatchFlag, Py_TPFLAGS_MAPPING)};
  case MATCH_SEQUENCE: return {plain(Op::MatchFlag, Py_TPFLAGS_SEQUENCE)};
  case MATCH_KEYS: return {plain(Op::MatchKeys)};
  case MATCH_CLASS: return {plain(Op::MatchClass, arg)};

  case JUMP_FORWARD: return {jump(Op::Jump, forward)};
  case JUMP_BACKWARD: return {jump(Op::Jump, backward, true)};
  case JUMP_BACKWARD_NO_INTERRUPT: return {jump(Op::Jump, backward)};
  case CALL: return {call(arg, raw.keywords)};
  case MAKE_FUNCTION: return {plain(Op::MakeFunction, arg)};
  case RETURN_VALUE: return {plain(Op::Return)};
  case YIELD_VALUE: return {plain(Op::Yield, 0, PY_MINOR_VERSION >= 13 && arg)};

  case WITH_EXCEPT_START: return {plain(Op::WithExcept, PY_MINOR_VERSION >= 14 ? 2 : 1)};
  case PUSH_EXC_INFO: return {plain(Op::PushException)};
  case POP_EXCEPT: return {plain(Op::PopException)};
  case CHECK_EXC_MATCH: return {plain(Op::MatchException)};
  case RAISE_VARARGS: return {plain(Op::Raise, arg)};
  case RERAISE: return {plain(Op::Reraise, arg)};
  case LOAD_BUILD_CLASS: return {plain(Op::LoadBuildClass)};

#if PY_MINOR_VERSION == 11
  case LOAD_ATTR: return {with(Op::LoadAttr, name(arg))};
  case LOAD_METHOD: return {with(Op::LoadMethod, name(arg))};
  case UNARY_POSITIVE: return {apply(Op::Unary, Operator::Plus)};
  case LIST_TO_TUPLE: return {plain(Op::ListToTuple)};
  case POP_JUMP_FORWARD_IF_TRUE: return {jump(Op::JumpIf, forward, true)};
  case POP_JUMP_FORWARD_IF_FALSE: return {jump(Op::JumpIf, forward, false)};
  case POP_JUMP_BACKWARD_IF_TRUE: return {jump(Op::JumpIf, backward, true)};
  case POP_JUMP_BACKWARD_IF_FALSE: return {jump(Op::JumpIf, backward, false)};
  case POP_JUMP_FORWARD_IF_NONE: return {jump(Op::JumpIfNone, forward, true)};
  case POP_JUMP_FORWARD_IF_NOT_NONE: return {jump(Op::JumpIfNone, forward, false)};
  case POP_JUMP_BACKWARD_IF_NONE: return {jump(Op::JumpIfNone, backward, true)};
  case POP_JUMP_BACKWARD_IF_NOT_NONE: return {jump(Op::JumpIfNone, backward, false)};
  case JUMP_IF_TRUE_OR_POP: return {jump(Op::JumpIfOrPop, forward, true)};
  case JUMP_IF_FALSE_OR_POP: return {jump(Op::JumpIfOrPop, forward, false)};
  case FOR_ITER: return {jump(Op::ForIter, forward)};
  case SEND: return {jump(Op::Send, forward)};
#else
  case LOAD_ATTR: return {with(arg & 1 ? Op::LoadMethod : Op::LoadAttr, name(arg >> 1))};
  case LOAD_SUPER_ATTR: {
    // The stack holds `super`, the class and `self`, even where the source has no arguments.
    const Instruction load = with(arg & 1 ? Op::LoadMethod : Op::LoadAttr, name(arg >> 2));
    if (arg & 2) return {call(1), load};
    return {plain(Op::Pop, 2), plain(Op::PushNull), call(0), load};
  }
  case LOAD_FAST_CHECK: return {plain(Op::LoadLocal, arg)};
  case LOAD_FAST_AND_CLEAR: return {plain(Op::TakeLocal, arg)};
  case BINARY_SLICE: return {plain(Op::BuildSlice, 2), plain(Op::GetItem)};
  case STORE_SLICE: return {plain(Op::BuildSlice, 2), plain(Op::SetItem)};
  case CALL_INTRINSIC_1:
    if (arg == INTRINSIC_UNARY_POSITIVE) return {apply(Op::Unary, Operator::Plus)};
    if (arg == INTRINSIC_LIST_TO_TUPLE) return {plain(Op::ListToTuple)};
    if (arg == INTRINSIC_STOPITERATION_ERROR) return {plain(Op::LeaveGenerator)};
    return {unsupported(raw.opcode)};
  case POP_JUMP_IF_TRUE: return {jump(Op::JumpIf, forward, true)};
  case POP_JUMP_IF_FALSE: return {jump(Op::JumpIf, forward, false)};
  case POP_JUMP_IF_NONE: return {jump(Op::JumpIfNone, forward, true)};
  case POP_JUMP_IF_NOT_NONE: return {jump(Op::JumpIfNone, forward, false)};
  // These two drop the iterator themselves, and so jump past the opcodes that would.
  case FOR_ITER: return {jump(Op::ForIter, forward + (PY_MINOR_VERSION == 12 ? 1 : 2))};
  case SEND: return {jump(Op::Send, forward + 1)};
  case END_SEND: return {plain(Op::Swap, iteratorSlots + 1), plain(Op::Pop, iteratorSlots)};
  case CLEANUP_THROW: return {plain(Op::EndDelegation)};
#endif

#if PY_MINOR_VERSION <= 12
  case LOAD_CLOSURE: return {plain(Op::LoadLocal, arg)};
  case COMPARE_OP:
    return {apply(Op::Binary, Operator::Less, PY_MINOR_VERSION == 11 ? arg : arg >> 4)};
  case FORMAT_VALUE: return {plain(Op::Format, arg & FVC_MASK, arg & FVS_MASK)};
#else
  case LOAD_FAST_LOAD_FAST: return pair(Op::LoadLocal, Op::LoadLocal);
  case STORE_FAST_LOAD_FAST: return pair(Op::StoreLocal, Op::LoadLocal);
  case STORE_FAST_STORE_FAST: return pair(Op::StoreLocal, Op::StoreLocal);
  case COMPARE_OP:
    if (arg & 16) return {apply(Op::Binary, Operator::Less, arg >> 5), plain(Op::Truth)};
    return {apply(Op::Binary, Operator::Less, arg >> 5)};
  case TO_BOOL: return {plain(Op::Truth)};
  case CONVERT_VALUE: return {plain(Op::Convert, arg)};
  case FORMAT_SIMPLE: return {plain(Op::Format)};
  case FORMAT_WITH_SPEC: return {plain(Op::Format, 0, true)};
  case CALL_KW: return {raw.keywords ? call(arg, raw.keywords) : unsupported(raw.opcode)};
#endif

#if PY_MINOR_VERSION <= 13
  case BINARY_SUBSCR: return {plain(Op::GetItem)};
  case BUILD_CONST_KEY_MAP: return {plain(Op::BuildConstKeyMap, arg)};
  case LOAD_ASSERTION_ERROR: return {with(Op::LoadConst, PyExc_AssertionError)};
  case CALL_FUNCTION_EX: return {plain(Op::CallUnpacked, 0, arg & 1)};
  case BEFORE_WITH: return {plain(Op::BeforeWith)};
#else
  // CPython accepts an owned reference wherever it would have borrowed one.
  case LOAD_FAST_BORROW: return {plain(Op::LoadLocal, arg)};
  case LOAD_FAST_BORROW_LOAD_FAST_BORROW: return pair(Op::LoadLocal, Op::LoadLocal);
  case LOAD_SMALL_INT: return {with(Op::LoadConst, integer(arg))}; // It is immortal.
  case LOAD_COMMON_CONSTANT:
    return {with(Op::LoadConst, PyInterpreterState_Get()->common_consts[arg])};
  case NOT_TAKEN: return {plain(Op::Nop)};
  case POP_ITER: return {plain(Op::Pop, iteratorSlots)};
  case CALL_FUNCTION_EX: return {plain(Op::CallUnpacked, 0, true)};
  case LOAD_SPECIAL: return {with(Op::LoadSpecial, _Py_SpecialMethods[arg].name)};
#endif

#if PY_MINOR_VERSION <= 14
  case IMPORT_NAME: return {with(Op::ImportName, name(arg))};
  case GET_ITER: return {plain(Op::GetIter)};
  case GET_YIELD_FROM_ITER: return {plain(Op::GetIter, 0, true)};
#else
  case IMPORT_NAME: // The lowest bit asks for a lazy import.
    return {arg & 1 ? unsupported(raw.opcode) : with(Op::ImportName, name(arg >> 2))};
  // CPython puts an index above a sequence, but takes null above an iterator for any loop.
  case GET_ITER: return {plain(Op::GetIter, 0, arg), plain(Op::PushNull)};
#endif

#if PY_MINOR_VERSION == 12 || PY_MINOR_VERSION == 13
  case RETURN_CONST: return {with(Op::Return, PyTuple_GET_ITEM(code->co_consts, arg))};
#endif
  default: return {unsupported(raw.opcode)};
  }
}

} // namespace sot
