// Lets an op be a plain class, made from its Attributes and run on a Call. Either may throw.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "buffer.h"
#include "bytes.h"
#include "tf_api.h"

namespace tfgraph {

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

class Status {
 public:
  tf::Status* get() const { return status_.get(); }
  void check() const;

 private:
  std::unique_ptr<tf::Status, void (*)(tf::Status*)> status_{tf::NewStatus(), tf::DeleteStatus};
};

class Attributes {
 public:
  explicit Attributes(tf::Construction* construction) : construction_(construction) {}

  int64_t integer(const char* name) const;
  // An integer that is not negative.
  size_t count(const char* name) const;
  std::vector<int64_t> integers(const char* name) const;
  std::vector<tf::Type> types(const char* name) const;
  std::vector<std::string> strings(const char* name) const;
  // Of a list that must have one entry.
  tf::Type type(const char* name) const;
  std::string string(const char* name) const;

 private:
  // Its entries, and for strings their bytes.
  std::pair<int32_t, int32_t> size_of(const char* name) const;

  tf::Construction* construction_;
  Status status_;
};

class Tensor {
 public:
  explicit Tensor(tf::Tensor* tensor) : tensor_(tensor, tf::DeleteTensor) {}

  tf::Tensor* get() const { return tensor_.get(); }
  tf::Type type() const { return tf::TensorType(get()); }
  size_t size() const { return tf::TensorElementCount(get()); }

  template <typename Item>
  Item* data() const {
    return static_cast<Item*>(tf::TensorData(get()));
  }

  // Of a tensor of numbers.
  Bytes bytes() const { return {data<char>(), size() * tf::DataTypeSize(type())}; }
  // Of a string tensor.
  std::vector<Bytes> strings() const;
  // Of an int64 tensor of one element, which is not negative.
  size_t count() const;

 private:
  std::unique_ptr<tf::Tensor, void (*)(tf::Tensor*)> tensor_;
};

class Call {
 public:
  explicit Call(tf::Context* context) : context_(context) {}

  Tensor input(size_t position) const;
  void give(size_t position, Buffer values, const std::vector<size_t>& shape) const;
  void give(size_t position, const std::vector<Bytes>& strings) const;

 private:
  tf::Context* context_;
  Status status_;
};

class Kernel {
 public:
  virtual ~Kernel() = default;
  // Several threads may call it at once.
  virtual void run(const Call& call) const = 0;
};

// In TensorFlow's notation for op definitions.
struct Signature {
  const char* name;
  std::vector<const char*> inputs;
  std::vector<const char*> outputs;
  std::vector<const char*> attributes;
  bool is_stateful = false;
};

using KernelMaker = Kernel* (*)(const Attributes&);

void* construct(tf::Construction* construction, KernelMaker make);
void register_op(const Signature& signature, void* (*create)(tf::Construction*));

template <typename Op>
void register_op(const Signature& signature) {
  register_op(signature, [](tf::Construction* construction) {
    return construct(construction,
                     [](const Attributes& attributes) -> Kernel* { return new Op(attributes); });
  });
}

}  // namespace tfgraph
