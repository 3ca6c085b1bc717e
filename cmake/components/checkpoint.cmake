find_package(nlohmann_json 3.10 QUIET)
set(needs nlohmann_json::nlohmann_json)
set(needs_in_words "nlohmann/json (Debian: nlohmann-json3-dev)")
