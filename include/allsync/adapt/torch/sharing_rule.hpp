#pragma once

#include <allsync/scope/scope.hpp>
#include <allsync/tensor/error.hpp>
#include <allsync/train/pattern.hpp>

#include <torch/nn/module.h>

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace allsync {

/// A libtorch module, given as itself, its holder or a shared pointer.
class module_ref {
public:
  module_ref(const torch::nn::Module& module) : module_(&module) {}
  template <class Module>
  module_ref(const torch::nn::ModuleHolder<Module>& holder) : module_ref(holder.ptr()) {}
  template <class Module>
  module_ref(const std::shared_ptr<Module>& pointer) : module_(pointer.get()) {
    if (module_ == nullptr) {
      throw error("allsync: the pointer to a module is null");
    }
  }

  const torch::nn::Module& get() const { return *module_; }

private:
  const torch::nn::Module* module_;
};

/// Gives a scope to some of a module's parameters and buffers. Make one with `for_module`, `for_prefix`, `for_suffix`
/// or `for_pattern`.
struct sharing_rule {
  enum class choice : std::uint8_t { module, prefix, suffix, pattern };

  choice by;
  std::string scope;
  std::string text; ///< For a module, the name of its class.
  const torch::nn::Module* module = nullptr;

  bool fits(std::string_view name) const {
    return by == choice::prefix   ? name.starts_with(text)
           : by == choice::suffix ? name.ends_with(text)
                                  : by == choice::pattern && detail::matches(text, name);
  }

  const char* verb() const {
    return std::array{"for_module", "for_prefix", "for_suffix", "for_pattern"}[static_cast<std::size_t>(by)];
  }
};

template <scope_tag Scope>
struct scoped_rule : sharing_rule {
  using scope_type = Scope;

  scoped_rule(choice chosen_by, std::string_view words, const torch::nn::Module* part = nullptr)
      : sharing_rule{chosen_by, std::string(Scope::name), std::string(words), part} {}
};

/// Everything in a module, unless a module within it, or a name rule, says otherwise.
template <scope_tag Scope>
scoped_rule<Scope> for_module(module_ref part) {
  return {sharing_rule::choice::module, part.get().name(), &part.get()};
}

// Name rules, which override modules. Names are those of `named_parameters()` and `named_buffers()`.

template <scope_tag Scope>
scoped_rule<Scope> for_prefix(std::string_view prefix) {
  return {sharing_rule::choice::prefix, prefix};
}

template <scope_tag Scope>
scoped_rule<Scope> for_suffix(std::string_view suffix) {
  return {sharing_rule::choice::suffix, suffix};
}

/// `*` stands for any text, and `?` for one byte.
template <scope_tag Scope>
scoped_rule<Scope> for_pattern(std::string_view pattern) {
  return {sharing_rule::choice::pattern, pattern};
}

/// For rules that are read at run time. The scope is matched to the topology's by name.
inline sharing_rule for_pattern(std::string_view pattern, std::string_view scope_name) {
  return {sharing_rule::choice::pattern, std::string(scope_name), std::string(pattern)};
}

/// Rules in braces, or in a vector. In braces, a scope that the topology lacks does not compile.
template <class Topology>
struct sharing_rules {
  std::vector<sharing_rule> all;

  sharing_rules(std::vector<sharing_rule> rules) : all(std::move(rules)) {}

  template <std::derived_from<sharing_rule>... Rules>
  sharing_rules(const Rules&... rules) : all{rules...} {
    (require_scope_of(rules), ...);
  }

private:
  static void require_scope_of(const sharing_rule& /*by_name*/) {}

  template <class Scope>
  static void require_scope_of(const scoped_rule<Scope>& /*typed*/) {
    Topology::template index_of<Scope>();
  }
};

} // namespace allsync
