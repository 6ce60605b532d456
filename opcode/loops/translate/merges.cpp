// Where paths merge: the versions of what follows, and the values that they take in registers.
#include "opcode/loops/translate/translator.h"

#include "opcode/loops/runtime/entry_points.h"

namespace sot::loops {

namespace {

constexpr size_t mostVersions = 12;
/// Stands for a field that its cell does not have yet.
constexpr Id staleField = UINT32_MAX;

/// Nothing if a live slot has no common type. A dead one then goes to its cell instead.
std::optional<Types> joinAll(const Types &first, const Types &second, const llvm::BitVector &live) {
  if (first.size() != second.size()) return std::nullopt;
  Types joined;
  for (size_t slot = 0; slot < first.size(); ++slot)
    if (!joined.emplace_back(join(first[slot], second[slot])) && live[slot] &&
        first[slot] != second[slot])
      return std::nullopt;
  return joined;
}

} // namespace

llvm::BitVector Translator::liveSlots() const {
  llvm::BitVector live(path.slots.size(), true);
  for (int home = 0; home < code->variableCount; ++home) {
    const Input &input = inputs[storedVariables[home]];
    live[home] = input.source != Input::Name || sharedVariables.contains(storedVariables[home]) ||
                 rootFlow.isLive(path.levels.front().index, input.name);
  }
  for (const Frames::Level &each : path.levels)
    for (int slot = 0; slot < each.flow->code.localCount; ++slot)
      live[each.firstSlot + slot] = each.flow->isLive(each.index, slot);
  return live;
}

Translator::Version &Translator::findVersion() {
  const llvm::BitVector live = liveSlots();
  Types types;
  // A dead number is carried along while that is possible, so that a branch need not store it.
  for (auto [slot, value] : llvm::enumerate(path.slots))
    types.push_back(live[slot] || value.is(Kind::Number) ? value.type : nullptr);
  std::vector<int> place;
  for (const Frames::Level &each : path.levels) {
    place.insert(place.end(), {each.function, each.index, each.peeledHead,
                               static_cast<int>(each.unrolled.size())});
    for (const auto [loopHead, left] : each.unrolled) place.insert(place.end(), {loopHead, left});
  }
  std::vector<Version> &list = versions[place];
  for (Version &version : list)
    if (joinAll(version.types, types, live) == version.types) return version;
  for (Version &version : list)
    if (std::optional<Types> joined = joinAll(version.types, types, live)) {
      hasLearnt |= std::exchange(version.label, std::nullopt).has_value();
      version.types = std::move(*joined);
      return version;
    }
  if (list.size() == mostVersions)
    throw Decline{"the variables have too many combinations of types"};
  return list.emplace_back(Version{types, std::vector<uint32_t>(types.size())});
}

/// Numbers on top of the stack or in a callee are soon gone, and no collection needs their cells.
size_t Translator::firstUnwritten(const Types &types) {
  const size_t endOfLocals = code->variableCount + rootFlow.code.localCount;
  size_t first = types.size();
  if (level().flow->isHead(level().index) && !isUnrolledHead()) return first;
  for (; first > endOfLocals; --first)
    if (const Type *type = types[first - 1];
        !type || type->isIterator() ||
        llvm::any_of(type->fields, [](const Field &field) { return field.role != Field::Plain; }))
      break;
  return first;
}

Id Translator::variableFor(size_t slot, size_t field, DType dtype) {
  const auto [found, isNew] = variables.try_emplace({slot, field, dtype});
  return isNew ? found->second = out.variable(dtype) : found->second;
}

void Translator::merge() {
  Frames::Level &here = level();
  const bool isHead = here.flow->isHead(here.index) && !isUnrolledHead();
  // What a loop does not change is stored before it, so that its exits need not do that.
  const bool entersLoop = isHead && (!path.hasLooped || here.peeledHead == here.index);
  if (isHead) here.peeledHead = !path.hasLooped && peels(here.index) ? here.index : -1;
  Version &version = findVersion();
  beginEffect();
  growCells(path);
  version.firstUnwritten = firstUnwritten(version.types);
  for (auto [slot, value] : llvm::enumerate(path.slots)) {
    if (!value.type) continue;
    Value &inCell = path.cells[slot];
    uint32_t &stale = version.staleFields[slot];
    if (version.types[slot]) value = coerce(value, version.types[slot]);
    for (auto [index, field] : llvm::enumerate(value.type->fields)) {
      if (!version.types[slot] || field.fixed) continue;
      out.write(variableFor(slot, index, field.dtype), value.fields[index]);
      // Collections read the tags and the references.
      const bool differs = inCell.type != value.type || inCell.fields[index] != value.fields[index];
      if (entersLoop || !differs || field.role != Field::Plain || (stale >> index & 1) ||
          slot >= version.firstUnwritten)
        continue;
      stale |= 1U << index;
      hasLearnt |= std::exchange(version.label, std::nullopt).has_value();
    }
    if (slot >= version.firstUnwritten) continue;
    const uint32_t skipped = version.types[slot] ? stale : 0;
    writeCell(static_cast<int>(slot), value, inCell, skipped);
    inCell = withStaleFields(value, skipped);
  }
  version.fuelDue = isHead ? 0 : std::min(version.fuelDue, path.fuelDue);
  if (!version.label) {
    version.label = out.newLabel();
    version.repeat = out.newLabel();
    Path start;
    start.levels = path.levels;
    pending.push_back({*version.label, std::move(start), Writer::Numbering(), version});
  }
  if (path.hasLooped) spendFuel(*version.label);
  out.jump(path.hasLooped && !entersLoop ? version.repeat : *version.label);
}

void Translator::spendFuel(Label next) {
  closesLoop |= path.levels.size() == 1 && level().index == head;
  const Id left = out.apply(graph::Op::Sub, {out.read(fuel), out.integer(path.fuelDue)});
  out.write(fuel, left);
  const Label poll = out.newLabel();
  out.jumpIf(out.apply(graph::Op::Less, {left, out.integer(0)}), poll, true);
  out.within(Writer::Exits, [&] {
    out.place(poll);
    Frames frames = path;
    flush(frames);
    const Id status =
        callOnAnyThread(DType::I64, pollRun, {runParameter, out.integer(addExit(frames, true))});
    out.write(fuel, out.integer(fullFuel));
    out.write(exitNumber, status);
    out.jumpIf(out.apply(graph::Op::Less, {status, out.integer(0)}), end, true);
    out.jump(next);
  });
}

Value Translator::withStaleFields(Value value, uint32_t stale) {
  for (auto [index, field] : llvm::enumerate(value.fields))
    if (stale >> index & 1) field = staleField;
  return value;
}

void Translator::startVersion(const Version &version) {
  out.place(version.repeat);
  for (auto [slot, type] : llvm::enumerate(version.types)) {
    Value &value = path.slots.emplace_back(Value{type});
    for (size_t index = 0; type && index < type->fields.size(); ++index) {
      const Field &field = type->fields[index];
      value.fields.push_back(field.fixed ? out.integer(*field.fixed)
                                         : out.read(variableFor(slot, index, field.dtype)));
    }
    path.cells.push_back(withStaleFields(value, version.staleFields[slot]));
  }
  path.cells.resize(version.firstUnwritten);
  path.noteFlush();
  path.flushedCells = static_cast<int>(version.firstUnwritten);
  path.fuelDue = version.fuelDue;
  path.hasArrived = true;
}

} // namespace sot::loops
