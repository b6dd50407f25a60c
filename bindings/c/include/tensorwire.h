// tensorwire moves tensors between formats: the exact tensor, or a clear refusal.
// cbindgen makes this file from the library's source.
//
// Errors. A call that can fail returns NULL, or an error that you free. Its `out` is then NULL. A NULL
// argument is an error unless the call says what it means; a call that can't fail gives NULL or 0 for one.
//
// Owners. What a call puts in `out` is yours, to be freed once with the `_free` of its type, which takes
// NULL too. A pointer to const is borrowed from the call's first argument, until that is freed or
// changed. No call keeps a pointer that you pass, unless it takes a `release` function or says so.
// Tensors share their elements by counting references, so free them in any order.
//
// Threads. Any threads may use an object at once through pointers to const. A call that takes it without
// const must be alone with it. Any thread may free it, and a `release` function may run on any.
//
// Text is UTF-8. In a name or metadata, the bytes C0 80 stand for a NUL.
//
// Options are NULL, or names and values that end in NULL: {"select", "w", "round", "true", NULL}.
// They are those of the command `tensorwire`, without the first dashes. In a list, or before the =
// of a pair, a name in quotes is taken as it is: {"dim-names", "'a, b',c", "rename", "'x=1'=y", NULL}.

#ifndef TENSORWIRE_H
#define TENSORWIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// These are defined by dlpack.h and by Arrow's C data interface.
struct DLManagedTensorVersioned;
struct ArrowSchema;
struct ArrowArray;
struct ArrowArrayStream;

// Decodes a stream. It holds one tensor at a time, or one message.
typedef struct tw_decoder tw_decoder;

// The bytes that `tw_encode` has made.
typedef struct tw_bytes tw_bytes;

// Why a call failed.
typedef struct tw_error tw_error;

// A FlatBuffers schema, for the format "flatbuffer-message".
typedef struct tw_schema tw_schema;

// A dtype, a shape and elements, with names and metadata. Its elements never change.
typedef struct tw_tensor tw_tensor;

// Tensors in their order, and the metadata of their file.
typedef struct tw_tensors tw_tensors;

// Takes a warning, on the thread of the call that has it. The message lasts until it returns.
typedef void (*tw_warning_handler)(void *context, const char *message);

// Gives back memory that was shared. It is called once, also if the call that took it fails.
typedef void (*tw_release)(void *context);

// An element of a string, binary, image, audio or video tensor. Neither part ends in a NUL.
typedef struct tw_element {
  const void *data;
  size_t size;
  // Only media has a tag, such as "png".
  const char *tag;
  size_t tag_size;
} tw_element;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.4.0".
const char *tw_version(void);

// One line that says what is wrong and where, and which option would get past it.
const char *tw_error_message(const struct tw_error *error);

// "Truncated", "Malformed", "Unsupported", "TypeMismatch", "WouldLoseData", "LimitExceeded",
// "OutOfMemory", "InvalidArgument", "Io", "Cancelled" or "Internal". Later versions may have more.
const char *tw_error_kind(const struct tw_error *error);

// The byte of the input or of the stream at which the fault lies, or -1 if it lies at none.
int64_t tw_error_offset(const struct tw_error *error);

// Frees an error.
void tw_error_free(struct tw_error *error);

// Sets where the warnings of the whole process go, such as that a format has no place for a name.
// NULL, the default, prints them to standard error.
void tw_on_warning(tw_warning_handler handler, void *context);

// Takes a DLPack tensor, and calls its deleter once, also on an error. Unless `copy` is true, its elements
// are shared, and must not change until then.
struct tw_error *tw_tensor_from_dlpack(struct DLManagedTensorVersioned *managed,
                                       bool copy,
                                       struct tw_tensor **out);

// Gives a DLPack tensor, whose deleter you call. It has no names. Unless `copy` is true, it shares the
// elements and is read-only, which PyTorch doesn't heed. A tensor with a reversed axis, or with misaligned
// elements, is always copied, since PyTorch would crash on it.
struct tw_error *tw_tensor_to_dlpack(const struct tw_tensor *tensor,
                                     bool copy,
                                     struct DLManagedTensorVersioned **out);

// Gives a tensor for each column of a record batch, which is a struct array, or those of one column. It moves
// the array out of `array`, also on an error, and shares its buffers. The schema stays yours.
struct tw_error *tw_tensors_from_arrow(const struct ArrowSchema *schema,
                                       struct ArrowArray *array,
                                       const char *const *options,
                                       struct tw_tensors **out);

// As `tw_tensors_from_arrow`, for all the arrays of a stream, joined. It moves the stream.
struct tw_error *tw_tensors_from_arrow_stream(struct ArrowArrayStream *stream,
                                              const char *const *options,
                                              struct tw_tensors **out);

