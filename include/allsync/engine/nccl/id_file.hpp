#pragma once

#include <allsync/engine/nccl/launch.hpp>
#include <allsync/engine/waiter.hpp>

#include <nccl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace allsync::nccl {

/// Passes NCCL's id from rank 0 to the others through files that all of them can see, and removes the files.
///
/// Each rank asks with a random token and accepts only an answer that repeats it, so what a killed job left under the
/// same path does no harm. Jobs that run at the same time need different paths.
class id_file {
public:
  explicit id_file(std::string path, seconds timeout = default_timeout) : path_(std::move(path)), timeout_(timeout) {}

  void operator()(ncclUniqueId& id, const launch& place) const {
    if (place.rank == 0) {
      answer_all(std::string(id.internal, sizeof id.internal), place.size);
    } else {
      ask(place.rank).copy(id.internal, sizeof id.internal);
    }
  }

private:
  static constexpr std::size_t token_bytes = 16;

  std::string question_of(int rank) const { return detail::text({path_, ".", rank, ".question"}); }
  std::string answer_to(int rank) const { return detail::text({path_, ".", rank, ".answer"}); }

  static std::string read(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  /// Readers see the old contents or the new, never a part.
  static void write(const std::string& path, const std::string& contents) {
    const std::string draft = path + ".draft";
    if (!(std::ofstream(draft, std::ios::binary) << contents << std::flush) ||
        std::rename(draft.c_str(), path.c_str()) != 0) {
      throw error(detail::text({"allsync: cannot write ", detail::quote(path), ": ", std::strerror(errno)}));
    }
  }

  /// Polls each of the `awaited` ranks until `is_done` holds for it.
  template <class Poll>
  void wait_for(std::vector<int> awaited, Poll is_done) const {
    const detail::timeout_setting limit(timeout_);
    detail::waiter pace(limit, false);
    while (std::erase_if(awaited, is_done), !awaited.empty()) {
      if (pace.pause() == detail::waiter::phase::expired) {
        throw timeout_error(detail::text({"allsync: start-up timed out waiting for ", detail::name_ranks(awaited),
                                          " at ", detail::quote(path_), "; all ranks must see that folder"}));
      }
    }
  }

  void answer_all(const std::string& id, int size) const {
    std::vector<int> ranks(size - 1);
    std::iota(ranks.begin(), ranks.end(), 1);
    std::vector<std::string> answered(size);
    wait_for(ranks, [&](int rank) {
      const std::string token = read(question_of(rank));
      if (!token.empty() && std::exchange(answered[rank], token) != token) {
        write(answer_to(rank), token + id);
      }
      return token.empty() && !answered[rank].empty();
    });
  }

  std::string ask(int rank) const {
    std::string token(token_bytes, '\0');
    if (getentropy(token.data(), token.size()) != 0) {
      throw error(detail::text({"allsync: getentropy failed: ", std::strerror(errno)}));
    }
    write(question_of(rank), token);
    std::string answer;
    wait_for({0}, [&](int /*first_rank*/) { return (answer = read(answer_to(rank))).starts_with(token); });
    std::remove(answer_to(rank).c_str());
    std::remove(question_of(rank).c_str());
    return answer.substr(token_bytes);
  }

  std::string path_;
  seconds timeout_;
};

} // namespace allsync::nccl
