#include "opcode/tensors/access.h"

#include "graph/runtime/blocks.h"
#include "opcode/tensors/numpy/api.h"
#include "opcode/tensors/recycling.h"

#include <dlpack/dlpack.h>
#include <fmt/format.h>

#include <bit>
#include <numeric>

namespace sot {

namespace {

bool readElementType(PyArray_Descr *element, Signature &signature) {
  switch (element->kind) {
  case 'b': signature.code = kDLBool; break;
  case 'i': signature.code = kDLInt; break;
  case 'u': signature.code = kDLUInt; break;
  case 'f': signature.code = kDLFloat; break;
  case 'c': signature.code = kDLComplex; break;
  default: return false;
  }
  signature.bits = static_cast<uint8_t>(PyDataType_ELSIZE(element) * 8);
  signature.numpyType = static_cast<uint8_t>(element->type_num);
  signature.deviceType = kDLCPU;
  return signature.bits != 0 && element->type_num < NPY_NTYPES_LEGACY && !isAnnotated(element);
}

bool readNumPy(PyObject *tensor, TensorView &view) {
  view.sizes.clear();
  view.strides.clear();
  if (!PyArray_CheckExact(tensor)) {
    Object element = own(asObject(PyArray_DescrFromScalar(tensor)));
    view.data = scalarData(tensor);
    view.signature.readOnly = true;
    return readElementType(reinterpret_cast<PyArray_Descr *>(element.get()), view.signature);
  }
  auto *array = asArray(tensor);
  if (!PyArray_ISBEHAVED_RO(array) || !readElementType(PyArray_DESCR(array), view.signature))
    return false;
  view.signature.readOnly = !PyArray_ISWRITEABLE(array);
  view.data = PyArray_BYTES(array);
  const int shift = std::countr_zero(static_cast<unsigned>(view.signature.bits / 8));
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    const int64_t bytes = PyArray_STRIDE(array, axis);
    if ((bytes >> shift) * (view.signature.bits / 8) != bytes) return false;
    view.sizes.push_back(PyArray_DIM(array, axis));
    view.strides.push_back(bytes >> shift);
  }
  return true;
}

/// Reads a C attribute, or calls a C method. Null if that raises.
Object ask(PyObject *descriptor, PyObject *tensor) {
  Object answer =
      Object::steal(PyCallable_Check(descriptor)
                        ? PyObject_CallOneArg(descriptor, tensor)
                        : Py_TYPE(descriptor)->tp_descr_get(descriptor, tensor, typeOf(tensor)));
  if (!answer) PyErr_Clear();
  return answer;
}

bool agrees(const Probe &probe, PyObject *tensor) {
  return ask(probe.descriptor, tensor) == (probe.answer ? Py_True : Py_False);
}

/// DLPack is told that integers of fewer than eight bits are bytes.
bool hasItsOwnType(const Framework &framework, PyObject *tensor, const Signature &signature) {
  return !framework.dtypeAttribute || signature.bits != 8 || signature.code > kDLUInt ||
         llvm::is_contained(framework.byteTypes, ask(framework.dtypeAttribute, tensor).get());
}

bool readExchanged(const Framework &framework, PyObject *object, TensorView &view) {
  DLTensor tensor{};
  if (framework.exchangeTable->dltensor_from_py_object_no_sync(object, &tensor) != 0) {
    PyErr_Clear();
    return false;
  }
  if (tensor.ndim < 0) return false; // Paddle's mark of a tensor without a shape.
  view.signature.code = tensor.dtype.code;
  view.signature.bits = tensor.dtype.bits;
  view.signature.deviceType = static_cast<uint8_t>(tensor.device.device_type);
  view.signature.deviceId = static_cast<int16_t>(tensor.device.device_id);
  view.data = static_cast<char *>(tensor.data) + tensor.byte_offset;
  view.sizes.assign(tensor.shape, tensor.shape + tensor.ndim);
  view.strides.assign(tensor.strides, tensor.strides + tensor.ndim);
  return tensor.dtype.lanes == 1 && (tensor.data || llvm::is_contained(view.sizes, 0));
}

/// Only a managed tensor has flags, so a borrowed one cannot tell.
bool exportsWritable(const Framework &framework, PyObject *tensor) {
  DLManagedTensorVersioned *managed = nullptr;
  if (framework.exchangeTable->managed_tensor_from_py_object_no_sync(tensor, &managed)) {
    PyErr_Clear();
    return false;
  }
  const bool writable = !(managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY);
  if (managed->deleter) managed->deleter(managed);
  return writable;
}

} // namespace

