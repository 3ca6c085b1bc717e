#pragma once

#include <stdexcept>

namespace allsync {

/// The base of every exception that allsync throws.
class error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Ranks disagree on a call, or one refused its own arguments. All of them get it, their data is unchanged, and the
/// communicator still works.
class mismatch_error : public error {
public:
  using error::error;
};

/// A peer was late. The communicator is spent.
class timeout_error : public error {
public:
  using error::error;
};

/// A peer died, left or gave up. The communicator is spent.
class peer_error : public error {
public:
  using error::error;
};

} // namespace allsync
