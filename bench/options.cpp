#include "options.hpp"

#include "model_file.hpp"

#include <CLI/CLI.hpp>

#include <cstdlib>
#include <map>

namespace bench {

options parse_options(int argc, char** argv, const std::vector<std::string>& known_tables) {
  options chosen{.tables = {}, .sizes = {}, .models = model_names, .json_path = {}};
  std::size_t smallest = 8;
  std::size_t largest = std::size_t{128} << 20;
  double factor = 2;
  const CLI::Range possible_sizes(4, 1 << 30);
  std::vector<std::string> known_models = model_names;
  known_models.insert(known_models.end(), {"10_tensors", "10000_tensors", "100000_tensors"});
  CLI::App app("Times allsync beside the library underneath it");
  app.add_option("tables", chosen.tables, "What to time")->check(CLI::IsMember(known_tables))->required();
  app.add_option("-b,--min-bytes", smallest)->transform(CLI::AsSizeValue(false))->check(possible_sizes);
  app.add_option("-e,--max-bytes", largest)->transform(CLI::AsSizeValue(false))->check(possible_sizes);
  app.add_option("-f,--step-factor", factor)->check(CLI::Range(1.1, 1e9));
  app.add_option("--models", chosen.models)->check(CLI::IsMember(known_models));
  std::map<std::string, allsync::dtype> types;
  for (int type = 0; type <= static_cast<int>(allsync::dtype::complex128); ++type) {
    types.emplace(name_of(chosen.types.emplace_back(static_cast<allsync::dtype>(type))),
                  static_cast<allsync::dtype>(type));
  }
  app.add_option("--types", chosen.types, "For the sweep, like the next three")
      ->transform(CLI::CheckedTransformer(types));
  for (auto [name, list] :
       {std::pair{"--collectives", &chosen.collectives}, {"--ops", &chosen.ops}, {"--layouts", &chosen.layouts}}) {
    app.add_option(name, *list)->check(CLI::IsMember(std::vector(*list)));
  }
  app.add_option("--json", chosen.json_path, "Also write the results to this file");
  app.add_option("--seconds", chosen.seconds, "Time to spend on each row")->check(CLI::PositiveNumber);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& problem) {
    std::exit(app.exit(problem));
  }
  for (auto bytes = static_cast<double>(smallest); bytes <= static_cast<double>(largest);) {
    chosen.sizes.push_back(static_cast<std::size_t>(bytes) / sizeof(float) * sizeof(float));
    bytes *= factor;
  }
  return chosen;
}

} // namespace bench
