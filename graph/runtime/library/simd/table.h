#pragma once

#include "graph/runtime/library/simd/few_rows.h"
#include "graph/runtime/library/simd/softmax.h"
#include "graph/runtime/library/simd/tiles.h"
#include "graph/runtime/library/simd/transfer.h"
#include "graph/runtime/library/simd/windows.h"
#include "graph/runtime/library/simd/winograd.h"

namespace sot::graph::library {
namespace {

constexpr Simd kTable = {.lanes = kLanes,
                         .panelVectors = kPanelVectors,
                         .maxPanelVectors = kMaxPanelVectors,
                         .multiply = multiplyPanel<kMaxPanelVectors>,
                         .dots = dots,
                         .combine = combine,
                         .transfer = transfer,
                         .isFinite = isFinite,
                         .pack = pack,
                         .packWindows = packWindows,
                         .slide = slide,
                         .weigh = weigh,
                         .scale = scale,
                         .transformTiles = transformTiles,
                         .transformFilters = transformFilters,
                         .transformSums = transformSums};

} // namespace
} // namespace sot::graph::library
