// The one instruction set that the simulator sees, whatever the Python version.
#pragma once

#include "opcode/cpython/python.h"

#include <cstdint>
#include <vector>

namespace sot {

/// Stack effects are written `before -> after`, with the top on the right.
/// `Simulator::execute` takes each family as a range.
enum class Op : uint8_t {
  Nop,
  Pop,      ///< Drops `arg` values.
  PushNull, ///< -> null
  Copy,     ///< Pushes the `arg`-th value from the top.
  Swap,     ///< Exchanges the top with the `arg`-th value from it.

  LoadConst,   ///< -> `object`
  LoadLocal,   ///< -> slot `arg`
  StoreLocal,  ///< value ->
  TakeLocal,   ///< -> slot `arg` or null, and unbinds the slot
  DeleteLocal, ///< Unbinds slot `arg`.
  MakeCell,    ///< Wraps slot `arg` in a cell.
  CopyFreeVars,
  LoadCell,
  StoreCell,
  DeleteCell,
  LoadGlobal, ///< -> value; with `flag`, as a callable without `self`
  StoreGlobal,
  DeleteGlobal,
  LoadName, ///< -> value, from the namespace of module-level code, or else as a global
  StoreName,
  DeleteName,
  LoadBuildClass,

  LoadAttr,    ///< owner -> value
  LoadMethod,  ///< owner -> a callable and its `self` or null
  LoadSpecial, ///< As LoadMethod, for a special method.
  StoreAttr,   ///< value owner ->
  DeleteAttr,
  ImportName, ///< level names -> module
  ImportFrom, ///< module -> module value

  Unary,    ///< `arg` is an Operator.
  Binary,   ///< `arg` is an Operator; comparisons are among them.
  Not,      ///< value -> bool
  Truth,    ///< value -> bool
  Is,       ///< `flag` negates.
  Contains, ///< item container -> bool; `flag` negates.
  GetItem,
  SetItem, ///< value container key ->
  DelItem,

  BuildTuple,
  BuildList,
  BuildSet,
  BuildMap,         ///< `arg` pairs
  BuildConstKeyMap, ///< `arg` values, then the tuple of keys
  BuildSlice,
  BuildString,
  Format,  ///< value [spec if `flag`] -> str; `arg` is 0, or 1 to 3 for `!s`, `!r` and `!a`.
  Convert, ///< value -> str; `arg` is as for Format.
  ListToTuple,

  ListAppend,
  SetAdd,
  MapAdd,
  ListExtend,
  SetUpdate,
  DictUpdate,
  DictMerge,

  Unpack,        ///< iterable -> `arg` values, the first on top
  UnpackStarred, ///< The low byte of `arg` counts targets before the star, the rest those after.

  GetLength, ///< value -> value length
  MatchFlag, ///< value -> value bool; `arg` is the type flag of mappings or sequences.
  MatchKeys,
  MatchClass,

  Jump,         ///< `flag` if it closes a loop.
  JumpIf,       ///< Pops, and jumps if the truth equals `flag`.
  JumpIfOrPop,  ///< Jumps and keeps the value if its truth equals `flag`.
  JumpIfNone,   ///< Pops, and jumps if being None equals `flag`.
  GetIter,      ///< `flag` leaves a generator as it is.
  ForIter,      ///< iterator -> iterator item, or drops the iterator and jumps.
  Call,         ///< Two slots for the callable, then `arg` values; `object` names the keywords.
  CallUnpacked, ///< Two slots for the callable, args [kwargs or null if `flag`]
  MakeFunction, ///< parts code -> function; `arg` tells which parts there are.
  Return,       ///< Returns `object`, or else the top value.
  Yield,        ///< `flag` if it is part of `yield from` and CPython wants to know.
  Send,         ///< iterator value -> iterator item; or -> result, and jumps.

  BeforeWith,    ///< manager -> exit result
  WithExcept,    ///< exit (`arg` slots) lasti previous exception -> the same, result
  PushException, ///< exception -> previous exception
  PopException,
  MatchException, ///< exception classes -> exception bool
  EndDelegation,  ///< iterator value StopIteration -> None result; raises other exceptions again.
  LeaveGenerator, ///< exception -> exception; a StopIteration must not get out.
  Reraise,
  Raise,

  Unsupported, ///< CPython finishes the frame; `object` is the opcode's name.
};

/// The binary operators are numbered as CPython's BINARY_OP and COMPARE_OP number them.
enum class Operator : uint8_t {
#define SOT_OPERATOR(name, ...) name,
#include "opcode/cpython/operators.def"
};

struct Handler {
  int target = -1; ///< An instruction index, or -1 where the frame has no handler.
  int depth = 0;   ///< The size of the value stack on entry.
  bool pushesPosition = false;
};

struct Instruction {
  Op op = Op::Nop;
  bool flag = false;
  int arg = 0;
  int target = -1;            ///< The index of the instruction jumped to.
  PyObject *object = nullptr; ///< A constant or name, owned by the code object.
  int firstUnit = 0;          ///< Where CPython starts on it, prefixes included.
  int unit = 0;               ///< The unit that a traceback points at.
  int line = 0;
  Handler handler;

  /// False for the later ones of the instructions that stand for one opcode.
  bool isResumable() const { return firstUnit >= 0; }
  /// Whether its jump is the back edge of a loop, given its own index.
  bool closesLoop(int index) const {
    return target >= 0 && target <= index && (op != Op::Jump || flag);
  }
};

struct DecodedCode {
  std::vector<Instruction> instructions;
  std::vector<int> indexOfUnit;
  int localCount = 0; ///< Arguments, locals, cells and free variables.
  int freeCount = 0;
  int classCell = -1; ///< The slot of `__class__`, which `super()` reads.
  bool firstIsCell = false;
  /// Whether this is a generator expression that is given its iterable, and not an iterator.
  bool iteratesWhenCalled = false;
};

/// The result lives as long as the code object.
const DecodedCode &decode(PyCodeObject *code);

/// Whether closing a generator that is suspended at an instruction runs any of its code.
bool runsCodeWhenClosed(const DecodedCode &code, int index);

/// The name of a variable, or null for a slot of the value stack.
PyObject *slotName(PyCodeObject *code, int slot);

/// Whether a call's null slot lies above the callable, where a method has its `self`.
extern const bool nullIsAboveCallable;
/// How many slots the iterator of a loop or of `yield from` takes. A second one is null.
extern const int iteratorSlots;

} // namespace sot
