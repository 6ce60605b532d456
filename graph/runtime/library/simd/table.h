#pragma once

#include "graph/runtime/library/simd/cells.h"
#include "graph/runtime/library/simd/few_rows.h"
#include "graph/runtime/library/simd/softmax.h"
#include "graph/runtime/library/simd/tiles.h"
#include "graph/runtime/library/simd/transfer.h"
#include "graph/runtime/library/simd/windows.h"
#include "graph/runtime/library/simd/winograd.h"
#include "graph/runtime/library/simd/words.h"

namespace sot::graph::library {
namespace {

template <int Terms>
constexpr Products kProducts = {.terms = Terms,
                                .multiply = multiplyPanel<Terms, kMaxPanelVectors>,
                                .dots = dots<Terms>,
                                .copy = copyWords<Terms>,
                                .pack = packWords<Terms>,
                                .putSums = transfer};

constexpr Simd kTable = {.lanes = kLanes,
                         .panelVectors = kPanelVectors,
                         .maxPanelVectors = kMaxPanelVectors,
                         .floats = kProducts<1>,
                         .doubles = {.terms = 1,
                                     .multiply = multiplyPanel<kDouble, kMaxPanelVectors>,
                                     .copy = copyDoubles,
                                     .pack = packDoubles,
                                     .putSums = transferDoubles},
#if SOT_LANES == 16
                         .pairs = &kProducts<2>,
#endif
                         .combine = combine,
                         .transfer = transfer,
                         .isFinite = isFinite,
                         .areFiniteDoubles = areFiniteDoubles,
                         .packWindows = packWindows,
                         .addWindows = addWindows,
                         .stage = stage,
                         .sumTaps = sumTaps,
                         .takePeaks = takePeaks,
                         .findPeaks = findPeaks,
                         .correlateTaps = correlateTaps,
                         .weigh = weigh,
                         .scale = scale,
                         .stepCells = stepCells,
                         .packTiles = packTiles,
                         .transformFilters = transformFilters,
                         .transformSums = transformSums,
                         .spreadSeeds = spreadSeeds,
                         .gatherFilters = gatherFilters};

} // namespace
} // namespace sot::graph::library
