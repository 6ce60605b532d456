// The part of DLPack's C exchange interface (major version 1) that reads a tensor in place.
// Debian 12's header is older than the table, and DLPack's makers publish none on PyPI.
#pragma once

#include <cstdint>

namespace sot::dlpack {

constexpr uint32_t majorVersion = 1;
constexpr int32_t cpuDevice = 1;
constexpr uint64_t readOnlyFlag = 1; ///< Of `ManagedTensor::flags`.
enum TypeCode : uint8_t { Int = 0, UInt = 1, Float = 2, Complex = 5, Bool = 6 };

struct Tensor {
  void *data;
  int32_t deviceType, deviceId;
  int32_t rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *sizes, *strides;
  uint64_t byteOffset;
};

struct ManagedTensor {
  uint32_t major, minor;
  void *context;
  void (*release)(ManagedTensor *);
  uint64_t flags;
  Tensor tensor;
};

struct ExchangeTable {
  uint32_t major, minor;
  const ExchangeTable *older;
  void *allocate;
  int (*exportManaged)(void *object, ManagedTensor **out);
  void *importManaged;
  int (*borrow)(void *object, Tensor *out); ///< Optional.
};

} // namespace sot::dlpack
