// Gives numbers to what reports speak of, so that a running step notes only integers. Each number
// is a position in a Python list, whose rows `sot/_reports/catalog.py` documents.
#pragma once

#include "opcode/segment/segment.h"

namespace sot {

struct Activation;
struct Region;
class Translation;
namespace graph {
class Executable;
}

/// A call stack. Zero is the empty one.
using PathId = uint32_t;
/// A framework call, a kernel, or the work around a region's kernels.
using SiteId = uint32_t;

/// The first sites stand for sot's own work, for instructions of the user's, and for native loops.
constexpr SiteId ownWork = 0, userCode = 1, nativeLoop = 2;

/// The lists of paths and of sites.
Object catalog();

/// The frames of a call down to `activation`, which may be null, after those of `root`.
PathId pathOf(const Activation *activation, PathId root);
PathId pathOfFunction(PyCodeObject *code, PathId root);
/// From the segment's first frame on.
PathId pathOf(const Location *location);

/// A region's code, and then that of its backward pass.
llvm::SmallVector<const graph::Executable *, 2> executablesOf(const Region &region);

/// The first site of a segment, which also numbers its program. It has one for each step, of which
/// there must be some, and then for each region and kernel. It is listed anew once it is planned.
SiteId listingOf(const Segment &segment);
/// The site of the first kernel, or zero if the code's segment has not been listed.
SiteId firstKernelOf(const graph::Executable &code);
/// A framework call that no program holds.
SiteId siteOfCall(PyObject *callable, bool recording);

/// `(name, code or None, events)`, made once.
PyObject *describeFunction(Translation &translation, PyObject *target);
/// Adds the latest events to that list.
void updateDescription(const Translation &translation);

} // namespace sot
