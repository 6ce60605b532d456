// Reads tensors in place, through NumPy's C API or DLPack, and makes new ones.
#pragma once

#include "graph/ir/dtype.h"
#include "opcode/tensors/framework.h"

namespace sot {

using Sizes = llvm::SmallVector<int64_t, 6>;

/// Everything about a tensor but its sizes, strides and data.
struct Signature {
  uint8_t code = 0, bits = 0; ///< The element type, as DLPack describes it.
  uint8_t numpyType = 0;      ///< Tells apart NumPy's equal-sized types, such as long and longlong.
  bool needsGradient = false;
  bool readOnly = false;
  uint8_t deviceType = 0;
  int16_t deviceId = 0;

  bool operator==(const Signature &) const = default;
  static Signature ofCudaBytes(int device);
  /// The ordinal, if it is in a CUDA device's own memory.
  std::optional<int> cudaDevice() const;
  /// The element type, if native code can work on such tensors, on the CPU or on CUDA.
  std::optional<graph::DType> nativeType() const;
  /// The type of a real and of an imaginary part, if native code can work on such tensors as pairs.
  std::optional<graph::DType> partType() const;
  std::string typeName() const;
  /// That of a new tensor of bools on the same device.
  Signature ofBools() const;
};

struct TensorView {
  Signature signature;
  char *data = nullptr;
  Sizes sizes, strides; ///< Strides count elements.

  /// Which axes continue which others without a gap. That decides whether a reshape is a view.
  uint64_t nesting() const;
  /// The bytes that the tensor may touch; empty if it has no element.
  std::pair<const char *, const char *> span() const;
};

bool overlap(const TensorView &first, const TensorView &second);

/// Finds the C interface of a framework that is being registered.
void prepareAccess(Framework &framework, PyObject *tensorType);

/// False, with no exception, for tensors that have no plain strided layout.
bool readTensor(const Framework &framework, PyObject *tensor, TensorView &view);
/// As `readTensor`, for one that it is known to accept; leaves out the gradient flag.
bool readStorage(const Framework &framework, PyObject *tensor, TensorView &view);

/// The stream on which the framework would launch a kernel for that device, in this thread.
std::optional<void *> currentStream(const Framework &framework, int device);

/// Whether the framework would let a readable tensor be written in any mode.
bool isWritable(const Framework &framework, PyObject *tensor);

/// Whether it is a NumPy dtype that holds metadata or fields, which its equality may ignore.
bool isAnnotatedDType(PyObject *object);

/// Whether it is a NumPy array of Python objects, which the collector cannot see.
bool holdsObjects(PyObject *object);

/// Whether instances are NumPy scalars, which cannot change.
bool isScalarType(PyTypeObject *type);

/// Makes uninitialised tensors of one type, and keeps the call that makes the latest layout.
class TensorMaker {
public:
  TensorMaker(const Framework &framework, PyTypeObject *type, Signature signature)
      : framework(&framework), type(type), signature(signature) {}

  /// Null if the framework cannot make that layout.
  Object make(const Sizes &sizes, const Sizes &strides, void *&data);
  /// To be called once the data of a made tensor has been written.
  void settle(Object &tensor) const;

private:
  size_t bytesOf(const Sizes &sizes) const;
  Object callThatMakes(const Sizes &sizes, const Sizes &strides) const;

  const Framework *framework;
  PyTypeObject *type;
  Signature signature;
  Sizes latestSizes, latestStrides;
  Object latestCall;
};

} // namespace sot
