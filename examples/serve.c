// Answers one request to an export through TensorFlow's C API, without Python. docs/export.md says how to
// build it.
//
//   serve FOLDER SIGNATURE ARGUMENT...
//
//   NAME=VALUE   adds one value to an input: a number, 0 or 1 for a bool, or text
//   NAME@FILE    adds a file's bytes, such as a JPEG or a serialized record
//   NAME:2,3     gives the shape of an input that has more than one axis of unknown size
//
// Values are in row-major order. The outputs are printed as one JSON object.

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

#define FAIL(...) (fprintf(stderr, __VA_ARGS__), fputc('\n', stderr), exit(1))
#define MOST_AXES 16

// The numbers of the fields in TensorFlow's meta_graph.proto. A map's entry is a message with a key and a
// value.
enum { SIGNATURES = 5, INPUTS = 1, OUTPUTS = 2, TENSOR_NAME = 1, KEY = 1, VALUE = 2 };

typedef struct {
  const char* data;
  size_t size;
} Bytes;

// The inputs or the outputs of a signature.
typedef struct {
  int count;
  char** names;
  TF_Output* ports;
  TF_Tensor** tensors;
} Side;

static TF_Status* status;

static void check(void) {
  if (TF_GetCode(status) != TF_OK) FAIL("%s", TF_Message(status));
}

static void* resized(void* memory, size_t size) {
  if (!(memory = realloc(memory, size + 1))) FAIL("There is no memory left.");
  return memory;
}

// The C API gives the signatures only as a serialized message, which TensorFlow has checked by then.
static uint64_t take_varint(Bytes* message) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    unsigned char byte = (message->size--, *message->data++);
    value |= (uint64_t)(byte & 127) << shift;
    if (byte < 128) return value;
  }
}

// Moves past the next string or message that has this number. Its `data` is null if there is none.
static Bytes take_field(Bytes* message, uint64_t number) {
  while (message->size) {
    uint64_t tag = take_varint(message), kind = tag & 7;
    uint64_t size = kind == 1 ? 8 : kind == 5 ? 4 : take_varint(message);
    if (kind == 0) continue;
    Bytes field = {message->data, size};
    message->data += size, message->size -= size;
    if (tag >> 3 == number) return field;
  }
  return (Bytes){NULL, 0};
}

static Bytes field_of(Bytes message, uint64_t number) { return take_field(&message, number); }

static char* text_of(Bytes message, uint64_t number) {
  Bytes field = field_of(message, number);
  return strndup(field.data ? field.data : "", field.size);
}

static Bytes find_signature(Bytes meta_graph, const char* name) {
  for (Bytes entry; (entry = take_field(&meta_graph, SIGNATURES)).data;) {
    Bytes key = field_of(entry, KEY);
    if (key.size == strlen(name) && !memcmp(key.data, name, key.size)) return field_of(entry, VALUE);
  }
  FAIL("The export has no signature `%s`. `tfgraph show` lists them.", name);
}

static Side side_of(TF_Graph* graph, Bytes signature, uint64_t number) {
  Side side = {0};
  for (Bytes entry; (entry = take_field(&signature, number)).data; side.count++) {
    side.names = resized(side.names, (side.count + 1) * sizeof *side.names);
    side.ports = resized(side.ports, (side.count + 1) * sizeof *side.ports);
    side.names[side.count] = text_of(entry, KEY);
    char *op = text_of(field_of(entry, VALUE), TENSOR_NAME), *index = strrchr(op, ':');
    if (!index) FAIL("`%s` is no dense tensor.", side.names[side.count]);
    *index++ = '\0';
    side.ports[side.count] = (TF_Output){TF_GraphOperationByName(graph, op), atoi(index)};
    free(op);
  }
  side.tensors = resized(NULL, side.count * sizeof *side.tensors);
  return side;
}

