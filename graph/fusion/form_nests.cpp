// Fusion visits the nodes from last to first. By then it knows every demand for a node: which nests
// want it, and at which index. It either passes the demands on to the operands, which fuses the
// node into its users, or gives the node room in memory and turns the demands into loads.

#include "graph/fusion/epilogue.h"
#include "graph/fusion/fuse.h"
#include "graph/fusion/nest_set.h"
#include "graph/ir/literal.h"

#include <llvm/ADT/STLExtras.h>

#include <unordered_map>

namespace sot::graph {
namespace {

/// What it costs to store an element and load it again, and to launch a kernel.
constexpr double kStoreCost = 10, kLaunchCost = 64;
/// A kernel that waits for memory does this much for nothing, such as to widen a weight.
constexpr double kFreeOnCuda = 8;
/// Bounds the recursion over a nest's expressions.
constexpr unsigned kMaxDepth = 200;
constexpr double kHeavyReduction = 32768;
constexpr double kLongLoop = 8, kManyRereads = 4, kManyReads = 8192;

struct Demand {
  NestId nest;
  /// The expression to fill in.
  ExprId slot;
  Index index;
  /// Alone or with its unrolled siblings, it reaches every element.
  bool coversAll = true;
  unsigned depth = 0;
  /// The outermost loop of the nearest reduction that it is made for.
  VarId reduction = kNoVar;
  /// It comes from a Gather along this axis, which can only read from memory.
  std::optional<size_t> gatherAxis;
};
using Demands = std::vector<Demand>;

/// Memory that a value must reach, by a nest numbered `least` or higher.
struct Destination {
  MemRef memRef;
  NestId least = 0;
};

class NestFormer {
public:
  NestFormer(const Graph &graph, bool floatTraps)
      : graph_(graph), floatTraps_(floatTraps), traits_(findTraits(graph)), nests_(graph),
        wants_(graph.nodes.size()) {}

  Fusion run(const std::vector<bool> &staged) && {
    addRoots(staged);
    for (auto id = static_cast<NodeId>(graph_.nodes.size()); id-- > 0;) {
      const NestId first = nests_.size();
      visit(id);
      for (NestId nest = first; nest < nests_.size(); ++nest) nests_[nest].nodes.push_back(id);
    }
    fusion_.nests = nests_.take();
    return std::move(fusion_);
  }

private:
  struct Wants {
    Demands demands;
    llvm::SmallVector<Destination, 1> destinations;
    bool isChecked = false;
    /// Where its Results want a node with several to put them.
    llvm::SmallVector<std::optional<MemRef>, 0> results;
  };

  void addRoots(const std::vector<bool> &staged) {
    llvm::SmallVector<MemRef, 4> memRefs;
    for (auto [store, isStaged] : llvm::zip(graph_.stores, staged)) {
      const Node &target = graph_[store.target];
      MemRef &memRef = memRefs.emplace_back(traits_[store.target].inInput.value_or(MemRef()));
      if (!isStaged || target.isEmpty()) continue;
      const MemRef copy =
          fusion_.allocate(target.dtype, target.shape, traits_[store.target].layout.order());
      // A copy with gaps may share its nest with the one that fills them.
      const NestId least = llvm::is_contained(memRef.strides, 1) ? nests_.size() : 0;
      load(store.target, addStatements(store.target, Operation::Store, {memRef, least}), copy);
      memRef = copy;
    }
    for (auto [store, memRef] : llvm::zip(graph_.stores, memRefs))
      wants_[store.value].destinations.push_back({memRef, nests_.size()});
    firstFree_ = nests_.size();
    for (auto [number, output] : llvm::enumerate(graph_.outputs))
      wants_[output.value].destinations.push_back(
          {{{BufferRef::Output, static_cast<unsigned>(number)}, 0, output.strides}, firstFree_});
    for (NodeId check : graph_.checks) wants_[check].isChecked = true;
  }

  /// Adds statements that visit all of a node, and returns what they demand of it.
  Demands addStatements(NodeId id, Operation::Kind kind, const Destination &destination) {
    const MemRef &memRef = destination.memRef;
    auto visit = nests_.visit(graph_[id], traits_[id], memRef, destination.least);
    Nest &nest = nests_[visit.nest];
    nest.mayFail |= kind == Operation::Check;
    Demands demands;
    for (Index &index : visit.indices) {
      const ExprId value = nest.add({});
      nest.statements.push_back({kind, visit.loop, value, memRef.buffer,
                                 Affine::address(index, memRef.strides, memRef.offset)});
      demands.push_back({visit.nest, value, std::move(index)});
    }
    return demands;
  }

