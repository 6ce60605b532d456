// The registered tensor libraries. `sot/_frameworks/specs.py` documents every field.
#pragma once

#include "graph/runtime/threads.h"
#include "opcode/cpython/python.h"

#include <cstdint>
#include <optional>
#include <vector>

struct DLPackExchangeAPI;

namespace sot {

enum class CallKind : uint8_t {
  Tensor,
  Random,
  State,
  Constant,
  Query,
  Shape,
  Numel,
  Break,
  Layout
};

/// A C attribute or method of tensors, with the answer that matters.
struct Probe {
  PyObject *descriptor = nullptr;
  bool answer = false;
};

/// `Threads` of `sot/_frameworks/threads.py`, with its symbols found.
struct ThreadRules {
  PyObject *getter = nullptr;
  std::vector<int (*)()> counters;
  std::vector<std::string> variables;
  std::vector<PyObject *> workerMarks;
  graph::OpenMp openMp;
  int (*openMpProcessors)() = nullptr; ///< Null unless regions may use `openMp`.
  int64_t serialElements = 0;
  bool isForkedChild = false; ///< The fork may have come before sot was loaded.
};

/// Frameworks stay registered until the process ends, so these references are never dropped.
struct Framework {
  std::string name;
  std::vector<PyObject *> modes; ///< Tuples of a function and its arguments.
  std::vector<PyObject *> gradientModes, matrixModes, constructorModes, autocastModes;
  PyObject *permission = nullptr, *discover = nullptr;
  Probe gradientFlag;
  std::vector<Probe> readableIf, writableIf;
  PyObject *writesAny = nullptr, *dtypeAttribute = nullptr;
  std::vector<PyObject *> byteTypes;
  PyTypeObject *tensorType = nullptr;
  PyObject *allocator = nullptr, *stridedAllocator = nullptr;
  PyObject *cudaAllocator = nullptr, *cudaLowering = nullptr;
  std::vector<PyObject *> cudaModes;
  PyObject *bumpVersions = nullptr;
  PyObject *complexLowering = nullptr, *autocastLowering = nullptr;
  PyObject *getGradMode = nullptr, *setGradMode = nullptr;
  PyObject *errorVariable = nullptr, *inspectErrors = nullptr;
  PyObject *makeErrorState = nullptr, *amendErrorSettings = nullptr;
  PyObject *overrideHook = nullptr, *overrideMarker = nullptr, *overridesAreEnabled = nullptr;
  ThreadRules threads;
  const DLPackExchangeAPI *exchangeTable = nullptr; ///< Null for NumPy.
};

struct OpSpec {
  const Framework *framework = nullptr;
  CallKind kind = CallKind::Tensor;
  Object writes, lower, specialize, standIn;
};

enum class TypeRole : uint8_t { None, Tensor, Value, Handle, Sequence };

void registerFramework(PyObject *description);
/// Adds the specs of a library that works on the tensors of a registered framework.
void extendFramework(const std::string &name, PyObject *extension);
llvm::ArrayRef<const Framework *> frameworks();

/// Reads an `OpSpec` of the Python tables.
OpSpec parseSpec(const Framework &framework, PyObject *row);
/// The spec of a callable. Operators have one per framework, which the tensor arguments select.
const OpSpec *findSpec(PyObject *callable, Objects arguments = {});
/// Asks the framework about a callable of one of its value types, and keeps the spec that it gives.
const OpSpec *discoverSpec(PyObject *callable);

TypeRole roleOf(PyTypeObject *type);
/// The framework of a tensor, or null for any other object.
const Framework *frameworkOf(PyObject *object);
inline bool isTensor(PyObject *object) { return frameworkOf(object) != nullptr; }
/// The framework in whose package a Python function is defined, or null.
const Framework *frameworkDefining(PyObject *function);

/// The floating-point exceptions that warn or raise at present.
struct ErrorState {
  unsigned traps = 0;
  Object raising; ///< The value of the framework's variable under which they all raise.
};
ErrorState errorState(const Framework &framework);
/// The value of the framework's variable for them, or None.
Object errorValue(const Framework &framework);
/// The value that the framework's variable gets if `settings` amend its present one.
Object amendedErrorState(const Framework &framework, PyObject *settings);

} // namespace sot
