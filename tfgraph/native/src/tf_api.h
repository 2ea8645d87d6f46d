// The part of TensorFlow's stable C API that the ops use. It is declared here and looked up when the library
// loads, so that building needs no TensorFlow, and one binary serves several of its releases.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tfgraph::tf {

struct Status;
struct Tensor;
struct OpBuilder;
struct KernelBuilder;
struct Construction;
struct Context;
struct ShapeContext;

// An element of a string tensor. Only its size is public.
struct String {
  uint64_t opaque[3];
};

enum Type : int { kFloat = 1, kUint8 = 4, kString = 7, kInt64 = 9, kBool = 10 };
enum Code : int { kOk = 0, kInvalidArgument = 3, kResourceExhausted = 8 };

// Each has its name after "TF_", its result and its parameters.
#define TFGRAPH_TF_FUNCTIONS(F)                                                                            \
  F(NewStatus, Status*, ())                                                                                \
  F(DeleteStatus, void, (Status*))                                                                         \
  F(SetStatus, void, (Status*, Code, const char*))                                                         \
  F(GetCode, Code, (const Status*))                                                                        \
  F(Message, const char*, (const Status*))                                                                 \
  F(NewOpDefinitionBuilder, OpBuilder*, (const char*))                                                     \
  F(OpDefinitionBuilderAddAttr, void, (OpBuilder*, const char*))                                           \
  F(OpDefinitionBuilderAddInput, void, (OpBuilder*, const char*))                                          \
  F(OpDefinitionBuilderAddOutput, void, (OpBuilder*, const char*))                                         \
  F(OpDefinitionBuilderSetIsStateful, void, (OpBuilder*, bool))                                            \
  F(OpDefinitionBuilderSetShapeInferenceFunction, void, (OpBuilder*, void (*)(ShapeContext*, Status*)))    \
  F(ShapeInferenceContextSetUnknownShape, void, (ShapeContext*, Status*))                                  \
  F(RegisterOpDefinition, void, (OpBuilder*, Status*))                                                     \
  F(NewKernelBuilder, KernelBuilder*,                                                                      \
    (const char*, const char*, void* (*)(Construction*), void (*)(void*, Context*), void (*)(void*)))      \
  F(RegisterKernelBuilder, void, (const char*, KernelBuilder*, Status*))                                   \
  F(OpKernelConstruction_GetAttrSize, void, (Construction*, const char*, int32_t*, int32_t*, Status*))     \
  F(OpKernelConstruction_GetAttrInt64, void, (Construction*, const char*, int64_t*, Status*))              \
  F(OpKernelConstruction_GetAttrInt64List, void, (Construction*, const char*, int64_t*, int, Status*))     \
  F(OpKernelConstruction_GetAttrTypeList, void, (Construction*, const char*, Type*, int, Status*))         \
  F(OpKernelConstruction_GetAttrStringList, void,                                                          \
    (Construction*, const char*, char**, size_t*, int, void*, size_t, Status*))                            \
  F(OpKernelConstruction_Failure, void, (Construction*, Status*))                                          \
  F(OpKernelContext_Failure, void, (Context*, Status*))                                                    \
  F(GetInput, void, (Context*, int, Tensor**, Status*))                                                    \
  F(ExpectedOutputDataType, Type, (Context*, int))                                                         \
  F(AllocateOutput, Tensor*, (Context*, int, Type, const int64_t*, int, size_t, Status*))                  \
  F(SetOutput, void, (Context*, int, const Tensor*, Status*))                                              \
  F(NewTensor, Tensor*, (Type, const int64_t*, int, void*, size_t, void (*)(void*, size_t, void*), void*)) \
  F(DeleteTensor, void, (Tensor*))                                                                         \
  F(TensorType, Type, (const Tensor*))                                                                     \
  F(TensorData, void*, (const Tensor*))                                                                    \
  F(TensorElementCount, int64_t, (const Tensor*))                                                          \
  F(DataTypeSize, size_t, (Type))                                                                          \
  F(StringCopy, void, (String*, const char*, size_t))                                                      \
  F(StringGetDataPointer, const char*, (const String*))                                                    \
  F(StringGetSize, size_t, (const String*))

// NOLINTNEXTLINE(bugprone-macro-parentheses): they are parts of a declaration.
#define TFGRAPH_DECLARE(name, Result, parameters) inline Result(*name) parameters = nullptr;
TFGRAPH_TF_FUNCTIONS(TFGRAPH_DECLARE)
#undef TFGRAPH_DECLARE

}  // namespace tfgraph::tf
