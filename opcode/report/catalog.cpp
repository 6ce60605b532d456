#include "opcode/report/catalog.h"

#include "opcode/native/autograd.h"
#include "opcode/native/data_flow.h"
#include "opcode/record/activation.h"
#include "opcode/replay/translation.h"
#include "opcode/report/program_text.h"
#include "opcode/segment/miss.h"
#include "opcode/segment/to_python.h"

#include <map>

namespace sot {

namespace {

struct Tables {
  Object paths = makeList({Py_None}), sites = makeList({Py_None, Py_None}), programs = makeList({});
  llvm::DenseMap<std::tuple<PathId, PyCodeObject *, int>, PathId> pathIds;
  llvm::DenseMap<std::pair<uint64_t, int>, Listing> listings;
  llvm::DenseMap<uint64_t, SiteId> kernels;
  std::map<std::pair<std::string, bool>, SiteId> calls;
};

Tables &tables() {
  static auto *instance = new Tables;
  return *instance;
}

/// Making a row may run a finaliser that adds others, so rows are made before any is appended.
uint32_t append(PyObject *list, Objects rows) {
  const auto first = static_cast<uint32_t>(PyList_GET_SIZE(list));
  for (PyObject *row : rows) check(PyList_Append(list, row));
  return first;
}

PathId extend(PathId parent, PyCodeObject *code, int line) {
  if (const PathId known = tables().pathIds.lookup({parent, code, line})) return known;
  const PathId path =
      append(tables().paths, {makeTuple({integer(parent), asObject(code), integer(line)})});
  return tables().pathIds[{parent, code, line}] = path;
}

/// From the segment's first frame on.
PathId pathOf(const Location *location) {
  return location && location->code
             ? extend(pathOf(location->caller), location->code, location->line)
             : 0;
}

Object shareRow(PathId path, double fraction) {
  return makeTuple({integer(path), own(PyFloat_FromDouble(fraction))});
}

Object siteRow(const char *kind, llvm::StringRef name, Objects shares, llvm::StringRef note,
               PyObject *program) {
  return makeTuple({string(kind), string(name), makeTuple(shares), string(note), program});
}

const char *whyNotNative(const Step &step, const Segment &segment, bool inRegion) {
  if (step.kind == Step::State) return "it switches a mode";
  if (segment.externalBackend) return "the callable backend runs it, with the calls that follow";
  if (!step.lower) return "no native version for this call, dtype or device";
  if (inRegion) return "its native kernel declined these values";
  if (std::cmp_less(segment.tensorCalls, settings.minGraphSize))
    return "the graph is below MIN_GRAPH_SIZE";
  if (!segment.plan) return "the backend is not native";
  if (computesWithGradient(step))
    return "its gradient has no native version, or fusing would not pay";
  return "the framework is as fast here, or the arguments have no native version";
}

class Lister {
public:
  Lister(const Segment &segment, const Entry &entry)
      : segment(segment), entry(entry), regions(regionsOf(segment)),
        regionOf(segment.steps.size(), -1) {
    for (auto [number, region] : llvm::enumerate(regions))
      std::fill_n(&regionOf[region.begin], region.end - region.begin, number);
    for (const Step &step : segment.steps) paths.push_back(pathOf(&step.location));
  }

  Listing list() const {
    const uint32_t program = append(tables().programs, {programRow()});
    const Object number = integer(program);
    OwnedList rows;
    for (auto [step, path, region] : llvm::zip(segment.steps, paths, regionOf))
      rows.add(siteRow("op", describeObject(step.callable), {shareRow(path, 1)},
                       whyNotNative(step, segment, region >= 0), number));
    for (const Region &region : regions) {
      OwnedList shares;
      for (size_t position = region.begin; position < region.end; ++position)
        if (paths[position])
          shares.add(shareRow(paths[position], 1.0 / static_cast<double>(region.loweredCalls)));
      rows.add(siteRow("region", "launch", shares, "", number));
      listKernels(*region.code, "", number);
      if (region.backward) listKernels(*region.backward->code, "backward of ", number);
    }
    return {program, append(tables().sites, rows)};
  }

private:
  void listKernels(const graph::Executable &code, const std::string &prefix,
                   PyObject *program) const {
    OwnedList rows;
    for (const graph::LaunchSummary &summary : code.summaries()) {
      OwnedList shares;
      for (auto [position, fraction] : summary.origins)
        if (position < paths.size()) shares.add(shareRow(paths[position], fraction));
      rows.add(siteRow("kernel", prefix + summary.name, shares, "", program));
    }
    const SiteId first = append(tables().sites, rows);
    tables().kernels[code.serial()] = first;
  }