  void visit(NodeId id) {
    const Node &node = graph_[id];
    Wants wants = std::move(wants_[id]);
    Demands &demands = wants.demands;
    if (node.isEmpty()) {
      // Only loops that never run can want it.
      for (const Demand &demand : demands) exprOf(demand) = {Operation::Constant, node.dtype};
      return;
    }
    llvm::erase_if(wants.destinations,
                   [&](const Destination &other) { return other.memRef == traits_[id].inInput; });

    // One destination serves as the node's home. Others, and checks, are just more demands.
    std::optional<Destination> home;
    const bool byLibrary = node.op == Op::Library || node.op == Op::Result;
    for (Destination &destination : wants.destinations) {
      // What a library kernel overwrites in an input could not be put back.
      if (!home && !traits_[id].inInput && !(byLibrary && isInInput(destination)))
        home = std::move(destination);
      else
        llvm::append_range(demands, addStatements(id, Operation::Store, destination));
    }
    if (wants.isChecked)
      llvm::append_range(demands, addStatements(id, Operation::Check, {{}, firstFree_}));
    if (const auto &memRef = traits_[id].inInput)
      return visitInput(id, std::move(demands), *memRef);

    if (floatTraps_ && traits_[id].wouldHideExceptions && !home)
      llvm::append_range(demands, addStatements(id, Operation::Keep, {{}, firstFree_}));
    if (demands.empty() && !home && wants.results.empty()) return;
    mergeEqual(demands);

    if (node.op == Op::Result) return visitResult(id, std::move(demands), std::move(home));
    if (byLibrary) return visitLibraryOp(id, std::move(demands), std::move(home), wants.results);
    if (node.op == Op::Reshape) return visitReshape(id, std::move(demands), std::move(home));
    if (!home && needsMemory(id, demands))
      home = {fusion_.allocate(node.dtype, node.shape, traits_[id].layout.order()), firstFree_};
    if (home && (leaveToEpilogue(id, demands, *home) || leaveToLibrary(id, demands, *home))) return;
    if (home && node.op == Op::Concat) return storeParts(id, demands, *home);
    if (home) demands = store(id, std::move(demands), *home);
    for (Demand &demand : demands) expand(id, std::move(demand));
  }

  Expr &exprOf(const Demand &demand) { return nests_[demand.nest].exprs[demand.slot]; }

  /// Brings the indices up to date with split loops, and keeps one of each.
  void mergeEqual(Demands &demands) {
    Demands distinct;
    std::unordered_multimap<size_t, size_t> byHash;
    for (Demand &demand : demands) {
      size_t hash = demand.nest;
      for (Affine &position : demand.index) {
        position = nests_[demand.nest].loops.resolve(position);
        hash = hash * 31 + position.hash();
      }
      const auto [begin, end] = byHash.equal_range(hash);
      const auto found = std::find_if(begin, end, [&](const auto &entry) {
        const Demand &other = distinct[entry.second];
        return other.nest == demand.nest && other.index == demand.index;
      });
      if (demand.gatherAxis || found == end) {
        if (!demand.gatherAxis) byHash.emplace(hash, distinct.size());
        distinct.push_back(std::move(demand));
        continue;
      }
      Demand &first = distinct[found->second];
      first.coversAll |= demand.coversAll;
      first.depth = std::max(first.depth, demand.depth);
      exprOf(demand) = {.operands = {first.slot}, .isAlias = true};
    }
    demands = std::move(distinct);
  }

