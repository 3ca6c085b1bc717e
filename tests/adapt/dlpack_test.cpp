#include <allsync/adapt/dlpack.hpp>

#include "../support/world.hpp"

#include <array>
#include <vector>

namespace {

/// A 2x2 tensor of floats that starts at the second of six.
struct foreign_tensor {
  std::vector<float> memory{1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 2};
  DLTensor tensor{memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)};
};

} // namespace

TEST_CASE("DLPack: an offset counts, and strides may be null") {
  as::threads::run(2, [](auto& world) {
    foreign_tensor own;
    std::array<std::int64_t, 2> by_columns{1, 2};
    own.tensor.strides = world.rank() == 0 ? nullptr : by_columns.data();
    const DLManagedTensor managed{own.tensor, nullptr, nullptr};
    as::allreduce(world, as::view<float>(managed), as::sum);
    CHECK(own.memory == std::vector<float>{1, 4, 7, 7, 10, 6});

    own.shape[1] = 0;
    own.tensor.data = nullptr;
    as::allreduce(world, as::view<float>(own.tensor), as::sum);
  });
}

TEST_CASE("DLPack: a tensor that is not what it is taken for is refused") {
  const auto refuses = [](void (*change)(DLTensor&), std::string_view why) {
    foreign_tensor own;
    change(own.tensor);
    test::check_throws<as::error>([&] { as::view<float>(own.tensor); }, {why});
  };
  refuses([](DLTensor& t) { t.dtype.code = kDLInt; }, "holds int32, not float32");
  refuses([](DLTensor& t) { t.dtype.lanes = 4; }, "4 lanes");
  refuses([](DLTensor& t) { t.device.device_type = kDLCUDA; }, "not host memory");
  refuses([](DLTensor& t) { t.ndim = 9; }, "9 dimensions");
  refuses([](DLTensor& t) { t.ndim = -1; }, "-1 dimensions");
  refuses([](DLTensor& t) { t.shape = nullptr; }, "no shape");
  refuses([](DLTensor& t) { t.byte_offset = 1; }, "not aligned");
  test::check_throws<as::error>([] { as::device_view<float>(foreign_tensor().tensor); }, {"not CUDA memory"});
}

TEST_CASE("DLPack: an exported tensor has strides, and owns a temporary") {
  as::threads::run(1, [](auto& world) {
    auto fast = as::allocate<as::bfloat16>(world, {2, 3});
    const void* const address = fast.data();
    DLManagedTensor* const managed = as::to_dlpack(std::move(fast));
    const DLTensor& given = managed->dl_tensor;
    CHECK((given.data == address && given.ndim == 2 && given.dtype.code == kDLBfloat && given.dtype.bits == 16));
    CHECK((given.shape[0] == 2 && given.shape[1] == 3 && given.strides[0] == 3 && given.strides[1] == 1));
    CHECK(static_cast<float>(as::view<as::bfloat16>(given).data()[5]) == 0);
    managed->deleter(managed);
  });
  float value = 0;
  test::check_throws<as::error>([&] { (void)as::to_dlpack(as::device_view(&value)); }, {"give to_dlpack its device"});
  DLManagedTensor* const on_gpu = as::to_dlpack(as::device_view(&value, {1}, {5}), as::device::cuda(3));
  CHECK(on_gpu->dl_tensor.device.device_id == 3);
  CHECK(as::device_view<float>(*on_gpu).strides() == as::extents{5});
  on_gpu->deleter(on_gpu);
}

#ifdef DLPACK_MAJOR_VERSION
TEST_CASE("DLPack: versions and read-only tensors are respected") {
  const std::array flags{true, false};
  DLManagedTensorVersioned* const managed = as::to_dlpack_versioned(flags);
  CHECK((managed->dl_tensor.dtype.code == kDLBool && managed->version.major == 1));
  CHECK(as::view<const bool>(*managed).data() == flags.data());
  test::check_throws<as::error>([&] { as::view<bool>(*managed); }, {"read-only"});
  managed->version.major = 2;
  test::check_throws<as::error>([&] { as::view<const bool>(*managed); }, {"major version 2"});
  managed->deleter(managed);
}
#endif
