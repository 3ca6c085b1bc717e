find_package(MPI QUIET COMPONENTS CXX)
set(needs MPI::MPI_CXX)
set(needs_in_words "MPI (Debian: libopenmpi-dev or libmpich-dev)")
