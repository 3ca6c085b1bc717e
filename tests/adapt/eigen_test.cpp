#include <allsync/adapt/eigen.hpp>

#include "../support/world.hpp"

namespace {

using row_major = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::MatrixXd numbered() { return Eigen::VectorXd::LinSpaced(20, 1, 20).reshaped(4, 5); }

/// Sums the part that `choose` picks on two equal ranks, which must double it and nothing else.
template <class Matrix>
void check_part(const test::world_type& world, const auto& choose) {
  Matrix data = numbered();
  Matrix expected = data;
  choose(expected) *= 2;
  as::allreduce(world, choose(data), as::sum);
  CHECK((data == expected));
}

static_assert(as::view_t<Eigen::VectorXf>::is_always_contiguous && as::view_t<row_major>::is_always_contiguous);
static_assert(as::borrowed<Eigen::Block<Eigen::MatrixXf>> && as::borrowed<Eigen::Map<Eigen::ArrayXf>>);
static_assert(!as::borrowed<Eigen::MatrixXf> && !as::borrowed<Eigen::Array3f>);
static_assert(std::is_const_v<as::view_t<Eigen::Map<const Eigen::MatrixXf>>::element_type>);

} // namespace

TEST_CASE("Eigen: matrices are combined by row and column, whatever each rank's order in memory") {
  as::threads::run(2, [](auto& world) {
    Eigen::MatrixXd by_columns = numbered();
    row_major by_rows = 10 * numbered();
    world.rank() == 0 ? as::allreduce(world, by_columns, as::sum) : as::allreduce(world, by_rows, as::sum);
    CHECK((world.rank() == 0 ? by_columns == 11 * numbered() : by_rows == 11 * numbered()));

    Eigen::MatrixXd odd(2 + world.rank(), 3 - world.rank());
    test::check_throws([&] { as::broadcast(world, odd); }, {"[2x3]", "[3x2]"});
  });
}

TEST_CASE("Eigen: blocks, maps and references are reduced in place, and their surroundings are not") {
  as::threads::run(2, [](auto& world) {
    using matrix = Eigen::MatrixXd;
    using stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
    check_part<matrix>(world, [](auto& m) { return m.block(1, 2, 2, 3); });
    check_part<row_major>(world, [](auto& m) { return m.block(1, 2, 2, 3); });
    check_part<matrix>(world, [](auto& m) { return m.row(1); });
    check_part<matrix>(world, [](auto& m) { return m.col(2).tail(3); });
    check_part<matrix>(world, [](auto& m) { return m.diagonal(); });
    check_part<matrix>(world, [](auto& m) { return m.leftCols(2).transpose().array(); });
    check_part<matrix>(world, [](auto& m) { return m.reshaped(); });
    check_part<matrix>(world, [](auto& m) { return Eigen::Ref<matrix>(m.bottomRows(2)); });
    check_part<matrix>(world, [](auto& m) { return Eigen::Map<matrix, 0, stride>(m.data(), 2, 2, stride(7, 2)); });
  });
}

TEST_CASE("Eigen: large matrices and models give the same results whether or not the ranks' orders agree") {
  as::threads::run(3, [](auto& world) {
    const Eigen::MatrixXd start = Eigen::VectorXd::LinSpaced(22500, 1, 22500).reshaped(150, 150);
    const auto check = [&](auto weights, bool has_common_order) {
      Eigen::MatrixXd expected = start;
      expected.topRows(140) *= 3;
      as::allreduce(world, weights.topRows(140), as::sum);
      CHECK((weights == expected));
      weights = world.rank() * start;
      as::broadcast(world, weights, as::root{1});
      as::reduce(world, weights, as::sum);
      CHECK((weights == (world.rank() == 0 ? 3 : 1) * start));

      decltype(weights) slopes = world.rank() * start;
      as::model model{as::topology<test::world_type>(world)};
      model.parameter("weights", as::shared<as::global>(weights), slopes);
      model.commit();
      model.broadcast();
      as::optimizer(model, as::sgd{.lr = 1}).step();
      CHECK(weights.isApprox(2 * start));
      CHECK(model.core()->entries()[0].value.tensor.is_contiguous() == (has_common_order || weights.IsRowMajor));
    };
    check(start, true);
    world.rank() == 1 ? check(row_major(start), false) : check(start, false);

    Eigen::MatrixXd odd(world.rank() == 0 ? 200 : 2, 150);
    test::check_throws([&] { as::broadcast(world, odd); }, {"[200x150]", "[2x150]"});
  });
}

TEST_CASE("Eigen: a model trains matrices, and its 16-bit floats are ours") {
  as::threads::run(2, [](auto& world) {
    Eigen::MatrixXd weights = numbered();
    row_major slopes = numbered() * (2 * world.rank() + 1);
    as::model model{as::topology<test::world_type>(world)};
    model.parameter("weights", as::shared<as::global>(weights), slopes);
    model.commit();
    model.allreduce_gradients(as::mean);
    CHECK((slopes == 2 * numbered()));

    Eigen::Vector<Eigen::half, 2> halves(Eigen::half(60000), Eigen::half(world.rank()));
    as::allreduce(world, halves, as::mean);
    CHECK((halves.cast<float>() == Eigen::Vector2f(60000, 0.5)));
    CHECK(static_cast<float>(as::allreduce_value(world, Eigen::bfloat16(3), as::sum)) == 6);
  });
}
