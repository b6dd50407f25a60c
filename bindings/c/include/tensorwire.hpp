// tensorwire for C++17: the objects of tensorwire.h, which free themselves and throw on errors.
#pragma once

#include <complex>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensorwire.h"

namespace tw {

class Error : public std::runtime_error {
 public:
  Error(std::string kind, const std::string& message, int64_t offset = -1)
      : runtime_error(message), kind_(std::move(kind)), offset_(offset) {}
  // As `tw_error_kind` and `tw_error_offset`.
  const std::string& kind() const { return kind_; }
  int64_t offset() const { return offset_; }

 private:
  std::string kind_;
  int64_t offset_;
};

// Throws the error of a C call, if it has one.
inline void check(tw_error* error) {
  const std::unique_ptr<tw_error, decltype(&tw_error_free)> owned(error, tw_error_free);
  if (error) throw Error(tw_error_kind(error), tw_error_message(error), tw_error_offset(error));
}

// Names and values: {{"select", "w"}, {"cast", "f32"}}.
using Options = std::vector<std::pair<std::string, std::string>>;
using Metadata = std::map<std::string, std::string>;

// Keeps memory alive, and as it is, for as long as tensors share it.
using Owner = std::shared_ptr<const void>;

namespace detail {
// `context` is a new Owner.
inline void release(void* context) { delete static_cast<Owner*>(context); }

// C would take only the text before a NUL.
inline const char* whole(const std::string& text) {
  if (text.find('\0') != text.npos) throw Error("InvalidArgument", "the text has a NUL");
  return text.c_str();
}

inline std::vector<const char*> list(const std::vector<std::string>& texts) {
  std::vector<const char*> all;
  for (const std::string& text : texts) all.push_back(whole(text));
  all.push_back(nullptr);
  return all;
}

inline std::vector<const char*> list(const Options& options) {
  std::vector<const char*> all;
  for (const auto& [name, value] : options) all.insert(all.end(), {whole(name), whole(value)});
  all.push_back(nullptr);
  return all;
}

inline Metadata metadata(const char* const* entry) {
  Metadata all;
  for (; entry && *entry; entry += 2) all.emplace(entry[0], entry[1]);
  return all;
}

// Calls a C function with its `out`, and owns what that gets.
template <class T, class Function, class... Arguments>
std::shared_ptr<T> make(void (*free)(T*), Function function, Arguments... arguments) {
  T* out = nullptr;
  check(function(arguments..., &out));
  return {out, free};
}

template <class T>
std::string dtype_of() {
  const std::string bits = std::to_string(8 * sizeof(T));
  if constexpr (std::is_same_v<T, bool>) return "bool";
  else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) return "f" + bits;
  else if constexpr (std::is_integral_v<T>) return (std::is_signed_v<T> ? "i" : "u") + bits;
  else if constexpr (std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>) return "complex" + bits;
  else static_assert(!sizeof(T), "name the dtype of this type");
}

// Whether a T is an element of this dtype, or may be its bits. A float is never an i32, nor an int an f32.
template <class T>
bool may_stand_for(const std::string& dtype) {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>, "the elements must be numbers or bits");
  if constexpr (std::is_integral_v<T> || std::is_same_v<T, float> || std::is_same_v<T, double>) {
    const bool has_own_type = dtype == "f32" || dtype == "f64" || dtype[0] == 'i' || dtype[0] == 'u';
    return sizeof(T) == 1 || !has_own_type || dtype == dtype_of<T>();
  }
  return true;
}
}  // namespace detail

// A copy of a tensor shares its elements, and keeps them alive. For a dtype that C++ lacks, name it and
// use its bits: `to_vector<uint16_t>("bf16")`.
class Tensor {
 public:
  explicit Tensor(std::shared_ptr<const tw_tensor> tensor) : tensor_(std::move(tensor)) {}

