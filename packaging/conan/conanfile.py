import os
import re

from conan import ConanFile
from conan.tools.cmake import CMake, CMakeDeps, CMakeToolchain, cmake_layout
from conan.tools.files import copy, load


class Allsync(ConanFile):
    name = "allsync"
    description = "Typed, scoped collectives for C++20"
    license = "MIT"
    topics = ("collectives", "mpi", "nccl", "distributed-training", "header-only")
    package_type = "header-library"
    settings = "os", "arch", "compiler", "build_type"
    no_copy_source = True

    # Every header is always packaged; an option brings in what some of them need. MPI, CUDA, NCCL and libtorch have to
    # suit the machine, so their components take the system's.
    options = {name: [True, False] for name in ("checkpoint", "hdf5", "layout", "tools")}
    default_options = dict.fromkeys(options, False)
    options_description = {
        "checkpoint": "nlohmann/json, for allsync::checkpoint",
        "hdf5": "HDF5, zlib and nlohmann/json, for allsync::hdf5",
        "layout": "yaml-cpp, for allsync::layout",
        "tools": "Build the allsync command",
    }

    def _checkout(self, *parts):
        return os.path.join(self.recipe_folder, "..", "..", *parts)

    def set_version(self):
        self.version = re.search(r"project\(allsync VERSION (\S+)", load(self, self._checkout("CMakeLists.txt")))[1]

    def export_sources(self):
        for name in ("CMakeLists.txt", "LICENSE"):
            copy(self, name, self._checkout(), self.export_sources_folder, excludes="*/*")
        for folder in ("cmake", "include", "tools"):
            copy(self, "*", self._checkout(folder), os.path.join(self.export_sources_folder, folder))

    def requirements(self):
        wanted = self.options
        if wanted.checkpoint or wanted.hdf5 or wanted.tools:
            self.requires("nlohmann_json/[>=3.10 <4]")
        if wanted.hdf5 or wanted.tools:
            self.requires("hdf5/[>=1.10 <2]")
            self.requires("zlib/[>=1.2.11 <2]")
        if wanted.layout or wanted.tools:
            self.requires("yaml-cpp/[>=0.7 <1]")
        if wanted.tools:
            self.requires("cli11/[>=2.1 <3]", visible=False)

    def package_id(self):
        if not self.info.options.tools:
            self.info.clear()

    def layout(self):
        cmake_layout(self)

    def generate(self):
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables.update(ALLSYNC_BUILD_TESTS=False, ALLSYNC_BUILD_EXAMPLES=False,
                                         ALLSYNC_BUILD_TOOLS=bool(self.options.tools))
        toolchain.generate()
        CMakeDeps(self).generate()

    def build(self):
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self):
        CMake(self).install()
        copy(self, "LICENSE", self.source_folder, os.path.join(self.package_folder, "licenses"))

    def package_info(self):
        # Consumers get allsync's own CMake package, which looks up each component's dependency where they build.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = [os.path.join("share", "cmake", "allsync")]
        self.cpp_info.system_libs = ["pthread"]
        self.cpp_info.libdirs = []
        self.cpp_info.bindirs = ["bin"] if self.options.tools else []
        if self.options.tools:
            self.runenv_info.prepend_path("PATH", os.path.join(self.package_folder, "bin"))
