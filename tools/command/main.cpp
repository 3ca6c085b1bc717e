// The allsync command: its arguments and its exits.
#include "checkpoints.hpp"
#include "plan.hpp"

#include <CLI/CLI.hpp>

#include <csignal>
#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <vector>

namespace {

namespace as = allsync;

constexpr int they_differ = 1;
constexpr int failure = 2;
constexpr int most_ranks = 1 << 20;

struct arguments {
  std::vector<std::string> inputs;
  std::string first;
  std::string second;
  std::string output;
  as::average_options writing;
  as::diff_options comparing;
  bool is_in_place = false;
  bool ignores_metadata = false;
  bool wants_template = false;
  int ranks = 0;
  std::vector<std::string> scopes;
  int status = 0;
};

as::dtype float_type(const std::string& name) {
  const std::map<std::string, as::dtype> short_names{{"f16", as::dtype::float16},   {"fp16", as::dtype::float16},
                                                     {"bf16", as::dtype::bfloat16}, {"f32", as::dtype::float32},
                                                     {"fp32", as::dtype::float32},  {"f64", as::dtype::float64},
                                                     {"fp64", as::dtype::float64}};
  const std::string lower = CLI::detail::to_lower(name);
  const auto type = short_names.contains(lower) ? short_names.at(lower) : as::detail::dtype_named(lower);
  if (!type || !as::detail::is_real(*type)) {
    throw CLI::ValidationError("--type", name + " is not one of float16, bfloat16, float32 and float64");
  }
  return *type;
}

void add_task(CLI::App& app, arguments& given) {
  app.add_option("--task", given.writing.task, "For a training run: the task whose model is meant")->type_name("KEY");
}

void add_output_options(CLI::App& app, arguments& given) {
  as::write_options& options = given.writing.output;
  app.add_option_function<std::string>(
         "--type,--dtype", [&](const std::string& name) { options.type = float_type(name); },
         "Converts floats to float16, bfloat16, float32 or float64")
      ->type_name("TYPE");
  app.add_option("--keep", options.keep, "Names that keep their type, such as '*.norm.*'; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  app.add_option_function<int>(
         "--compression,--gzip", [&](int level) { options.compression = level; },
         "For HDF5: the gzip level from 1 to 9, with shuffle; 0 for none")
      ->type_name("LEVEL");
  app.add_option("--shard-size", options.shard_bytes, "Cuts safetensors into shards of at most this, such as 5GB")
      ->transform(CLI::AsSizeValue(true).description(""))
      ->type_name("SIZE");
  add_task(app, given);
}

void add_average(CLI::App& app, arguments& given) {
  CLI::App& sub = *app.add_subcommand("average", "Writes the mean of checkpoints");
  sub.add_option("inputs", given.inputs, "The checkpoints")->required()->type_name("IN");
  sub.add_option("-o,--output", given.output, "Where to write; may be one of the inputs")->required()->type_name("OUT");
  sub.add_option("-w,--weights", given.writing.weights, "One for each input, with commas between")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("W");
  add_output_options(sub, given);
  sub.footer("Examples:\n"
             "  allsync average -o mean.safetensors step-*.safetensors\n"
             "  allsync average -o soup.h5 --weights 0.7,0.3 a.h5 b.h5");
  sub.callback([&] { command::average(given.inputs, given.output, given.writing); });
}

void add_convert(CLI::App& app, arguments& given) {
  CLI::App& sub = *app.add_subcommand("convert", "Changes a checkpoint's format, float type or compression");
  sub.add_option("input", given.first, "The checkpoint")->required()->type_name("IN");
  CLI::Option* output =
      sub.add_option("-o,--output,output", given.output, "Where to write; its ending picks the format");
  sub.add_flag("-i,--in-place", given.is_in_place, "Replaces the input")->excludes(output->type_name("OUT"));
  add_output_options(sub, given);
  sub.footer("Examples:\n"
             "  allsync convert model.safetensors model.h5 --compression 4\n"
             "  allsync convert model.safetensors --in-place --type bfloat16 --keep '*norm*'\n"
             "  allsync convert model.safetensors sharded/ --shard-size 2GB\n"
             "  allsync convert run/ --task detection detection.safetensors");
  sub.callback([&given, output] {
    if (output->empty() && !given.is_in_place) {
      throw CLI::RequiredError("An output or --in-place");
    }
    command::average({given.first}, given.is_in_place ? given.first : given.output, given.writing);
  });
}

void add_inspect(CLI::App& app, arguments& given) {
  CLI::App& sub = *app.add_subcommand("inspect", "Lists the tensors and metadata of checkpoints");
  sub.add_option("inputs", given.inputs, "The checkpoints")->required()->type_name("IN");
  add_task(sub, given);
  sub.footer("Example:\n  allsync inspect model.safetensors");
  sub.callback([&] {
    for (const std::string& input : given.inputs) {
      command::inspect(input, given.writing.task);
    }
  });
}

void add_diff(CLI::App& app, arguments& given) {
  CLI::App& sub = *app.add_subcommand("diff", "Compares two checkpoints, and exits with 1 if they differ");
  sub.add_option("a", given.first, "One checkpoint")->required()->type_name("IN");
  sub.add_option("b", given.second, "The other")->required()->type_name("IN");
  sub.add_option("--atol", given.comparing.absolute, "Numbers are equal if |a - b| <= atol + rtol x |b|");
  sub.add_option("--rtol", given.comparing.relative, "Both are 0 by default");
  sub.add_flag("--ignore-types", given.comparing.ignore_types, "Compares only the values of tensors");
  sub.add_flag("--ignore-metadata", given.ignores_metadata, "Compares only the tensors");
  add_task(sub, given);
  sub.footer("Example:\n  allsync diff full.safetensors half.h5 --ignore-types --rtol 1e-3");
  sub.callback([&] {
    const as::checkpoint first = as::open_checkpoint(given.first, given.writing.task);
    const as::checkpoint second = as::open_checkpoint(given.second, given.writing.task);
    given.status = command::diff(first, second, given.comparing, given.ignores_metadata) ? 0 : they_differ;
  });
}

void add_plan(CLI::App& app, arguments& given) {
  CLI::App& sub = *app.add_subcommand("plan", "Shows which ranks a layout file puts in which groups");
  CLI::Option* file = sub.add_option("layout", given.first, "The YAML file")->type_name("LAYOUT");
  sub.add_option("-n,--ranks", given.ranks, "The world's size; by default the least that fits")
      ->check(CLI::Range(1, most_ranks));
  sub.add_option("--scopes", given.scopes, "The program's scopes, with commas between; any other is an error")
      ->delimiter(',')
      ->allow_extra_args(false);
  sub.add_flag("--template", given.wants_template, "Prints a commented layout to start from")->excludes(file);
  sub.footer("Examples:\n"
             "  allsync plan --template > layout.yaml\n"
             "  allsync plan layout.yaml --ranks 8 --scopes task,backbone,neck");
  sub.callback([&given, file] {
    if (given.wants_template) {
      std::fputs(command::layout_template, stdout);
      return;
    }
    if (file->empty()) {
      throw CLI::RequiredError("A layout or --template");
    }
    const as::layout layout = as::read_layout(given.first);
    const auto least = static_cast<int>(std::min<std::int64_t>(layout.least_ranks(), most_ranks));
    command::plan(layout, given.ranks > 0 ? given.ranks : least, given.scopes);
  });
}

int run(int argc, char** argv) {
  CLI::App app("Works on checkpoints (safetensors, sharded too, and HDF5) and on layout files.", "allsync");
  app.set_version_flag("--version", "allsync " ALLSYNC_VERSION);
  app.require_subcommand(0, 1);
  app.footer("Examples:\n"
             "  allsync average -o mean.safetensors a.safetensors b.safetensors\n"
             "  allsync convert model.safetensors model.h5 --compression 4\n"
             "  allsync inspect model.h5\n"
             "  allsync diff model.safetensors model.h5\n"
             "  allsync plan layout.yaml --ranks 64\n\n"
             "Each has its own --help. The exit status is 0, 1 if diff finds differences, and 2 after an error.");
  arguments given;
  for (const auto add : {add_average, add_convert, add_inspect, add_diff, add_plan}) {
    add(app, given);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& mistake) {
    throw as::error(command::text({"allsync: ", command::printable(mistake.what()), "; see --help"}));
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return failure;
  }
  return given.status;
}

} // namespace

int main(int argc, char** argv) try {
  std::signal(SIGXFSZ, SIG_IGN); // a limit on the size of files is then an error like a full disk
  H5dont_atexit();               // which crashes on a file that it could not close under such a limit
  const int status = run(argc, argv);
  as::detail::check_call(std::fflush(stdout) == 0 && std::ferror(stdout) == 0, "standard output", "write it");
  return status;
} catch (const std::exception& problem) {
  std::fflush(stdout);
  const bool is_ours = dynamic_cast<const as::error*>(&problem) != nullptr;
  std::fprintf(stderr, "%s\n", is_ours ? problem.what() : ("allsync: " + command::printable(problem.what())).c_str());
  if (const int signal = command::stop_signal; signal != 0) { // so that a shell's loop stops too
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
  return failure;
}
