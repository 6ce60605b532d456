// What sites can do without boxing their operands. Work on small arrays, and draws, go through
// NumPy's own inner loops, so they have its very bits.
#pragma once

#include "opcode/loops/code.h"

namespace sot::loops::shortcuts {

// Each takes `Site::operands`. The comments say what `Site::loop` is.

/// A ufunc's loop.
bool applyUfunc(Run &run, const Site &site);
/// As that, for another library's, which may warn by itself.
bool applyForeignUfunc(Run &run, const Site &site);
/// As the first, into the first operand.
bool updateInPlace(Run &run, const Site &site);
/// Copies the second operand into the first.
bool assign(Run &run, const Site &site);
bool copy(Run &run, const Site &site);
/// The operands are the sizes, or one array that has them.
bool makeZeros(Run &run, const Site &site);
bool makeEmpty(Run &run, const Site &site);
/// The rows of the first operand at the indices in the second.
bool take(Run &run, const Site &site);

// These two take a list, perhaps an index that is in range, and a number.
bool append(Run &run, const Site &site);
bool setListItem(Run &run, const Site &site);

/// The loop of `matmul`.
bool matmul(Run &run, const Site &site);
/// The same, for the layouts that `dot` treats as `matmul` does.
bool dot(Run &run, const Site &site);
/// The same, for the length of one vector.
bool norm(Run &run, const Site &site);

/// A ufunc's loop, over all elements: from zero, or from the first element.
bool sum(Run &run, const Site &site);
bool reduce(Run &run, const Site &site);
bool mean(Run &run, const Site &site);
/// The loop of `add`. The second operand is `ddof`.
bool variance(Run &run, const Site &site);
bool deviation(Run &run, const Site &site);
bool median(Run &run, const Site &site);
/// A dtype's `argmax` or `argmin`.
bool search(Run &run, const Site &site);

// The first operand is a `Generator` or a `RandomState`.

/// `random_uniform`, or without bounds `random_standard_uniform`.
bool drawUniform(Run &run, const Site &site);
/// `random_normal`, or without a mean and a deviation `random_standard_normal`.
bool drawNormal(Run &run, const Site &site);
/// `random_bounded_uint64_fill`, from the second operand up to the third. A `RandomState` has data.
bool drawInteger(Run &run, const Site &site);

} // namespace sot::loops::shortcuts