// Fills in a record batch with a column for each tensor, which shares its elements where it can. You release
// the schema and the array. After an error, both are marked as released.
struct tw_error *tw_tensors_to_arrow(const struct tw_tensors *tensors,
                                     const char *const *options,
                                     struct ArrowSchema *schema,
                                     struct ArrowArray *array);

// Reads the tensors of a file, a folder or a URL into memory.
struct tw_error *tw_load(const char *path, const char *const *options, struct tw_tensors **out);

// As `tw_load`, but it reads only headers. A tensor's elements are read when they are asked for.
struct tw_error *tw_open(const char *path, const char *const *options, struct tw_tensors **out);

// Decodes bytes, and copies the elements out of them. With NULL for `format`, their content tells it.
struct tw_error *tw_decode(const void *data,
                           size_t size,
                           const char *format,
                           const char *const *options,
                           struct tw_tensors **out);

// As `tw_decode`, but the tensors share the bytes, which must not change until `release` is called.
struct tw_error *tw_decode_shared(const void *data,
                                  size_t size,
                                  tw_release release,
                                  void *context,
                                  const char *format,
                                  const char *const *options,
                                  struct tw_tensors **out);

// Writes a file or a URL in the format of its extension, or of the option "to". It appears whole or not at all.
struct tw_error *tw_save(const char *path,
                         const struct tw_tensors *tensors,
                         const char *const *options);

// Encodes tensors in a format, such as "arrow-stream" or "safetensors".
struct tw_error *tw_encode(const struct tw_tensors *tensors,
                           const char *format,
                           const char *const *options,
                           struct tw_bytes **out);

// The first byte.
const uint8_t *tw_bytes_data(const struct tw_bytes *bytes);

// The number of bytes.
size_t tw_bytes_len(const struct tw_bytes *bytes);

// Frees the bytes.
void tw_bytes_free(struct tw_bytes *bytes);

// Does what `tensorwire convert` does, in bounded memory. `inputs` ends in NULL.
struct tw_error *tw_convert(const char *const *inputs, const char *output, const char *const *options);

// Decodes the message that a larger buffer starts with, and gives its length: one tensor of "compact",
// "arrow-tensor" or "flatbuffer", or all of a "flatbuffer-message". With NULL for `release`, the elements are
// copied. Else they are shared, and must not change until `release` is called.
struct tw_error *tw_decode_first(const void *data,
                                 size_t size,
                                 tw_release release,
                                 void *context,
                                 const char *format,
                                 const char *const *options,
                                 size_t *len,
                                 struct tw_tensors **out);

// As `tw_encode`, into `size` bytes of yours. Changes such as "cast" happen on the way, with no temporary.
// `len` gets the message's bytes, also if they are too many; with NULL for `into`, that is all.
struct tw_error *tw_encode_into(const struct tw_tensors *tensors,
                                const char *format,
                                const char *const *options,
                                void *into,
                                size_t size,
                                size_t *len);

// Writes all of a message but its elements into `size` bytes of yours. It gives the place of the elements, for
// you to fill in row-major order, and the message's bytes. `like` has the dtype, the shape and the labels. Its
// elements are not read, so all its strides may be 0.
struct tw_error *tw_reserve(const struct tw_tensor *like,
                            const char *format,
                            const char *const *options,
                            void *into,
                            size_t size,
                            void **elements,
                            size_t *len);

// The bytes of one element of a dtype; 0 if elements vary in length, or if there is no such dtype.
size_t tw_dtype_width(const char *dtype);

// Makes a tensor of elements of a fixed width. `data` is the element [0, 0, ...], and `strides` are in
// bytes, or NULL for row-major. With NULL for `release`, the elements are copied. Else they are shared
// where they can be, and must not change until `release` is called.
struct tw_error *tw_tensor_new(const char *dtype,
                               size_t rank,
                               const int64_t *shape,
                               const int64_t *strides,
                               const void *data,
                               tw_release release,
                               void *context,
                               struct tw_tensor **out);

// Makes a tensor of strings, binary or media from a copy of its `len` elements, in row-major order.
struct tw_error *tw_tensor_from_elements(const char *dtype,
                                         size_t rank,
                                         const int64_t *shape,
                                         const struct tw_element *elements,
                                         size_t len,
                                         struct tw_tensor **out);

// Sets the name; "" removes it.
struct tw_error *tw_tensor_set_name(struct tw_tensor *tensor, const char *name);

// Sets the names of the axes. `rank` must be the tensor's, and "" leaves an axis unnamed.
struct tw_error *tw_tensor_set_dim_names(struct tw_tensor *tensor, const char *const *names, size_t rank);

// Sets a key of the metadata.
struct tw_error *tw_tensor_set_metadata(struct tw_tensor *tensor, const char *key, const char *value);

