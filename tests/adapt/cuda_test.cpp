// CUDA's types, on the host engine, and under nvcc on GPUs.
#include <allsync/adapt/cuda_half.hpp>
#include <allsync/adapt/cuda_mdspan.hpp>
#include <allsync/adapt/thrust.hpp>

#include "mdspan_cases.hpp"

namespace {

struct cuda_library {
  template <class Index, std::size_t... Sizes>
  using extents = cuda::std::extents<Index, Sizes...>;
  template <class T, std::size_t Size>
  using array = cuda::std::array<T, Size>;
  using layout_right = cuda::std::layout_right;
  using layout_left = cuda::std::layout_left;
  using layout_stride = cuda::std::layout_stride;
  static auto make(auto* data, auto mapping) { return cuda::std::mdspan(data, mapping); }
};

template <class Half>
void check_halves(const test::world_type& world) {
  test::buffer<Half> data(world, {Half(49152.0F), Half(static_cast<float>(2 * world.rank() + 1))});
  as::allreduce(world, data, as::mean);
  CHECK(static_cast<float>(data.read()[0]) == 49152);
  CHECK(static_cast<float>(data.read()[1]) == static_cast<float>(world.size()));
}

template <class Vector>
void check_vector(const test::world_type& world) {
  const std::vector<int> own = test::ramp<int>(1000, world.rank());
  Vector data(own.begin(), own.end());
  as::allreduce(world, data, as::max);
  CHECK(test::read(world, as::tensor_view<int, test::space>(as::view_of(data))) ==
        test::ramp<int>(1000, world.size() - 1));
}

static_assert(as::dtype_of<__half> == as::dtype::float16 && as::dtype_of<__nv_bfloat16> == as::dtype::bfloat16);
static_assert(std::same_as<as::view_t<const thrust::host_vector<int>>, as::tensor_view<const int>>);
static_assert(!as::borrowed<thrust::host_vector<int>>);

} // namespace

TEST_CASE("cuda::std::mdspan: every layout is combined by logical index") {
  test::on_every_world(test::check_mdspans<cuda_library>);
}

TEST_CASE("__half and __nv_bfloat16 are averaged without overflow") {
  test::on_every_world(check_halves<__half>);
  test::on_every_world(check_halves<__nv_bfloat16>);
}

TEST_CASE("Thrust's vectors are tensors") {
#ifdef TEST_ON_GPUS
  test::on_every_world(check_vector<thrust::device_vector<int>>);
  test::on_every_world(check_vector<thrust::universal_vector<int>>);
#else
  test::on_every_world(check_vector<thrust::host_vector<int>>);
#endif
}
