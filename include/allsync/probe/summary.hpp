#pragma once

#include <allsync/ops/ops.hpp>
#include <allsync/ops/pack.hpp>
#include <allsync/probe/value.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <variant>

namespace allsync {

/// A number's weight in a mean, such as the size of the batch that it came from.
struct weighted_by {
  double weight;

  explicit weighted_by(probe_number auto amount) : weight(static_cast<double>(amount)) {}
};

/// What becomes of a probe's numbers: `as::sum`, `as::mean`, `as::min` or `as::max` of all that were recorded, or by
/// default each rank's last.
struct probe_reduction {
  enum class kind : std::uint8_t { none, total, average, least, greatest };

  kind how = kind::none;
  double weight = 1;

  probe_reduction() = default;
  probe_reduction(sum_t /*op*/) : how(kind::total) {}
  probe_reduction(mean_t /*op*/) : how(kind::average) {}
  probe_reduction(weighted_by amount) : how(kind::average), weight(amount.weight) {}
  probe_reduction(min_t /*op*/) : how(kind::least) {}
  probe_reduction(max_t /*op*/) : how(kind::greatest) {}
};

namespace detail {

constexpr std::string_view reduction_name(probe_reduction::kind how) {
  return std::array{"no op", "sum", "mean", "min", "max"}[static_cast<std::size_t>(how)];
}

/// Enough about some numbers for any reduction. Integers stay exact, and a NaN wins min and max.
class number_summary {
public:
  void add(const probe_value& number, double weight) {
    number_summary one;
    one.count_ = 1;
    one.weight_ = weight;
    if (const double* real = std::get_if<double>(&number)) {
      one.has_reals_ = true;
      one.real_total_ = *real;
      one.has_nan_ = is_nan(*real);
      one.least_ = *real;
    } else {
      one.whole_total_ = number.index() == 0 ? __int128_t{std::get<0>(number)} : __int128_t{std::get<1>(number)};
      one.least_ = static_cast<long double>(one.whole_total_);
    }
    one.greatest_ = one.least_;
    one.weighted_total_ = weight > 0 ? weight * static_cast<double>(one.least_) : 0; // an empty batch's loss is a NaN
    add(one);
  }

  void add(const number_summary& other) {
    least_ = count_ == 0 || other.least_ < least_ ? other.least_ : least_;
    greatest_ = count_ == 0 || other.greatest_ > greatest_ ? other.greatest_ : greatest_;
    count_ += other.count_;
    whole_total_ += other.whole_total_;
    real_total_ += other.real_total_;
    weighted_total_ += other.weighted_total_;
    weight_ += other.weight_;
    has_reals_ = has_reals_ || other.has_reals_;
    has_nan_ = has_nan_ || other.has_nan_;
  }

  probe_value reduced(probe_reduction::kind how) const {
    constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
    if (how == probe_reduction::kind::average) {
      return weight_ > 0 ? weighted_total_ / weight_ : not_a_number;
    }
    const long double extreme = how == probe_reduction::kind::least ? least_ : greatest_;
    const bool is_total = how == probe_reduction::kind::total;
    if (has_reals_) {
      return has_nan_   ? not_a_number
             : is_total ? real_total_ + static_cast<double>(whole_total_)
                        : static_cast<double>(extreme);
    }
    const __int128_t whole = is_total ? whole_total_ : static_cast<__int128_t>(extreme);
    return whole < INT64_MIN || whole > UINT64_MAX ? probe_value(static_cast<double>(whole))
           : whole < 0                             ? probe_value(static_cast<std::int64_t>(whole))
                                                   : value_from(static_cast<std::uint64_t>(whole));
  }

private:
  __int128_t whole_total_ = 0;
  long double least_ = 0; ///< Which holds every 64-bit integer.
  long double greatest_ = 0;
  double real_total_ = 0;
  double weighted_total_ = 0;
  double weight_ = 0;
  std::uint64_t count_ = 0;
  bool has_reals_ = false;
  bool has_nan_ = false;
};

} // namespace detail
} // namespace allsync