// Parses the bytes of a .fbs or a .bfbs.
struct tw_error *tw_schema_new(const void *data, size_t size, struct tw_schema **out);

// Reads a .fbs with the files that it includes, or a .bfbs.
struct tw_error *tw_schema_open(const char *path, struct tw_schema **out);

// The value for the option "schema". That also takes a path or a schema's text, and then parses it in each call.
const char *tw_schema_option(const struct tw_schema *schema);

// Frees a schema. What was made with it stays good.
void tw_schema_free(struct tw_schema *schema);

// A decoder for "compact", "arrow-tensor" or "flatbuffer", or for "flatbuffer-message" with "size-prefixed".
struct tw_error *tw_decoder_new(const char *format, const char *const *options, struct tw_decoder **out);

// Takes bytes up to the end of the next tensor, and gives that and the number of bytes that it has used. Call it
// with the rest, also if that is empty, until `out` is NULL: then it needs more. After an error it can't go on.
struct tw_error *tw_decoder_push(struct tw_decoder *decoder,
                                 const void *data,
                                 size_t size,
                                 size_t *used,
                                 struct tw_tensor **out);

// Checks that the stream may end here, and gives its warnings to the handler.
struct tw_error *tw_decoder_finish(const struct tw_decoder *decoder);

// Frees a decoder. Its tensors stay good.
void tw_decoder_free(struct tw_decoder *decoder);

// The name, which is "" if it has none.
const char *tw_tensor_name(const struct tw_tensor *tensor);

// The dtype, such as "f32", "bf16" or "string".
const char *tw_tensor_dtype(const struct tw_tensor *tensor);

// The number of axes.
size_t tw_tensor_rank(const struct tw_tensor *tensor);

// The length of each axis.
const int64_t *tw_tensor_shape(const struct tw_tensor *tensor);

// The name of each axis, or "", and then NULL.
const char *const *tw_tensor_dim_names(const struct tw_tensor *tensor);

// The keys and values of the metadata in turn, and then NULL.
const char *const *tw_tensor_metadata(const struct tw_tensor *tensor);

// The number of elements.
size_t tw_tensor_len(const struct tw_tensor *tensor);

// The bytes of all elements, or 0 if they vary in length. One narrower than a byte takes a byte.
size_t tw_tensor_byte_len(const struct tw_tensor *tensor);

// Copies the elements in row-major order. `size` must be that of `tw_tensor_byte_len`.
struct tw_error *tw_tensor_copy(const struct tw_tensor *tensor, void *into, size_t size);

// Gives the aligned elements where they lie, after reading them if they aren't in memory. `data` is the
// element [0, 0, ...], and `strides` are in bytes and may be negative. Both are borrowed. With NULL for
// `strides`, elements that are not row-major are an error.
struct tw_error *tw_tensor_data(const struct tw_tensor *tensor, const void **data, const int64_t **strides);

// Lists elements of varying length in row-major order. `len` must be that of `tw_tensor_len`. Their
// bytes are borrowed.
struct tw_error *tw_tensor_elements(const struct tw_tensor *tensor, struct tw_element *into, size_t len);

// Gives a tensor of your own, with its elements in memory, and with the changes that the options ask for,
// such as "slice", "transpose" and "cast". Of a tensor from `tw_open`, it reads only what those need.
struct tw_error *tw_tensor_load(const struct tw_tensor *tensor,
                                const char *const *options,
                                struct tw_tensor **out);

// Gives a tensor of your own that shares this one's elements, and reads none.
struct tw_error *tw_tensor_clone(const struct tw_tensor *tensor, struct tw_tensor **out);

// Frees a tensor of your own. One from `tw_tensors_get` belongs to its list.
void tw_tensor_free(struct tw_tensor *tensor);

// An empty list of your own.
struct tw_tensors *tw_tensors_new(void);

// Adds a tensor that shares this one's elements. You still own what you pass, and what you have borrowed
// from the list stays good.
struct tw_error *tw_tensors_push(struct tw_tensors *tensors, const struct tw_tensor *tensor);

// The number of tensors.
size_t tw_tensors_len(const struct tw_tensors *tensors);

// A tensor, or NULL past the end.
const struct tw_tensor *tw_tensors_get(const struct tw_tensors *tensors, size_t index);

// The tensor of this name, or NULL if none has it, or several.
const struct tw_tensor *tw_tensors_find(const struct tw_tensors *tensors, const char *name);

// The keys and values of the file's own metadata in turn, and then NULL.
const char *const *tw_tensors_metadata(const struct tw_tensors *tensors);

// Frees a list with its tensors.
void tw_tensors_free(struct tw_tensors *tensors);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TENSORWIRE_H */
