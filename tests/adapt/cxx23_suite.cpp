// The adapters that need a newer standard library and DLPack 1.x. tools/run-ecosystem-tests builds this.
#include "mdspan_test.cpp"

#include "../support/threads_main.cpp"
#include "dlpack_test.cpp"

static_assert(DLPACK_MAJOR_VERSION == 1);
