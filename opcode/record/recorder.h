// Everything that one recording knows.
#pragma once

#include "opcode/record/tensors.h"

namespace sot {

/// Where a virtual object was made, and what an exit cannot find out by looking at it.
struct Origin {
  uint64_t point = 0;
  PyObject *viewMethod = nullptr; ///< For an iterator over a dict: "keys", "values" or "items".
  Py_ssize_t dictSize = 0;
};

/// What went into the operands of a call.
struct ArgumentSummary {
  llvm::SmallVector<std::pair<PyObject *, KnownTensor>, 4> tensors;
  llvm::SmallVector<graph::Dim, 4> integers;
  bool hasSymbolic = false;
  bool hasComplex = false; ///< A Python complex number.
  bool hasOpaque = false;  ///< A handle or a changing string, which no lowering can look at.
  PyObject *refused = nullptr;
};

/// A framework's context manager that a step has made. It keeps, unseen, the modes that it will
/// restore, so no step can take one that is older than the segment.
struct ModeScope {
  Object object;
  Operand operand;
  bool isOpen = true; ///< Its death may restore the modes too.
};

/// A reason that `Framework.permission` may give against all calls, and what holds in its place.
struct Waiver {
  std::string reason, permission;
};

class Recorder {
public:
  explicit Recorder(Feedback *feedback) : trace(feedback) {}

  /// The operands of a call that replay repeats: tensors, scalars, and tuples and lists of them.
  /// Nothing if there is anything else, which `summary.refused` then names.
  std::optional<Operands> operandsOf(Objects values, ArgumentSummary &summary);

  /// Guards a framework's modes, once. Returns its permission, as `Framework.permission` gives it.
  const std::string &useFramework(const Framework &framework);
  /// Has replay check a framework's `autocast_modes`, once until a mode changes.
  void useAutocast(const Framework &framework);
  void modeChanged() {
    autocasting = nullptr;
    permissions.clear();
    modesChanged = true;
  }

  /// Null unless a step has made the object.
  ModeScope *findScope(PyObject *object);

  /// Records a pure call on symbolic scalars. Null if its result cannot be followed.
  Object hostCall(PyObject *callable, Arguments arguments, PyObject *result);
  /// Records a call that reads state. Null if the result cannot be followed.
  Object query(PyObject *callable, Arguments arguments, PyObject *result);
  /// As `query`, for state that no step changes. Live-in objects are passed as they are.
  Object readState(PyObject *callable, Arguments arguments, PyObject *result);

  /// A shadow frame with the code and globals of this one.
  PyObject *shadowOf(Frame frame);

  const Waiver *waiver = nullptr;
  Trace trace;
  Scalars scalars{trace};
  Heap heap{trace, scalars, [this](PyObject *tensor) {
              const KnownTensor *made = tensors.findMade(tensor);
              return made ? made->operand : Operand{Operand::Kept};
            }};
  Tensors tensors{trace, heap};
  llvm::DenseMap<PyObject *, Origin> origins;
  /// Weak references to the generators made here, which the simulator runs when they are resumed.
  llvm::DenseMap<PyObject *, Object> generators;
  std::vector<ModeScope> scopes;
  /// How many exceptions are being handled, beyond those at the start.
  int handlerDepth = 0;

private:
  std::optional<Operand> operandOf(PyObject *value, ArgumentSummary &summary, int depth);
  Object ask(const Guard &call, PyObject *result);
  Object recordCall(PyObject *callable, Operands arguments, PyObject *names, PyObject *result,
                    Phase phase, bool mayVary);

  llvm::SmallDenseMap<const Framework *, std::string, 2> permissions;
  std::vector<std::pair<Guard, Object>> queries;
  llvm::DenseMap<std::pair<PyCodeObject *, PyObject *>, PyObject *> shadows;
  const Framework *autocasting = nullptr;
  bool modesChanged = false;
};

} // namespace sot