  bool needsMemory(NodeId id, const Demands &demands) const {
    const Node &node = graph_[id];
    const Traits &traits = traits_[id];
    if (node.op == Op::Concat || traits.needsOwnNest || llvm::any_of(demands, isGathered))
      return true;
    if (node.is(OpInfo::View) || node.is(OpInfo::Source)) return false;

    double evaluations = 0;
    for (const Demand &demand : demands) {
      if (demand.depth > kMaxDepth || nests_.isFull(demand.nest)) return true;
      const LoopTree &loops = nests_[demand.nest].loops;
      const VarId loop = loops.deepest(demand.index);
      evaluations += graph_.estimate(loops.trips(loop));
      if (!node.is(OpInfo::Reduces) || isUnrolled(graph_, node)) continue;
      // Neither a reduction outside all loops, nor one inside another, can be shared by threads.
      if (loop == kNoVar && nests_.isLarge(demand.nest)) return true;
      if (demand.reduction != kNoVar && traits.span >= kHeavyReduction &&
          llvm::is_contained(loops.path(loop), loops.parts(demand.reduction).front()))
        return true;
    }
    if (graph_.device == Device::Cuda && traits.weight <= kFreeOnCuda) return false;
    // Scalars are computed before the loops, so each kernel can afford its own.
    if (traits.span == 1 && traits.weight <= kLaunchCost) return false;
    const double waste = (evaluations - traits.elements) * traits.weight;
    return waste > traits.elements * kStoreCost + kLaunchCost;
  }

  static bool isGathered(const Demand &demand) { return demand.gatherAxis.has_value(); }

  /// Returns the least number of a nest that runs before all these loads.
  NestId load(NodeId id, const Demands &demands, const MemRef &memRef) {
    NestId least = 0;
    for (const Demand &demand : demands) {
      Expr &expr = exprOf(demand);
      expr.kind = Operation::Load;
      expr.dtype = graph_[id].dtype;
      expr.buffer = memRef.buffer;
      expr.affine = Affine::address(demand.index, memRef.strides, memRef.offset);
      if (demand.gatherAxis) expr.stride = memRef.strides[*demand.gatherAxis];
      least = std::max(least, demand.nest + 1);
    }
    return least;
  }

  void loadInput(NodeId id, const Demands &demands, const MemRef &memRef) {
    load(id, demands, memRef);
    for (const Demand &demand : demands) exprOf(demand).readsOriginal = true;
  }

  /// The axis along which loops read an input, if they leave gaps and read all of it many times.
  std::optional<size_t> axisOfRereads(NodeId id, const Demands &demands,
                                      const MemRef &memRef) const {
    std::optional<size_t> along;
    double reads = 0;
    for (const Demand &demand : demands) {
      const LoopTree &loops = nests_[demand.nest].loops;
      const Affine address = loops.resolve(Affine::address(demand.index, memRef.strides, 0));
      const VarId deepest = loops.deepest(address);
      VarList longLoops = loops.path(deepest);
      llvm::erase_if(longLoops,
                     [&](VarId loop) { return graph_.estimate(loops.extent(loop)) < kLongLoop; });
      auto gapOf = [&](VarId loop) { return std::abs(graph_.estimate(address.coefficient(loop))); };
      if (demand.gatherAxis || llvm::is_contained(llvm::map_range(longLoops, gapOf), 1))
        return std::nullopt;
      if (longLoops.empty()) continue;
      reads += graph_.estimate(loops.trips(deepest));
      for (auto [axis, position] : llvm::enumerate(demand.index))
        if (gapOf(longLoops.back()) > 1 &&
            loops.resolve(position).coefficient(longLoops.back()) == 1)
          along = axis;
    }
    const NodeId source = graph_[id].op == Op::Broadcast ? graph_[id].operands[0] : id;
    return reads >= std::max(kManyRereads * traits_[source].elements, kManyReads) ? along
                                                                                  : std::nullopt;
  }

  /// Such an input, as the second set of points in their pairwise distances, is copied first.
  void visitInput(NodeId id, Demands demands, const MemRef &memRef) {
    const Node &node = graph_[id];
    const auto axis =
        graph_.device == Device::Cpu ? axisOfRereads(id, demands, memRef) : std::nullopt;
    if (!axis) return loadInput(id, demands, memRef);
    if (node.op == Op::Broadcast) {
      for (Demand &demand : demands) expandView(node, std::move(demand));
      return;
    }
    Axes order = traits_[id].layout.order();
    llvm::erase(order, *axis);
    order.push_back(*axis);
    const MemRef copy = fusion_.allocate(node.dtype, node.shape, order);
    const NestId least = load(id, demands, copy);
    loadInput(id, addStatements(id, Operation::Store, {copy, least}), memRef);
  }