  Object nodeRow(size_t position) const {
    const Step &step = segment.steps[position];
    OwnedList reads, makes;
    forEachRegister(step, [&](uint32_t index) { reads.add(integer(index)); });
    forEachNewTensor(step, [&](const ValueCheck &leaf) { makes.add(integer(leaf.target)); });
    return makeTuple({string(describeObject(step.callable)), integer(paths[position]),
                      integer(regionOf[position]), makeTuple(reads), makeTuple(makes)});
  }

  Object programRow() const {
    OwnedList nodes, layouts, outputs;
    for (auto [position, step] : llvm::enumerate(segment.steps))
      if (step.kind == Step::Tensor) nodes.add(nodeRow(position));
    for (const Layout *layout : segment.layouts) layouts.add(string(layout ? layout->str() : ""));
    const Object inputs = own(PyDict_New());
    for (const auto &[index, name] : nameInputs(entry, segment))
      check(PyDict_SetItem(inputs, integer(index), string(name)));
    for (auto [index, lastUse] : llvm::enumerate(segment.lastUse))
      if (lastUse == segment.steps.size()) outputs.add(integer(static_cast<int64_t>(index)));
    return makeTuple({integer(static_cast<int64_t>(segment.serial)), string(programText(segment)),
                      makeTuple(nodes), makeTuple(layouts), inputs, makeTuple(outputs)});
  }

  const Segment &segment;
  const Entry &entry;
  llvm::ArrayRef<Region> regions;
  std::vector<int64_t> regionOf;
  std::vector<PathId> paths;
};

} // namespace

Object catalog() { return makeTuple({tables().paths, tables().sites, tables().programs}); }

PathId pathOf(const Activation *activation, PathId root) {
  if (!activation) return root;
  PyCodeObject *code = activation->frame.code();
  return extend(pathOf(activation->caller, root), code, activation->instruction().line);
}

PathId pathOfFunction(PyCodeObject *code, PathId root) {
  return code ? extend(root, code, code->co_firstlineno) : root;
}

Listing listingOf(const Segment &segment, const Entry &entry) {
  const std::pair<uint64_t, int> key{segment.serial, segment.plan != nullptr};
  if (auto found = tables().listings.find(key); found != tables().listings.end())
    return found->second;
  const Listing listing = Lister(segment, entry).list();
  return tables().listings[key] = listing;
}

std::optional<SiteId> firstKernelOf(const graph::Executable &code) {
  const SiteId site = tables().kernels.lookup(code.serial());
  return site ? std::optional(site) : std::nullopt;
}

SiteId siteOfCall(PyObject *callable, bool recording) {
  const std::string name = describeObject(callable);
  SiteId &site = tables().calls[{name, recording}];
  if (!site)
    site =
        append(tables().sites,
               {siteRow(recording ? "recording" : "op", name, {shareRow(0, 1)},
                        recording ? "it was being recorded" : "it ran at a graph break", Py_None)});
  return site;
}

PyObject *describeFunction(Translation &translation, PyObject *target) {
  if (!translation.description) {
    PyCodeObject *code = subjectOf(target);
    translation.description = makeTuple({string(describeObject(code ? asObject(code) : target)),
                                         code ? asObject(code) : Py_None, makeList({})});
    updateDescription(translation);
  }
  return translation.description;
}

void updateDescription(const Translation &translation) {
  const SavedError saved;
  PyObject *events = itemsOf(translation.description)[2];
  while (itemsOf(events).size() < translation.events.size())
    append(events, {translation.events[itemsOf(events).size()].toPython()});
}

PyCodeObject *subjectOf(PyObject *callable) {
  // The partial keeps its function alive.
  if (typeOf(callable) == SOT_IMPORT("functools", "partial"))
    callable = attribute(callable, SOT_NAME("func")).get();
  if (PyMethod_Check(callable)) callable = PyMethod_GET_FUNCTION(callable);
  if (PyTypeObject *type = Py_TYPE(callable); type != &PyFunction_Type) {
    callable = _PyType_Lookup(type, SOT_NAME("__call__"));
    PyObject *forward = _PyType_Lookup(type, SOT_NAME("forward"));
    if (forward && callable && !dictItem(classDict(type), SOT_NAME("__call__"))) callable = forward;
  }
  if (!callable || !PyFunction_Check(callable)) return nullptr;
  // Decorators such as `torch.no_grad()` leave a trail to what they wrap.
  constexpr int mostWrappers = 8;
  for (int depth = 0; depth < mostWrappers; ++depth) {
    PyObject *attributes = reinterpret_cast<PyFunctionObject *>(callable)->func_dict;
    PyObject *inner = attributes ? dictItem(attributes, SOT_NAME("__wrapped__")) : nullptr;
    if (!inner || !PyFunction_Check(inner)) break;
    callable = inner;
  }
  return reinterpret_cast<PyCodeObject *>(PyFunction_GET_CODE(callable));
}

} // namespace sot
