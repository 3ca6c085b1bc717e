# Takes the optional dependencies from the system: conan create packaging/conan -pr default -pr packaging/conan/system.profile
[platform_requires]
nlohmann_json/3.11.2
hdf5/1.10.8
zlib/1.2.13
yaml-cpp/0.7.0
cli11/2.1.2
