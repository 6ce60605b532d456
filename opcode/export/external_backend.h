// Lets a callable backend run stretches of a segment's steps. As with regions the steps stay, and
// run whenever the backend's code cannot give their result. `sot/_program/backend.py` decides all.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

class ExternalBackend {
public:
  /// The segment's pool must keep `driver`.
  explicit ExternalBackend(PyObject *driver) : driver(driver) {}

  /// Runs the stretch that begins at `position`, and moves that to its end. False, with nothing
  /// changed, if the step must run instead; an exception that is then pending is an interruption.
  bool run(Segment &segment, size_t &position, Registers &registers);

private:
  /// A register, or the complement of a symbol's number.
  using Slots = std::vector<int64_t>;
  struct Stretch {
    size_t begin = 0, end = 0;
    PyObject *runner = nullptr;
    Slots inputs, outputs;
  };

  void plan(Segment &segment);

  PyObject *driver;
  bool planned = false;
  std::vector<Stretch> stretches;
};

/// Passes on the result of a translated call, unless its backend has failed meanwhile. That is
/// raised only now, so that the user's function is neither left halfway nor able to catch it.
PyObject *raiseIfBackendFailed(PyObject *driver, PyObject *result);

} // namespace sot
