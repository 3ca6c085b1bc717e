#pragma once

// The names that the docs' fragments take for granted. They are only compiled, so nothing is defined.

#include <allsync/mpi.hpp>

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

namespace as = allsync;

struct task : as::scope<"task"> {};
struct backbone : as::scope<"backbone"> {};
struct neck : as::scope<"neck"> {};

extern int argc;
extern char** argv;
extern as::mpi::communicator world;
extern as::topology<as::mpi::communicator, task, backbone, neck> topo;
extern as::model<decltype(topo)> model;
extern as::optimizer<as::mpi::communicator, as::adamw> optimizer;
extern as::parameter_id head, id, w_id;
extern as::cosine_schedule schedule;

extern int t, n, rows, width, passes, samples, step;
extern float* p;
extern double loss;
extern std::vector<float> v, w, dw, m, x, stem, partial, values;
extern std::vector<std::int64_t> indices, ids, labels;
extern std::string path;

struct data_loader {
  bool has_next() const;
  int next();
};
extern data_loader loader;
void backward(int batch = 0);
void my_update(as::tensor_view<float> weights, as::tensor_view<float> gradient);
std::string loader_state();
void restore_loader(const std::string& state);