  /// Whether `demands`, all of one nest, visit each element exactly once.
  bool visitEachOnce(NodeId id, llvm::ArrayRef<Demand> demands) const {
    Dim visits;
    for (const Demand &demand : demands) {
      const LoopTree &loops = nests_[demand.nest].loops;
      const VarId loop = loops.deepest(demand.index);
      if (!demand.coversAll || demand.gatherAxis || demand.depth > kMaxDepth) return false;
      if (loop == kNoVar && nests_.isLarge(demand.nest)) return false;
      visits += loops.trips(loop);
    }
    return visits == elementCount(graph_[id].shape);
  }

  /// Whether the demand's loop stores something else in order, but would go across this memory.
  /// Tiles turn only loads.
  bool wouldScatter(NodeId id, const Demand &demand, const MemRef &memRef) const {
    const Nest &nest = nests_[demand.nest];
    const VarId loop = nest.loops.deepest(demand.index);
    if (graph_.device != Device::Cpu || traits_[id].elements < kManyReads || loop == kNoVar ||
        graph_.estimate(nest.loops.extent(loop)) < kLongLoop)
      return false;
    auto gapOf = [&](const Affine &address) {
      return std::abs(graph_.estimate(nest.loops.resolve(address).coefficient(loop)));
    };
    return gapOf(Affine::address(demand.index, memRef.strides, 0)) >= kLongLoop &&
           llvm::any_of(nest.statements, [&](const Statement &other) {
             // The parts of complex numbers lie two apart.
             const double gap = gapOf(other.address);
             return other.kind == Operation::Store && (gap == 1 || gap == 2);
           });
  }

  /// Stores a node at `home`, and returns the demands that must compute it. The earliest nest that
  /// wants it does the storing if it can, and then needs no load.
  Demands store(NodeId id, Demands demands, Destination home) {
    NestId earliest = 0;
    for (const Demand &demand : demands) earliest = std::max(earliest, demand.nest);
    Demands first, later;
    for (const Demand &demand : demands)
      (demand.nest == earliest ? first : later).push_back(demand);

    const bool isReduction = graph_[id].is(OpInfo::Reduces);
    if (!first.empty() && !traits_[id].needsOwnNest && earliest >= home.least &&
        nests_.takesStatement(earliest) && visitEachOnce(id, first) &&
        !(isReduction && needsMemory(id, first)) && !wouldScatter(id, first.front(), home.memRef)) {
      Nest &nest = nests_[earliest];
      for (const Demand &demand : first)
        nest.statements.push_back(
            {Operation::Store, nest.loops.deepest(demand.index), demand.slot, home.memRef.buffer,
             Affine::address(demand.index, home.memRef.strides, home.memRef.offset)});
      load(id, later, home.memRef);
      return first;
    }
    home.least = std::max(home.least, load(id, demands, home.memRef));
    return addStatements(id, Operation::Store, home);
  }

  /// The parts of a Concat are computed straight into their share of its home.
  void storeParts(NodeId id, const Demands &demands, Destination home) {
    const Node &node = graph_[id];
    home.least = std::max(home.least, load(id, demands, home.memRef));
    for (NodeId part : node.operands) {
      // A copy that is scheduled at once runs as late as possible, so the home is needed briefly.
      const auto &source = traits_[part].inInput;
      if (!source || graph_[part].isEmpty())
        wants_[part].destinations.push_back(home);
      else if (*source != home.memRef)
        loadInput(part, addStatements(part, Operation::Store, home), *source);
      home.memRef.offset += graph_[part].shape[node.axis()] * home.memRef.strides[node.axis()];
    }
  }

  static bool isInInput(const Destination &destination) {
    return destination.memRef.buffer.kind == BufferRef::Input;
  }

  /// Where the kernel of `call` writes if its first result, under the shape of `id`, is to lie at
  /// `memRef`; nothing if it cannot.
  std::optional<ShapedRef> writtenAs(const Node &call, NodeId id, const MemRef &memRef) const {
    const Shape shape = libraryOp(call).writtenShape(call);
    const auto out = reshapeMemRef(memRef, graph_[id].shape, shape);
    if (!out || (call.is(OpInfo::WritesDenseRows) && out->strides.back() != 1 && shape.back() != 1))
      return std::nullopt;
    return ShapedRef{shape, *out, call.dtype};
  }

