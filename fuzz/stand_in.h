// Stands in for TensorFlow behind tf_api.h. It ends the process if an op misuses that API.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "bytes.h"
#include "tf_api.h"

namespace tfgraph::tf {

struct Status {
  Code code = kOk;
  std::string message;
};

struct Tensor {
  Type type;
  std::vector<int64_t> shape;
  size_t size;
  std::shared_ptr<void> memory;
};

struct KernelBuilder {
  void* (*create)(Construction*);
  void (*run)(void*, Context*);
  void (*destroy)(void*);
};

struct OpBuilder {
  std::string name;
  std::vector<std::string> attributes, inputs, outputs;
  KernelBuilder kernel;
};

struct Attribute {
  std::string kind;              // It is "int" or "type", or "list(int)", "list(type)" or "list(string)".
  std::vector<int64_t> numbers;  // Types are numbers too.
  std::vector<std::string> strings;
};

struct Construction {
  std::map<std::string, Attribute> attributes;
  Status status;
};

struct Output {
  Type type;
  bool holds_flags;  // The signature says bool, so each byte must be 0 or 1.
  std::shared_ptr<Tensor> given;
};

struct Context {
  std::vector<Tensor> inputs;
  std::vector<Output> outputs;
  Status status;
};

// In the order of their names.
const std::vector<OpBuilder>& registered_ops();

// The types are numbered from 1 to this.
constexpr int kLastType = 30;
// It is zero for strings, resources and variants.
size_t size_of(Type type);

// Each lies in a heap block of just its size, as does each string. An empty tensor's data is null.
Tensor tensor_of(Type type, Bytes numbers);
Tensor tensor_of(const std::vector<Bytes>& strings);

// Reads every byte. Equal tensors give equal results.
std::string contents_of(const Tensor& tensor);

}  // namespace tfgraph::tf
