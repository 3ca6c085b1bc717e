# For the scripts beside this one, which each build a user's project outside the checkout.
set -eu
source_dir=$(cd "$(dirname "$0")/../.." && pwd)
export CMAKE_GENERATOR=Ninja # tools/setup installs no make
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$source_dir/tests/package/consumer" "$work"

configure() {
  rm -rf "$work/build"
  env -u CXXFLAGS cmake -S "$work/consumer" -B "$work/build" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@"
}

consume() {
  configure "$@"
  if grep -E '"command":.* -(W|O|march|mtune|ffast-math)' "$work/build/compile_commands.json"; then
    echo "A warning or optimisation flag has leaked to the consumer." >&2
    exit 1
  fi
  cmake --build "$work/build"
  "$source_dir/tools/on-loopback" "$work/build/consumer"
}

# Installs allsync as a packager would, with no component's dependency in sight, and moves it to $work/moved.
install_and_move() {
  cmake -S "$source_dir" -B "$work/allsync" -DALLSYNC_BUILD_TESTS=OFF -DALLSYNC_BUILD_EXAMPLES=OFF \
    -DALLSYNC_BUILD_TOOLS=OFF -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON
  cmake --install "$work/allsync" --prefix "$work/first" >/dev/null
  mv "$work/first" "$work/moved"
  rm -r "$work/allsync"
}
