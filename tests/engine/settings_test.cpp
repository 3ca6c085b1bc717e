#include "../support/world.hpp"

#include <limits>
#include <string_view>

namespace {

as::detail::settings settings_with(const char* name, const char* value) {
  static std::pair<std::string_view, const char*> variable;
  variable = {name, value};
  return as::detail::settings([](const char* asked) { return asked == variable.first ? variable.second : nullptr; });
}

} // namespace

TEST_CASE("the variables are read as people write them, or refused with the choices") {
  for (const auto& [text, seconds] : {std::pair{"30", 30.0},
                                      {"1.5s", 1.5},
                                      {"500ms", 0.5},
                                      {"10 min", 600},
                                      {"2h", 7200},
                                      {"", 0},
                                      {"none", std::numeric_limits<double>::max()}}) {
    CHECK(settings_with("ALLSYNC_TIMEOUT", text).timeout_seconds == seconds);
  }
  for (const char* text : {"0", "-1", "soon", "nan", "1,5", "3 days", "s"}) {
    test::check_throws<as::error>([&] { settings_with("ALLSYNC_TIMEOUT", text); }, {text, "such as 30, 500ms"});
  }
  CHECK(settings_with("ALLSYNC_WAIT", "spin").only_spins);
  CHECK_FALSE(settings_with("ALLSYNC_LOG", "info").watches_calls());
  test::check_throws<as::error>([] { settings_with("ALLSYNC_WAIT", "\x1b[2J"); }, {"\\x1b[2J", "auto or spin"});
  test::check_throws<as::error>([] { settings_with("ALLSYNC_LOG", "debug"); }, {"off, info or calls"});
}
