// Guards read the heap and check what they find. They change nothing, so a failed one is harmless.
#pragma once

#include "opcode/cpython/frame.h"
#include "opcode/segment/operand.h"

namespace sot {

/// What a value must be like. Guards and the results of steps share it.
struct ValueCheck {
  enum Kind : uint8_t {
    Absent,
    Identical, ///< It is `operand`.
    Equal,     ///< It has the type and value of the constant `operand`.
    Type,      ///< Its exact type is the constant `operand`.
    Integer,   ///< An int that `extent` accepts.
    Tensor,    ///< A tensor that `layout` accepts.
    Function,  ///< A Python function whose code and globals are the items of `operand`.
    Method,    ///< The C method `operand`, bound to anything.
    Sequence,  ///< A tuple or list of type `operand` whose items meet `items`.
  };
  Kind kind = Absent;
  bool isView = false; ///< For a step's tensor: it shares memory with an argument.
  int target = -1;     ///< The register that receives the value, if any.
  Operand operand;
  const Extent *extent = nullptr;
  const Layout *layout = nullptr;
  const std::vector<ValueCheck> *items = nullptr;

  bool operator==(const ValueCheck &other) const;
  /// Fills the target registers even if the answer is no.
  bool metBy(PyObject *value, Registers &registers) const;
  /// As `metBy`, for a value that is known to pass: only fills the registers and binds symbols.
  void take(PyObject *value, Registers &registers) const;
  /// Visits the checks of everything but sequences, in order.
  void forEachLeaf(llvm::function_ref<void(const ValueCheck &)> visit) const;
};

/// Equality that tells 1 from 1.0 and True, and 0.0 from -0.0.
bool sameConstant(PyObject *first, PyObject *second);

struct Guard {
  enum Read : uint8_t {
    Holder,         ///< The holder itself.
    Slot,           ///< Slot `holder.index` of the frame.
    Function,       ///< The frame's function.
    Item,           ///< `key` in a dict, or else `argument`.
    Element,        ///< The item of a list or tuple at the Size `argument`.
    Length,         ///< Of a list, tuple, dict or set.
    Keys,           ///< A tuple of the keys of a dict or set.
    ClassAttribute, ///< `key` along the holder's method resolution order.
    Bases,          ///< That order itself.
    InstanceDict,
    OwnAttribute, ///< `key` in the holder's dict, which is not made if it is missing.
    Cell,
    Referent,   ///< The dict behind a mapping proxy.
    Descriptor, ///< What the C descriptor `key` gives; absent if it raises.
    Call,       ///< `key` called on the items of `holder`, with the keywords `argument`.
    Condition,  ///< Checks `condition`.
    Distinct,   ///< Checks that the items of `holder` are different objects.
    Unnoticed,  ///< Checks that letting go of the items of `holder` sets nothing off.
    Depth,      ///< Checks that the thread may enter `holder.index` more frames.
    Scope,      ///< The frame's dict that `holder.index` names.
  };
  enum ScopeKind : uint8_t { Locals, Globals, Builtins };
  Read read = Holder;
  Operand holder;
  PyObject *key = nullptr;
  const Operand *argument = nullptr;
  const graph::Condition *condition = nullptr;
  ValueCheck expected;
  /// Where its latest value lay, and the bulk of that. They may be stale, and are only prefetched,
  /// but an item is still there while its dict has this version.
  mutable PyObject *latest = nullptr;
  mutable const void *latestBody = nullptr;
  mutable uint64_t latestVersion = 0;

  bool operator==(const Guard &other) const;
};

/// Whether the guard checks the layout of a tensor that an earlier one has read into a register.
inline bool checksInput(const Guard &guard) {
  return guard.expected.layout && guard.holder.kind == Operand::Register;
}

/// The frame that a segment starts from. A simple call needs none: its arguments stand in.
struct EntryState {
  PyObject *function = nullptr;
  Objects arguments;
  const Frame *frame = nullptr;

  PyObject *slot(uint32_t index) const {
    if (frame) return frame->slot(static_cast<int>(index));
    return index < arguments.size() ? arguments[index] : nullptr;
  }
  PyObject *scope(uint32_t kind) const {
    if (frame && kind == Guard::Locals) return frame->locals();
    const auto *raw = reinterpret_cast<PyFunctionObject *>(function);
    return kind == Guard::Builtins ? raw->func_builtins : raw->func_globals;
  }
};

/// What a guard that reads finds now; null if absent.
Object readFor(const Guard &guard, const EntryState &entry, const Registers &registers);

/// Runs the guards from `first` on. Returns the index of the one that failed, or their number.
size_t checkGuards(llvm::ArrayRef<Guard> guards, size_t first, const EntryState &entry,
                   Registers &registers);

Py_ssize_t containerLength(PyObject *container);

} // namespace sot
