#include "opcode/native/saving.h"

#include "graph/autodiff/differentiate.h"
#include "opcode/native/declining.h"
#include "opcode/native/strides.h"
#include "opcode/segment/to_python.h"

#include <llvm/ADT/SmallSet.h>

#include <cmath>

namespace sot {

namespace {

/// What writing a byte and reading it back costs, the highest price that is searched, and one at
/// which memory is all that counts.
constexpr double plainByteCost = 4, greatestByteCost = 256, prohibitiveByteCost = 1 << 20;
constexpr int bisections = 7;
constexpr int64_t alignment = 64;

/// Has the adapter choose among the inputs and outputs. Gives the bytes that it leaves for others.
int64_t chooseSavedArguments(const graph::Graph &forward, const graph::Assumptions &sizes,
                             const DataFlow &flow, Backward &backward) {
  std::vector<bool> exposed, dense, written;
  for (const Region::Input &input : backward.inputs) {
    exposed.push_back(!input.isDrawn && flow.isExposed(input.operand.index));
    written.push_back(input.written);
    dense.push_back(isDense(input.layout, sizes));
  }
  llvm::SmallSet<uint32_t, 16> computing;
  for (const graph::Node &node : forward.nodes)
    if (!node.is(graph::OpInfo::Source) && !graph::isAlias(node))
      computing.insert(node.origin.number);
  auto isComputing = [&](const Backward::Call &call) {
    return boolean(computing.contains(call.origin));
  };
  // These are kept even if saved values make them idle, since a higher order starts from them.
  const std::vector<bool> read = graph::readInputs(backward.graph, backward.inputs.size());
  const Object spare = callObject(attribute(backward.node, SOT_NAME("choose_saved")),
                                  {{tupleOf(read, boolean).get(), tupleOf(exposed, boolean).get(),
                                    tupleOf(dense, boolean).get(), tupleOf(written, boolean).get(),
                                    tupleOf(backward.calls, isComputing).get()}});
  backward.saved = positionsIn(backward.node, SOT_NAME("saved"));
  backward.reread = positionsIn(backward.node, SOT_NAME("reread"));
  return PyLong_AsLongLong(spare);
}

/// Reads the adapter's `rereaders`.
graph::Rereads rereadsOf(const Backward &backward) {
  const unsigned firstSlot = backward.inputs.size() + backward.outputs.size();
  graph::Rereads rereads;
  const Object rereaders = attribute(backward.node, SOT_NAME("rereaders"));
  for (PyObject *saves : itemsOf(rereaders)) {
    const size_t call = PyLong_AsSize_t(attribute(saves, SOT_NAME("call")));
    graph::Reread &reread = rereads[backward.calls.at(call).origin];
    for (const unsigned position : positionsIn(saves, SOT_NAME("tensors"))) {
      const unsigned slot = llvm::find(backward.reread, position) - backward.reread.begin();
      if (slot < backward.reread.size())
        reread.inputs.emplace_back(position % (firstSlot + 1), firstSlot + slot);
    }
    reread.keepsResults = attribute(saves, SOT_NAME("result")) == Py_True;
    reread.keepsReductions = reread.keepsResults || attribute(saves, SOT_NAME("others")) == Py_True;
  }
  return rereads;
}

void addWorkspace(llvm::ArrayRef<graph::Dim> savedBytes, Backward &backward) {
  if (savedBytes.empty()) return;
  graph::Dim blocks;
  for (const graph::Dim &bytes : savedBytes) {
    backward.offsets.push_back(blocks * alignment);
    blocks += floorDiv(bytes + (alignment - 1), alignment);
  }
  const Layout &output = backward.outputs.front().layout;
  const Layout layout{output.framework,
                      output.type,
                      output.signature,
                      {Extent{blocks * (alignment * 8 / output.signature.bits)}},
                      {Extent{1}}};
  backward.workspace.emplace(0, layout, makerOf(layout));
  backward.saved.push_back(backward.inputs.size() + backward.outputs.size());
  check(PyList_Append(attribute(backward.node, SOT_NAME("saved")), integer(backward.saved.back())));
}

} // namespace

std::vector<unsigned> positionsIn(PyObject *node, PyObject *name) {
  std::vector<unsigned> positions;
  const Object list = attribute(node, name);
  for (PyObject *item : itemsOf(list)) positions.push_back(PyLong_AsUnsignedLong(item));
  return positions;
}

graph::Passes chooseSaved(const graph::Graph &forward, const DataFlow &flow, Backward &backward) {
  const graph::Assumptions sizes(forward.hints);
  const int64_t spare = chooseSavedArguments(forward, sizes, flow, backward);
  const size_t inputs = backward.inputs.size(), outputs = backward.outputs.size();
  std::vector<bool> kept(outputs);
  for (const unsigned position : backward.saved)
    if (position >= inputs && position < inputs + outputs) kept[position - inputs] = true;

  const graph::Partitioner partitioner(forward, backward.withRereads(forward, rereadsOf(backward)),
                                       inputs + outputs + backward.reread.size(), std::move(kept),
                                       positionsIn(backward.node, SOT_NAME("changing")));
  auto fits = [&](const graph::Passes &passes) {
    int64_t total = 0;
    for (const graph::Dim &bytes : passes.savedBytes) total += sizes.hint(bytes);
    return total <= spare;
  };
  graph::Passes best = partitioner.split(plainByteCost);
  if (!fits(best)) {
    best = partitioner.split(prohibitiveByteCost);
    need(fits(best), "a fused autograd node would keep more memory");
    double low = plainByteCost, high = greatestByteCost;
    for (int round = 0; round < bisections; ++round) {
      const double price = std::sqrt(low * high);
      graph::Passes passes = partitioner.split(price);
      (fits(passes) ? high : low) = price;
      if (high == price) best = std::move(passes);
    }
  }
  addWorkspace(best.savedBytes, backward);
  return best;
}

} // namespace sot