std::string Signature::typeName() const {
  static constexpr const char *families[] = {"int", "uint", "float", "handle", "bfloat", "complex"};
  if (code == kDLBool) return "bool";
  return fmt::format("{}{}", code < std::size(families) ? families[code] : "other", bits);
}

Signature Signature::ofCudaBytes(int device) {
  return {
      .code = kDLUInt, .bits = 8, .deviceType = kDLCUDA, .deviceId = static_cast<int16_t>(device)};
}

std::optional<int> Signature::cudaDevice() const {
  return deviceType == kDLCUDA ? std::optional<int>(deviceId) : std::nullopt;
}

std::optional<graph::DType> Signature::nativeType() const {
  if (deviceType != kDLCPU && deviceType != kDLCUDA) return std::nullopt;
  return graph::parseLongName(typeName());
}

Signature Signature::ofBools() const {
  return {.code = kDLBool, .bits = 8, .deviceType = deviceType, .deviceId = deviceId};
}

std::optional<graph::DType> Signature::partType() const {
  if (deviceType != kDLCPU || code != kDLComplex || bits < 64) return std::nullopt;
  return bits == 64 ? graph::DType::F32 : graph::DType::F64;
}

std::pair<const char *, const char *> TensorView::span() const {
  int64_t low = 0, high = 1;
  for (auto [size, stride] : llvm::zip(sizes, strides)) {
    if (size == 0) return {data, data};
    (stride < 0 ? low : high) += (size - 1) * stride;
  }
  const int64_t bytes = (signature.bits + 7) / 8;
  return {data + low * bytes, data + high * bytes};
}

uint64_t TensorView::nesting() const {
  uint64_t relations = 0;
  for (size_t outer = 0; outer < sizes.size(); ++outer) {
    if (sizes[outer] < 2) continue;
    for (size_t inner = 0; inner < sizes.size(); ++inner)
      relations =
          relations * 3 + (strides[outer] == (inner == outer ? 1 : strides[inner] * sizes[inner]));
  }
  return relations;
}

bool overlap(const TensorView &first, const TensorView &second) {
  auto a = first.span(), b = second.span();
  return a.first < b.second && b.first < a.second;
}

