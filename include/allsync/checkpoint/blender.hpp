#pragma once

#include <allsync/checkpoint/contents.hpp>
#include <allsync/checkpoint/real_kernels.hpp>
#include <allsync/checkpoint/type_kind.hpp>
#include <allsync/engine/partition.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace allsync::detail {

/// One checkpoint's tensor, as a term of a mean.
struct blend_term {
  const checkpoint* from; ///< Only its path and its source are used.
  tensor_place place;
  std::optional<dtype> type;
  double weight = 1;
  std::int64_t whole_weight = 1;
};

/// Computes parts of a weighted mean of tensors, in buffers of its own. With one term, that is a conversion.
class blender {
public:
  /// Fills `out` with `result`'s units in `range`. All terms are of `result`'s kind. Floats are divided by `divisor`,
  /// and integers by their weights' total. Returns whether integers or bools differed between the terms.
  bool blend(const stored_tensor& result, std::span<const blend_term> terms, double divisor, index_range range,
             std::byte* out) {
    result_ = &result;
    terms_ = terms;
    range_ = range;
    const bool has_one_type =
        std::all_of(terms.begin(), terms.end(), [&](const blend_term& term) { return term.type == result.type; });
    const type_kind kind = kind_of(result.type);
    if (kind == type_kind::real || kind == type_kind::complex) {
      if (has_one_type && terms.size() == 1 && terms[0].weight == divisor) {
        read(terms[0], out);
      } else {
        blend_reals(divisor, !has_one_type, out);
      }
      return false;
    }
    const blend_term* odd_one = has_one_type ? copy_if_equal(out) : terms.data();
    if (odd_one != nullptr && kind == type_kind::foreign) {
      fail_on(odd_one->from->path,
              {"tensor ", quote(result.name), " differs from that in ", quote(terms[0].from->path.native()),
               ", and its type, ", printable(result.foreign_type), ", cannot be averaged"});
    }
    return odd_one != nullptr && blend_integers(out);
  }

private:
  template <class T>
  static T* room(std::vector<T>& buffer, std::size_t count) {
    if (buffer.size() < count) {
      buffer = std::vector<T>(); // first, so that the two are never held at once
      buffer.resize(count);
    }
    return buffer.data();
  }

  std::size_t unit_of(const blend_term& term) const { return term.type ? size_of(*term.type) : result_->unit; }

  std::byte* read(const blend_term& term, std::byte* out = nullptr) {
    const std::size_t bytes = range_.count * unit_of(term);
    out = out != nullptr ? out : room(input_, bytes);
    term.from->source->read(*result_, term.place, range_.first * unit_of(term), {out, bytes});
    return out;
  }

  [[noreturn]] void refuse_overflow() const {
    fail_on(terms_[0].from->path,
            {"tensor ", quote(result_->name), " has a value that is too large for ", name_of(*result_->type)});
  }

  /// Returns the first term that is not equal to the first of all, which `out` then holds.
  const blend_term* copy_if_equal(std::byte* out) {
    read(terms_[0], out);
    for (const blend_term& term : terms_.subspan(1)) {
      if (std::memcmp(read(term), out, range_.count * result_->unit) != 0) {
        return &term;
      }
    }
    return nullptr;
  }

  const std::byte* sum_reals(double scale, std::size_t count) {
    std::byte* const totals = room(totals_, count * sizeof(double));
    bool is_first = true;
    for (const blend_term& term : terms_) {
      if (term.weight > 0) { // or a NaN would count though its weight is zero
        const dtype type = part_type_of(*term.type);
        std::byte* const scratch = room(floats_, is_half(type) ? count * sizeof(float) : 0);
        accumulate_reals(type, read(term), term.weight * scale, std::exchange(is_first, false), totals, scratch, count);
      }
    }
    return totals;
  }

  void blend_reals(double divisor, bool converts, std::byte* out) {
    const dtype type = part_type_of(*result_->type);
    const std::size_t width = size_of(type);
    const std::size_t count = range_.count * result_->unit / width;
    const blend_term& first = terms_[0];
    const bool is_alone = terms_.size() == 1 && first.weight == divisor;
    if (is_alone && is_half(type) && first.type == dtype::float32) {
      recode_halves(type, true, read(first), out, count);
    } else if (is_alone && result_->type == dtype::float32 && is_half(*first.type)) {
      return recode_halves(*first.type, false, read(first), out, count);
    } else {
      const std::byte* totals = sum_reals(1, count);
      divide_reals(totals, divisor, type, out, room(floats_, is_half(type) ? count * sizeof(float) : 0), count);
    }
    if ((!converts && type != dtype::float64) || !has_nonfinite(type, out, count)) {
      return;
    }
    // Either an input was not finite, or the sum passed float64's range, or the result passes its type's.
    constexpr double scale = 0x1p-64;
    const std::byte* totals = sum_reals(scale, count);
    for (std::size_t index = 0; index < count; ++index) {
      const std::byte* total = totals + index * sizeof(double);
      if (has_nonfinite(type, out + index * width, 1) && is_finite(unaligned<double>::load(total))) {
        divide_reals(total, divisor * scale, type, out + index * width, room(floats_, sizeof(float)), 1);
        if (has_nonfinite(type, out + index * width, 1)) {
          refuse_overflow();
        }
      }
    }
  }

  /// Bools count as 0 and 1, whose mean rounded toward zero is 1 just where all are.
  template <class Visitor>
  static void visit_integer(dtype type, Visitor visitor) {
    visit_dtype(type == dtype::boolean ? dtype::uint8 : type, [&]<class T>(std::type_identity<T> element) {
      if constexpr (integer_element<T>) {
        visitor(element);
      }
    });
  }

  bool blend_integers(std::byte* out) {
    const bool are_truths = result_->type == dtype::boolean;
    __int128_t* const totals = room(exact_totals_, range_.count);
    std::fill_n(totals, range_.count, 0);
    __int128_t* const firsts = room(first_values_, range_.count);
    std::int64_t weight_so_far = 0;
    bool differ = false;
    for (const blend_term& term : terms_) {
      const std::byte* values = read(term);
      visit_integer(*term.type, [&]<class T>(std::type_identity<T>) {
        for (std::size_t index = 0; index < range_.count; ++index) {
          const T stored = unaligned<T>::load(values + index * sizeof(T));
          const __int128_t value =
              are_truths ? static_cast<T>(stored != 0) : stored; // NOLINT(bugprone-signed-char-misuse)
          firsts[index] = &term == terms_.data() ? value : firsts[index];
          differ = differ || value != firsts[index];
          totals[index] += value * term.whole_weight;
        }
      });
      weight_so_far += term.whole_weight;
    }
    visit_integer(*result_->type, [&]<class T>(std::type_identity<T>) {
      for (std::size_t index = 0; index < range_.count; ++index) {
        const __int128_t total = totals[index];
        const auto small = static_cast<std::int64_t>(total); // which divides several times as fast
        const __int128_t exact = small == total ? small / weight_so_far : total / weight_so_far;
        if (exact < std::numeric_limits<T>::min() || exact > std::numeric_limits<T>::max()) {
          refuse_overflow();
        }
        unaligned<T>::store(out + index * sizeof(T), static_cast<T>(exact));
      }
    });
    return differ;
  }

  const stored_tensor* result_ = nullptr;
  std::span<const blend_term> terms_;
  index_range range_;
  std::vector<std::byte> input_;
  std::vector<std::byte> floats_;
  std::vector<std::byte> totals_;
  std::vector<__int128_t> exact_totals_;
  std::vector<__int128_t> first_values_;
};

} // namespace allsync::detail