  // Takes row-major elements, without a copy if you move them in.
  template <class T, class = std::enable_if_t<!std::is_same_v<T, std::string>>>
  Tensor(std::vector<T> values, const std::vector<int64_t>& shape,
         const std::string& dtype = detail::dtype_of<T>()) {
    const char* name = detail::whole(dtype);
    // Doubles can't overflow, and are exact for any count that a vector has.
    double count = 1;
    for (int64_t size : shape) count *= static_cast<double>(size);
    if (count != static_cast<double>(values.size()) || tw_dtype_width(name) != sizeof(T) ||
        !detail::may_stand_for<T>(dtype)) {
      throw Error("InvalidArgument", "the values don't fit the shape or the dtype");
    }
    auto* owner = new std::vector<T>(std::move(values));
    const tw_release release = [](void* owned) { delete static_cast<std::vector<T>*>(owned); };
    tensor_ = detail::make(tw_tensor_free, tw_tensor_new, name, shape.size(), shape.data(), nullptr,
                           owner->data(), release, owner);
  }

  // Takes the elements around `first`, whose strides are in bytes; none mean row-major. They are copied,
  // unless they have an owner.
  template <class T>
  Tensor(const T* first, const std::vector<int64_t>& shape, const std::vector<int64_t>& strides = {},
         const Owner& owner = nullptr, const std::string& dtype = detail::dtype_of<T>()) {
    const char* name = detail::whole(dtype);
    if ((!strides.empty() && strides.size() != shape.size()) || tw_dtype_width(name) != sizeof(T) ||
        !detail::may_stand_for<T>(dtype)) {
      throw Error("InvalidArgument", "the strides don't fit the shape, or the elements the dtype");
    }
    tensor_ = detail::make(tw_tensor_free, tw_tensor_new, name, shape.size(), shape.data(),
                           strides.empty() ? nullptr : strides.data(), first, owner ? detail::release : nullptr,
                           owner ? new Owner(owner) : nullptr);
  }

  // Copies strings in row-major order, or with the dtype "binary" any bytes.
  Tensor(const std::vector<std::string>& texts, const std::vector<int64_t>& shape, const std::string& dtype = "string") {
    std::vector<tw_element> all;
    for (const std::string& text : texts) all.push_back({text.data(), text.size(), nullptr, 0});
    tensor_ = detail::make(tw_tensor_free, tw_tensor_from_elements, detail::whole(dtype), shape.size(), shape.data(),
                           all.data(), all.size());
  }

  const tw_tensor* get() const { return tensor_.get(); }
  std::string name() const { return tw_tensor_name(get()); }
  std::string dtype() const { return tw_tensor_dtype(get()); }
  size_t rank() const { return tw_tensor_rank(get()); }
  size_t len() const { return tw_tensor_len(get()); }
  std::vector<int64_t> shape() const { return {tw_tensor_shape(get()), tw_tensor_shape(get()) + rank()}; }
  std::vector<std::string> dim_names() const {
    return {tw_tensor_dim_names(get()), tw_tensor_dim_names(get()) + rank()};
  }
  Metadata metadata() const { return detail::metadata(tw_tensor_metadata(get())); }

  // The `len()` elements where they lie, for as long as the tensor lives. They must be row-major.
  template <class T>
  const T* data(const std::string& expected = detail::dtype_of<T>()) const {
    expect(expected, sizeof(T));
    const void* first = nullptr;
    check(tw_tensor_data(get(), &first, nullptr));
    return static_cast<const T*>(first);
  }

  // As `data`, for any layout: the element [0, 0, ...], and the step along each axis in bytes.
  template <class T>
  std::pair<const T*, std::vector<int64_t>> strided(const std::string& expected = detail::dtype_of<T>()) const {
    expect(expected, sizeof(T));
    const void* first = nullptr;
    const int64_t* strides = nullptr;
    check(tw_tensor_data(get(), &first, &strides));
    return {static_cast<const T*>(first), {strides, strides + rank()}};
  }