// What follows the name in an argument for this input, or null.
static const char* after_name(const char* argument, const char* name) {
  size_t size = strcspn(argument, "=@:");
  return argument[size] && size == strlen(name) && !memcmp(argument, name, size) ? argument + size : NULL;
}

static void read_file(const char* path, TF_TString* into) {
  FILE* file = fopen(path, "rb");
  char* data = NULL;
  size_t size = 0;
  for (size_t room = 1 << 16; file && !feof(file) && !ferror(file); room *= 2) {
    data = resized(data, room);
    size += fread(data + size, 1, room - size, file);
  }
  if (!file || ferror(file)) FAIL("Cannot read `%s`: %s.", path, strerror(errno));
  TF_StringCopy(into, data, size);
  free(data);
  fclose(file);
}

#define EACH_INTEGER(DO)                                                                \
  DO(TF_BOOL, bool)                                                                     \
  DO(TF_INT8, int8_t) DO(TF_INT16, int16_t) DO(TF_INT32, int32_t) DO(TF_INT64, int64_t) \
      DO(TF_UINT8, uint8_t) DO(TF_UINT16, uint16_t) DO(TF_UINT32, uint32_t)

// `given` starts with its `=` or `@`.
static void store(TF_Tensor* tensor, int64_t at, const char* name, const char* given) {
  void* data = TF_TensorData(tensor);
  const char* text = given + 1;
  char* end = NULL;
  bool fits = true;
  switch (TF_TensorType(tensor)) {
    case TF_STRING: {
      TF_TString* string = (TF_TString*)data + at;
      TF_StringInit(string);
      *given == '@' ? read_file(text, string) : TF_StringCopy(string, text, strlen(text));
      return;
    }
    case TF_FLOAT:
      ((float*)data)[at] = strtof(text, &end);
      break;
    case TF_DOUBLE:
      ((double*)data)[at] = strtod(text, &end);
      break;
#define STORE(TYPE, C)                                    \
  case TYPE: {                                            \
    int64_t value = (errno = 0, strtoll(text, &end, 10)); \
    ((C*)data)[at] = (C)value;                            \
    fits = !errno && ((C*)data)[at] == value;             \
    break;                                                \
  }
      EACH_INTEGER(STORE)
    default:
      FAIL("This program cannot send the type of `%s`.", name);
  }
  if (*given == '@' || end == text || *end || !fits)
    FAIL("`%s%s` is no number of that input's type.", name, given);
}

static TF_Tensor* input_from(char** arguments, const char* name, TF_Graph* graph, TF_Output port) {
  int64_t shape[MOST_AXES], count = 0, known = 1;
  int rank = TF_GraphGetTensorNumDims(graph, port, status), open = -1;
  if (rank < 0 || rank > MOST_AXES) FAIL("This program cannot send the shape of `%s`.", name);
  TF_GraphGetTensorShape(graph, port, shape, rank, status);
  check();
  bool has_shape = false;
  for (char** each = arguments; *each; each++) {
    char* rest = (char*)after_name(*each, name);
    if (rest && *rest == ':') {
      int axes = 0;
      while (*rest && axes < rank) shape[axes++] = strtoll(rest + 1, &rest, 10);
      if (*rest || axes < rank) FAIL("`%s` needs %d sizes.", *each, rank);
      has_shape = true;
    } else if (rest) {
      count++;
    }
  }
  if (!count && !has_shape) FAIL("The signature takes `%s`. Add %s=VALUE.", name, name);
  for (int axis = 0; axis < rank; axis++) {
    if (shape[axis] < 0 && open >= 0)
      FAIL("The shape of `%s` is open. Add its sizes, as in %s:2,3.", name, name);
    if (shape[axis] < 0)
      open = axis;
    else
      known *= shape[axis];
  }
  if (open >= 0) known *= shape[open] = known ? count / known : 0;
  if (known != count) FAIL("The %" PRId64 " values of `%s` do not fill its shape.", count, name);

  TF_DataType type = TF_OperationOutputType(port);
  size_t size = type == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(type);
  TF_Tensor* tensor = TF_AllocateTensor(type, shape, rank, count * size);
  for (int64_t at = 0; *arguments; arguments++) {
    const char* rest = after_name(*arguments, name);
    if (rest && *rest != ':') store(tensor, at++, name, rest);
  }
  return tensor;
}

