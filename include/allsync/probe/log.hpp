#pragma once

#include <allsync/checkpoint/safetensors.hpp>
#include <allsync/engine/communicator.hpp>
#include <allsync/engine/host/group.hpp>
#include <allsync/ops/pack.hpp>
#include <allsync/probe/report.hpp>

#include <sys/file.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace allsync {
namespace detail {

/// JSON has no NaN or infinity, so they are strings, which Python's float() reads.
inline json to_log(const probe_value& value) {
  if (const double* real = std::get_if<double>(&value); real != nullptr && !is_finite(*real)) {
    return is_nan(*real) ? "NaN" : bit_cast<std::int64_t>(*real) < 0 ? "-Infinity" : "Infinity";
  }
  return std::visit([](const auto& held) { return json(held); }, value);
}

/// One line of a log, and the file beside it for what JSON cannot hold.
class log_entry {
public:
  log_entry(const fs::path& log, std::int64_t step, const probe_report& report)
      : log_(log),
        side_name_(text({log.filename().native(), ".tensors/step-", step, "-", random_token(), ".safetensors"})) {
    json values = json::object();
    json counts = json::object();
    for (const auto& [name, gathered_probe] : report.probes) {
      if (gathered_probe.kind != probe_kind::none) {
        values[name] = describe(gathered_probe);
      }
      for (const auto& [value, share] : gathered_probe.frequencies()) {
        counts[name]["values"].push_back(to_log(value));
        counts[name]["counts"].push_back(gathered_probe.counts.at(value));
        counts[name]["frequencies"].push_back(share);
      }
    }
    const std::string ranks = name_ranks(report.ranks);
    line_ =
        text({opening, step,
              report.scope.empty() ? "" : text({",\"scope\":", dump(report.scope), ",\"group\":", dump(report.group)}),
              ",\"ranks\":\"", ranks.substr(ranks.find(' ') + 1), "\",\"probes\":", dump(values),
              ",\"counts\":", dump(counts), "}\n"});
  }

  /// The tensors come first, so that no line names a file that is not there.
  void write() const {
    make_folders(folder_of(log_));
    if (!tensors_.empty()) {
      const fs::path path = folder_of(log_) / side_name_;
      make_folders(path.parent_path());
      safetensors_sink sink({&path, 1}, tensors_, {});
      for (std::size_t index = 0; index < tensors_.size(); ++index) {
        sink.write(index, 0, {data_[index], tensors_[index].bytes});
      }
      sink.publish(durability::cached);
    }
    file out(log_, O_RDWR | O_CREAT | O_APPEND);
    const bool is_alone = ::flock(out.descriptor(), LOCK_EX) == 0; // other groups may share the log
    const std::string line = is_alone && needs_newline(out) ? "\n" + line_ : line_;
    out.write(out.size(), std::as_bytes(std::span(line)));
    out.close();
  }

private:
  static constexpr std::string_view opening = "{\"step\":";

  static std::string dump(const json& tree) { return tree.dump(-1, ' ', false, json::error_handler_t::replace); }

  /// Removes a last line of ours that a kill or a full disk cut short. Any other that lacks its end is left.
  static bool needs_newline(const file& log) {
    std::string tail;
    std::uint64_t start = log.size();
    for (std::uint64_t more = 1; start > 0 && tail.find('\n') == std::string::npos; more *= 16) {
      const std::uint64_t end = std::exchange(start, start - std::min(start, more));
      tail.insert(0, log.read_text(start, end - start));
    }
    tail.erase(0, tail.rfind('\n') + 1);
    const bool is_cut =
        !tail.empty() && opening.starts_with(std::string_view(tail).substr(0, opening.size())) && !json::accept(tail);
    log.check(!is_cut || ::ftruncate(log.descriptor(), static_cast<off_t>(log.size() - tail.size())) == 0, "write it");
    return !is_cut && !tail.empty();
  }

  /// Safetensors takes only names in UTF-8, and has no complex128, which so gets one more dimension of two floats.
  json put_aside(const std::string& name, dtype type, const extents& shape, const void* data) {
    std::vector<std::int64_t> stored_shape(shape.begin(), shape.end());
    if (type == dtype::complex128) {
      type = dtype::float64;
      stored_shape.push_back(2);
    }
    tensors_.push_back(stored_tensor::of(json::parse(dump(name)).get<std::string>(), type, stored_shape));
    data_.push_back(static_cast<const std::byte*>(data));
    return {{"file", side_name_}, {"tensor", name}, {"type", name_of(type)}, {"shape", stored_shape}};
  }

  json describe(const probe& found) {
    if (found.is_reduced) {
      return to_log(found.values[0]);
    }
    json out = found.kind == probe_kind::list ? json::array() : json::object();
    if (found.kind == probe_kind::tensor) {
      out = put_aside(found.name, found.type, found.shape, found.data.get());
      out["ranks"] = found.ranks;
      out["rows"] = found.lengths;
    }
    for (std::size_t index = 0; index < found.values.size(); ++index) {
      const probe_value& value = found.values[index];
      if (found.kind == probe_kind::list) {
        out.push_back(to_log(value));
        continue;
      }
      const std::string rank = text({found.ranks[index]});
      const std::string* object = found.kind == probe_kind::object ? &std::get<std::string>(value) : nullptr;
      out[rank] = object != nullptr
                      ? put_aside(text({found.name, "@", rank}), dtype::uint8, {object->size()}, object->data())
                      : to_log(value);
    }
    return out;
  }

  fs::path log_;
  std::string side_name_;
  std::string line_;
  std::vector<stored_tensor> tensors_;
  std::vector<const std::byte*> data_;
};

} // namespace detail

/// Collective. Each group that gathered a report adds one line to the JSON Lines file at `path`. Tensors go to a
/// safetensors file in the folder `path`.tensors, which the line names.
template <communicator Communicator>
void log_probes(const std::filesystem::path& path, const Communicator& comm, std::int64_t step,
                const probe_report& report) {
  comm.control().fail_together({"log_probes"}, [&] {
    if (report.is_first) {
      detail::log_entry(path, step, report).write();
    }
  });
}

} // namespace allsync
