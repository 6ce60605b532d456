#include "tests/graph/twin.h"

#include "tests/fibers/control.h"
#include "tests/graph/device.h"
#include "tests/graph/wide.h"

#include <llvm/ADT/APFloat.h>

#include <cmath>
#include <numeric>
#include <random>

namespace sot::graph::test {
namespace {

using Position = std::vector<int64_t>;

void forEachPosition(const Position &sizes, const std::function<void(const Position &)> &visit) {
  if (llvm::is_contained(sizes, 0)) return;
  for (Position position(sizes.size());;) {
    visit(position);
    size_t axis = sizes.size();
    for (; axis > 0 && ++position[axis - 1] == sizes[axis - 1]; --axis) position[axis - 1] = 0;
    if (axis == 0) return;
  }
}

int64_t flatten(const Position &position, const Position &sizes) {
  int64_t flat = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) flat = flat * sizes[axis] + position[axis];
  return flat;
}

int64_t product(const Position &sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

int64_t reduceValues(Reduction reduction, DType dtype, const std::vector<int64_t> &values) {
  if (reduction == Reduction::Any || reduction == Reduction::All) {
    auto isTrue = [&](int64_t value) { return referenceCast(value, dtype, DType::Bool) != 0; };
    return reduction == Reduction::Any ? llvm::any_of(values, isTrue)
                                       : llvm::all_of(values, isTrue);
  }
  if (reduction == Reduction::Sum || reduction == Reduction::Prod) {
    int64_t result = convertInteger(dtype, reduction == Reduction::Sum ? 0 : 1, true);
    for (int64_t value : values)
      result =
          referenceApply(reduction == Reduction::Sum ? Op::Add : Op::Mul, dtype, {result, value});
    return result;
  }
  if (values.empty()) return 0;
  const Op beats =
      reduction == Reduction::Min || reduction == Reduction::ArgMin ? Op::Less : Op::Greater;
  auto isNan = [&](int64_t value) { return isFloat(dtype) && std::isnan(literalAsFloat(value)); };
  size_t best = 0;
  for (size_t i = 1; i < values.size() && !isNan(values[best]); ++i)
    if (isNan(values[i]) || referenceApply(beats, dtype, {values[i], values[best]}) != 0) best = i;
  return reduction >= Reduction::ArgMin ? static_cast<int64_t>(best) : values[best];
}

} // namespace

Twin::Twin(const std::vector<int64_t> &hints, std::vector<int64_t> symbols)
    : assumptions(hints), builder(assumptions), symbols_(std::move(symbols)) {
  if (symbols_.empty()) symbols_ = hints;
}

Position Twin::sizesOf(const Shape &shape) const {
  Position sizes;
  for (const Dim &size : shape) sizes.push_back(valueOf(size));
  return sizes;
}

std::vector<int64_t> Twin::addresses(const Shape &shape, const Shape &strides,
                                     int64_t origin) const {
  std::vector<int64_t> list;
  const Position steps = sizesOf(strides);
  forEachPosition(sizesOf(shape), [&](const Position &position) {
    list.push_back(std::inner_product(position.begin(), position.end(), steps.begin(), origin));
  });
  return list;
}

Array Twin::adopt(Tensor tensor, std::vector<int64_t> values) {
  std::vector<int64_t> positions(values.size());
  std::iota(positions.begin(), positions.end(), 0);
  return {tensor, builder.dtype(tensor), builder.shape(tensor),
          std::make_shared<std::vector<int64_t>>(std::move(values)), std::move(positions)};
}

Array Twin::input(DType dtype, const Shape &shape, const std::function<int64_t(size_t)> &fill,
                  Shape strides) {
  if (strides.empty()) strides = rowMajorStrides(shape);
  int64_t origin = 0, span = 1;
  for (auto [size, stride] : llvm::zip(sizesOf(shape), sizesOf(strides))) {
    origin += (size - 1) * std::max<int64_t>(-stride, 0);
    span += (size - 1) * std::abs(stride);
  }
  std::vector<int64_t> memory(product(sizesOf(shape)) == 0 ? 0 : span);
  for (size_t i = 0; i < memory.size(); ++i) memory[i] = fill(i);
  Array array = adopt(builder.input(dtype, shape, strides), memory);
  array.positions = addresses(shape, strides, origin);
  array.writable = !llvm::is_contained(strides, Dim(0));
  inputs_.push_back({array, strides, std::move(memory), origin});
  return array;
}

Array Twin::input(DType dtype, const Shape &shape, const Shape &strides) {
  std::minstd_rand random(inputs_.size() + 1);
  auto fill = [&](size_t) {
    return convertInteger(dtype, dtype == DType::Bool ? random() % 2 : random() % 19 - 9, true);
  };
  return input(dtype, shape, fill, strides);
}

Array Twin::factor(DType dtype, const Shape &shape, const Shape &strides) {
  if (!isHalf(dtype)) return input(dtype, shape, strides);
  const auto &format = dtype == DType::F16 ? llvm::APFloat::IEEEhalf() : llvm::APFloat::BFloat();
  std::vector<int64_t> bits;
  for (int number = -9; number <= 9; ++number) {
    const llvm::APFloat size(format, std::abs(number));
    bits.push_back((number < 0 ? -size : size).bitcastToAPInt().getSExtValue() & 0xffff);
  }
  std::minstd_rand random(inputs_.size() + 1);
  auto values = std::make_shared<std::vector<int64_t>>();
  auto fill = [&](size_t) {
    const size_t choice = random() % bits.size();
    values->push_back(floatLiteral(kF32, static_cast<double>(choice) - 9));
    return bits[choice];
  };
  Array array = input(dtype, shape, fill, strides);
  array.buffer = std::move(values);
  return array;
}

Array Twin::scalar(double value) {
  scalars_.push_back(value);
  return adopt(builder.scalar(), {floatLiteral(DType::F64, value)});
}

Array Twin::constant(DType dtype, int64_t value) {
  return adopt(builder.constant(dtype, value), {convertInteger(dtype, value, true)});
}

Array Twin::iota(const Dim &length) {
  std::vector<int64_t> values(valueOf(length));
  std::iota(values.begin(), values.end(), 0);
  return adopt(builder.iota(length), std::move(values));
}

Array Twin::expanded(const Array &array, const Shape &shape) const {
  Array result = array;
  result.positions.clear();
  Position from = sizesOf(array.shape);
  from.insert(from.begin(), shape.size() - from.size(), 1);
  forEachPosition(sizesOf(shape), [&](Position position) {
    for (auto [index, size] : llvm::zip(position, from)) index %= size;
    result.positions.push_back(array.positions[flatten(position, from)]);
  });
  return result;
}

Array Twin::apply(Op op, const std::vector<Array> &operands) {
  llvm::SmallVector<Tensor, 3> tensors;
  for (const Array &operand : operands) tensors.push_back(operand.tensor);
  const Tensor tensor = builder.apply(op, tensors);
  llvm::SmallVector<Array, 3> full;
  for (const Array &operand : operands) full.push_back(expanded(operand, builder.shape(tensor)));
  std::vector<int64_t> values(full[0].size());
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t elements[3];
    for (size_t k = 0; k < full.size(); ++k) elements[k] = full[k][i];
    values[i] = referenceApply(op, operands.back().dtype, {elements, full.size()});
  }
  return adopt(tensor, std::move(values));
}

