#include "../support/buffer.hpp"
#include "../support/reference.hpp"

#include <array>
#include <cstring>

namespace {

/// Inputs for each rank and the right result, as bytes, so that the check below is compiled once.
struct op_case {
  std::vector<std::uint8_t> mine;
  std::vector<std::uint8_t> expected;
};

template <class T>
op_case make_op_case(const test::world_type& world, std::string_view op, std::size_t count) {
  std::mt19937_64 random(count);
  op_case made{std::vector<std::uint8_t>(count * sizeof(T)), std::vector<std::uint8_t>(count * sizeof(T))};
  std::array<T, 8> inputs{};
  for (std::size_t i = 0; i < count; ++i) {
    for (T& input : inputs) {
      input = test::random_element<T>(random, !test::adds_in_rank_order);
    }
    const T result = test::reference<T>(op, {inputs.data(), static_cast<std::size_t>(world.size())});
    std::memcpy(&made.mine[i * sizeof(T)], &inputs[world.rank()], sizeof(T));
    std::memcpy(&made.expected[i * sizeof(T)], &result, sizeof(T));
  }
  return made;
}

using erased_allreduce = void (*)(test::world_type&, void*, std::size_t);

void check_op(test::world_type& world, as::dtype type, std::string_view op, decltype(&make_op_case<int>) make,
              erased_allreduce run) {
  INFO(std::string(op) << " of " << std::string(name_of(type)));
  for (const std::size_t count : test::sizes_for_every_op) {
    const op_case given = make(world, op, count);
    test::buffer<std::uint8_t> data(world, given.mine);
    run(world, data.data(), count);
    CHECK_MESSAGE(data.read() == given.expected, count << " elements");
  }
}

template <class T, class Op>
void check_op_if_it_applies(test::world_type& world) {
  if constexpr (as::op_for<Op, T>) {
    check_op(world, as::dtype_of<T>, Op::name, make_op_case<T>,
             [](test::world_type& comm, void* data, std::size_t count) {
               as::allreduce(comm, as::tensor_view<T, test::space>(static_cast<T*>(data), {count}), Op{});
             });
  }
}

template <class Op, class... Types>
void check_op_on(test::world_type& world, as::detail::type_list<Types...> /*types*/) {
  (check_op_if_it_applies<Types, Op>(world), ...);
}

template <class... Ops>
void check_ops(test::world_type& world, Ops... /*ops*/) {
  (check_op_on<Ops>(world, as::detail::element_types{}), ...);
}

} // namespace

TEST_CASE("every op on every element type has the bits of the serial reference") {
  test::on_every_world([](test::world_type& world) {
    check_ops(world, as::sum, as::mean, as::prod, as::min, as::max, as::bit_and, as::bit_or, as::bit_xor,
              as::logical_and, as::logical_or, as::logical_xor);
  });
}
