#pragma once

#include "graph/routines/simd/few_rows.h"
#include "graph/routines/simd/softmax.h"
#include "graph/routines/simd/tiles.h"
#include "graph/routines/simd/transfer.h"
#include "graph/routines/simd/windows.h"
#include "graph/routines/simd/winograd.h"

namespace sot::graph::routines {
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
} // namespace sot::graph::routines