  // A row-major copy, from any layout.
  template <class T>
  std::vector<T> to_vector(const std::string& expected = detail::dtype_of<T>()) const {
    expect(expected, sizeof(T));
    std::vector<T> copy(len());
    check(tw_tensor_copy(get(), copy.data(), copy.size() * sizeof(T)));
    return copy;
  }

  // The bytes of each string, or of each other element of varying length.
  std::vector<std::string_view> elements() const {
    std::vector<tw_element> listed(len());
    check(tw_tensor_elements(get(), listed.data(), listed.size()));
    std::vector<std::string_view> all;
    for (const tw_element& one : listed) all.emplace_back(static_cast<const char*>(one.data), one.size);
    return all;
  }

  // The tensor in memory, with changes such as {{"slice", "0:10"}}.
  Tensor load(const Options& options = {}) const {
    return Tensor(detail::make(tw_tensor_free, tw_tensor_load, get(), detail::list(options).data()));
  }

  Tensor with_name(const std::string& name) const { return with(tw_tensor_set_name, detail::whole(name)); }
  Tensor with_dim_names(const std::vector<std::string>& names) const {
    return with(tw_tensor_set_dim_names, detail::list(names).data(), names.size());
  }
  Tensor with_metadata(const std::string& key, const std::string& value) const {
    return with(tw_tensor_set_metadata, detail::whole(key), detail::whole(value));
  }

 private:
  void expect(const std::string& expected, size_t width) const {
    if (dtype() != expected || tw_dtype_width(expected.c_str()) != width) {
      throw Error("TypeMismatch", "the tensor's dtype is " + dtype() + ", not " + expected + " of " +
                                      std::to_string(width) + " bytes");
    }
  }

  template <class Setter, class... Arguments>
  Tensor with(Setter set, Arguments... arguments) const {
    const auto copy = detail::make(tw_tensor_free, tw_tensor_clone, get());
    check(set(copy.get(), arguments...));
    return Tensor(copy);
  }

  std::shared_ptr<const tw_tensor> tensor_;
};

// Tensors in their order, and the metadata of their file. It never changes.
class Tensors {
 public:
  explicit Tensors(std::shared_ptr<const tw_tensors> list) : list_(std::move(list)) {
    for (size_t index = 0; index < tw_tensors_len(get()); index++) {
      each_.emplace_back(detail::make(tw_tensor_free, tw_tensor_clone, tw_tensors_get(get(), index)));
    }
  }
  Tensors(std::vector<Tensor> tensors) : each_(std::move(tensors)) {
    const std::shared_ptr<tw_tensors> list(tw_tensors_new(), tw_tensors_free);
    for (const Tensor& tensor : each_) check(tw_tensors_push(list.get(), tensor.get()));
    list_ = list;
  }
  Tensors(std::initializer_list<Tensor> tensors) : Tensors(std::vector<Tensor>(tensors)) {}

  const tw_tensors* get() const { return list_.get(); }
  size_t size() const { return each_.size(); }
  std::vector<Tensor>::const_iterator begin() const { return each_.begin(); }
  std::vector<Tensor>::const_iterator end() const { return each_.end(); }
  Metadata metadata() const { return detail::metadata(tw_tensors_metadata(get())); }

  Tensor operator[](size_t index) const { return each_.at(index); }
  Tensor operator[](const std::string& name) const {
    const tw_tensor* found = tw_tensors_find(get(), detail::whole(name));
    if (!found) throw Error("InvalidArgument", "not exactly one tensor has that name");
    return Tensor(detail::make(tw_tensor_free, tw_tensor_clone, found));
  }

 private:
  std::shared_ptr<const tw_tensors> list_;
  std::vector<Tensor> each_;
};

// A FlatBuffers schema that is parsed once. In options it is {"schema", schema.option()}.
class Schema {
 public:
  explicit Schema(const std::string& path) : schema_(detail::make(tw_schema_free, tw_schema_open, detail::whole(path))) {}
  Schema(const void* data, size_t size) : schema_(detail::make(tw_schema_free, tw_schema_new, data, size)) {}
  std::string option() const { return tw_schema_option(schema_.get()); }

