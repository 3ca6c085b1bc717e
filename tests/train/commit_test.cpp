#include "../support/buffer.hpp"

namespace {

using commit_topology = as::topology<test::world_type, test::neck, test::task>;
using commit_model = as::model<commit_topology>;

/// Ranks 0 and 1 share a neck, and rank 1 is the odd one. Rank 2 is not involved, and must hear of it all the same.
template <class Error = as::mismatch_error>
void check_commit_fails(const std::function<void(commit_model&, test::buffer<float>&, bool odd)>& build,
                        std::initializer_list<std::string_view> phrases) {
  test::on_ranks(3, [&](test::world_type& world) {
    const commit_topology topo(world, as::by_block<test::neck>(2), as::by_key<test::task>(world.rank()));
    commit_model model(topo);
    test::buffer<float> data(world, test::values<float>(32));
    build(model, data, world.rank() == 1);
    test::check_throws<Error>([&] { model.commit(); }, phrases);
    CHECK(as::allreduce_value(world, 1, as::sum) == 3);
  });
}

} // namespace

TEST_CASE("commit names the tensor and the ranks that disagree") {
  using test::neck;
  check_commit_fails(
      [](auto& model, auto&, bool odd) {
        as::parameter<neck, float>(model, "w", {2, odd ? 4 : 3});
      },
      {"tensor \"w\"", "rank 0 has a float32 [2x3] parameter", "rank 1 has a float32 [2x4] parameter"});
  check_commit_fails([](auto& model, auto&, bool odd) { as::buffer<neck, int>(model, odd ? "b" : "a", {}); },
                     {"tensor \"a\"", "rank 1 has no such tensor", "tensor \"b\"", "rank 0 has no such tensor"});
  check_commit_fails(
      [](auto& model, auto&, bool odd) {
        odd ? (void)as::buffer<neck, int>(model, "w", {}) : (void)as::buffer<neck, float>(model, "w", {});
      },
      {"rank 0 has a float32", "rank 1 has a int32"});
  check_commit_fails(
      [](auto& model, auto&, bool odd) {
        as::parameter<neck, float>(model, "w", {});
        if (odd) {
          model.freeze("w");
        }
      },
      {"rank 1 has a float32 [] frozen parameter"});
  check_commit_fails(
      [](auto& model, auto& data, bool odd) {
        model.buffer("a", as::shared<neck>(data.view(0, {4})));
        model.buffer("b", as::shared<neck>(data.view(odd ? 0 : 4, {4})));
      },
      {"tensor \"b\"", "tied to \"a\""});
}

TEST_CASE("one rank's mistake fails commit on all") {
  using test::task;
  check_commit_fails(
      [](auto& model, auto&, bool odd) {
        as::buffer<task, int>(model, "a", {});
        as::buffer<task, int>(model, odd ? "a" : "b", {});
      },
      {"rank 1", "\"a\" is registered twice"});
  check_commit_fails(
      [](auto& model, auto& data, bool odd) {
        model.parameter("w", as::shared<task>(data.view(0, {4})), data.view(8, {odd ? 3 : 4}));
      },
      {"rank 1", "\"w\"", "gradient's shape"});
  check_commit_fails([](auto& model, auto&, bool odd) { as::parameter<task, float>(model, "w", {odd ? -1 : 1}); },
                     {"rank 1", "negative"});
  check_commit_fails(
      [](auto& model, auto& data, bool odd) {
        model.parameter("w", as::shared<task>(data.view(0, {4})), data.view(odd ? 3 : 4, {4}));
      },
      {"rank 1", "tensor \"w\" and the gradient of \"w\" overlap"});
  check_commit_fails<as::error>(
      [](auto& model, auto&, bool) {
        as::buffer<task, int>(model, "head", {});
        model.ignore("haed");
      },
      {"ignore(\"haed\") fits no tensor"});
}

TEST_CASE("tied names must agree, and partial overlaps are refused") {
  using test::neck;
  check_commit_fails(
      [](auto& model, auto& data, bool) {
        model.buffer("a", as::shared<neck>(data));
        model.buffer("b", as::shared<test::task>(data));
      },
      {"\"a\" and \"b\" are the same memory", "different scopes"});
  check_commit_fails(
      [](auto& model, auto& data, bool) {
        model.parameter("a", as::shared<neck>(data.view(0, {4})), data.view(4, {4}));
        model.parameter("b", as::shared<neck>(data.view(0, {4})), data.view(8, {4}));
      },
      {"different gradients"});
  check_commit_fails(
      [](auto& model, auto& data, bool) {
        model.buffer("a", as::shared<neck>(data.view(0, {4}, {3})));
        model.buffer("b", as::shared<neck>(data.view(4, {2}, {2})));
      },
      {"\"a\"", "\"b\"", "overlap"});
}
