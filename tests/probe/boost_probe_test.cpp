#include "../support/world.hpp"

#include <allsync/adapt/boost_probe.hpp>
#include <allsync/probe/gather.hpp>

#include <boost/serialization/string.hpp>

namespace {

struct prediction {
  std::string text;
  double score = 0;

  template <class Archive>
  void serialize(Archive& archive, unsigned /*version*/) {
    archive& text& score;
  }
};

} // namespace

TEST_CASE("any serialisable object can be gathered") {
  test::on_ranks(3, [](test::world_type& world) {
    as::probes probes;
    if (world.rank() > 0) {
      as::record_object(probes, "best", prediction{std::string(world.rank(), 'a'), world.rank() / 2.0});
    }
    const as::probe_report report = as::gather_probes(world, probes);
    const std::vector<prediction> all = as::objects_of<prediction>(report["best"]);
    CHECK(report["best"].ranks == std::vector{1, 2});
    CHECK((all.at(0).text == "a" && all.at(1).text == "aa" && all.at(1).score == 1));
    test::check_throws<as::error>([&] { as::objects_of<int>(report["best"]); }, {"objects of this type"});
  });
}