void prepareAccess(Framework &framework, PyObject *tensorType) {
  if (framework.name == "numpy") {
    importNumPy();
    return;
  }
  Object capsule = attribute(tensorType, SOT_NAME("__dlpack_c_exchange_api__"));
  const auto *header = static_cast<const DLPackExchangeAPIHeader *>(
      PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
  if (!header) throw PythonError{};
  while (header && header->version.major != 1) header = header->prev_api;
  const auto *table = reinterpret_cast<const DLPackExchangeAPI *>(header);
  if (!table || !table->dltensor_from_py_object_no_sync)
    throw std::runtime_error("it offers no DLPack table of major version 1 that lends tensors");
  framework.exchangeTable = table;
}

bool readStorage(const Framework &framework, PyObject *tensor, TensorView &view) {
  view.signature = {};
  return framework.exchangeTable ? readExchanged(framework, tensor, view) : readNumPy(tensor, view);
}

bool readTensor(const Framework &framework, PyObject *tensor, TensorView &view) {
  for (const Probe &probe : framework.readableIf)
    if (!agrees(probe, tensor)) return false;
  if (!readStorage(framework, tensor, view) || !hasItsOwnType(framework, tensor, view.signature))
    return false;
  view.signature.needsGradient =
      framework.gradientFlag.descriptor && agrees(framework.gradientFlag, tensor);
  return true;
}

std::optional<void *> currentStream(const Framework &framework, int device) {
  void *stream = nullptr;
  const DLPackCurrentWorkStream find = framework.exchangeTable->current_work_stream;
  if (find && find(kDLCUDA, device, &stream) == 0) return stream;
  PyErr_Clear();
  return std::nullopt;
}

bool isWritable(const Framework &framework, PyObject *tensor) {
  if (!framework.exchangeTable)
    return PyArray_CheckExact(tensor) && !(PyArray_FLAGS(asArray(tensor)) & warnsOnWrite);
  auto holds = [&](const Probe &probe) { return agrees(probe, tensor); };
  return exportsWritable(framework, tensor) &&
         (llvm::all_of(framework.writableIf, holds) || callObject(framework.writesAny) == Py_True);
}

bool holdsObjects(PyObject *object) {
  return PyArray_API && PyArray_Check(object) && PyDataType_REFCHK(PyArray_DESCR(asArray(object)));
}

bool isAnnotatedDType(PyObject *object) {
  return PyArray_API && PyArray_DescrCheck(object) &&
         isAnnotated(reinterpret_cast<PyArray_Descr *>(object));
}

bool isScalarType(PyTypeObject *type) {
  return PyArray_API && PyType_IsSubtype(type, &PyGenericArrType_Type);
}

size_t TensorMaker::bytesOf(const Sizes &sizes) const {
  return std::accumulate(sizes.begin(), sizes.end(), size_t{signature.bits / 8U},
                         std::multiplies());
}

Object TensorMaker::callThatMakes(const Sizes &sizes, const Sizes &strides) const {
  const Object shape = tupleOf(sizes, integer), steps = tupleOf(strides, integer);
  // A key-value cache has new sizes for each token, and Python would make a replay read again.
  if (!signature.cudaDevice() && framework->stridedAllocator && latestCall &&
      bytesOf(sizes) < graph::kMinKeptBlockBytes &&
      itemsOf(latestCall).front() == framework->stridedAllocator)
    return makeTuple({framework->stridedAllocator, shape, steps, itemsOf(latestCall).back()});
  const Object name = own(PyUnicode_FromString(signature.typeName().c_str()));
  return signature.cudaDevice() ? callObject(framework->cudaAllocator,
                                             {{name, shape, steps, integer(signature.deviceId)}})
                                : callObject(framework->allocator, {{name, shape, steps}});
}

Object TensorMaker::make(const Sizes &sizes, const Sizes &strides, void *&data) {
  if (!framework->exchangeTable) {
    if (type != &PyArray_Type) {
      // NumPy's two bool scalars are singletons: `settle` picks one once the value is known.
      Object scalar = own(type->tp_alloc(type, 0));
      data = scalarData(scalar);
      return scalar;
    }
    llvm::SmallVector<npy_intp, 6> shape(sizes.begin(), sizes.end()), bytes;
    for (int64_t stride : strides) bytes.push_back(stride * (signature.bits / 8));
    std::optional<RecyclingArrays> recycling;
    if (bytesOf(sizes) >= graph::kMinKeptBlockBytes) recycling.emplace();
    Object array = own(PyArray_NewFromDescr(type, PyArray_DescrFromType(signature.numpyType),
                                            static_cast<int>(shape.size()), shape.data(),
                                            bytes.data(), nullptr, 0, nullptr));
    data = PyArray_DATA(asArray(array));
    return array;
  }

  Object call = latestCall;
  if (!call || sizes != latestSizes || strides != latestStrides) {
    call = callThatMakes(sizes, strides);
    latestCall = call, latestSizes = sizes, latestStrides = strides;
  }
  if (call == Py_None) return {};
  Object tensor = callObject(itemsOf(call).front(), {itemsOf(call).drop_front()});
  TensorView view;
  if (!Py_IS_TYPE(tensor.get(), type) || !readStorage(*framework, tensor, view) ||
      view.signature != signature || view.sizes != sizes || view.strides != strides)
    return {};
  data = view.data;
  return tensor;
}

void TensorMaker::settle(Object &tensor) const {
  if (!framework->exchangeTable && type == &PyBoolArrType_Type)
    tensor = share(PyArrayScalar_FromLong(*scalarData(tensor)));
}

} // namespace sot
