# libtorch's package enables languages and sets flags, so it is looked up only by the user, or where this component is
# named: see allsync-config.cmake.
set(needs torch)
set(needs_in_words "libtorch (set CMAKE_PREFIX_PATH; a parent project must find Torch first)")
