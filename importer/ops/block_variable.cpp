// Stores tensors of varying shapes in one variable, with a symbol for each extent that varies.
#include "ops/block_variable.hpp"

#include <algorithm>

namespace etch::importer {

Value* laid_out(Builder& builder, Value* flat, const Extent& start, const Shape& shape) {
  const TensorType result{flat->type, shape};
  return builder.reshape(builder.slice(flat, 0, start, result.count()), shape);
}

bool predates(const Extent& extent, std::size_t symbol_count) {
  return std::ranges::all_of(extent.symbols(), [&](const Symbol* symbol) {
    return static_cast<std::size_t>(symbol->id) < symbol_count;
  });
}

BlockVariable::BlockVariable(Builder& builder, Variable::Kind kind, const std::string& name,
                             const TensorType& type, const Bounds& bounds)
    : shape_(type.shape), sizes_(type.shape.size()) {
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (!bounds[axis]) continue;
    sizes_[axis] = builder.new_symbol(fmt::format("{}:{}", name, axis), {0, *bounds[axis]});
    shape_[axis] = Extent(sizes_[axis]);
    resizes_ = true;
  }
  const TensorType held{type.type, shape_};
  // Putting an empty tensor writes nothing, and only a mutated variable may be read unwritten.
  variable_ = resizes_ ? builder.variable(Variable::Kind::mutated,
                                          {type.type, {max_of(held.count().bound(), 1)}})
                       : builder.variable(kind, held);
  variable_->name = name;
}

Value* BlockVariable::viewed_as(Builder& builder, const Shape& shape) const {
  return resizes_ ? laid_out(builder, variable_, 0, shape) : variable_;
}

void BlockVariable::put(Builder& builder, Value* value) const {
  for (int axis = 0; axis < value->rank(); ++axis) {
    if (sizes_[axis] != nullptr) builder.set_size(sizes_[axis], value->shape[axis]);
  }
  builder.store(viewed_as(builder, value->shape), value);
}

Value* BlockVariable::result(Builder& builder) const { return viewed_as(builder, shape_); }

Value* BlockVariable::snapshot(Builder& builder) const {
  Shape shape = shape_;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (sizes_[axis] == nullptr) continue;
    const auto kept = builder.new_symbol(sizes_[axis]->name, shape_[axis].range());
    builder.set_size(kept, shape_[axis]);
    shape[axis] = Extent(kept);
  }
  return builder.load(viewed_as(builder, shape));
}

}  // namespace etch::importer