  /// Serves all that is wanted of a library kernel's result from one MemRef: `memRef` if it has
  /// one, or else its home if the kernel accepts that.
  MemRef placeResult(NodeId id, Demands demands, std::optional<Destination> home,
                     std::optional<MemRef> memRef, bool acceptsHome) {
    if (home && acceptsHome && !memRef)
      memRef = std::move(home->memRef);
    else if (home)
      llvm::append_range(demands, addStatements(id, Operation::Store, *home));
    if (!memRef) memRef = fusion_.allocate(graph_[id].dtype, graph_[id].shape);
    load(id, demands, *memRef);
    return *memRef;
  }

  void visitResult(NodeId id, Demands demands, std::optional<Destination> home) {
    const Node &node = graph_[id], &call = graph_[node.operands[0]];
    auto &results = wants_[node.operands[0]].results;
    results.resize(call.info().results);
    const bool accepts = home && (node.ints[0] > 0 || writtenAs(call, id, home->memRef));
    std::optional<MemRef> &memRef = results[node.ints[0]];
    memRef = placeResult(id, std::move(demands), std::move(home), memRef, accepts);
  }

  void visitLibraryOp(NodeId id, Demands demands, std::optional<Destination> home,
                      llvm::SmallVectorImpl<std::optional<MemRef>> &results) {
    const Node &node = graph_[id];
    results.resize(node.info().results);
    const bool accepts = home && writtenAs(node, id, home->memRef);
    const MemRef first = placeResult(id, std::move(demands), std::move(home), results[0], accepts);
    LibraryCall call{.out = writtenAs(node, id, first).value()};
    const ResultTypes types = resultTypes(graph_, node);
    for (auto [type, memRef] : llvm::drop_begin(llvm::zip(types, results)))
      call.moreResults.push_back(
          {type.shape, memRef ? *memRef : fusion_.allocate(type.dtype, type.shape), type.dtype});
    addLibraryCall(node, std::move(call));
  }

  /// Lets a library kernel do the elementwise work that ends in `id`, if nothing else is wanted of
  /// its result.
  bool leaveToEpilogue(NodeId id, const Demands &demands, const Destination &home) {
    const auto tail = isInInput(home) ? std::nullopt : findTail(graph_, traits_, id);
    const auto out = tail ? writtenAs(graph_[tail->call], id, home.memRef) : std::nullopt;
    if (!tail || !out) return false;
    auto epilogue = formEpilogue(
        graph_, *tail, *out, [&](NodeId leaf) { return placeOperand(leaf, nests_.size() + 1); });
    if (!epilogue) return false;
    load(id, demands, home.memRef);
    addLibraryCall(graph_[tail->call], {.out = *out}, std::move(epilogue));
    return true;
  }

  /// A library kernel can write in any order of axes, which saves a copy.
  bool leaveToLibrary(NodeId id, const Demands &demands, Destination home) {
    const Node &node = graph_[id];
    if (node.op != Op::Permute || isInInput(home)) return false;
    NodeId source = node.operands[0];
    while (graph_[source].op == Op::Reshape) source = graph_[source].operands[0];
    if (graph_[source].op != Op::Library && graph_[source].op != Op::Result) return false;
    home.least = std::max(home.least, load(id, demands, home.memRef));
    const Shape permuted = home.memRef.strides;
    for (auto [stride, axis] : llvm::zip(permuted, node.ints)) home.memRef.strides[axis] = stride;
    wants_[node.operands[0]].destinations.push_back(std::move(home));
    return true;
  }

  void addLibraryCall(const Node &node, LibraryCall call, std::optional<Callee> epilogue = {}) {
    const NestId nest = nests_.addClosed(
        {.mayFail = node.is(OpInfo::MayFail) || floatTraps_, .epilogue = std::move(epilogue)});
    const bool multiplies = libraryOp(node).costOf(graph_, node).multiplications != 0;
    auto place = [&](NodeId id, size_t denseAxes) {
      const MemRef memRef = placeDensely(id, denseAxes, nest + 1);
      return ShapedRef{graph_[id].shape, multiplies ? withoutGaps(id, memRef, nest + 1) : memRef,
                       graph_[id].dtype};
    };
    call.kernel = libraryOp(node).kernel;
    libraryOp(node).plan(graph_, node, place, call);
    nests_[nest].libraryCall = std::move(call);
  }

