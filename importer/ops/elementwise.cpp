// Lowers ONNX's arithmetic, comparison, logic and cast operators.
#include "ops/elementwise.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "graph/elementwise.hpp"
#include "ops/storage_types.hpp"

namespace etch::importer {

std::function<void(OnnxNode&)> mapped(Fn function) {
  return [function](OnnxNode& node) {
    std::vector<Operand> operands;
    for (int index = 0; index < std::ssize(node.inputs()); ++index)
      operands.emplace_back(node.input(index));

    node.set_output(node.builder.map(function, operands));
  };
}

namespace {

Value* combined(OnnxNode& node, Fn function, bool widen) {
  Builder& b = node.builder;
  const auto operand = [&](int index) {
    return widen ? b.widened(node.input(index)) : node.input(index);
  };
  Value* result = operand(0);
  for (int index = 1; index < std::ssize(node.inputs()); ++index)
    result = b.map(function, {result, operand(index)});
  return result;
}

auto variadic(Fn function) {
  return [function](OnnxNode& node) { node.set_output(combined(node, function, false)); };
}

void mean(OnnxNode& node) {
  Value* quotient =
      node.builder.divide(combined(node, Fn::add, true), static_cast<double>(node.inputs().size()));
  node.set_output(node.builder.cast(quotient, node.input(0)->type));
}

bool float_holds(const Value* value) {
  if (value->type == DType::float32 || size_of(value->type) < 4) return true;
  return value->constant && std::ranges::all_of(value->constant->doubles(), [](double number) {
           return static_cast<double>(convert<float>(number)) == number;
         });
}

bool is_whole(double number) { return number == std::trunc(number); }

// Each factor adds half a unit in the last place to the error, so there are only a few.
bool is_small_power(double exponent) {
  constexpr double most_factors = 16;
  const double factors = std::abs(is_whole(exponent) ? exponent : 2 * exponent);
  return is_whole(factors) && factors >= 1 && factors <= most_factors;
}

void power(OnnxNode& node) {
  Builder& b = node.builder;
  Value* base = node.input(0);
  Value* exponent = node.input(1);
  const Shape shape = b.broadcast_shape(base->shape, exponent->shape);
  const double fixed =
      exponent->constant && exponent->count() == 1 ? exponent->constant->doubles().front() : NAN;
  Value* result = nullptr;
  // Integers wrap where `pow` in double would saturate, and have no roots or reciprocals.
  const bool multiplies_integers =
      is_whole(fixed) && fixed > 0 && (fixed <= 3 || is_integral(exponent->type));
  if (is_small_power(fixed) && (is_floating(base->type) || multiplies_integers)) {
    // Halves round once, at the end.
    result = raised(b, fixed == 1 || fixed == 2 ? base : b.widened(base), fixed);
  } else {
    // The exponent's type may differ. The work is done in one that holds both.
    DType common = base->type;
    if (is_floating(base->type) && base->type != DType::float64)
      common = float_holds(exponent) ? DType::float32 : DType::float64;
    if (!is_floating(base->type))
      common = is_floating(exponent->type) ? DType::float64 : DType::int64;
    result = b.map(Fn::pow, {b.cast(base, common), b.cast(exponent, common)});
  }
  node.set_output(b.expand(b.cast(result, base->type), shape));
}

void divided(OnnxNode& node, Fn function) {
  const Value* divisor = node.input(1);
  if (is_integral(divisor->type) && divisor->constant && node.input(0)->count() != 0 &&
      std::ranges::count(divisor->constant->integers(), 0) > 0) {
    refuse("the divisor is a constant that holds 0, and an integer division by 0 has no result");
  }
  mapped(function)(node);
}

// Exporters write atan2(y, x) as Atan(y / x) and some corrections, and atan2(0, 0) is 0.
void arctangent(OnnxNode& node) {
  Builder& b = node.builder;
  Value* slope = node.input(0);
  Value* angle = b.map(Fn::atan, {slope});
  const Value* source = made_by<Cast>(slope) != nullptr ? slope->producer->inputs[0] : slope;
  const Node* quotient = is_floating(source->type) ? mapped_by(source, Fn::divide) : nullptr;
  if (quotient != nullptr) {
    const Value* x = quotient->inputs[1];
    if (!x->constant || std::ranges::count(x->constant->doubles(), 0) > 0) {
      const auto is_zero = [&](int side) { return b.map(Fn::equal, {quotient->inputs[side], 0}); };
      angle = b.where(b.map(Fn::logical_and, {is_zero(0), is_zero(1)}), 0, angle);
    }
  }
  node.set_output(angle);
}

void bit_shift(OnnxNode& node) {
  mapped(node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Fn::shift_left
                                                               : Fn::shift_right)(node);
}

void is_inf(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const bool negative = node.flag("detect_negative");
  const bool positive = node.flag("detect_positive");
  if (negative == positive) {
    node.set_output(positive ? b.map(Fn::is_inf, {x}) : b.filled(DType::boolean, 0, x->shape));
  } else {
    node.set_output(b.map(Fn::equal, {x, positive ? HUGE_VAL : -HUGE_VAL}));
  }
}

void erf(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  node.set_output(
      b.cast(b.map(Fn::erf, {is_floating(x->type) ? x : b.cast(x, DType::float32)}), x->type));
}

// TensorFlow's Erfc, which tf2onnx emits although ONNX has no such operator. 1 - erf(x) would
// cancel to 0 from x = 4 on. So with t = 2 / (2 + |x|), this computes t * exp(p(t) - x * x), where
// the polynomial p is a least-squares fit that is within 1e-6 of the exact exponent.
void complementary_erf(OnnxNode& node) {
  constexpr double fit[] = {-0.190576302,  0.763193522, -1.02093683, 0.367877685,
                            -0.0489209671, 0.396629832, 0.998185205, -1.26545292};
  Builder& b = node.builder;
  Value* x = b.widened(node.input(0));
  if (x->type != DType::float32) refuse("the input has to be float, float16 or bfloat16");
  Value* t = b.divide(2, b.add(b.map(Fn::abs, {x}), 2));
  Value* power = b.scalar(x->type, fit[0]);
  for (const double term : std::span(fit).subspan(1)) power = b.add(b.multiply(power, t), term);
  Value* tail = b.multiply(t, b.map(Fn::exp, {b.subtract(power, b.map(Fn::square, {x}))}));
  node.set_output(
      b.cast(b.where(b.map(Fn::less, {x, 0}), b.subtract(2, tail), tail), node.input(0)->type));
}

void cast_to(OnnxNode& node, DType type) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const bool saturates = node.flag("saturate", true);
  const std::string mode =
      node.has("round_mode") ? node.choice("round_mode", {"up", "down", "nearest"}) : "up";
  if (type == DType::float8e8m0) return node.set_output(cast_to_power(b, x, mode, saturates));
  node.set_output(saturates ? b.cast(x, type) : cast_unsaturated(b, x, type));
}

void reinterpret(OnnxNode& node) {
  Builder& b = node.builder;
  Value* x = node.input(0);
  const DType asked = type_from_onnx(node.integer("to"));
  if (bits_of(asked) != bits_of(x->type)) refuse("{} and {} differ in width", x->type, asked);
  // A bool may hold only 0 or 1.
  if (asked == x->type || asked == DType::boolean) return node.set_output(b.cast(x, asked));
  if (x->constant) {
    Constant same_bits(asked, x->static_shape());
    std::ranges::copy(x->constant->bytes(), same_bits.writable<std::byte>().begin());
    return node.set_output(b.constant(std::move(same_bits)));
  }
  node.set_output(b.call(Call("copy_bits"), {x}, {{asked, x->shape}}).front());
}

const Family family(
    "Element-wise",
    {
        {"Abs", mapped(Fn::abs)},
        {"Acos", mapped(Fn::acos)},
        {"Acosh", mapped(Fn::acosh)},
        {"Add", mapped(Fn::add)},
        {"And", mapped(Fn::logical_and)},
        {"Asin", mapped(Fn::asin)},
        {"Asinh", mapped(Fn::asinh)},
        {"Atan", arctangent, "of the quotient 0 / 0 is 0, as atan2 is"},
        {"Atanh", mapped(Fn::atanh)},
        {"BitwiseAnd", mapped(Fn::bitwise_and)},
        {"BitwiseNot", mapped(Fn::bitwise_not)},
        {"BitwiseOr", mapped(Fn::bitwise_or)},
        {"BitwiseXor", mapped(Fn::bitwise_xor)},
        {"Ceil", mapped(Fn::ceil)},
        {"Cos", mapped(Fn::cos)},
        {"Cosh", mapped(Fn::cosh)},
        {"Div", [](OnnxNode& node) { divided(node, Fn::divide); }},
        {"Equal", mapped(Fn::equal)},
        {"Exp", mapped(Fn::exp)},
        {"Expm1", mapped(Fn::expm1)},
        {"Floor", mapped(Fn::floor)},
        {"Greater", mapped(Fn::greater)},
        {"GreaterOrEqual", mapped(Fn::greater_equal)},
        {"IsNaN", mapped(Fn::is_nan)},
        {"Less", mapped(Fn::less)},
        {"LessOrEqual", mapped(Fn::less_equal)},
        {"Log", mapped(Fn::log)},
        {"Log1p", mapped(Fn::log1p)},
        {"Mul", mapped(Fn::multiply)},
        {"Neg", mapped(Fn::negate)},
        {"Not", mapped(Fn::logical_not)},
        {"Or", mapped(Fn::logical_or)},
        {"Reciprocal", mapped(Fn::reciprocal)},
        {"Round", mapped(Fn::round)},
        {"Sign", mapped(Fn::sign)},
        {"Sin", mapped(Fn::sin)},
        {"Sinh", mapped(Fn::sinh)},
        {"Sqrt", mapped(Fn::sqrt)},
        {"Sub", mapped(Fn::subtract)},
        {"Tan", mapped(Fn::tan)},
        {"Where", mapped(Fn::where)},
        {"Xor", mapped(Fn::logical_xor)},
        {"BitCast", reinterpret},
        {"BitShift", bit_shift},
        {"Cast", [](OnnxNode& node) { cast_to(node, type_from_onnx(node.integer("to"))); },
         "floats saturate, and NaN becomes 0"},
        {"CastLike", [](OnnxNode& node) { cast_to(node, node.input(1)->type); }},
        {"Erf", erf},
        {"Erfc", complementary_erf, "TensorFlow's, which Keras 3 exports in a GELU; not on double"},
        {"IsInf", is_inf},
        {"Max", variadic(Fn::max)},
        {"Mean", mean},
        {"Min", variadic(Fn::min)},
        {"Mod", [](OnnxNode& node) { divided(node, node.flag("fmod") ? Fn::fmod : Fn::mod); }},
        {"Pow", power},
        {"Sum", variadic(Fn::add)},
    });

}  // namespace

Value* raised(Builder& b, Value* base, double exponent) {
  if (!is_small_power(exponent)) return b.map(Fn::pow, {base, exponent});
  if (!is_whole(exponent)) {
    // Unlike `sqrt`, `pow` gives +0 for -0 and infinity for minus infinity.
    const double lowest = base->type == DType::float64 ? -DBL_MAX : -FLT_MAX;
    Value* root = b.map(Fn::abs, {b.map(Fn::sqrt, {base})});
    return raised(b, b.where(b.map(Fn::less, {base, lowest}), HUGE_VAL, root), 2 * exponent);
  }
  // The reciprocal comes first, since the positive power may overflow where the result does not.
  if (exponent < 0) return raised(b, b.map(Fn::reciprocal, {base}), -exponent);
  if (exponent == 1) return base;
  Value* even = b.map(Fn::square, {raised(b, base, std::floor(exponent / 2))});
  return is_whole(exponent / 2) ? even : b.multiply(even, base);
}

}  // namespace etch::importer
