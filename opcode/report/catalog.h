// Gives numbers to what reports speak of, so that a running step notes only integers. Each number
// is a position in a Python list, whose rows `sot/_reports/catalog.py` documents.
#pragma once

#include "opcode/segment/cache.h"

namespace sot {

struct Activation;
class Translation;
namespace graph {
class Executable;
}

/// A call stack. Zero is the empty one.
using PathId = uint32_t;
/// A framework call, a kernel, or the work around a region's kernels.
using SiteId = uint32_t;

/// The first two sites stand for sot's own work, and for instructions of the user's.
constexpr SiteId ownWork = 0, userCode = 1;

/// The lists of paths, sites and programs.
Object catalog();

/// The frames of a call down to `activation`, which may be null, after those of `root`.
PathId pathOf(const Activation *activation, PathId root);
PathId pathOfFunction(PyCodeObject *code, PathId root);

struct Listing {
  uint32_t program = 0;
  /// The sites of the segment's steps, in order, and then those of its regions.
  SiteId firstSite = 0;
};
/// A segment is listed anew once it has been planned.
Listing listingOf(const Segment &segment, const Entry &entry);
/// The site of the first kernel, unless the code's segment has not been listed.
std::optional<SiteId> firstKernelOf(const graph::Executable &code);
/// A framework call that no program holds.
SiteId siteOfCall(PyObject *callable, bool recording);

/// `(name, code or None, events)`, made once.
PyObject *describeFunction(Translation &translation, PyObject *target);
/// Adds the latest events to that list.
void updateDescription(const Translation &translation);

/// The code that a user thinks of as that of a callable, such as a module's `forward`; or null.
PyCodeObject *subjectOf(PyObject *callable);

} // namespace sot
