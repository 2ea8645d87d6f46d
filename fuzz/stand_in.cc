#include "stand_in.h"

#include <array>

#include "input.h"

namespace tfgraph::tf {
namespace {

constexpr size_t kMostAxes = 254;
constexpr size_t kAlignment = 64;
// TensorFlow has no memory for an output with more strings than this.
constexpr int64_t kMostStrings = 1 << 10;

std::vector<OpBuilder> ops;

// What a String holds here.
struct Text {
  char* data;
  size_t size;
  size_t unused;
};
static_assert(sizeof(Text) == sizeof(String));

void assign(Text& text, Bytes bytes) {
  delete[] text.data;
  text = {new char[bytes.size()], bytes.size(), 0};
  append(text.data, bytes);
}

Tensor empty_strings(size_t count) {
  const auto release = [count](Text* texts) {
    for (size_t at = 0; at < count; ++at) delete[] texts[at].data;
    delete[] texts;
  };
  return {kString, {static_cast<int64_t>(count)}, count, {new Text[count](), release}};
}

const Attribute& attribute(const Construction* construction, const char* name, Bytes kind = "") {
  const auto found = construction->attributes.find(name);
  EXPECT(found != construction->attributes.end());
  EXPECT(kind.empty() || found->second.kind == kind);
  return found->second;
}

template <typename Number>
void copy_numbers(const Attribute& list, Number* out, int room) {
  EXPECT(static_cast<size_t>(room) == list.numbers.size());
  for (const int64_t number : list.numbers) *out++ = static_cast<Number>(number);
}

Output& output(Context* context, int position) {
  EXPECT(static_cast<size_t>(position) < context->outputs.size());
  return context->outputs[position];
}

void fail(Status& own, const Status* given) {
  EXPECT(own.code == kOk && given->code != kOk && !given->message.empty());
  own = *given;
}

}  // namespace

const std::vector<OpBuilder>& registered_ops() { return ops; }

size_t size_of(Type type) {
  constexpr std::array<uint8_t, kLastType> kSizes{4, 8, 4,  1, 2, 1, 0, 8, 8, 1, 1, 1, 4, 2, 2,
                                                  2, 2, 16, 2, 0, 0, 4, 8, 1, 1, 1, 1, 1, 1, 1};
  return kSizes.at(type - 1);
}

Tensor tensor_of(Type type, Bytes numbers) {
  // Without a size, the elements are objects that an op must not read.
  const size_t count = numbers.size() / std::max<size_t>(size_of(type), 1);
  const Bytes whole = numbers.substr(0, count * size_of(type));
  char* memory = new char[whole.size()];
  append(memory, whole);
  return {type, {static_cast<int64_t>(count)}, count, {memory, std::default_delete<char[]>()}};
}

Tensor tensor_of(const std::vector<Bytes>& strings) {
  Tensor tensor = empty_strings(strings.size());
  auto* text = static_cast<Text*>(tensor.memory.get());
  for (const Bytes string : strings) assign(*text++, string);
  return tensor;
}

std::string contents_of(const Tensor& tensor) {
  const void* memory = tensor.memory.get();
  if (tensor.type != kString) return {static_cast<const char*>(memory), tensor.size * size_of(tensor.type)};
  std::string contents;
  for (size_t at = 0; at < tensor.size; ++at) {
    const Text& text = static_cast<const Text*>(memory)[at];
    EXPECT(text.data != nullptr);
    contents.append(std::to_string(text.size)).append(":").append(text.data, text.size);
  }
  return contents;
}

// NOLINTBEGIN(readability-identifier-naming): TensorFlow names them.
extern "C" {

Status* TF_NewStatus() { return new Status; }
void TF_DeleteStatus(Status* status) { delete status; }
void TF_SetStatus(Status* status, Code code, const char* message) { *status = {code, message}; }
Code TF_GetCode(const Status* status) { return status->code; }
const char* TF_Message(const Status* status) { return status->message.c_str(); }

OpBuilder* TF_NewOpDefinitionBuilder(const char* name) { return new OpBuilder{name, {}, {}, {}, {}}; }
void TF_OpDefinitionBuilderAddAttr(OpBuilder* op, const char* text) { op->attributes.emplace_back(text); }
void TF_OpDefinitionBuilderAddInput(OpBuilder* op, const char* text) { op->inputs.emplace_back(text); }
void TF_OpDefinitionBuilderAddOutput(OpBuilder* op, const char* text) { op->outputs.emplace_back(text); }

// These three matter only to graphs.
void TF_OpDefinitionBuilderSetIsStateful(OpBuilder*, bool) {}
void TF_OpDefinitionBuilderSetShapeInferenceFunction(OpBuilder*, void (*)(ShapeContext*, Status*)) {}
void TF_ShapeInferenceContextSetUnknownShape(ShapeContext*, Status*) {}

void TF_RegisterOpDefinition(OpBuilder* op, Status*) {
  const std::unique_ptr<OpBuilder> owned(op);
  auto later = ops.begin();
  while (later != ops.end() && later->name < op->name) ++later;
  ops.insert(later, *op);
}

KernelBuilder* TF_NewKernelBuilder(const char*, const char*, void* (*create)(Construction*),
                                   void (*run)(void*, Context*), void (*destroy)(void*)) {
  return new KernelBuilder{create, run, destroy};
}

void TF_RegisterKernelBuilder(const char* name, KernelBuilder* kernel, Status*) {
  const std::unique_ptr<KernelBuilder> owned(kernel);
  for (OpBuilder& op : ops) {
    if (op.name == name) op.kernel = *kernel;
  }
}

void TF_OpKernelConstruction_GetAttrSize(Construction* construction, const char* name, int32_t* entries,
                                         int32_t* bytes, Status*) {
  const Attribute& found = attribute(construction, name);
  const bool is_list = found.kind.back() == ')';
  *entries = is_list ? static_cast<int32_t>(found.numbers.size() + found.strings.size()) : -1;
  *bytes = found.strings.empty() ? -1 : 0;
  for (const std::string& string : found.strings) *bytes += static_cast<int32_t>(string.size());
}

void TF_OpKernelConstruction_GetAttrInt64(Construction* construction, const char* name, int64_t* out,
                                          Status*) {
  copy_numbers(attribute(construction, name, "int"), out, 1);
}

void TF_OpKernelConstruction_GetAttrInt64List(Construction* construction, const char* name, int64_t* out,
                                              int room, Status*) {
  copy_numbers(attribute(construction, name, "list(int)"), out, room);
}

void TF_OpKernelConstruction_GetAttrTypeList(Construction* construction, const char* name, Type* out,
                                             int room, Status*) {
  copy_numbers(attribute(construction, name, "list(type)"), out, room);
}

void TF_OpKernelConstruction_GetAttrStringList(Construction* construction, const char* name, char** starts,
                                               size_t* sizes, int room, void* storage, size_t bytes,
                                               Status*) {
  const std::vector<std::string>& strings = attribute(construction, name, "list(string)").strings;
  EXPECT(static_cast<size_t>(room) == strings.size());
  char* out = static_cast<char*>(storage);
  for (const std::string& string : strings) {
    EXPECT(string.size() <= bytes);
    bytes -= string.size();
    *starts++ = out;
    *sizes++ = string.size();
    out = append(out, string);
  }
}

void TF_OpKernelConstruction_Failure(Construction* construction, Status* status) {
  fail(construction->status, status);
}

void TF_OpKernelContext_Failure(Context* context, Status* status) { fail(context->status, status); }

void TF_GetInput(Context* context, int position, Tensor** out, Status*) {
  EXPECT(static_cast<size_t>(position) < context->inputs.size());
  *out = new Tensor(context->inputs[position]);
}

Type TF_ExpectedOutputDataType(Context* context, int position) { return output(context, position).type; }

void TF_SetOutput(Context* context, int position, const Tensor* tensor, Status*) {
  Output& wanted = output(context, position);
  EXPECT(!wanted.given && tensor->type == wanted.type);
  wanted.given = std::make_shared<Tensor>(*tensor);
}

Tensor* TF_AllocateOutput(Context* context, int position, Type type, const int64_t* shape, int axes,
                          size_t bytes, Status* status) {
  EXPECT(type == kString && axes == 1 && shape[0] >= 0 && bytes == shape[0] * sizeof(String));
  if (shape[0] > kMostStrings) {
    TF_SetStatus(status, kResourceExhausted, "OOM");
    return nullptr;
  }
  auto* tensor = new Tensor(empty_strings(shape[0]));
  TF_SetOutput(context, position, tensor, status);
  return tensor;
}

Tensor* TF_NewTensor(Type type, const int64_t* shape, int axes, void* memory, size_t bytes,
                     void (*release)(void*, size_t, void*), void* argument) {
  EXPECT(static_cast<size_t>(axes) <= kMostAxes);
  int64_t size = 1;
  for (int axis = 0; axis < axes; ++axis) {
    EXPECT(shape[axis] >= 0 && !__builtin_mul_overflow(size, shape[axis], &size));
  }
  EXPECT(size_of(type) > 0 && bytes % size_of(type) == 0);
  EXPECT(bytes / size_of(type) == static_cast<size_t>(size));
  // TensorFlow would copy memory that is not aligned.
  EXPECT(memory != nullptr && reinterpret_cast<uintptr_t>(memory) % kAlignment == 0);
  const auto give_back = [=](void* own) { release(own, bytes, argument); };
  return new Tensor{type, {shape, shape + axes}, static_cast<size_t>(size), {memory, give_back}};
}

void TF_DeleteTensor(Tensor* tensor) { delete tensor; }
Type TF_TensorType(const Tensor* tensor) { return tensor->type; }
void* TF_TensorData(const Tensor* tensor) { return tensor->size == 0 ? nullptr : tensor->memory.get(); }
int64_t TF_TensorElementCount(const Tensor* tensor) { return static_cast<int64_t>(tensor->size); }
size_t TF_DataTypeSize(Type type) { return size_of(type); }

void TF_StringCopy(String* string, const char* data, size_t size) {
  assign(*reinterpret_cast<Text*>(string), {data, size});
}

const char* TF_StringGetDataPointer(const String* string) {
  return reinterpret_cast<const Text*>(string)->data;
}

size_t TF_StringGetSize(const String* string) { return reinterpret_cast<const Text*>(string)->size; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

// The library finds them by name, which says nothing of their types.
#define TFGRAPH_MATCH(name, ...) static_assert(std::is_same_v<decltype(&TF_##name), decltype(name)>);
TFGRAPH_TF_FUNCTIONS(TFGRAPH_MATCH)

}  // namespace tfgraph::tf
