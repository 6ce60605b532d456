// The types by which a native loop knows its values, and how each lies in a cell.
#pragma once

#include "graph/ir/dtype.h"
#include "opcode/cpython/python.h"

#include <optional>
#include <vector>

namespace sot::loops {

using graph::DType;

/// The comments list a type's own fields. Those of its parts follow them.
enum class Kind : uint8_t {
  Unbound, ///< Also the null slot of a call.
  None,
  Known,     ///< The object of the input `Type::input`, which stays the same during a run.
  Number,    ///< real[, imaginary][, whether it is NumPy's]
  Array,     ///< object, serial, data, sizes, strides in bytes; see `ArrayField`
  Tensor,    ///< As an Array, then its position and, without axes, a value; see `ElementField`
  Object,    ///< Its address.
  Tuple,     ///< The object, or zero if there is none yet.
  Slice,     ///< Three parts.
  Range,     ///< start, stop, step
  Counter,   ///< An iterator over a range: next, stop, step
  Cursor,    ///< An iterator over its part, an array, list, tuple or string: the next index
  Enumerate, ///< The next count.
  Zip,
};

/// With a serial of zero, the object is the array. Otherwise the array is a view of it, and the
/// serial tells that from other views.
enum ArrayField : uint8_t { ArrayObject, ArraySerial, ArrayData, ArraySizes };
/// Of a Counter too.
enum RangeField : uint8_t { RangeStart, RangeStop, RangeStep };
/// The serial of a view that nothing else can refer to.
constexpr int64_t unsharedView = -1;
/// A Tensor is PyTorch's or Paddle's. A view has the row-major position of the indices that select
/// it. One without an object is a *result* of machine code, and has its value in place of any data.
enum ElementField : uint8_t { ElementValue = ArraySizes + 1 };

/// Whose number it is. `Either` is decided at run time.
enum class Flavor : uint8_t { Python, NumPy, Either };

struct Field {
  enum Role : uint8_t { Plain, Reference, Serial };
  DType dtype = DType::I64;
  Role role = Plain;
  int offset = 0;               ///< In bytes.
  std::optional<int64_t> fixed; ///< Its value, if the type decides that.
};

struct Type {
  Kind kind = Kind::Unbound;
  /// Of a Number, an Array or a Tensor: NumPy's type number. An int has that of int64, and so on.
  int number = 0;
  Flavor flavor = Flavor::Python;
  int rank = 0;
  bool isWritable = false; ///< Otherwise that is not known.
  bool isDense = false;    ///< The last stride is one element.
  int step = 0;            ///< Of a Range, Counter or Cursor: 1, -1, or 0 for any.
  int input = 0;
  PyTypeObject *cls = nullptr; ///< Of an Object, a Known or a Tensor: its class, or null for any.
  std::vector<const Type *> parts;

  // `intern` fills these.
  std::vector<Field> fields;
  int ownFields = 0, ownWords = 0, words = 0;
  bool hasTensors = false;

  bool is(Kind other) const { return kind == other; }
  bool isIterator() const { return kind >= Kind::Counter; }
  bool mayBePython() const { return flavor != Flavor::NumPy; }
  bool mayBeNumPy() const { return flavor != Flavor::Python; }
  /// A Number that can be an index.
  bool isInteger() const;
};

/// Where a value waits while it is not in registers.
struct Cell {
  static constexpr int capacity = 23;
  /// A position in `Code::types`. Zero says that the frame still has the value.
  int64_t tag = 0;
  int64_t words[capacity] = {};
};

constexpr int mostAxes = 6;

inline int positionField(const Type &tensor) { return ArraySizes + 2 * tensor.rank; }

/// Equal types have one address, and live for good.
const Type *intern(Type type);
const Type *numberType(int number, Flavor flavor);
inline const Type *objectType(PyTypeObject *cls) {
  return intern({.kind = Kind::Object, .cls = cls});
}
inline const Type *arrayType(int number, int rank, bool isWritable, bool isDense) {
  return intern({Kind::Array, number, Flavor::NumPy, rank, isWritable, isDense});
}

/// A type that holds the values of both, with the same machine code; or null.
const Type *join(const Type *first, const Type *second);

// Facts about NumPy's type numbers.

/// Whether native loops compute in it.
bool isSupported(int number);
bool isComplex(int number);
/// For a complex one, that of each half.
DType dtypeOf(int number);
int bytesOf(int number);
/// Whether a Number of it can be `Either`.
bool hasTwoFlavors(int number);

} // namespace sot::loops
