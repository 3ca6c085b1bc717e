#pragma once

// Probes of any object that Boost.MPI could send. It needs Boost.Serialization, which Boost::mpi brings.

#include <allsync/probe/probes.hpp>

#include <boost/archive/binary_iarchive.hpp>
#include <boost/archive/binary_oarchive.hpp>

#include <sstream>
#include <string>
#include <string_view>
#include <typeinfo>
#include <variant>
#include <vector>

namespace allsync {

/// Records a copy of `object`. A later one replaces it.
template <class T>
void record_object(probes& into, std::string_view name, const T& object) {
  std::ostringstream bytes;
  {
    boost::archive::binary_oarchive archive(bytes);
    archive << object;
  }
  into.record_bytes(name, probe_kind::object, typeid(T).name(), bytes.view());
}

/// One for each of the probe's `ranks`.
template <class T>
std::vector<T> objects_of(const probe& found) {
  found.require(found.kind == probe_kind::object && found.object_type == typeid(T).name(), "objects of this type");
  std::vector<T> objects;
  for (const probe_value& value : found.values) {
    std::istringstream bytes(std::get<std::string>(value));
    boost::archive::binary_iarchive archive(bytes);
    archive >> objects.emplace_back();
  }
  return objects;
}

} // namespace allsync
