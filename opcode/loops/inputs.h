// What a native loop reads before it starts: variables, and all that it takes as unchanging.
#pragma once

#include "opcode/cpython/frame.h"
#include "opcode/loops/types.h"

namespace sot::loops {

/// Stands for the loop's own frame where an input is expected.
constexpr int rootFrame = -1;

struct Input {
  enum Source : uint8_t {
    Constant, ///< `name` itself.
    Slot,     ///< The frame's slot `index`.
    // Variables, which the loop may also store to.
    Global, ///< Of the function `owner`, or of the frame.
    Name,   ///< Of module-level code.
    Cell,   ///< The contents of the cell `owner`.
    // Parts of `owner`.
    Attribute,
    Closure,  ///< Its cell `index`.
    Default,  ///< That of its parameter `index`.
    Self,     ///< Of a bound method.
    Function, ///< Of a bound method.
    Wrapped,  ///< Of a translated function.
  };
  Source source = Constant;
  int owner = rootFrame, index = 0;
  Object name;

  /// Null if the loop does not read it.
  const Type *type = nullptr;
  /// What `likenessOf` must give, for an object that the loop knows.
  Object likeness;
  /// An earlier input that must be the same variable, and stands for it; or -1.
  int twin = -1;
  /// If the loop stores to it: the cell that has its present value. Otherwise -1.
  int home = -1;

  bool isVariable() const { return source >= Global && source <= Cell; }
};

/// Runs no Python code. Null if there is nothing, or nothing that can be read so.
Object readInput(const Input &input, Frame frame, llvm::ArrayRef<Object> earlier);
/// The dict or cell that a variable is stored in. Null if that is of another kind.
PyObject *containerOf(const Input &input, Frame frame, llvm::ArrayRef<Object> earlier);
void writeVariable(const Input &input, Frame frame, llvm::ArrayRef<Object> earlier,
                   PyObject *value);

/// An attribute that is read without running any code of the user's; otherwise null.
Object plainAttribute(PyObject *owner, PyObject *name);

/// What machine code may depend on, besides an object's class: a function's code, a bound method's
/// descriptor, a library's callable or dtype itself, or else None. It keeps no data of the user's
/// alive.
PyObject *likenessOf(PyObject *object);
/// A ufunc whose loops are C.
bool isNativeUfunc(PyObject *object);

/// For a translated function that may be inlined, what it wraps; otherwise null. The layer that
/// has the wrappers sets this.
inline PyObject *(*unwrapTranslated)(PyObject *object) = nullptr;

} // namespace sot::loops
