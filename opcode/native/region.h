// A region is a run of a segment's steps that machine code replaces. The steps stay: whenever the
// code cannot give exactly their result, they run instead.
#pragma once

#include "graph/compile.h"
#include "opcode/cpython/settings.h"
#include "opcode/native/leads.h"
#include "opcode/native/race.h"
#include "opcode/segment/segment.h"

#include <llvm/ADT/BitVector.h>

namespace sot {

struct Backward;
struct Verification;

constexpr int64_t toleratedRefusals = 8;

struct Region {
  struct Mask {
    Operand operand;
    Extent count;
  };
  /// Done before the code runs: a host step, the value of a symbol that a step would have bound, or
  /// the count of a mask.
  struct Preparation {
    const Step *step = nullptr;
    unsigned symbol = 0;
    graph::Dim value;
    std::optional<Mask> mask;
  };
  struct Input {
    Operand operand;
    Layout layout;
    bool written = false;
    bool keepsVersion = false; ///< It is written as statistics are, unknown to autograd.
    bool isDrawn = false;      ///< It has no operand.
  };
  struct Output {
    uint32_t target = 0;
    Layout layout;
    TensorMaker maker;
  };
  /// The random mask of a step, which is an input of the code. `source.draw(mask)` fills it from
  /// the framework's stream, and `source.apply(mask, ...)` does what the step does with those
  /// numbers. `source.rewinder()` gives a callable that takes the stream back to where it is now.
  struct Draw {
    size_t step;
    Object source;
    Output mask; ///< Its target is its position among the inputs.
  };

  size_t begin = 0, end = 0;
  size_t number = 0; ///< Its position in its plan.
  const Framework *framework = nullptr;
  std::optional<int> cudaDevice;
  PyObject *errorSettings = nullptr; ///< Those of all its steps.
  std::vector<Preparation> preparations;
  std::vector<graph::Condition> conditions;
  std::vector<Input> inputs;
  std::vector<Draw> draws;
  /// A complex one gives the code two arguments. On CUDA, one may be a CPU tensor of rank 0.
  Operands scalars;
  std::vector<Output> outputs;
  std::vector<const Step *> views; ///< Views that outlive the region are the framework's own.
  std::vector<uint32_t> releases;
  std::unique_ptr<graph::Executable> code;
  std::optional<int64_t> fixedWork;
  Leads leads;
  std::shared_ptr<Backward> backward;         ///< Null unless the outputs need gradients.
  std::shared_ptr<Verification> verification; ///< Only under SOT_VERIFY.
  bool writes = false;                        ///< To an input or a random stream.
  bool atomic = false;                        ///< See `isAtomic`.
  bool isExact = true;                        ///< Its code gives the bits that its steps give.
  Race race;                                  ///< Against its steps.
  int64_t loweredCalls = 0;
  double charges = 0;  ///< See `CallContext::charge`.
  int64_t savings = 0; ///< As those of its plan, but against a replay of its steps.
  /// The steps whose lowerings require something of the values, and whose rounding is guarded.
  std::vector<uint32_t> requiringSteps, guardedSteps;
  int64_t runs = 0, completions = 0;
  int64_t misfits = 0;                ///< The runs whose sizes failed one of the `conditions`.
  int64_t refusals = 0;               ///< In a row.
  const char *refusal = nullptr;      ///< Why it was last refused.
  std::optional<size_t> failedLaunch; ///< In its latest run, unless that was its first refusal.

  bool keepsRefusing() const { return refusals > (completions > 0 ? toleratedRefusals : 3); }
};

/// Why one step stays with the framework.
struct Declined {
  size_t step;
  std::string reason;
};

struct Plan {
  std::vector<Region> regions;
  std::vector<Declined> declined; ///< In order of `step`.
  llvm::BitVector exactSteps;     ///< See `findExactSteps`.
  /// What the regions save in one run, less what replay adds to the other steps and to the guards
  /// of tensors, in units of one interpreted instruction.
  int64_t savings = 0;
  bool narrowed = settings.narrowsFloats;
  /// The plan that this one has replaced, which other threads may still be running.
  std::shared_ptr<Plan> previous;
  int generation = 0; ///< The number of those.
  /// The steps that made a region of an earlier plan fail, and of this one if it is `outdated`.
  std::vector<size_t> failingSteps;
  bool outdated = false;
  Race race; ///< Against CPython, for a segment that serves a whole call.

  /// Whether it is the framework that runs a region's calls these days.
  bool isIdle(const Region &region) const {
    return region.keepsRefusing() || region.race.isLost() || race.isLost();
  }
};

inline llvm::ArrayRef<Step> stepsOf(const Region &region, const Segment &segment) {
  return llvm::ArrayRef(segment.steps).slice(region.begin, region.end - region.begin);
}

/// Empty unless the segment has been planned.
inline llvm::ArrayRef<Region> regionsOf(const Segment &segment) {
  return segment.plan ? llvm::ArrayRef(segment.plan->regions) : llvm::ArrayRef<Region>();
}

/// The steps that the framework runs, in order: those in no region, and in one that is idle.
std::vector<Declined> stepsLeftToFramework(const Segment &segment);

/// Makes tensors of that type, which need no gradient yet.
TensorMaker makerOf(const Layout &layout);
/// An uninitialised tensor for `output`, or null if there can be none.
Object makeOutput(Region::Output &output, llvm::ArrayRef<int64_t> symbols, void *&data);

/// Runs the region's host steps and checks its conditions.
bool prepareRegion(const Region &region, Registers &registers);

/// What a region's backward pass needs of one run, besides tensors that have registers.
struct Computed {
  llvm::SmallVector<double, 4> scalars;
  Object workspace;
  llvm::SmallVector<Object, 0> masks; ///< By draw.
  bool needsOnlyNode = false;         ///< Nobody will read the outputs, unless their node does.

  ObjectList inputsOf(const Region &region, const Registers &registers) const;
};
/// The part of `runRegion` that fills the outputs and writes the inputs. `mayStart` is asked once
/// nothing but the code itself can let another thread in.
bool runRegionCode(Region &region, Registers &registers, Computed &computed,
                   llvm::function_ref<bool()> mayStart = nullptr);

/// Whether other threads could tell the region from its steps if they ran in the middle of it.
bool isAtomic(const Region &region, const Segment &segment);

/// Unless it is done, nothing has been written. It is cancelled by a signal.
enum class RegionStatus : uint8_t { Done, Refused, Cancelled };
RegionStatus runRegion(Region &region, Registers &registers, llvm::function_ref<bool()> mayStart,
                       bool needsOnlyNode = false);

} // namespace sot
