#include "opcode/report/catalog.h"

#include "opcode/native/autograd.h"
#include "opcode/record/activation.h"
#include "opcode/replay/translation.h"
#include "opcode/segment/miss.h"
#include "opcode/segment/to_python.h"

#include <map>

namespace sot {

namespace {

struct Tables {
  Object paths = makeList({Py_None}), sites = makeList({Py_None, Py_None, Py_None});
  llvm::DenseMap<std::tuple<PathId, PyCodeObject *, int>, PathId> pathIds;
  llvm::DenseMap<std::pair<uint64_t, int>, SiteId> listings;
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

} // namespace

Object catalog() { return makeTuple({tables().paths, tables().sites}); }

PathId pathOf(const Location *location) {
  return location && location->code
             ? extend(pathOf(location->caller), location->code, location->line)
             : 0;
}

PathId pathOf(const Activation *activation, PathId root) {
  if (!activation) return root;
  PyCodeObject *code = activation->frame.code();
  return extend(pathOf(activation->caller, root), code, activation->instruction().line);
}

PathId pathOfFunction(PyCodeObject *code, PathId root) {
  return code ? extend(root, code, code->co_firstlineno) : root;
}

llvm::SmallVector<const graph::Executable *, 2> executablesOf(const Region &region) {
  if (!region.backward) return {region.code.get()};
  return {region.code.get(), region.backward->code.get()};
}

SiteId listingOf(const Segment &segment) {
  const std::pair<uint64_t, int> key{segment.serial, segment.plan ? segment.plan->generation : -1};
  if (const SiteId known = tables().listings.lookup(key)) return known;
  const Object inputs = own(PyDict_New());
  for (const auto &[index, name] : nameInputs(segment))
    storeDictItem(inputs, integer(index), string(name));
  const llvm::ArrayRef<Region> regions = regionsOf(segment);
  const SiteId first = append(tables().sites, {makeTuple({outlineOf(segment), inputs})});
  SiteId end = first + segment.steps.size() + regions.size();
  for (const Region &region : regions)
    for (const graph::Executable *code : executablesOf(region))
      tables().kernels[code->serial()] = std::exchange(end, end + code->kernelIds().size());
  append(tables().sites, ObjectList(end - first - 1, integer(first)));
  return tables().listings[key] = first;
}

SiteId firstKernelOf(const graph::Executable &code) {
  return tables().kernels.lookup(code.serial());
}

SiteId siteOfCall(PyObject *callable, bool recording) {
  const std::string name = describeObject(callable);
  SiteId &site = tables().calls[{name, recording}];
  if (!site) site = append(tables().sites, {makeTuple({string(name), boolean(recording)})});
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

} // namespace sot