Array Twin::cast(const Array &array, DType dtype) {
  std::vector<int64_t> values(array.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = referenceCast(array[i], array.dtype, dtype);
  return adopt(builder.cast(array.tensor, dtype), std::move(values));
}

Array Twin::reduce(Reduction reduction, const Array &array, const std::vector<int> &axes,
                   bool keepdims) {
  const Tensor tensor = builder.reduce(reduction, array.tensor, axes, keepdims);
  Position kept = sizesOf(array.shape);
  for (int axis : axes) kept[axis] = 1;
  std::vector<std::vector<int64_t>> groups(product(kept));
  size_t element = 0;
  forEachPosition(sizesOf(array.shape), [&](Position position) {
    for (int axis : axes) position[axis] = 0;
    groups[flatten(position, kept)].push_back(array[element++]);
  });
  std::vector<int64_t> values;
  values.reserve(groups.size());
  for (const auto &group : groups) values.push_back(reduceValues(reduction, array.dtype, group));
  return adopt(tensor, std::move(values));
}

Array Twin::concat(const std::vector<Array> &parts, int axis) {
  llvm::SmallVector<Tensor, 4> tensors;
  for (const Array &part : parts) tensors.push_back(part.tensor);
  const Tensor tensor = builder.concat(tensors, axis);
  const Position sizes = sizesOf(builder.shape(tensor));
  std::vector<int64_t> values(product(sizes));
  int64_t start = 0;
  for (const Array &part : parts) {
    size_t element = 0;
    forEachPosition(sizesOf(part.shape), [&](Position position) {
      position[axis] += start;
      values[flatten(position, sizes)] = part[element++];
    });
    start += valueOf(part.shape[axis]);
  }
  return adopt(tensor, std::move(values));
}

Array Twin::gather(const Array &table, int axis, const Array &indices) {
  const Tensor tensor = builder.gather(table.tensor, axis, indices.tensor);
  const Position sizes = sizesOf(table.shape);
  const int64_t rows = sizes[axis],
                inner = product(Position(sizes.begin() + axis + 1, sizes.end()));
  for (size_t i = 0; i < indices.size(); ++i) checksHold_ &= indices[i] >= 0 && indices[i] < rows;
  std::vector<int64_t> values;
  for (size_t block = 0; block < table.size(); block += rows * inner)
    for (size_t i = 0; i < indices.size(); ++i)
      for (int64_t k = 0; k < inner; ++k)
        values.push_back(table[block + std::clamp<int64_t>(indices[i], 0, rows - 1) * inner + k]);
  return adopt(tensor, std::move(values));
}

Array Twin::view(const Array &base, Tensor tensor, const std::function<void(Position &)> &toBase) {
  Array result{tensor, base.dtype, builder.shape(tensor), base.buffer, {}, base.writable};
  const Position from = sizesOf(base.shape);
  forEachPosition(sizesOf(result.shape), [&](Position position) {
    toBase(position);
    result.positions.push_back(base.positions[flatten(position, from)]);
  });
  return result;
}

Array Twin::reshape(const Array &array, const Shape &shape) {
  return {builder.reshape(array.tensor, shape),
          array.dtype,
          shape,
          array.buffer,
          array.positions,
          array.writable};
}

Array Twin::permute(const Array &array, const std::vector<int> &order) {
  return view(array, builder.permute(array.tensor, order), [&](Position &position) {
    const Position permuted = position;
    for (auto [index, axis] : llvm::zip(permuted, order)) position[axis] = index;
  });
}

Array Twin::slice(const Array &array, int axis, const Dim &start, const Dim &length, int64_t step) {
  const int64_t first = valueOf(start);
  return view(array, builder.slice(array.tensor, axis, start, length, step),
              [&](Position &position) { position[axis] = first + position[axis] * step; });
}

Array Twin::broadcast(const Array &array, const Shape &shape) {
  const Tensor tensor = builder.broadcast(array.tensor, shape);
  return {
      tensor, array.dtype, builder.shape(tensor), array.buffer, expanded(array, shape).positions,
      false};
}

void Twin::write(const Array &destination, const Array &value) {
  builder.write(destination.tensor, value.tensor);
  const Array full = expanded(value, destination.shape);
  const std::vector<int64_t> before = *value.buffer;
  for (auto [to, from] : llvm::zip(destination.positions, full.positions))
    (*destination.buffer)[to] = before[from];
}

void Twin::require(const Array &condition) {
  builder.require(condition.tensor);
  for (size_t i = 0; i < condition.size(); ++i) checksHold_ &= condition[i] != 0;
}

void Twin::output(const Array &array, Shape strides) {
  if (strides.empty()) strides = rowMajorStrides(array.shape);
  builder.output(array.tensor, strides);
  outputs_.push_back({array, strides});
}

bool Twin::assumptionsHold() const {
  return llvm::all_of(assumptions.conditions(),
                      [&](const Condition &condition) { return condition.holds(symbols_); });
}

const Executable &Twin::executable(bool floatTraps) {
  if (executable_) return *executable_;
  Target options{floatTraps};
  if (imitatesAvx512()) {
    options.vectorBytes = kWideBytes;
    compileForAvx512(builder.finish(), floatTraps);
  }
  executable_ = compileForTest(builder.finish(), options);
  return *executable_;
}

bool Twin::runAndCompare(unsigned traps, int threads, double ulps) {
  const Executable &program = executable(traps != 0);
  bool succeeded = false;
  // CUDA's kernels also get inputs that vectors cannot load, and their threads in either order.
  const bool isCuda = program.device() == Device::Cuda;
  for (int round = 0; round < (isCuda ? 3 : 2); ++round) {
    const bool atEnd = round != 1;
    const size_t slack = round == 2 ? 1 : 0;
    if (isCuda) SOT_FIBERS(fibersReverse)(round == 1);
    std::deque<GuardedMemory> in, out;
    llvm::SmallVector<void *> inputs, outputs;
    for (const Argument &input : inputs_) {
      GuardedMemory &memory =
          in.emplace_back(input.array.dtype, input.initial.size() + slack, atEnd);
      for (auto [position, value] : llvm::enumerate(input.initial))
        memory.set(static_cast<int64_t>(position), value);
      inputs.push_back(memory.at(input.origin));
    }
    for (const Argument &output : outputs_)
      outputs.push_back(out.emplace_back(output.array.dtype, output.array.size(), atEnd).at(0));
    succeeded = runForTest(program, {inputs, outputs, scalars_, symbols_, traps, threads});
    if (isCuda && !succeeded) return false;

    auto same = [&](const char *what, size_t number, DType dtype, int64_t position, int64_t actual,
                    int64_t expected) {
      if (matches(dtype, actual, expected, ulps)) return true;
      ADD_FAILURE() << what << number << "[" << position << "] is " << literalText(dtype, actual)
                    << ", not " << literalText(dtype, expected) << "\n"
                    << program.describe();
      return false;
    };
    for (auto [number, input] : llvm::enumerate(inputs_)) {
      const std::vector<int64_t> &expected = succeeded ? *input.array.buffer : input.initial;
      for (int64_t i = 0; i < std::ssize(expected); ++i)
        if (!same("input", number, input.array.dtype, i, in[number].get(i), expected[i]))
          return succeeded;
    }
    for (size_t number = 0; succeeded && number < outputs_.size(); ++number) {
      const Array &array = outputs_[number].array;
      const std::vector<int64_t> offsets = addresses(array.shape, outputs_[number].strides, 0);
      for (size_t i = 0; i < offsets.size(); ++i)
        if (!same("output", number, array.dtype, offsets[i], out[number].get(offsets[i]), array[i]))
          return succeeded;
    }
  }
  return succeeded;
}

} // namespace sot::graph::test