 private:
  std::shared_ptr<const tw_schema> schema_;
};

// Decodes a stream from bytes that come in any pieces.
class Decoder {
 public:
  explicit Decoder(const std::string& format, const Options& options = {})
      : decoder_(detail::make(tw_decoder_free, tw_decoder_new, detail::whole(format), detail::list(options).data())) {}

  // Calls `take` with each tensor that these bytes complete, also with those before an error.
  template <class Take>
  void push(const void* data, size_t size, Take take) {
    for (size_t done = 0, used = 0;; done += used) {
      const auto tensor = detail::make(tw_tensor_free, tw_decoder_push, decoder_.get(),
                                       static_cast<const char*>(data) + done, size - done, &used);
      if (!tensor) return;
      take(Tensor(tensor));
    }
  }
  void finish() const { check(tw_decoder_finish(decoder_.get())); }

 private:
  std::shared_ptr<tw_decoder> decoder_;
};

// Each of these is the function of tensorwire.h that has its name.

inline Tensors load(const std::string& path, const Options& options = {}) {
  return Tensors(detail::make(tw_tensors_free, tw_load, detail::whole(path), detail::list(options).data()));
}

inline Tensors open(const std::string& path, const Options& options = {}) {
  return Tensors(detail::make(tw_tensors_free, tw_open, detail::whole(path), detail::list(options).data()));
}

// An empty format is told by the content.
inline Tensors decode(const void* data, size_t size, const std::string& format = {}, const Options& options = {}) {
  const char* stated = format.empty() ? nullptr : detail::whole(format);
  return Tensors(detail::make(tw_tensors_free, tw_decode, data, size, stated, detail::list(options).data()));
}

inline Tensors decode_shared(const void* data, size_t size, const Owner& owner, const std::string& format = {},
                             const Options& options = {}) {
  const char* stated = format.empty() ? nullptr : detail::whole(format);
  const auto listed = detail::list(options);
  return Tensors(detail::make(tw_tensors_free, tw_decode_shared, data, size, detail::release, new Owner(owner), stated,
                              listed.data()));
}

// It gives the message's bytes too. Without an owner, the elements are copied.
inline std::pair<Tensors, size_t> decode_first(const void* data, size_t size, const Owner& owner,
                                               const std::string& format, const Options& options = {}) {
  const char* stated = detail::whole(format);
  const auto listed = detail::list(options);
  size_t len = 0;
  const Tensors tensors(detail::make(tw_tensors_free, tw_decode_first, data, size, owner ? detail::release : nullptr,
                                     owner ? new Owner(owner) : nullptr, stated, listed.data(), &len));
  return {tensors, len};
}

inline size_t encode_into(const Tensors& tensors, const std::string& format, void* into, size_t size,
                          const Options& options = {}) {
  size_t len = 0;
  check(tw_encode_into(tensors.get(), detail::whole(format), detail::list(options).data(), into, size, &len));
  return len;
}

inline std::vector<uint8_t> encode(const Tensors& tensors, const std::string& format, const Options& options = {}) {
  const auto bytes =
      detail::make(tw_bytes_free, tw_encode, tensors.get(), detail::whole(format), detail::list(options).data());
  return {tw_bytes_data(bytes.get()), tw_bytes_data(bytes.get()) + tw_bytes_len(bytes.get())};
}

inline void save(const std::string& path, const Tensors& tensors, const Options& options = {}) {
  check(tw_save(detail::whole(path), tensors.get(), detail::list(options).data()));
}

inline void convert(const std::vector<std::string>& inputs, const std::string& output, const Options& options = {}) {
  check(tw_convert(detail::list(inputs).data(), detail::whole(output), detail::list(options).data()));
}

}  // namespace tw
