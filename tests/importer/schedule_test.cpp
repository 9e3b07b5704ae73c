#include <catch2/matchers/catch_matchers_string.hpp>

#include "graph/statements.hpp"
#include "graph/views.hpp"
#include "small_graphs.hpp"

namespace etch::importer {
namespace {

using Catch::Matchers::ContainsSubstring;

Settings on_m4(Schedule schedule = Schedule::smallest) {
  return {.target = find_target("cortex-m4"),
          .reuse_inputs = true,
          .io_in_arena = true,
          .schedule = schedule};
}

// The tensor in the middle is 16 times the size of the ends.
std::string bottleneck(const std::string& middle = "b = Relu(a)") {
  return fmt::format(
      "g (float[1,1,256,8] x) => (float[] y) <{}, {}> {{ a = Conv<pads=[1,1,1,1]>(x, v)  {}  y = "
      "Conv<pads=[1,1,1,1]>(b, w) }}",
      weights("float", "v", {16, 1, 3, 3}), weights("float", "w", {1, 16, 3, 3}), middle);
}

TEST_CASE("a chain keeps only the rows under a window, and its result follows its input") {
  const Planned model(bottleneck(), on_m4());
  const std::string text = to_text(model.graph, model.plan);
  CHECK_THAT(text, ContainsSubstring("ring : float[1, 16, 3, 8]"));
  CHECK_THAT(text, ContainsSubstring("stage offset=1 period=1 blocks=256"));
  CHECK(model.plan.arena_bytes < 2 * 8192);
}

TEST_CASE("no chain passes a layer that needs every row, and none is made when asked for speed") {
  const Planned whole(bottleneck("b = Softmax<axis=2>(a)"), on_m4());
  CHECK(whole.plan.arena_bytes >= 65536);
  CHECK_THAT(to_text(Planned(bottleneck(), on_m4(Schedule::fastest)).graph),
             !ContainsSubstring("chain"));
  CHECK_THAT(to_text(Planned(bottleneck()).graph), !ContainsSubstring("chain"));
}

TEST_CASE("a final pooling takes in each row, and a Resize reads its ring") {
  const auto ending_in = [](const std::string& nodes) {
    return Planned(fmt::format("g (float[1,1,256,8] x) => (float[] y) <{}, float[4] twice = "
                               "{{1, 1, 2, 2}}> {{ a = Conv<pads=[1,1,1,1]>(x, v)  {} }}",
                               weights("float", "v", {16, 1, 3, 3}), nodes),
                   on_m4())
        .plan.arena_bytes;
  };
  CHECK(ending_in("y = GlobalAveragePool(a)") < 12000);
  CHECK(ending_in("y = MaxPool<kernel_shape=[256,8]>(a)") < 12000);
  CHECK(ending_in(R"(r = Resize<mode="linear">(a, , twice)  y = GlobalMaxPool(r))") < 16000);
  CHECK(ending_in("y = ArgMax<axis=2>(a)") > 131072);
}

TEST_CASE("the branch that needs most beyond its result runs first") {
  const std::string kept = "a = MatMul(x, u)";
  const std::string passing = "b = MatMul(x, v)  c = Softmax(b)  d = ReduceMax(c)";
  const auto arena = [](const std::string& first, const std::string& second) {
    const std::string text = fmt::format(
        "g (float[1,2] x) => (float[] y) <{}, {}> {{ {}  {}  e = Softmax(a)  f = Mul(e, d)  y = "
        "ReduceSum(f) }}",
        weights("float", "u", {2, 500}), weights("float", "v", {2, 1000}), first, second);
    return Planned(text, on_m4()).plan.arena_bytes;
  };
  CHECK(arena(kept, passing) == arena(passing, kept));
  CHECK(arena(kept, passing) < 4 * 1100);
}

TEST_CASE("a budget is met with a chain only if it has to be") {
  Settings settings = on_m4(Schedule::fastest);
  settings.max_ram = 30000;
  CHECK(Planned(bottleneck(), settings).plan.ram_bytes() <= 30000);
  settings.max_ram = 200000;
  CHECK_THAT(to_text(Planned(bottleneck(), settings).graph), !ContainsSubstring("chain"));
}

TEST_CASE("the replay finds a fault in a chain") {
  Planned model(bottleneck(), on_m4());
  SECTION("a stage that runs too early") {
    for (Node& node : model.graph.nodes) {
      if (node.as<Control>() == nullptr || node.as<Control>()->offset != 1) continue;
      const auto early = std::make_shared<Control>(*node.as<Control>());
      early->offset = 0;
      node.operation = early;
    }
    CHECK_THROWS_WITH(verify(model.plan), ContainsSubstring("lacks a row"));
  }
  SECTION("a result that overtakes its input") {
    const auto follower = std::ranges::find_if(
        model.plan.buffers, [](const Buffer& buffer) { return buffer.overwrites >= 0; });
    REQUIRE(follower != model.plan.buffers.end());
    follower->offset += 1024;
    CHECK_THROWS_WITH(verify(model.plan), ContainsSubstring("overtaken"));
  }
}

TEST_CASE("a stream keeps each window's reach, and is late by what it looks ahead") {
  const auto streamed = [](const std::string& pads) {
    return fmt::format(
        "g (float[1,2,40] x) => (float[] y) <{}> {{ y = Conv<dilations=[4], pads=[{}]>(x, w) }}",
        weights("float", "w", {2, 2, 3}), pads);
  };
  Request request;
  request.streams["x"] = 2;
  const Planned causal(streamed("8,0"), on_m4(), request);
  CHECK_THAT(to_text(causal.graph), ContainsSubstring("kept_ring : float[1, 2, 9]"));
  CHECK(causal.graph.stream.value().delay == 0);
  CHECK(causal.graph.stream.value().flush_calls == 0);
  const Planned centred(streamed("4,4"), on_m4(), request);
  CHECK(centred.graph.stream.value().delay == 4);
  CHECK(centred.graph.stream.value().flush_calls == 4);
}

}  // namespace
}  // namespace etch::importer
