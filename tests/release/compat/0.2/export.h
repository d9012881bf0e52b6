/* The ABI between cuhold and a library that it loads, for exporting from C or Rust. C++ has export.hpp, which writes
 * all this for you. docs/libraries.md has examples.
 *
 * A library does not link libcuhold. It exports each function NAME as a symbol:
 *
 *   CUHOLD_EXPORTED const cuhold_export *cuhold_exported_NAME(void);
 *
 * A library that was built against this header loads in every later release. */

#ifndef CUHOLD_EXPORT_H
#define CUHOLD_EXPORT_H

#include <stdint.h>

#ifdef __cplusplus
#define CUHOLD_EXPORTED extern "C" __attribute__((visibility("default"), used))
#else
#define CUHOLD_EXPORTED __attribute__((visibility("default"), used))
#endif

#define CUHOLD_EXPORT_ABI 1

/* The kinds of types. An argument or a result is the value itself, unless it says otherwise here. */
#define CUHOLD_EXPORT_VOID 0
#define CUHOLD_EXPORT_BOOL 1
#define CUHOLD_EXPORT_SIGNED 2
#define CUHOLD_EXPORT_UNSIGNED 3
#define CUHOLD_EXPORT_FLOAT 4
#define CUHOLD_EXPORT_BFLOAT 5
#define CUHOLD_EXPORT_STRUCT 6
/* A cuhold_export_span of GPU memory, up to the end of the buffer. It has 0 bytes for a null pointer, and for an
 * address that was given as a number. Not for a result. */
#define CUHOLD_EXPORT_POINTER 7
/* As an argument, a cuhold_export_span that is followed by a NUL. As a result, the bytes. */
#define CUHOLD_EXPORT_TEXT 8
/* A `void *`. */
#define CUHOLD_EXPORT_OBJECT 9

/* In a type's flags: the function only reads through this pointer, or only reads this object. */
#define CUHOLD_EXPORT_CONST 1

/* In a function's flags: it issues its work to the call's stream. Without this, it uses CUDA's default stream. */
#define CUHOLD_EXPORT_TAKES_STREAM 1
/* With that one: all it does is issue work to the stream, and the same arguments give the same work. So a pool may
 * capture one call as a CUDA graph, and launch that in place of later calls. */
#define CUHOLD_EXPORT_MAY_CAPTURE 2

/* What a call returns, if not 0. The caller gets FUNCTION, INVALID_ARGUMENT, OUT_OF_MEMORY or UNSUPPORTED. */
#define CUHOLD_EXPORT_FAILED 1
#define CUHOLD_EXPORT_INVALID_ARGUMENT 2
#define CUHOLD_EXPORT_OUT_OF_MEMORY 3
#define CUHOLD_EXPORT_UNSUPPORTED 4

typedef struct cuhold_export_type {
  uint32_t kind;
  /* The size of a number or a struct, or of the number that a pointer points to. For a parameter that is an object: 0,
   * or its size if it is a plain struct. Unless a function of the library makes such objects, the caller then gives a
   * struct, and the argument points to a copy. */
  uint32_t bytes;
  /* For a pointer: the kind of number that it points to, or VOID for anything. */
  uint32_t target;
  uint32_t flags;
  /* For errors: the type's name, and the parameter's. Either may be NULL. */
  const char *name;
  const char *parameter;
  /* For an object: any address that stands for its type alone. */
  const void *identity;
} cuhold_export_type;

typedef struct cuhold_export_span {
  void *data;
  uint64_t bytes;
} cuhold_export_span;

/* One call. It and all that it points to are valid until the function returns. The device's context is current. */
typedef struct cuhold_export_call {
  /* One for each parameter, aligned to 16 bytes. */
  void *const *arguments;
  /* A CUstream or cudaStream_t. It does not synchronise with the default stream. */
  void *stream;
  /* Copies the result or, before a failure is returned, its text. */
  void (*give)(struct cuhold_export_call *call, const void *data, uint64_t bytes);
  /* A symbol of the driver in use, real or simulated, such as "cuMemAlloc_v2"; or NULL. */
  void *(*driver)(struct cuhold_export_call *call, const char *symbol);
  /* The path of one of NVIDIA's libraries that suits the driver and the GPU, such as "cublasLt", found as NVRTC is. If
   * there is none it gives NULL, and a failure's text that says so. */
  const char *(*find)(struct cuhold_export_call *call, const char *library);
} cuhold_export_call;

/* It and all that it points to stay valid and unchanged. */
typedef struct cuhold_export {
  /* CUHOLD_EXPORT_ABI. It comes first in every version. */
  uint32_t abi;
  uint32_t flags;
  const cuhold_export_type *parameters;
  uint64_t parameter_count;
  cuhold_export_type result;
  /* Calls on different streams may be under way at once, each stream's on a thread of its own. It must not throw. */
  int32_t (*call)(cuhold_export_call *call);
  /* For a function that makes an object. The context is current. It must not throw. */
  void (*destroy)(void *object);
} cuhold_export;

/* A library may also export this. It is called, with no arguments and no stream, each time that the library is loaded
 * on a device, and the load fails if it does.
 *
 *   CUHOLD_EXPORTED int32_t cuhold_library_setup(cuhold_export_call *call);
 */

#endif
