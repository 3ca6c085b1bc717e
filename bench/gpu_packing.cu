// Packing a model's scattered gradients, beside one device-to-device copy of as many bytes.
#include "gpu.hpp"
#include "model_file.hpp"
#include "values.hpp"

#include <list>

void bench::time_packing(gpu_session& current, const std::string& model) {
  const as::nccl::communicator alone = current.gpus.self();
  const std::vector<parameter_spec> parameters = read_parameters(model);
  std::vector<float> values(total_size(parameters));
  fill(values, 0);
  const std::size_t bytes = values.size() * sizeof(float);
  auto flat = current.ordinary_memory<float>(values.size());
  auto packed = current.ordinary_memory<std::byte>(bytes);
  auto cache_filler = current.ordinary_memory<std::byte>(std::size_t{256} << 20);
  current.copy(flat.data(), values.data(), bytes);

  std::list<as::array<float, as::device_space>> gradients;
  std::vector<as::detail::tensor_ref> tensors;
  std::vector<as::nccl::bucket> buckets;
  std::size_t packed_count = 0;
  std::size_t first_in_bucket = 0;
  std::size_t bucket_bytes = 0;
  for (const parameter_spec& parameter : parameters) {
    // One element more, so that allocations are never neighbours.
    float* gradient = gradients.emplace_back(current.ordinary_memory<float>(parameter.size + 1)).data();
    current.copy(gradient, &values[std::exchange(packed_count, packed_count + parameter.size)],
                 parameter.size * sizeof(float));
    bucket_bytes += tensors.emplace_back(as::device_view(gradient, {parameter.size})).bytes();
    if (bucket_bytes >= as::model_options{}.bucket_bytes || packed_count == values.size()) {
      buckets.push_back(alone.make_bucket(std::span(tensors).subspan(std::exchange(first_in_bucket, tensors.size()))));
      bucket_bytes = 0;
    }
  }

  const auto prepare = [&] {
    as::nccl::check(cudaMemsetAsync(packed.data(), 0, bytes, alone.stream()), "cudaMemsetAsync");
    current.copy(cache_filler.data(), cache_filler.data() + cache_filler.size() / 2, cache_filler.size() / 2);
    current.wait();
  };
  const auto is_right = [&](int /*calls*/) {
    return current.download(reinterpret_cast<float*>(packed.data()), values.size()) == values;
  };
  const auto packing = [&](const char* name, const std::vector<as::nccl::bucket>& parts) {
    const auto run = [&, parts] {
      std::byte* next = packed.data();
      for (const as::nccl::bucket& part : parts) {
        const as::nccl::operand& source = part.operand();
        // A bucket of one tensor is never packed; it is copied here so that every contender moves the whole model.
        source.pack != nullptr
            ? source.pack(source.tiles, sizeof(float), next, as::nccl::direction::pack, alone.stream())
            : current.copy(next, source.data, source.bytes());
        next += source.bytes();
      }
      current.wait();
    };
    return contender{name, prepare, run, is_right};
  };
  const auto one_copy = [&] {
    current.copy(packed.data(), flat.data(), bytes);
    current.wait();
  };
  current.results.add({"packing", model, bytes, 2,
                       current.race({{"cudaMemcpyAsync", prepare, one_copy, is_right},
                                     packing("one bucket", {alone.make_bucket(tensors)}),
                                     packing("25 MiB buckets", buckets)})});
}
