#include "opcode/loops/types.h"

#include "opcode/tensors/numpy/api.h"

#include <llvm/ADT/STLExtras.h>

#include <set>

namespace sot::loops {

namespace {

auto keyOf(const Type &type) {
  return std::tie(type.kind, type.number, type.flavor, type.rank, type.isWritable, type.isDense,
                  type.step, type.input, type.cls, type.parts);
}

void layOut(Type &type) {
  constexpr int word = sizeof(int64_t);
  type.fields.clear();
  type.words = 0;
  type.hasTensors = type.is(Kind::Tensor);
  auto add = [&](Field field = {}) {
    field.offset = word * type.words++;
    type.fields.push_back(field);
  };
  auto addFixed = [&](int64_t value) { add(value ? Field{.fixed = value} : Field{}); };
  switch (type.kind) {
  case Kind::Number: {
    // A cell's words are also the element that NumPy's loops read.
    const DType dtype = dtypeOf(type.number);
    add({dtype});
    if (isComplex(type.number)) type.fields.push_back({dtype, Field::Plain, itemSize(dtype)});
    type.words = (bytesOf(type.number) + word - 1) / word;
    if (type.flavor == Flavor::Either) add({DType::Bool});
    break;
  }
  case Kind::Array:
    add({.role = Field::Reference});
    add({.role = Field::Serial});
    for (int field = 0; field < 2 * type.rank; ++field) add();
    addFixed(type.isDense ? bytesOf(type.number) : 0);
    break;
  case Kind::Tensor:
    add({.role = Field::Reference});
    add({.role = Field::Serial});
    while (type.words <= positionField(type)) add();
    if (type.rank == 0) add({dtypeOf(type.number)});
    break;
  case Kind::Object:
  case Kind::Tuple: add({.role = Field::Reference}); break;
  case Kind::Range:
  case Kind::Counter: add(), add(), addFixed(type.step); break;
  case Kind::Cursor:
  case Kind::Enumerate: add(); break;
  default: break;
  }
  type.ownFields = static_cast<int>(type.fields.size());
  type.ownWords = type.words;
  for (const Type *part : type.parts) {
    for (Field field : part->fields) {
      field.offset += word * type.words;
      type.fields.push_back(field);
    }
    type.words += part->words;
    type.hasTensors |= part->hasTensors;
  }
}

std::optional<DType> findDType(int number) {
  switch (number) {
  case NPY_BOOL: return DType::Bool;
  case NPY_INT8: return DType::I8;
  case NPY_INT16: return DType::I16;
  case NPY_INT32: return DType::I32;
  case NPY_INT64: return DType::I64;
  case NPY_UINT8: return DType::U8;
  case NPY_UINT16: return DType::U16;
  case NPY_UINT32: return DType::U32;
  case NPY_UINT64: return DType::U64;
  case NPY_FLOAT:
  case NPY_CFLOAT: return DType::F32;
  case NPY_DOUBLE:
  case NPY_CDOUBLE: return DType::F64;
  default: return std::nullopt;
  }
}

} // namespace

bool Type::isInteger() const { return is(Kind::Number) && PyTypeNum_ISINTEGER(number); }

const Type *intern(Type type) {
  using Less = decltype([](const Type &a, const Type &b) { return keyOf(a) < keyOf(b); });
  static auto *const all = new std::set<Type, Less>;
  if (const auto found = all->find(type); found != all->end()) return &*found;
  layOut(type);
  return &*all->insert(std::move(type)).first;
}

const Type *numberType(int number, Flavor flavor) {
  static const Type *known[NPY_NTYPES_LEGACY][3] = {};
  const Type *&type = known[number][static_cast<int>(flavor)];
  return type ? type : type = intern({Kind::Number, number, flavor});
}

const Type *join(const Type *first, const Type *second) {
  if (first == second) return first;
  if (!first || !second) return nullptr;
  auto essence = [](const Type &type) {
    return std::tuple(type.kind, type.number, type.rank, type.input, type.cls, type.parts.size(),
                      type.is(Kind::Cursor) ? type.step : 0);
  };
  if (essence(*first) != essence(*second)) return nullptr;
  if (first->is(Kind::Number))
    return hasTwoFlavors(first->number) ? numberType(first->number, Flavor::Either) : nullptr;
  Type joined = *first;
  joined.isWritable &= second->isWritable;
  joined.isDense &= second->isDense;
  if (joined.step != second->step) joined.step = 0;
  for (auto [part, other] : llvm::zip(joined.parts, second->parts))
    if (part = join(part, other); !part) return nullptr;
  const Type *type = intern(std::move(joined));
  return type->words <= Cell::capacity ? type : nullptr;
}

bool isSupported(int number) { return findDType(number).has_value(); }
bool isComplex(int number) { return PyTypeNum_ISCOMPLEX(number); }
DType dtypeOf(int number) { return findDType(number).value_or(DType::Bool); }

int bytesOf(int number) {
  static const auto sizes = [] {
    std::array<uint8_t, NPY_NTYPES_LEGACY> all{};
    for (auto [each, size] : llvm::enumerate(all))
      size =
          itemSize(dtypeOf(static_cast<int>(each))) * (isComplex(static_cast<int>(each)) ? 2 : 1);
    return all;
  }();
  return sizes[number];
}

bool hasTwoFlavors(int number) {
  return number == NPY_BOOL || number == NPY_INT64 || number == NPY_DOUBLE;
}

} // namespace sot::loops
