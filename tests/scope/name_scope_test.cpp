#include "../support/world.hpp"

#include <thread>

TEST_CASE("name scopes nest, reset and are restored") {
  const as::name_scope outer("a");
  {
    const as::name_scope empty("");
    const as::name_scope inner("b/");
    CHECK(as::name_scope::qualify("w") == "a/b/w");
    const as::name_scope fresh("c", as::reset);
    CHECK(as::name_scope::qualify("w") == "c/w");
    const as::name_scope top("", as::reset);
    CHECK(as::name_scope::qualify("w") == "w");
  }
  CHECK_THROWS([] {
    const as::name_scope doomed("x");
    throw as::error("out");
  }());
  CHECK(as::name_scope::current() == "a");
  std::thread([] { CHECK(as::name_scope::current().empty()); }).join();
}

TEST_CASE("a device scope inherits only the node name") {
  const as::device_scope outer(as::device::cuda(1), "left");
  {
    const as::device_scope inner(as::device::cpu());
    CHECK(as::device_scope::current() == as::device_label{as::device::cpu(), "left"});
    const as::device_scope named("right");
    CHECK(as::device_scope::current() == as::device_label{std::nullopt, "right"});
  }
  CHECK(as::device_scope::current() == as::device_label{as::device::cuda(1), "left"});
  std::thread([] { CHECK(as::device_scope::current() == as::device_label{}); }).join();
}

static_assert(as::detail::matches("*/bias", "a/b/bias") && as::detail::matches("a*b*", "ab") &&
              as::detail::matches("l?.w", "l1.w"));
static_assert(!as::detail::matches("bias", "a/bias") && !as::detail::matches("a*b", "abc") &&
              !as::detail::matches("?", ""));
