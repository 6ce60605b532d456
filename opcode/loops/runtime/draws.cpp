// Shortcuts for single draws, from the generator's own stream.
#include "opcode/loops/runtime/shortcuts.h"

#include "opcode/cpython/activity.h"
#include "opcode/loops/runtime/run.h"

#include <numpy/random/bitgen.h>

#include <cmath>

namespace sot::loops::shortcuts {

namespace {

template <typename T> T operandAt(Run &run, const Site &site, size_t position) {
  return std::bit_cast<T>(run.cell(site.operands[position].cell).words[0]);
}

/// Null where another thread may be drawing without the GIL, under the generator's lock.
bitgen_t *bitsOf(Run &run, const Site &site) {
  if (hasOtherThreads()) return nullptr;
  PyObject *owner = operandAt<PyObject *>(run, site, 0);
  if (run.generator.owner != owner) {
    const Object capsule =
        attribute(attribute(owner, SOT_NAME("_bit_generator")), SOT_NAME("capsule"));
    void *bits = PyCapsule_GetPointer(capsule, "BitGenerator");
    if (!bits) throw PythonError{};
    run.generator = {share(owner), bits};
  }
  return static_cast<bitgen_t *>(run.generator.bits);
}

template <typename T> bool give(Run &run, const Site &site, T value) {
  Cell &cell = run.cell(site.firstCell);
  cell.tag = site.results.front();
  cell.words[0] = std::bit_cast<int64_t>(value);
  return true;
}

/// NumPy's function also scales, since its compiler may have fused that product and sum.
bool drawReal(Run &run, const Site &site, bool takesEnd) {
  using Standard = double(bitgen_t *);
  using Scaled = double(bitgen_t *, double, double);
  bitgen_t *bits = bitsOf(run, site);
  if (!bits) return false;
  if (site.operands.size() == 1)
    return give(run, site, reinterpret_cast<Standard *>(site.loop)(bits));
  const auto offset = operandAt<double>(run, site, 1);
  const double scale = operandAt<double>(run, site, 2) - (takesEnd ? offset : 0);
  if (!std::isfinite(offset) || !std::isfinite(scale) || std::signbit(scale)) return false;
  return give(run, site, reinterpret_cast<Scaled *>(site.loop)(bits, offset, scale));
}

} // namespace

bool drawUniform(Run &run, const Site &site) { return drawReal(run, site, true); }

bool drawNormal(Run &run, const Site &site) { return drawReal(run, site, false); }

bool drawInteger(Run &run, const Site &site) {
  using Fill = void(bitgen_t *, uint64_t, uint64_t, intptr_t, bool, uint64_t *);
  const auto low = operandAt<int64_t>(run, site, 1), end = operandAt<int64_t>(run, site, 2);
  bitgen_t *bits = low < end ? bitsOf(run, site) : nullptr;
  if (!bits) return false;
  uint64_t value = 0;
  const uint64_t span = static_cast<uint64_t>(end - 1) - static_cast<uint64_t>(low);
  reinterpret_cast<Fill *>(site.loop)(bits, low, span, 1, site.data != nullptr, &value);
  return give(run, site, value);
}

} // namespace sot::loops::shortcuts
