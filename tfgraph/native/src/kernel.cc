#include "kernel.h"

#include <algorithm>
#include <new>

namespace tfgraph {
namespace {

constexpr size_t kMostAxes = 254;

// No exception may pass into TensorFlow.
template <typename Work, typename Where>
void guarded(const Work& work, void (*fail)(Where*, tf::Status*), Where* where) {
  const auto report = [&](tf::Code code, const char* message) {
    const Status status;
    tf::SetStatus(status.get(), code, message);
    fail(where, status.get());
  };
  try {
    work();
  } catch (const std::bad_alloc&) {
    report(tf::kResourceExhausted, "There is no memory for a batch. Use smaller batches or widths.");
  } catch (const std::exception& error) {
    report(tf::kInvalidArgument, error.what());
  }
}

void run(void* kernel, tf::Context* context) {
  guarded([&] { static_cast<Kernel*>(kernel)->run(Call(context)); }, tf::OpKernelContext_Failure, context);
}

template <typename Entry>
Entry only_entry(std::vector<Entry> entries, const char* name) {
  if (entries.size() != 1) throw std::invalid_argument(std::string(name) + " must have one entry.");
  return std::move(entries.front());
}

void destroy(void* kernel) { delete static_cast<Kernel*>(kernel); }

}  // namespace

void Status::check() const {
  if (tf::GetCode(get()) == tf::kResourceExhausted) throw std::bad_alloc();
  if (tf::GetCode(get()) != tf::kOk) throw std::runtime_error(tf::Message(get()));
}

int64_t Attributes::integer(const char* name) const {
  int64_t value = 0;
  tf::OpKernelConstruction_GetAttrInt64(construction_, name, &value, status_.get());
  status_.check();
  return value;
}

size_t Attributes::count(const char* name) const {
  const int64_t value = integer(name);
  if (value < 0) throw std::invalid_argument(std::string(name) + " must not be negative.");
  return value;
}

std::pair<int32_t, int32_t> Attributes::size_of(const char* name) const {
  int32_t entries = 0;
  int32_t bytes = 0;
  tf::OpKernelConstruction_GetAttrSize(construction_, name, &entries, &bytes, status_.get());
  status_.check();
  return {std::max(entries, 0), std::max(bytes, 0)};
}

std::vector<int64_t> Attributes::integers(const char* name) const {
  const int32_t count = size_of(name).first;
  std::vector<int64_t> values(count);
  tf::OpKernelConstruction_GetAttrInt64List(construction_, name, values.data(), count, status_.get());
  status_.check();
  return values;
}

std::vector<tf::Type> Attributes::types(const char* name) const {
  const int32_t count = size_of(name).first;
  std::vector<tf::Type> values(count);
  tf::OpKernelConstruction_GetAttrTypeList(construction_, name, values.data(), count, status_.get());
  status_.check();
  return values;
}

std::vector<std::string> Attributes::strings(const char* name) const {
  const auto [count, bytes] = size_of(name);
  std::vector<char*> starts(count);
  std::vector<size_t> sizes(count);
  std::string storage(bytes, '\0');
  tf::OpKernelConstruction_GetAttrStringList(construction_, name, starts.data(), sizes.data(), count,
                                             storage.data(), storage.size(), status_.get());
  status_.check();
  std::vector<std::string> values(count);
  for (int32_t at = 0; at < count; ++at) values[at].assign(starts[at], sizes[at]);
  return values;
}

tf::Type Attributes::type(const char* name) const { return only_entry(types(name), name); }

std::string Attributes::string(const char* name) const { return only_entry(strings(name), name); }

std::vector<Bytes> Tensor::strings() const {
  std::vector<Bytes> found(size());
  const auto* string = data<tf::String>();
  for (Bytes& each : found) {
    each = {tf::StringGetDataPointer(string), tf::StringGetSize(string)};
    ++string;
  }
  return found;
}

size_t Tensor::count() const {
  require(size() == 1 && *data<int64_t>() >= 0, "A count must be one number that is not negative.");
  return *data<int64_t>();
}

Tensor Call::input(size_t position) const {
  tf::Tensor* tensor = nullptr;
  tf::GetInput(context_, static_cast<int>(position), &tensor, status_.get());
  status_.check();
  return Tensor(tensor);
}

void Call::give(size_t position, Buffer values, const std::vector<size_t>& shape) const {
  const tf::Type type = tf::ExpectedOutputDataType(context_, static_cast<int>(position));
  const std::vector<int64_t> sizes(shape.begin(), shape.end());
  size_t bytes = tf::DataTypeSize(type);
  require(bytes > 0, "An output must hold numbers.");
  // TensorFlow ends the process on a shape that it cannot hold.
  require(shape.size() <= kMostAxes, "An output has too many axes.");
  for (const size_t size : shape) {
    require(size <= INT64_MAX && !__builtin_mul_overflow(bytes, size, &bytes), "An output is too large.");
  }
  const auto recycle = [](void* memory, size_t /*bytes*/, void* /*argument*/) { Buffer::recycle(memory); };
  const Tensor tensor(tf::NewTensor(type, sizes.data(), static_cast<int>(sizes.size()), values.release(),
                                    bytes, recycle, nullptr));
  tf::SetOutput(context_, static_cast<int>(position), tensor.get(), status_.get());
  status_.check();
}

void Call::give(size_t position, const std::vector<Bytes>& strings) const {
  const auto count = static_cast<int64_t>(strings.size());
  const Tensor tensor(tf::AllocateOutput(context_, static_cast<int>(position), tf::kString, &count, 1,
                                         count * sizeof(tf::String), status_.get()));
  status_.check();
  auto* out = tensor.data<tf::String>();
  for (const Bytes string : strings) tf::StringCopy(out++, string.data(), string.size());
}

void* construct(tf::Construction* construction, KernelMaker make) {
  Kernel* kernel = nullptr;
  guarded([&] { kernel = make(Attributes(construction)); }, tf::OpKernelConstruction_Failure, construction);
  return kernel;
}

void register_op(const Signature& signature, void* (*create)(tf::Construction*)) {
  tf::OpBuilder* op = tf::NewOpDefinitionBuilder(signature.name);
  for (const char* each : signature.inputs) tf::OpDefinitionBuilderAddInput(op, each);
  for (const char* each : signature.outputs) tf::OpDefinitionBuilderAddOutput(op, each);
  for (const char* each : signature.attributes) tf::OpDefinitionBuilderAddAttr(op, each);
  tf::OpDefinitionBuilderSetIsStateful(op, signature.is_stateful);
  // Python knows the shapes, and sets them.
  tf::OpDefinitionBuilderSetShapeInferenceFunction(op, tf::ShapeInferenceContextSetUnknownShape);
  const Status status;
  tf::RegisterOpDefinition(op, status.get());
  status.check();
  tf::RegisterKernelBuilder(signature.name, tf::NewKernelBuilder(signature.name, "CPU", create, run, destroy),
                            status.get());
  status.check();
}

}  // namespace tfgraph