static void print_text(const char* text, size_t size) {
  putchar('"');
  for (size_t at = 0; at < size; at++) {
    unsigned char byte = text[at];
    printf(byte < ' ' || byte == '"' || byte == '\\' ? "\\u%04x" : "%c", byte);
  }
  putchar('"');
}

// JSON has no words for what is not finite, so these are JavaScript's.
static void print_real(double value) {
  if (isfinite(value))
    printf("%.17g", value);
  else
    fputs(isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity", stdout);
}

static void print_value(const TF_Tensor* tensor, int64_t at, const char* name) {
  const void* data = TF_TensorData(tensor);
  switch (TF_TensorType(tensor)) {
    case TF_STRING: {
      const TF_TString* string = (const TF_TString*)data + at;
      print_text(TF_StringGetDataPointer(string), TF_StringGetSize(string));
      break;
    }
    case TF_FLOAT:
      print_real(((const float*)data)[at]);
      break;
    case TF_DOUBLE:
      print_real(((const double*)data)[at]);
      break;
#define PRINT(TYPE, C)                                 \
  case TYPE:                                           \
    printf("%" PRId64, (int64_t)((const C*)data)[at]); \
    break;
      EACH_INTEGER(PRINT)
    default:
      FAIL("This program cannot print the type of `%s`. Cast it to float32 or int64.", name);
  }
}

// Prints the values from `at` on as nested lists, and gives the position after them.
static int64_t print_from(const TF_Tensor* tensor, int axis, int64_t at, const char* name) {
  if (axis == TF_NumDims(tensor)) return print_value(tensor, at, name), at + 1;
  putchar('[');
  for (int64_t item = 0; item < TF_Dim(tensor, axis); item++) {
    if (item) fputs(", ", stdout);
    at = print_from(tensor, axis + 1, at, name);
  }
  putchar(']');
  return at;
}

int main(int count, char** arguments) {
  if (count < 3)
    FAIL("Usage: %s FOLDER SIGNATURE [NAME=VALUE | NAME@FILE | NAME:SIZE,SIZE]...", arguments[0]);
  const char* tag = "serve";
  status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  TF_Buffer* meta_graph = TF_NewBuffer();
  TF_Session* session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, arguments[1], &tag, 1,
                                                     graph, meta_graph, status);
  check();

  Bytes signature = find_signature((Bytes){meta_graph->data, meta_graph->length}, arguments[2]);
  Side inputs = side_of(graph, signature, INPUTS), outputs = side_of(graph, signature, OUTPUTS);
  for (char** each = arguments + 3; *each; each++) {
    int at = 0;
    while (at < inputs.count && !after_name(*each, inputs.names[at])) at++;
    if (at == inputs.count) FAIL("`%s` is for no input of the signature. `tfgraph show` lists them.", *each);
  }
  for (int at = 0; at < inputs.count; at++) {
    inputs.tensors[at] = input_from(arguments + 3, inputs.names[at], graph, inputs.ports[at]);
  }
  TF_SessionRun(session, NULL, inputs.ports, inputs.tensors, inputs.count, outputs.ports, outputs.tensors,
                outputs.count, NULL, 0, NULL, status);
  check();

  putchar('{');
  for (int at = 0; at < outputs.count; at++) {
    if (at) fputs(", ", stdout);
    print_text(outputs.names[at], strlen(outputs.names[at]));
    fputs(": ", stdout);
    print_from(outputs.tensors[at], 0, 0, outputs.names[at]);
  }
  puts("}");
  TF_CloseSession(session, status);
  check();
  return 0;
}
