#include "graph/ir/dtype.h"

#include <array>

namespace sot::graph {
namespace {

struct Row {
  llvm::StringLiteral name;
  llvm::StringLiteral longName;
  int size;
};

constexpr std::array<Row, static_cast<size_t>(DType::BF16) + 1> kRows = {{
    {"bool", "bool", 1},
    {"i8", "int8", 1},
    {"i16", "int16", 2},
    {"i32", "int32", 4},
    {"i64", "int64", 8},
    {"u8", "uint8", 1},
    {"u16", "uint16", 2},
    {"u32", "uint32", 4},
    {"u64", "uint64", 8},
    {"f32", "float32", 4},
    {"f64", "float64", 8},
    {"f16", "float16", 2},
    {"bf16", "bfloat16", 2},
}};

} // namespace

int itemSize(DType type) { return kRows[static_cast<size_t>(type)].size; }
llvm::StringRef dtypeName(DType type) { return kRows[static_cast<size_t>(type)].name; }
llvm::StringRef longName(DType type) { return kRows[static_cast<size_t>(type)].longName; }

std::optional<DType> parseLongName(llvm::StringRef name) {
  for (size_t i = 0; i < kRows.size(); ++i)
    if (kRows[i].longName == name) return static_cast<DType>(i);
  return std::nullopt;
}

} // namespace sot::graph
