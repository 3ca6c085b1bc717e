#pragma once

#include <allsync/adapt/torch/sharing_rule.hpp>
#include <allsync/train/registry.hpp>

#include <algorithm>
#include <cstddef>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace allsync::detail {

/// Lists a module's tensors, each once however many names it has, and finds the rule that gives each its scope.
class module_census {
public:
  struct member {
    at::Tensor tensor;
    bool is_buffer;
    std::string name; ///< The least of its names, so that ranks agree whatever their order of registration.
    const sharing_rule* rule;
    std::set<std::string> other_names{};
  };

  /// Throws if the rules do not give each tensor exactly one scope.
  [[gnu::cold]] module_census(const torch::nn::Module& root, std::span<const sharing_rule> rules)
      : rules_(rules), is_used_(rules.size()) {
    walk(root, "", nullptr);
    for (std::size_t index = 0; index < rules.size(); ++index) {
      if (rules[index].module == nullptr) {
        patterns_.note(rules[index].verb(), rules[index].text, is_used_[index] != 0);
      } else if (is_used_[index] == 0) {
        throw error(describe(rules[index]) + " is for a module that is no part of the wrapped one; pass it to "
                                             "register_module");
      }
    }
    for (std::size_t index = 0; index < members_.size(); ++index) {
      members_[index].rule = &decide(members_[index].name, claims_[index]);
    }
  }

  std::span<const member> members() const { return members_; }
  /// Which name rules fit something here. Ranks may have different modules, so only all together can judge them.
  const pattern_check& patterns() const { return patterns_; }

private:
  struct claim {
    const sharing_rule* rule;
    std::string name;
  };

  static std::string describe(const sharing_rule& rule) {
    return text({rule.verb(), "<", printable(rule.scope), ">(", quote(rule.text), ")"});
  }

  // NOLINTNEXTLINE(misc-no-recursion): no deeper than libtorch's own walks
  void walk(const torch::nn::Module& module, const std::string& prefix, const sharing_rule* outer) {
    const sharing_rule* own = nullptr;
    for (std::size_t index = 0; index < rules_.size(); ++index) {
      if (const sharing_rule& rule = rules_[index]; rule.module == &module) {
        if (own != nullptr && own->scope != rule.scope) {
          throw error(text({"the tensors ", quote(prefix + "*"), " have two scopes: ", describe(*own), " and ",
                            describe(rule), " are for the same module"}));
        }
        own = &rule;
        is_used_[index] = 1;
      }
    }
    const sharing_rule* innermost = own != nullptr ? own : outer;
    for (const bool is_buffer : {false, true}) {
      for (const auto& item : is_buffer ? module.named_buffers(false) : module.named_parameters(false)) {
        add(item.value(), is_buffer, prefix + item.key(), innermost);
      }
    }
    for (const auto& child : module.named_children()) {
      walk(*child.value(), prefix + child.key() + ".", innermost);
    }
  }

  void add(const at::Tensor& tensor, bool is_buffer, const std::string& name, const sharing_rule* innermost) {
    const auto [found, is_new] = index_of_.try_emplace(tensor.unsafeGetTensorImpl(), members_.size());
    if (is_new) {
      members_.push_back({tensor, is_buffer, name, nullptr});
      claims_.emplace_back();
    }
    member& known = members_[found->second];
    known.other_names.insert({known.name, name});
    known.name = std::move(known.other_names.extract(known.other_names.begin()).value());
    known.is_buffer = known.is_buffer && is_buffer;
    std::vector<claim>& claims = claims_[found->second];
    for (std::size_t index = 0; index < rules_.size(); ++index) {
      if (rules_[index].fits(name)) {
        claims.push_back({&rules_[index], name});
        is_used_[index] = 1;
      }
    }
    if (innermost != nullptr) {
      claims.push_back({innermost, name});
    }
  }

  static const sharing_rule& decide(const std::string& name, std::vector<claim> claims) {
    const auto is_by_module = [](const claim& made) { return made.rule->module != nullptr; };
    if (!std::all_of(claims.begin(), claims.end(), is_by_module)) {
      std::erase_if(claims, is_by_module);
    }
    if (claims.empty()) {
      throw error(text({"tensor ", quote(name), " has no scope; give one to it or to a module that holds it"}));
    }
    const claim& first = claims.front();
    for (const claim& other : claims) {
      if (other.rule->scope != first.rule->scope) {
        throw error(text({"tensor ", quote(first.name), " has two scopes: by ", describe(*first.rule), ", and ",
                          other.name == first.name ? "" : text({"as ", quote(other.name), " "}), "by ",
                          describe(*other.rule)}));
      }
    }
    return *first.rule;
  }

  std::span<const sharing_rule> rules_;
  std::vector<char> is_used_; ///< By rule.
  std::vector<member> members_;
  std::vector<std::vector<claim>> claims_; ///< By member.
  std::unordered_map<const void*, std::size_t> index_of_;
  pattern_check patterns_;
};

} // namespace allsync::detail
