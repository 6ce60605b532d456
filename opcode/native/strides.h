// A region's outputs have the recorded strides, and its views are the recorded ones. These tell for
// which values of the symbols the framework would choose the same.
#pragma once

#include "opcode/tensors/layout.h"

namespace sot {

/// Whether the strides fill a buffer without gaps, whatever the symbols are.
bool isDense(const Layout &layout, const graph::Assumptions &assumptions);
/// The same sizes, in row-major order.
Layout withRowMajorStrides(Layout layout);

/// A reshape is a view only if an axis of its result ends wherever its base has a gap. Asking where
/// the axes end keeps other sizes from turning a view into a copy, or a copy into a view.
void assumeSameCuts(const Layout &base, const Layout &result, const graph::Shape &shape,
                    graph::Assumptions &assumptions);
/// Where two axes of an operand have one stride, their sizes decide the order of a result's axes.
void assumeSameOrderOfTies(const Layout &layout, graph::Assumptions &assumptions);
/// The strides of a view inside a region are never seen. They nest as recorded as long as each
/// symbolic slice goes on covering its whole axis, or goes on not doing so.
void assumeSameGaps(const Layout &base, const graph::Shape &whole, const Layout &result,
                    const graph::Shape &view, graph::Assumptions &assumptions);

} // namespace sot
