// Checks that the contestants agree, times them, and prints how much longer each takes than etch.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "cases.hpp"

namespace {

using cases::contestant;

// The padding keeps the arrays from falling on the same cache sets.
struct buffer {
  alignas(64) float values[cases::elements + 272];
};

buffer inputs[3];
buffer result;

void run(cases::function function) {
  function(inputs[0].values, inputs[1].values, inputs[2].values, result.values);
}

bool agree(cases::function first, cases::function second) {
  const auto result_of = [](cases::function function) {
    result = {};
    run(function);
    run(function);  // by when a filter has its history
    return std::vector<float>(std::begin(result.values), std::end(result.values));
  };
  return std::ranges::equal(result_of(first), result_of(second), [](float a, float b) {
    return std::abs(a - b) <= 1e-4F * (1 + std::abs(a));
  });
}

// Keeps the best CPU time of each benchmark's repetitions, which other processes disturb least.
struct best_times final : benchmark::BenchmarkReporter {
  std::map<std::string, double> nanoseconds;

  bool ReportContext(const Context& context) override {
    PrintBasicContext(&GetErrorStream(), context);
    return true;
  }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& each : runs) {
      if (each.run_type != Run::RT_Iteration) continue;
      const double time = each.GetAdjustedCPUTime();
      double& best = nanoseconds.try_emplace(each.run_name.function_name, time).first->second;
      best = std::min(best, time);
    }
  }
};

void print_summary(const std::vector<contestant>& all, const std::map<std::string, double>& times) {
  std::printf("| %-20s | %9s |", "expression", "etch, ns");
  for (std::size_t index = 1; index < all.size(); ++index) {
    std::printf(" %7s |", all[index].name.c_str());
  }
  std::printf("\n");
  std::vector<double> logarithms(all.size());
  std::vector<int> counts(all.size());
  for (const auto& entry : all[0].entries) {
    const auto key = [&](const contestant& each) { return entry.first + "/" + each.name; };
    if (!times.contains(key(all[0]))) continue;
    std::printf("| %-20s | %9.1f |", entry.first.c_str(), times.at(key(all[0])));
    for (std::size_t index = 1; index < all.size(); ++index) {
      if (!times.contains(key(all[index]))) {
        std::printf(" %7s |", "");
        continue;
      }
      const double ratio = times.at(key(all[index])) / times.at(key(all[0]));
      logarithms[index] += std::log(ratio);
      ++counts[index];
      std::printf(" %6.2fx |", ratio);
    }
    std::printf("\n");
  }
  std::printf("| %-20s | %9s |", "geometric mean", "");
  for (std::size_t index = 1; index < all.size(); ++index) {
    std::printf(" %6.2fx |", std::exp(logarithms[index] / counts[index]));
  }
  std::printf("\n");
}

}  // namespace

int main(int count, char** given) {
  std::mt19937 generator(1);
  std::uniform_real_distribution<float> uniform(-2, 2);
  for (buffer& input : inputs)
    std::ranges::generate(input.values, [&] { return uniform(generator); });

  const std::vector<contestant> all = cases::contestants();
  for (const auto& [expression, ours] : all[0].entries) {
    for (const contestant& each : all) {
      if (!each.entries.contains(expression)) continue;
      const std::string name = expression + "/" + each.name;
      const cases::function function = each.entries.at(expression);
      if (!agree(ours, function)) {
        std::fprintf(stderr, "%s differs from etch's result\n", name.c_str());
        return 1;
      }
      benchmark::RegisterBenchmark(name, [function](benchmark::State& state) {
        for ([[maybe_unused]] auto iteration : state) run(function);
      });
    }
  }

  // Many short repetitions in random order, unless the command line says otherwise.
  std::vector<std::string> options{given[0], "--benchmark_repetitions=25",
                                   "--benchmark_min_time=0.005s",
                                   "--benchmark_enable_random_interleaving=true"};
  options.insert(options.end(), given + 1, given + count);
  std::vector<char*> arguments;
  for (std::string& option : options) arguments.push_back(option.data());
  count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  best_times best;
  benchmark::RunSpecifiedBenchmarks(&best);
  print_summary(all, best.nanoseconds);
}
