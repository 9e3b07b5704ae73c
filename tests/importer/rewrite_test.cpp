#include <catch2/matchers/catch_matchers_string.hpp>

#include "graph/elementwise.hpp"
#include "small_graphs.hpp"

namespace etch::importer {
namespace {

using Catch::Matchers::ContainsSubstring;

// The printed graph just before a rewrite and just after it.
struct Effect {
  std::string before;
  std::string after;

  Effect(std::string_view name, const std::string& text, std::string_view target = "host",
         const Request& request = {}) {
    Lowered model(text, request);
    const Settings settings{.target = find_target(target), .verifies_passes = true};
    for (const auto passes : {early_rewrites(), late_rewrites()}) {
      for (const Rewrite& pass : passes) {
        before = to_text(model.graph);
        rewrite(model.graph, settings, std::span(&pass, 1));
        after = to_text(model.graph);
        if (pass.name == name) return;
      }
    }
    FAIL("there is no such rewrite");
  }
};

void check_gives(const Effect& effect, const std::string& part) {
  CHECK_THAT(effect.before, !ContainsSubstring(part));
  CHECK_THAT(effect.after, ContainsSubstring(part));
}

void check_removes(const Effect& effect, const std::string& part) {
  CHECK_THAT(effect.before, ContainsSubstring(part));
  CHECK_THAT(effect.after, !ContainsSubstring(part));
}

void check_leaves(const Effect& effect) { CHECK(effect.after == effect.before); }

std::string on_image(const std::string& nodes, const std::string& constants = "") {
  return fmt::format("g (float[1,4,8,8] x) => (float[] y) <{}{}> {{ {} }}",
                     weights("float", "w", {4, 4, 3, 3}), constants, nodes);
}

TEST_CASE("a graph prints as text") {
  const Lowered model(
      "g (float[2,3] x, float[3] b) => (float[] y) { s = Add(x, b)  y = Transpose(s) }");
  CHECK(to_text(model.graph) ==
        "%0 = input : float[2, 3]\n%1 = input : float[3]\n%2 = add(%0, %1) : float[2, 3]\n"
        "%3 = transpose(%2) axes=[1, 0] : float[3, 2]\n%4 = output : float[3, 2]\ncopy(%4, %3)\n");
}

TEST_CASE("the verifier names a node that is wrong") {
  Lowered model("g (float[2,3] x) => (float[] y) { a = Relu(x)  y = Tanh(a) }");
  Node& first = *std::next(model.graph.nodes.begin());
  SECTION("an input from later on") {
    first.set_input(0, std::next(first.position)->output());
    CHECK_THROWS_WITH(verify(model.graph, "this"),
                      ContainsSubstring("relu") && ContainsSubstring("not made before"));
  }
  SECTION("a stale list of users") {
    first.output()->users.clear();
    CHECK_THROWS_WITH(verify(model.graph, "this"), ContainsSubstring("stale"));
  }
}

TEST_CASE("remove_dead_nodes") {
  check_removes(
      {"remove_dead_nodes", "g (float[4] x) => (int64[] y) { a = Relu(x)  y = Shape(a) }"}, "relu");
  check_leaves({"remove_dead_nodes", "g (float[4] x) => (float[] y) { y = Relu(x) }"});
}

TEST_CASE("fold_padding takes zeros, and nothing else") {
  const auto padded = [](const std::string& with) {
    return on_image("p = Pad(x, pads, fill)  y = Conv(p, w)",
                    ", int64[8] pads = {0,0,1,0,0,0,2,0}, float fill = {" + with + "}");
  };
  check_gives({"fold_padding", padded("0.0")}, "pads=[1, 0, 2, 0]");
  check_leaves({"fold_padding", padded("1.0")});
}

TEST_CASE("fold_scaling takes a factor for each channel, and not one for each column") {
  const std::string nodes = "c = Conv(x, w)  y = Mul(c, f)";
  check_removes({"fold_scaling", on_image(nodes, ", " + weights("float", "f", {4, 1, 1}))},
                "multiply");
  check_leaves({"fold_scaling", on_image(nodes, ", " + weights("float", "f", {6}))});
}

TEST_CASE("fuse_layer_norm needs the mean and the variance over the same axis") {
  const auto normalised = [](const std::string& axis) {
    return on_image(
        "m = ReduceMean(x, last)  d = Sub(x, m)  s = Pow(d, two)  v = ReduceMean(s, other)  e = "
        "Add(v, least)  r = Sqrt(e)  y = Div(d, r)",
        ", int64[1] last = {3}, int64[1] other = {" + axis +
            "}, float two = {2.0}, float least = {0.001}");
  };
  check_gives({"fuse_layer_norm", normalised("3")}, "layer_norm");
  check_leaves({"fuse_layer_norm", normalised("2")});
}

TEST_CASE("fuse_activations needs the gate to be of the same value") {
  check_removes({"fuse_activations", on_image("s = Sigmoid(x)  y = Mul(x, s)")}, "multiply");
  check_leaves({"fuse_activations", on_image("s = Sigmoid(x)  n = Neg(x)  y = Mul(n, s)")});
}

TEST_CASE("compose_functions joins work in which a result is used twice") {
  check_removes({"compose_functions", on_image("e = Exp(x)  a = Tanh(e)  y = Sub(e, a)")},
                "= exp(");
  check_leaves({"compose_functions", on_image("e = Exp(x)  y = Tanh(e)")});
}

TEST_CASE("use_winograd serves a desktop, at a stride of 1") {
  const auto layer = [](const std::string& options) {
    return fmt::format("g (float[1,32,32,32] x) => (float[] y) <{}> {{ y = Conv{}(x, w) }}",
                       weights("float", "w", {32, 32, 3, 3}), options);
  };
  check_gives({"use_winograd", layer("")}, "winograd");
  check_leaves({"use_winograd", layer("<strides=[2,2]>")});
  check_leaves({"use_winograd", layer(""), "cortex-m4"});
}

TEST_CASE("use_winograd leaves a layer whose bytes would save little of the model's time") {
  const auto beside = [](std::int64_t rows) {
    return fmt::format(
        "g (float[1,32,32,32] x, float[{},9000] a, float[9000,9000] b) => (float[] y, float[] z) "
        "<{}> {{ y = Conv(x, w)  z = MatMul(a, b) }}",
        rows, weights("float", "w", {32, 32, 3, 3}));
  };
  check_gives({"use_winograd", beside(1)}, "winograd");
  check_leaves({"use_winograd", beside(9000)});
}

std::string on_planes(const std::string& nodes, const Integers& filters) {
  return fmt::format("g (float[1,16,20,20] x) => (float[] y) <{}> {{ {} }}",
                     weights("float", "w", filters), nodes);
}

TEST_CASE("scale_channels takes a depthwise layer of one tap") {
  check_removes({"scale_channels", on_planes("y = Conv<group=16>(x, w)", {16, 1, 1, 1})},
                "depthwise");
  check_leaves(
      {"scale_channels", on_planes("y = Conv<group=16, strides=[1,2]>(x, w)", {16, 1, 1, 1})});
  check_leaves({"scale_channels", on_planes("y = Conv<group=16>(x, w)", {32, 1, 1, 1})});
  check_leaves(
      {"scale_channels", on_planes("y = Conv<group=16, pads=[0,0,0,1]>(x, w)", {16, 1, 1, 1})});
}

TEST_CASE("shuffle_planes serves a DepthToSpace with few channels") {
  const std::string nodes = "c = Conv(x, w)  y = DepthToSpace<blocksize=2>(c)";
  check_gives({"shuffle_planes", on_planes(nodes, {12, 16, 1, 1})}, "order=");
  check_leaves({"shuffle_planes", on_planes(nodes, {64, 16, 1, 1})});
}

TEST_CASE("repeat_channels makes a depth multiplier a depthwise layer") {
  const std::string doubling = on_planes("y = Conv<group=16>(x, w)", {32, 1, 3, 3});
  check_gives({"repeat_channels", doubling, "cortex-m4"}, "groups=32");
  check_leaves({"repeat_channels", doubling});
  // The copy would be four times as large as the result.
  check_leaves({"repeat_channels",
                on_planes("y = Conv<group=16, strides=[2,2]>(x, w)", {32, 1, 3, 3}), "cortex-m4"});
}

TEST_CASE("transpose_at_ends copies an input that a depthwise layer would gather") {
  const std::string layer = on_planes("c = Conv<group=16>(x, w)  y = ReduceMax(c)", {16, 1, 3, 3});
  check_gives({"transpose_at_ends", layer}, "order=[0, 2, 3, 1]");
  check_leaves({"transpose_at_ends", layer, "cortex-m55"});
}

TEST_CASE("pack_weights packs constants only") {
  check_gives({"pack_weights", on_image("y = Conv(x, w)"), "cortex-m4"}, "in panels of");
  check_leaves(
      {"pack_weights", "g (float[2,3] x, float[3,4] w) => (float[] y) { y = MatMul(x, w) }"});
}

std::string quantised(const std::string& ending) {
  return fmt::format(
      "g (int8[1,4,8,8] x) => (float[] y) <{}, float s = {{0.5}}, int8 z = {{0}}> {{ "
      "a = DequantizeLinear(x, s, z)  f = DequantizeLinear(w, s, z)  c = Conv(a, f)  {} }}",
      weights("int8", "w", {4, 4, 3, 3}), ending);
}

TEST_CASE("an integer layer is fused, then packed for its target") {
  const std::string layer =
      quantised("r = Relu(c)  q = QuantizeLinear(r, s, z)  y = DequantizeLinear(q, s, z)");
  check_gives({"fuse_integer_layers", layer}, "limits=[0, 127]");
  check_gives({"pack_integer_layers", layer, "cortex-m4"}, "arm_dsp");
  check_leaves({"fuse_integer_layers", on_image("y = Conv(x, w)")});
  check_leaves({"drop_dead_channels", layer});
}

TEST_CASE("drop_dead_channels takes out a filter that nothing reads") {
  const auto reading = [](const std::string& second) {
    return fmt::format(
        "g (int8[1,1,4,4] x) => (int8[] y) <int8[2,1,1,1] v = {{3, 5}}, int8[1,2,1,1] w = {{7, "
        "{}}}, "
        "float s = {{0.1}}, int8 z = {{0}}> {{ a = QLinearConv(x, s, z, v, s, z, s, z)  "
        "y = QLinearConv(a, s, z, w, s, z, s, z) }}",
        second);
  };
  check_removes({"drop_dead_channels", reading("0")}, "int8[1, 2, 4, 4]");
  check_leaves({"drop_dead_channels", reading("1")});
}

TEST_CASE("keep_broadcasts_small leaves a stretched constant as a view") {
  Lowered model(
      "g (float[8,3] x) => (float[] y) <float[3] c = {1, 2, 3}, int64[2] s = {8, 3}> "
      "{ e = Expand(c, s)  y = Concat<axis=0>(x, e) }");
  const auto stored_elements = [&] {
    std::int64_t count = 0;
    for (const Value& value : model.graph.values)
      count += value.constant && !value.users.empty() ? value.constant->count() : 0;
    return count;
  };
  CHECK(stored_elements() == 27);
  keep_broadcasts_small(model.graph);
  CHECK(stored_elements() == 3);
}

TEST_CASE("sum_dynamic_products needs weights that are quantised") {
  const auto product = [](const std::string& filters) {
    return on_image(
        "q, s, z = DynamicQuantizeLinear(x)  r = DequantizeLinear(q, s, z)  f = "
        "DequantizeLinear(v, unit)  y = Conv(r, " +
            filters + ")",
        ", float unit = {0.1}, " + weights("int8", "v", {4, 4, 3, 3}));
  };
  check_gives({"sum_dynamic_products", product("f")}, "flip_sign");
  check_leaves({"sum_dynamic_products", product("w")});
  check_removes({"fuse_quantising", product("f")}, "flip_sign");
}

TEST_CASE("fuse_quantising needs a zero point that is a byte") {
  const auto rounded = [](const std::string& type) {
    return fmt::format(
        "g (float[4] x, float s, {} z) => (int8[] y) {{ d = Div(x, s)  r = Round(d)  "
        "f = Cast<to=1>(z)  a = Add(r, f)  y = Cast<to=3>(a) }}",
        type);
  };
  check_gives({"fuse_quantising", rounded("int8")}, "quantise");
  check_leaves({"fuse_quantising", rounded("int32")});
  check_leaves({"fuse_quantising", rounded("float")});
}

TEST_CASE("keep_weights_narrow serves a microcontroller, and a desktop widens them") {
  const std::string layer = on_image("f = DequantizeLinear(v, s)  y = Conv(x, f)",
                                     ", float s = {0.1}, " + weights("int8", "v", {4, 4, 3, 3}));
  check_removes({"keep_weights_narrow", layer, "cortex-m4"}, "dequantise");
  check_leaves({"fold_dequantised_constants", layer, "cortex-m4"});
  check_leaves({"keep_weights_narrow", layer});
  check_removes({"fold_dequantised_constants", layer}, "dequantise");
}

TEST_CASE("fuse_integer_recurrences needs a result that is quantised") {
  const auto ending_in = [](const std::string& node) {
    return fmt::format(
        "g (int8[3,1,4] x) => (y) <{}, {}, float s = {{0.01}}, int8 z = {{0}}> {{ r = "
        "DequantizeLinear(x, s)  "
        "w = DequantizeLinear(u, s)  k = DequantizeLinear(v, s)  h = GRU<hidden_size=4>(r, w, k)  "
        "y = {} }}",
        weights("int8", "u", {1, 12, 4}), weights("int8", "v", {1, 12, 4}), node);
  };
  check_gives({"fuse_integer_recurrences", ending_in("QuantizeLinear(h, s, z)")}, "quantised::gru");
  check_leaves({"fuse_integer_recurrences", ending_in("Relu(h)")});
}

TEST_CASE("a state that slides becomes a ring, and any other is read where it lies") {
  Request request;
  request.states["h"] = "next";
  const auto keeping = [](const std::string& range) {
    return fmt::format(
        "g (float[1,2] x, float[3,2] h) => (float[] y, float[] next) <int64[2] range = {{{}}}> {{ "
        "all = Concat<axis=0>(h, x)  y = ReduceSum(all)  first, end = Split<num_outputs=2>(range)  "
        "next = Slice(all, first, end) }}",
        range);
  };
  check_gives({"shrink_states", keeping("1, 4"), "host", request}, "kept_ring");
  check_leaves({"shrink_states", keeping("0, 3"), "host", request});
  const auto updated = [](const std::string& node) {
    return "g (float[2,2] x, float[2,2] h) => (float[] y, float[] next) { y = Relu(x)  next = " +
           node + " }";
  };
  check_removes({"read_states_in_place", updated("Add(h, x)"), "host", request}, "= copy(");
  check_leaves({"read_states_in_place", updated("Transpose(h)"), "host", request});
}

TEST_CASE("cancel_sign_flips leaves those at the ends") {
  const Effect effect("cancel_sign_flips",
                      "g (float[4] x) => (float[] y) <float s = {0.5}, uint8 z = {9}> { q = "
                      "QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }");
  CHECK_THAT(effect.after, !ContainsSubstring("flip_sign"));
  const Effect kept("cancel_sign_flips",
                    "g (float[4] x) => (uint8[] y) <float s = {0.5}, uint8 z = {9}> { y = "
                    "QuantizeLinear(x, s, z) }");
  CHECK_THAT(kept.after, ContainsSubstring("flip_sign"));
}

}  // namespace
}  // namespace etch::importer