  /// Has a value copied if no two of its elements lie side by side, since a kernel that multiplies
  /// would read them singly, and more than once.
  MemRef withoutGaps(NodeId id, const MemRef &memRef, NestId least) {
    const Node &node = graph_[id];
    for (auto [size, stride] : llvm::zip(node.shape, memRef.strides))
      if (size != 1 && std::abs(graph_.estimate(stride)) <= 1) return memRef;
    if (traits_[id].elements <= 1) return memRef;
    const MemRef copy = fusion_.allocate(node.dtype, node.shape, traits_[id].layout.order());
    return wants_[id].destinations.emplace_back(copy, least).memRef;
  }

  MemRef placeDensely(NodeId id, size_t denseAxes, NestId least) {
    const Node &node = graph_[id];
    MemRef memRef = placeOperand(id, least);
    const Shape dense = rowMajorStrides(node.shape);
    for (size_t axis = node.rank() - denseAxes; axis < node.rank(); ++axis)
      if (node.shape[axis] != 1 && memRef.strides[axis] != dense[axis])
        return wants_[id]
            .destinations.emplace_back(fusion_.allocate(node.dtype, node.shape), least)
            .memRef;
    return memRef;
  }

  /// Has a nest numbered `least` or higher put a value in memory, and returns where. A view is
  /// read where its source lies if strides can describe that.
  MemRef placeOperand(NodeId id, NestId least) {
    if (const auto &memRef = traits_[id].inInput) return *memRef;
    const Node &node = graph_[id];
    if (node.is(OpInfo::View))
      if (auto memRef = memRefOfView(graph_, node, placeOperand(node.operands[0], least)))
        return *memRef;
    auto &destinations = wants_[id].destinations;
    auto *found = llvm::find_if_not(destinations, isInInput);
    if (found == destinations.end())
      found = &destinations.emplace_back(fusion_.allocate(node.dtype, node.shape));
    found->least = std::max(found->least, least);
    return found->memRef;
  }

  /// A reshape that no affine index can follow is done in memory, where it is free.
  void visitReshape(NodeId id, Demands demands, std::optional<Destination> home) {
    const Node &node = graph_[id];
    const NodeId source = node.operands[0];
    const Shape &sourceShape = graph_[source].shape;
    if (home && !reshapeMemRef(home->memRef, node.shape, sourceShape)) {
      llvm::append_range(demands, addStatements(id, Operation::Store, *home));
      home.reset();
    }
    std::vector<Index> indices;
    for (const Demand &demand : demands) {
      if (demand.gatherAxis) break;
      auto index = nests_[demand.nest].loops.unreshape(demand.index, node.shape, sourceShape);
      if (!index) break;
      indices.push_back(std::move(*index));
    }
    if (indices.size() == demands.size()) {
      for (auto [demand, index] : llvm::zip(demands, indices))
        forward(source, std::move(demand), std::move(index));
      demands.clear();
    }
    if (!home && !demands.empty()) home = {fusion_.allocate(node.dtype, node.shape), firstFree_};
    if (!home) return;
    home->least = std::max(home->least, load(id, demands, home->memRef));
    if (auto memRef = reshapeMemRef(home->memRef, node.shape, sourceShape))
      wants_[source].destinations.push_back({std::move(*memRef), home->least});
  }

  /// Lets `operand` fill the same slot.
  void forward(NodeId operand, Demand demand, Index index) {
    demand.index = std::move(index);
    wants_[operand].demands.push_back(std::move(demand));
  }

  /// Lets `operand` fill a new slot.
  ExprId request(NodeId operand, Demand demand, Index index) {
    const ExprId slot = demand.slot = nests_[demand.nest].add({});
    ++demand.depth;
    forward(operand, std::move(demand), std::move(index));
    return slot;
  }

  /// Expresses one element of a node by elements of its operands.
  void expand(NodeId id, Demand demand) {
    const Node &node = graph_[id];
    if (node.is(OpInfo::View)) return expandView(node, std::move(demand));
    nests_[demand.nest].nodes.push_back(id);
    if (node.op == Op::Gather) return expandGather(node, std::move(demand));
    nests_[demand.nest].mayFail |= node.op == Op::Assert || (floatTraps_ && graph_.mayRaise(node));
    Expr expr{Operation::Apply, node.dtype, node.op};
    if (node.is(OpInfo::Reduces)) {
      expr = isUnrolled(graph_, node) ? unrollReduction(node, demand) : loopReduction(node, demand);
    } else if (node.op == Op::Scalar) {
      expr.kind = Operation::Scalar;
      expr.buffer = {BufferRef::Scalar, static_cast<unsigned>(node.ints[0])};
    } else if (node.op == Op::Constant) {
      expr.kind = Operation::Constant;
      expr.literal = node.ints[0];
    } else if (node.is(OpInfo::Source)) {
      expr.kind = Operation::Index;
      expr.affine = node.op == Op::Iota ? demand.index[0] : Affine{{}, node.dims[0]};
    } else {
      for (NodeId operand : node.operands)
        expr.operands.push_back(request(operand, demand, demand.index));
    }
    exprOf(demand) = std::move(expr);
  }

