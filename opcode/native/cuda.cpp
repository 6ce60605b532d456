#include "opcode/native/cuda.h"

#include "graph/runtime/cuda/device.h"
#include "graph/runtime/cuda/driver.h"
#include "graph/runtime/cuda/enqueue.h"
#include "opcode/cpython/fault.h"
#include "opcode/native/data_flow.h"
#include "opcode/native/declining.h"
#include "opcode/native/launch.h"

#include <map>

namespace sot {

namespace {

bool isHostScalar(const Signature &signature, size_t rank) {
  const std::optional<graph::DType> dtype = signature.nativeType();
  return rank == 0 && !signature.cudaDevice() && !signature.needsGradient &&
         (dtype == graph::DType::F32 || dtype == graph::DType::F64);
}

TensorMaker &arenaMaker(const Framework &framework, int device) {
  static auto &makers = *new std::map<std::pair<const Framework *, int>, TensorMaker>;
  return makers
      .try_emplace({&framework, device}, framework, framework.tensorType,
                   Signature::ofCudaBytes(device))
      .first->second;
}

} // namespace

std::optional<int> cudaDeviceOf(const Step &step, const Segment &segment) {
  std::optional<int> device;
  auto visit = [&](const Layout *layout) {
    if (layout && !device) device = layout->signature.cudaDevice();
  };
  forEachRegister(step, [&](uint32_t index) { visit(segment.layouts[index]); });
  forEachNewTensor(step, [&](const ValueCheck &leaf) { visit(leaf.layout); });
  return device;
}

void needOneDevice(const Step &step, const Segment &segment, int device, bool isDifferentiable) {
  constexpr const char *otherDevice = "tensors on several devices";
  forEachNewTensor(step, [&](const ValueCheck &leaf) {
    need(leaf.layout->signature.cudaDevice() == device, otherDevice);
  });
  forEachRegister(step, [&](uint32_t index) {
    const Layout *layout = segment.layouts[index];
    if (!layout || layout->signature.cudaDevice() == device) return;
    need(isHostScalar(layout->signature, layout->sizes.size()) &&
             !llvm::is_contained(step.written, index),
         otherDevice);
    need(!isDifferentiable, "a CPU scalar, among CUDA calls with gradients");
  });
}

void needUsableDevice(int device) {
  need(!settings.verifiesRegions, "SOT_VERIFY compares only the CPU's kernels");
  if (const std::optional<std::string> obstacle = graph::cuda::findObstacle(device))
    throw std::invalid_argument(*obstacle);
}

std::optional<double> readHostScalar(PyObject *tensor) {
  TensorView view;
  if (!readStorage(*frameworkOf(tensor), tensor, view) ||
      !isHostScalar(view.signature, view.sizes.size()))
    return std::nullopt;
  return view.signature.bits == 32 ? *reinterpret_cast<const float *>(view.data)
                                   : *reinterpret_cast<const double *>(view.data);
}

std::unique_ptr<graph::Executable> compileForCuda(graph::Graph graph, size_t maxKernels) try {
  return graph::compile(std::move(graph),
                        {.maxKernels = maxKernels, .device = graph::Device::Cuda});
} catch (const std::runtime_error &refusal) {
  throw std::invalid_argument(refusal.what());
}

CudaRun::CudaRun(const Framework &framework, const graph::Executable &code, int device,
                 llvm::ArrayRef<int64_t> symbols)
    : framework(framework), code(code), device(device) {
  const int64_t bytes = code.arenaBytes({symbols.data(), symbols.size()});
  if (bytes <= 0) return;
  arena = arenaMaker(framework, device).make({bytes}, {1}, arenaData);
  if (!arena) throw std::bad_alloc();
}

const char *CudaRun::enqueue(graph::Arguments arguments, bool keepsGil) const {
  const std::optional<void *> stream = currentStream(framework, device);
  if (!stream) return "the framework gave no CUDA stream";
  auto timer = deviceObserver ? std::make_unique<graph::cuda::Timer>() : nullptr;
  const graph::cuda::Queue queue{device, *stream, arenaData, timer.get()};
  arguments.queue = &queue;
  try {
    // A launch blocks while the stream's queue is full, and the first compiles its PTX.
    if (!(keepsGil ? code.run(arguments) : runWithoutGil(code, arguments)))
      return "the sizes are not those that it was compiled for";
  } catch (const graph::cuda::DriverError &error) {
    if (error.followsLaunch) throw;
    warnOnce(std::string("a CUDA kernel could not start: ") + error.what());
    return "the CUDA driver refused it";
  }
  if (timer && deviceObserver)
    deviceObserver(code, std::move(timer), {arguments.symbols.data(), arguments.symbols.size()});
  return nullptr;
}

} // namespace sot
