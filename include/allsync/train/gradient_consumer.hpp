#pragma once

#include <cstddef>
#include <string>

namespace allsync::detail {

/// Who updates a parameter, and so wants to hear when its gradient is complete.
template <class Stream>
class gradient_consumer {
public:
  /// Returns whether it will itself wait for that stream before the gradient is read.
  virtual bool on_written(std::size_t index, Stream written_on) = 0;
  /// All names of the gradient have been written.
  virtual void on_complete(std::size_t owner) = 0;
  /// Another consumer is about to take a step.
  virtual void on_other_step() = 0;
  virtual bool overlaps() const = 0;
  /// Whether it holds state that a checkpoint can save.
  virtual bool has_state() const = 0;
  /// Whether it has been told of a complete gradient since its last step began.
  virtual bool is_under_way() const = 0;
  virtual std::string describe() const = 0;

protected:
  ~gradient_consumer() = default;
};

} // namespace allsync::detail