  void expandView(const Node &node, Demand demand) {
    Index index = demand.index;
    if (node.op == Op::Permute) {
      for (auto [position, axis] : llvm::zip(demand.index, node.ints)) index[axis] = position;
    } else if (node.op == Op::Slice) {
      index[node.axis()] = {{}, node.dims[0]};
      index[node.axis()].add(demand.index[node.axis()], node.dims[1]);
      demand.coversAll = false;
    } else {
      for (auto [position, size] : llvm::zip(index, graph_[node.operands[0]].shape))
        if (size == 1) position = {};
    }
    forward(node.operands[0], std::move(demand), std::move(index));
  }

  void expandGather(const Node &node, Demand demand) {
    Nest &nest = nests_[demand.nest];
    const NodeId table = node.operands[0], indices = node.operands[1];
    Index index = demand.index;
    auto *const begin = index.begin() + node.axis();
    auto *const end = begin + graph_[indices].rank();
    // Negative indices are huge as u64, so one comparison clamps both ends.
    const ExprId wanted = nest.add(
        {Operation::Apply, DType::U64, Op::Cast, {request(indices, demand, Index(begin, end))}});
    const ExprId last = nest.add({.kind = Operation::Index,
                                  .dtype = DType::U64,
                                  .affine = {{}, graph_[table].shape[node.axis()] - 1}});
    const ExprId row = nest.add({Operation::Apply, DType::U64, Op::Minimum, {wanted, last}});
    exprOf(demand).operands = {row};
    index.insert(index.erase(begin, end), Affine());
    demand.gatherAxis = node.axis();
    demand.coversAll = false;
    forward(table, std::move(demand), std::move(index));
  }

  Expr loopReduction(const Node &node, Demand demand) {
    const NodeId source = node.operands[0];
    LoopTree &loops = nests_[demand.nest].loops;
    Expr expr{Operation::Reduce, node.dtype, node.op};
    Index index = demand.index;
    VarId loop = loops.deepest(index);
    for (size_t axis : traits_[source].layout.order()) {
      if (!llvm::is_contained(node.ints, axis) || graph_[source].shape[axis] == 1) continue;
      loop = loops.child(loop, graph_[source].shape[axis]);
      index[axis] = Affine::of(loop);
      expr.vars.push_back(loop);
    }
    demand.reduction = expr.vars[0];
    expr.operands = {request(source, demand, std::move(index))};
    return expr;
  }

  Expr unrollReduction(const Node &node, const Demand &demand) {
    const NodeId source = node.operands[0];
    llvm::SmallVector<Index, kMaxUnrolledExtent> indices = {demand.index};
    for (int64_t axis : node.ints) {
      const size_t count = indices.size();
      for (int64_t position = 1; position < graph_[source].shape[axis].constant(); ++position)
        for (size_t i = 0; i < count; ++i) {
          indices.push_back(indices[i]);
          indices.back()[axis].offset = position;
        }
    }
    Nest &nest = nests_[demand.nest];
    Expr expr{.dtype = node.dtype, .literal = identityLiteral(node.op, node.dtype)};
    for (Index &index : indices) {
      const ExprId before = nest.add(std::move(expr));
      expr = {Operation::Apply,
              node.dtype,
              combiner(node.op),
              {before, request(source, demand, index)}};
    }
    return expr;
  }

  const Graph &graph_;
  bool floatTraps_;
  std::vector<Traits> traits_;
  NestSet nests_;
  std::vector<Wants> wants_;
  /// The nests below this number only copy staged stores.
  NestId firstFree_ = 0;
  Fusion fusion_;
};

} // namespace

Fusion formNests(const Graph &graph, bool floatTraps, const std::vector<bool> &staged) {
  return NestFormer(graph, floatTraps).run(staged);
}

} // namespace sot::graph
