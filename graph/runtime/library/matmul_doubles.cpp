#include "graph/runtime/library/blocking.h"

#include <utility>

namespace sot::graph::library {

bool multiplyDoubles(const Task &task) {
  constexpr int64_t kUnitK = 16;
  const Products &products = task.simd.doubles;
  // The vectors run along the result's memory.
  const bool alongRows = task.out.stride(-1) == 1 || task.out.stride(-2) != 1;
  const int64_t words = 2 * task.out.size(alongRows ? -1 : -2);
  const int64_t columns = task.out.size(alongRows ? -2 : -1), sizeK = task.operand(0).size(-1);

  auto multiplyPiece = [&](const Piece &piece) {
    Source scalars = task.operand(0).source(piece.matrix), result = task.out.source(piece.matrix);
    Source packed = task.operand(1).source(piece.matrix).transposed();
    if (alongRows)
      result = result.transposed();
    else
      std::swap(packed, scalars);
    Matrix out = result.words(1);
    out.rowStride = result.rowStride;

    auto pack = [&](Range panel, Range rangeK, float *to, float *) {
      products.pack(packed.from(panel.begin / 2, rangeK.begin), to, panel.size() / 2,
                    rangeK.size());
    };
    bool succeeded = true;
    auto finish = [&](int64_t, Range across, Range along) {
      succeeded &=
          task.attributes[0] == 0 || task.simd.areFiniteDoubles(out.from(across.begin, along.begin),
                                                                across.size(), along.size());
      across = {across.begin / 2, across.end / 2};
      if (alongRows) std::swap(across, along);
      succeeded &= task.epilogue.apply(piece.matrix, across, along);
    };
    multiplyBlocked(task.simd,
                    {products, sizeK, kUnitK, columns, scalars, pack, packed.rowStride == 1, out,
                     words, 0, finish},
                    piece);
    return succeeded;
  };
  return sharePieces(task, task.out.matrixCount(), words, columns,
                     cuttingFor(task, columns, sizeK, kUnitK, kPackCost), multiplyPiece);
}

} // namespace sot::graph::library
