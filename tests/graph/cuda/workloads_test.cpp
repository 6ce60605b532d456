// What bandwidth needs, as far as it shows without a device: few passes over memory, enough blocks,
// and warps that use the whole of each sector that they touch.

#include "graph/autodiff/differentiate.h"
#include "graph/ops/builder.h"
#include "tests/graph/cuda/on_fibers.h"
#include "tests/graph/reference.h"

#include <deque>

namespace sot::graph::test {
namespace {

/// Builds in f32, between inputs and outputs of the stored dtype.
class Layers : public Builder {
public:
  Layers(Assumptions &assumptions, DType stored) : Builder(assumptions), stored_(stored) {}

  Tensor raw(const Shape &sizes) { return input(stored_, sizes, rowMajorStrides(sizes)); }
  Tensor in(const Shape &sizes) { return cast(raw(sizes), DType::F32); }
  void out(Tensor x) { output(cast(x, stored_), rowMajorStrides(shape(x))); }
  Tensor add(Tensor a, Tensor b) { return apply(Op::Add, {a, b}); }
  Tensor mul(Tensor a, Tensor b) { return apply(Op::Mul, {a, b}); }

  Tensor normalize(Tensor x, llvm::ArrayRef<int> axes, const Shape &weights) {
    x = apply(Op::Sub, {x, mean(x, axes, true)});
    const Tensor deviation = apply(Op::Sqrt, mean(mul(x, x), axes, true));
    x = mul(x, apply(Op::Div, {constant(DType::F32, 1), deviation}));
    x = mul(x, in(weights));
    return add(x, in(weights));
  }

  void update(const Shape &sizes) {
    const Tensor rate = cast(scalar(), DType::F32), gradient = in(sizes);
    auto advance = [&](Tensor step) {
      const Tensor state = raw(sizes), next = add(cast(state, DType::F32), mul(step, rate));
      write(state, cast(next, stored_));
      return next;
    };
    const Tensor first = advance(gradient), second = advance(mul(gradient, gradient));
    advance(apply(Op::Div, {first, apply(Op::Sqrt, second)}));
  }

private:
  DType stored_;
};

struct Workload {
  const char *name;
  /// Of about n times 4,096 elements.
  void (*build)(Layers &b, const Dim &n);
  /// For constant sizes: the launches, and the bytes moved over those of the inputs and outputs.
  size_t launches = 1;
  double passes = 1;
  bool isBackward = false;
};

const Workload kWorkloads[] = {
    {"bias and GELU",
     [](Layers &b, const Dim &n) {
       const Tensor x = b.in({n, 3072});
       b.out(b.mul(x, b.apply(Op::Erf, b.add(x, b.in({3072})))));
     }},
    {"layer norm",
     [](Layers &b, const Dim &n) { b.out(b.normalize(b.in({4 * n, 768}), {1}, {768})); }},
    {"its gradients",
     [](Layers &b, const Dim &n) { b.out(b.normalize(b.in({4 * n, 768}), {1}, {768})); }, 4, 2.05,
     true},
    {"batch norm",
     [](Layers &b, const Dim &n) {
       b.out(b.normalize(b.in({floorDiv(n, 16), 64, 32, 32}), {0, 2, 3}, {64, 1, 1}));
     },
     5, 2.1},
    {"short softmax", [](Layers &b, const Dim &n) { b.out(b.softmax(b.in({32 * n, 128}), 1)); }},
    {"long softmax",
     [](Layers &b, const Dim &n) { b.out(b.softmax(b.in({floorDiv(n, 16), 50257}), 1)); }},
    {"argmax",
     [](Layers &b, const Dim &n) {
       b.out(b.reduce(Reduction::ArgMax, b.in({n, 4096}), {1}, false));
     }},
    {"column sums",
     [](Layers &b, const Dim &n) {
       b.out(b.reduce(Reduction::Sum, b.in({4 * n, 1024}), {0}, false));
     },
     2, 1.05},
    {"sum",
     [](Layers &b, const Dim &n) {
       b.out(b.reduce(Reduction::Sum, b.in({n, 4096}), {0, 1}, false));
     },
     2, 1.05},
    {"transpose", [](Layers &b, const Dim &n) { b.out(b.permute(b.in({4 * n, 1024}), {1, 0})); }},
    {"rotary embedding",
     [](Layers &b, const Dim &n) {
       const Tensor x = b.in({n, 32, 128}), low = b.slice(x, 2, 0, 64),
                    high = b.slice(x, 2, 64, 64);
       const Tensor turned = b.mul(b.concat({b.apply(Op::Neg, high), low}, 2), b.in({n, 1, 128}));
       b.out(b.add(b.mul(x, b.in({n, 1, 128})), turned));
     }},
    {"embedding",
     [](Layers &b, const Dim &n) {
       const Tensor table = b.raw({n, 1024});
       const Tensor rows =
           b.apply(Op::FloorMod, {b.input(DType::I64, {4 * n}, {1}), b.constant(DType::I64, 16)});
       b.out(b.gather(table, 0, rows));
     },
     2, 1.7},
    {"Adam", [](Layers &b, const Dim &n) { b.update({n, 4096}); }, 1, 1.75},
};

class CudaWorkloads : public OnFibers {
protected:
  static Graph graphOf(const Workload &workload, DType dtype, const Dim &n, int64_t hint) {
    Assumptions assumptions(hint);
    Layers b(assumptions, dtype);
    workload.build(b, n);
    const Graph graph = b.finish();
    return workload.isBackward ? differentiate(graph, 3, {{0, {768, 1}}, {1, {1}}, {2, {1}}})
                               : graph;
  }

