#include "plan/plan.hpp"

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "small_graphs.hpp"

namespace etch::importer {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a broadcast operand is never expanded") {
  const Planned model(R"(g (float[1,64,32,32] x) => (float[] y) {
    pooled = GlobalAveragePool(x)  gate = Sigmoid(pooled)
    shape = Shape(x)  wide = Expand(gate, shape)  y = Mul(x, wide) })");
  CHECK(model.plan.arena_bytes == 64 * sizeof(float));
}

TEST_CASE("the parts of a concatenation are computed in place, through views") {
  const Planned model(R"(g (float[4,8] x) => (float[] y) {
    a = Relu(x)  b = Tanh(x)  both = Concat<axis=1>(a, b)  y = Flatten<axis=0>(both) })");
  CHECK(model.plan.own_steps() == 2);
  CHECK(model.plan.arena_bytes == 0);
}

TEST_CASE("a step overwrites an operand only if it reads it in step") {
  const Planned model(R"(g (float[16,16] x) => (float[] y) {
    a = Softmax(x)  b = Softmax<axis=0>(a)  t = Transpose(b)  c = Add(b, t)  y = Softmax(c) })");
  CHECK(model.plan.arena_bytes == 2 * 256 * sizeof(float));
  CHECK(std::ranges::count_if(model.plan.buffers,
                              [](const Buffer& buffer) { return buffer.overwrites >= 0; }) == 1);
}

TEST_CASE("a crowd of live tensors reuses the room of an earlier crowd") {
  constexpr int count = 300;
  std::string nodes = "s0 = Neg(x)";
  for (int round = 0; round < 2; ++round) {
    std::string parts;
    for (int index = 0; index < count; ++index) {
      const std::string from =
          index == 0 ? fmt::format("s{}", round) : fmt::format("t{}_{}", round, index - 1);
      nodes += fmt::format(" t{}_{} = Softmax({})", round, index, from);
      parts += fmt::format("{}t{}_{}", index == 0 ? "" : ", ", round, index);
    }
    nodes += fmt::format(" s{} = Sum({})", round + 1, parts);
  }
  const Planned model("g (float[16] x) => (float[] s2) {" + nodes + "}");
  CHECK(model.plan.arena_bytes == count * 16 * sizeof(float));
}

TEST_CASE("the verifier finds buffers that share memory while both are live") {
  Planned model(R"(g (float[16,16] x) => (float[] y) {
    a = Softmax(x)  b = Softmax<axis=0>(x)  y = Add(a, b) })");
  CHECK_NOTHROW(verify(model.plan));
  for (Buffer& buffer : model.plan.buffers) buffer.offset = 0;
  CHECK_THROWS_WITH(verify(model.plan), ContainsSubstring("\"a\" is overwritten"));
}

}  // namespace
}  // namespace etch::importer