  static std::vector<const Node *> inputsOf(const Graph &graph) {
    std::vector<const Node *> inputs;
    for (const Node &node : graph.nodes)
      if (node.op == Op::Input) inputs.push_back(&node);
    return inputs;
  }

  static double bytesOf(const Graph &graph, const Node &node) {
    return graph.estimate(elementCount(node.shape)) * itemSize(node.dtype);
  }
};

TEST_F(CudaWorkloads, MoveFewBytesInEnoughBlocks) {
  constexpr int64_t kSize = 4096;
  for (const Workload &workload : kWorkloads)
    for (const auto &[dtype, n] :
         {std::pair{DType::F32, Dim(kSize)}, {DType::BF16, kSize}, {DType::F16, Dim::symbol(0)}}) {
      const Graph graph = graphOf(workload, dtype, n, kSize);
      const auto program = compileForTest(graph);
      SCOPED_TRACE(workload.name + ("\n" + program->describe()));
      double least = 0, moved = 0;
      for (const Node *input : inputsOf(graph)) least += bytesOf(graph, *input);
      for (const Graph::Output &output : graph.outputs)
        least += bytesOf(graph, graph[output.value]);
      for (auto [bytes, blocks] :
           llvm::zip_equal(program->traffic(kSize), program->blocks(kSize))) {
        moved += static_cast<double>(bytes.value());
        EXPECT_TRUE(blocks >= 256 || static_cast<double>(*bytes) < least / 32) << blocks;
      }
      if (!n.isConstant()) continue;
      EXPECT_LE(program->kernelIds().size(), workload.launches);
      EXPECT_LE(moved, workload.passes * least);
    }
}

TEST_F(CudaWorkloads, AreCoalesced) {
  constexpr int64_t kSize = 32;
  for (const Workload &workload : kWorkloads)
    for (DType dtype : {DType::F32, DType::BF16}) {
      // The schedule is that for a large size.
      const Graph graph = graphOf(workload, dtype, 16 * Dim::symbol(0), 256);
      auto countOf = [](const Node &node) {
        return elementCount(node.shape).evaluate({kSize / 16}).value();
      };
      std::deque<GuardedMemory> memory;
      std::vector<void *> inputs(4), outputs;
      for (const Node *input : inputsOf(graph))
        inputs.at(input->axis()) = memory.emplace_back(input->dtype, countOf(*input), false).at(0);
      for (const Graph::Output &output : graph.outputs)
        outputs.push_back(memory.emplace_back(dtype, countOf(graph[output.value]), false).at(0));
      int64_t bytes[2] = {};
      SOT_FIBERS(fibersCountTraffic)(bytes);
      EXPECT_TRUE(runForTest(*compileForTest(graph), {inputs, outputs, 0.5, kSize / 16}));
      SOT_FIBERS(fibersCountTraffic)(nullptr);
      EXPECT_GT(static_cast<double>(bytes[0]) / static_cast<double>(bytes[1]), 0.75)
          << workload.name;
    }
}

} // namespace
} // namespace sot::graph::test
