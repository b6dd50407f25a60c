// Adds tensors to a FlatBuffer, and reads them back, checked. It needs only C++17 and the
// FlatBuffers headers.
//
//   auto image = table::add(builder, table::View::of(pixels, {2, 3}));  // for a Tensor field
//   const uint8_t* pixels = table::read(request->image(), buffer, size).values<uint8_t>();
//
// `tensorwire schema --lang cpp` wrote this file.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <complex>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

static_assert(FLATBUFFERS_LITTLEENDIAN, "elements are used in place, and they are little-endian");

namespace tensorwire {
struct Tensor;  // flatc defines it.

namespace table {

// The table, or the view, is no valid tensor.
struct Error : std::runtime_error {
  using runtime_error::runtime_error;
};

using Metadata = std::map<std::string_view, std::string_view>;

namespace detail {
// The members of the union `Type`.
enum Code : uint8_t { kInt = 2, kFloat = 3, kBool = 6, kFixed = 15, kBinary = 19, kUtf8 = 20 };

// A dtype's bits are 0 if its elements vary in length. `first` and `second` are its `Type`'s fields.
struct DType {
  std::string_view name;
  unsigned bits, code, first = 0, second = 0;
};

// The first dtype with a `Type` is the one that it means by itself.
inline constexpr DType kDTypes[] = {
    {"i8", 8, kInt, 8, 1},          {"i16", 16, kInt, 16, 1},    {"i32", 32, kInt, 32, 1},
    {"i64", 64, kInt, 64, 1},       {"u8", 8, kInt, 8},          {"u16", 16, kInt, 16},
    {"u32", 32, kInt, 32},          {"u64", 64, kInt, 64},       {"f16", 16, kFloat, 0},
    {"f32", 32, kFloat, 1},         {"f64", 64, kFloat, 2},      {"bool", 8, kInt, 8},
    {"bf16", 16, kFixed, 2},        {"complex64", 64, kFixed, 8}, {"complex128", 128, kFixed, 16},
    {"f8e4m3fn", 8, kFixed, 1},     {"f8e4m3fnuz", 8, kFixed, 1}, {"f8e5m2", 8, kFixed, 1},
    {"f8e5m2fnuz", 8, kFixed, 1},   {"f8e8m0", 8, kFixed, 1},    {"f4e2m1", 4, kFixed, 1},
    {"int4", 4, kFixed, 1},         {"uint4", 4, kFixed, 1},     {"int2", 2, kFixed, 1},
    {"uint2", 2, kFixed, 1},        {"string", 0, kUtf8},        {"binary", 0, kBinary},
    {"image", 0, kBinary},          {"audio", 0, kBinary},       {"video", 0, kBinary},
};

// Two versions of an Arrow message, and the member of its header that is a tensor.
inline constexpr uint8_t kV4 = 3, kV5 = 4, kTensor = 4;

inline constexpr uint64_t kMaxRank = 255, kMaxBytes = INT32_MAX;
// Any number of fields may point at one string or shape, so their sum has a limit.
inline constexpr uint64_t kMaxHeaderBytes = 128 << 20;

inline void need(bool condition, const char* otherwise) {
  if (!condition) throw Error(otherwise);
}

inline uint64_t padded(uint64_t size, uint64_t multiple) { return (size + multiple - 1) / multiple * multiple; }

// The dtype of this name, or with no name the plain one, among those of a `Type`.
inline const DType* dtype_of(const DType& type, std::string_view name) {
  for (const DType& dtype : kDTypes) {
    if (dtype.code != type.code || dtype.first != type.first || dtype.second != type.second) continue;
    if (name.empty() ? type.code != kFixed : name == dtype.name) return &dtype;
  }
  return nullptr;
}

template <class T>
constexpr std::string_view name_of() {
  if constexpr (std::is_same_v<T, bool>) return "bool";
  else if constexpr (std::is_same_v<T, float>) return "f32";
  else if constexpr (std::is_same_v<T, double>) return "f64";
  else if constexpr (std::is_same_v<T, std::complex<float>>) return "complex64";
  else if constexpr (std::is_same_v<T, std::complex<double>>) return "complex128";
  else if constexpr (std::is_integral_v<T>) return dtype_of({{}, 0, kInt, 8 * sizeof(T), std::is_signed_v<T>}, {})->name;
  else static_assert(!sizeof(T), "name the dtype of this type");
}

// Whether a T is an element of this dtype, or may be its bits. A float is never an i32, nor an int an f32.
template <class T>
bool may_stand_for(const DType& dtype) {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_same_v<T, std::string_view>,
                "the elements must be numbers or bits; for strings, use pack");
  if constexpr (std::is_integral_v<T> || std::is_same_v<T, float> || std::is_same_v<T, double>) {
    const bool may_be_bits = std::is_integral_v<T> && (dtype.code == kFixed || dtype.name == "f16") && dtype.bits == 8 * sizeof(T);
    const bool may_be_parts = dtype.name == (sizeof(T) == 4 ? "complex64" : "complex128") && !std::is_integral_v<T>;
    return sizeof(T) == 1 || dtype.name == name_of<T>() || may_be_bits || may_be_parts;
  }
  return true;
}

inline std::string_view checked_text(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const uint8_t lead = static_cast<uint8_t>(text[at++]);
    if (lead < 0x80) continue;
    const unsigned more = lead < 0xe0 ? 1 : lead < 0xf0 ? 2 : 3;
    uint32_t point = lead & (0x3fu >> more);
    bool is_valid = lead >= 0xc0 && lead < 0xf8 && more <= text.size() - at;
    for (unsigned left = more; is_valid && left > 0; left--, at++) {
      is_valid = (text[at] & 0xc0) == 0x80;
      point = point << 6 | (static_cast<uint8_t>(text[at]) & 0x3fu);
    }
    const uint32_t least = more == 1 ? 0x80 : more == 2 ? 0x800 : 0x10000;
    need(is_valid && point >= least && point <= 0x10ffff && point >> 11 != 0x1b, "a string is not UTF-8");
  }
  return text;
}
}  // namespace detail

// A tensor whose little-endian bytes and text lie elsewhere, and must outlive it.
//
// Strides are in bytes, and none mean row-major. Elements narrower than a byte take one each.
// n elements of varying length are n + 1 offsets of 64 bits, and then their bytes.
struct View {
  std::string_view dtype;
  std::vector<int64_t> shape;
  const void* data = nullptr;
  size_t size = 0;
  std::vector<int64_t> strides = {};
  // An empty name is none.
  std::vector<std::string_view> dim_names = {};
  std::string_view name = {};
  Metadata metadata = {};

  // A view of row-major elements.
  template <class T>
  static View of(const std::vector<T>& values, std::vector<int64_t> shape,
                 std::string_view dtype = detail::name_of<T>()) {
    View view{dtype, std::move(shape), values.data(), values.size() * sizeof(T)};
    detail::need(detail::may_stand_for<T>(view.type()), "the values have another type than the dtype");
    return view;
  }
  template <class T>
  static View of(const std::vector<T>&&, std::vector<int64_t>, std::string_view = {}) = delete;

  // The number of elements.
  uint64_t count() const {
    uint64_t all = 1;
    for (int64_t len : shape) all *= static_cast<uint64_t>(len);
    return all;
  }

  // The `count()` row-major elements in place. For a dtype that C++ lacks, name it and take its
  // bits: `values<uint16_t>("bf16")`. Use `to_vector` for those that may lie otherwise.
  template <class T>
  const T* values(std::string_view expected = detail::name_of<T>()) const {
    need_dtype(expected, sizeof(T));
    detail::need(is_row_major(), "the elements are not row-major; use to_vector");
    detail::need(reinterpret_cast<uintptr_t>(data) % alignof(T) == 0, "the elements are not aligned; use to_vector");
    const auto is_normal = [this](uint8_t byte) { return normalised(byte) == byte; };
    detail::need(!is_narrow() || std::all_of(bytes(), bytes() + size, is_normal), "an element has stray bits; use to_vector");
    return static_cast<const T*>(data);
  }

  // A row-major copy of the elements, from any layout. Take bools as `to_vector<uint8_t>("bool")`.
  template <class T>
  std::vector<T> to_vector(std::string_view expected = detail::name_of<T>()) const {
    need_dtype(expected, sizeof(T));
    std::vector<T> copy(row_major_size() / sizeof(T));
    copy_to(copy.data());
    return copy;
  }

  // The bytes of each element of varying length. Media is a tag's length, the tag, a payload.
  std::vector<std::string_view> elements() const {
    detail::need(width() == 0, "the elements have a fixed width; use values");
    detail::need(count() < size / 8, "the data is too short for its offsets");
    const size_t start = 8 * (count() + 1);
    const auto offset = [this](size_t index) {
      uint64_t value;
      std::memcpy(&value, bytes() + 8 * index, 8);
      return value;
    };
    detail::need(offset(0) == 0, "the first offset is not 0");
    std::vector<std::string_view> all;
    for (size_t index = 0; index < start / 8 - 1; index++) {
      const uint64_t low = offset(index), high = offset(index + 1);
      detail::need(low <= high && high <= size - start, "the offsets decrease or pass the values");
      all.emplace_back(static_cast<const char*>(data) + start + low, high - low);
    }
    return all;
  }

  // The bytes that `copy_to` writes.
  size_t row_major_size() const {
    const uint64_t total = width() ? count() * width() : size;
    detail::need(total <= detail::kMaxBytes, "the elements pass 2 GiB");
    return total;
  }

  // Writes the elements in row-major order.
  void copy_to(void* target) const {
    const size_t total = row_major_size();
    if (total == 0) return;
    uint8_t* const start = static_cast<uint8_t*>(target);
    if (is_row_major()) {
      std::memcpy(start, data, total);
    } else {
      const std::vector<Axis> all = axes();
      gather(all.data(), all.data() + all.size(), bytes(), start, width());
    }
    if (is_narrow()) std::transform(start, start + total, start, [this](uint8_t byte) { return normalised(byte); });
  }

  // Throws unless the fields fit one another. `read` and `add` call it.
  void check() const {
    using detail::need;
    need(shape.size() <= detail::kMaxRank, "a tensor has at most 255 axes");
    need(strides.empty() || strides.size() == shape.size(), "each axis needs one stride");
    need(dim_names.empty() || dim_names.size() == shape.size(), "each axis needs one name");
    for (int64_t stride : strides) need(stride >= 0, "a stride is negative");
    int64_t total = std::max<int64_t>(width(), 1);
    for (int64_t len : shape) {
      need(len >= 0 && len <= INT64_MAX / total, "a size is negative, or the shape overflows");
      total *= std::max<int64_t>(len, 1);
    }
    width() ? check_span() : check_elements();
  }

  const detail::DType& type() const {
    for (const detail::DType& known : detail::kDTypes) {
      if (known.name == dtype) return known;
    }
    throw Error("the dtype is unknown");
  }

 private:
  // A stride, and a size.
  using Axis = std::pair<uint64_t, uint64_t>;

  const uint8_t* bytes() const { return static_cast<const uint8_t*>(data); }
  unsigned width() const { return (type().bits + 7) / 8; }
  bool is_narrow() const { return dtype == "bool" || type().bits % 8 != 0; }

  // Any byte but 0 is true, and a narrow element is the low bits of its byte.
  uint8_t normalised(uint8_t byte) const {
    if (dtype == "bool") return byte != 0;
    return static_cast<uint8_t>(byte & (dtype.back() == '2' ? 3 : 15));
  }

  void need_dtype(std::string_view expected, size_t bytes_each) const {
    check();
    if (dtype != expected) throw Error("the tensor has the dtype " + std::string(dtype) + ", not " + std::string(expected));
    detail::need(width() == bytes_each, "the type has another width than the dtype");
  }

  // The axes whose strides matter.
  std::vector<Axis> axes() const {
    std::vector<Axis> all;
    uint64_t dense = count() * width();
    for (size_t axis = 0; axis < shape.size() && dense > 0; axis++) {
      const auto len = static_cast<uint64_t>(shape[axis]);
      dense /= len;
      if (len > 1) all.emplace_back(strides.empty() ? dense : static_cast<uint64_t>(strides[axis]), len);
    }
    return all;
  }

  bool is_row_major() const {
    uint64_t dense = count() * width();
    for (const auto& [stride, len] : axes()) {
      if (stride != (dense /= len)) return false;
    }
    return true;
  }

  static uint8_t* gather(const Axis* axis, const Axis* end, const uint8_t* from, uint8_t* to, size_t each) {
    if (axis == end) return std::copy_n(from, each, to);
    for (uint64_t at = 0; at < axis->second; at++) to = gather(axis + 1, end, from + at * axis->first, to, each);
    return to;
  }

  void check_span() const {
    std::vector<Axis> all = axes();
    std::sort(all.begin(), all.end());
    uint64_t span = count() ? width() : 0;
    bool has_gaps = false;
    for (const auto& [stride, len] : all) {
      detail::need(span <= size && stride <= (size - span) / (len - 1), "the elements pass the end of the data");
      has_gaps |= stride != span;
      span += stride * (len - 1);
    }
    detail::need(span == size || (has_gaps && span < size), "the data has another size than the elements");
  }

  void check_elements() const {
    detail::need(strides.empty(), "elements of varying length can't have strides");
    for (std::string_view one : elements()) {
      if (dtype == "string") {
        detail::checked_text(one);
      } else if (dtype != "binary") {
        detail::need(!one.empty() && static_cast<uint8_t>(one[0]) < one.size(), "an element is too short for its tag");
        detail::checked_text(one.substr(1, static_cast<uint8_t>(one[0])));
      }
    }
  }
};

// The data for a view of strings or bytes: `View::of(packed, shape, "string")`.
inline std::vector<uint8_t> pack(const std::vector<std::string_view>& elements) {
  std::vector<uint8_t> packed(8 * (elements.size() + 1));
  uint64_t end = 0;
  for (size_t index = 0; index < elements.size(); index++) {
    packed.insert(packed.end(), elements[index].begin(), elements[index].end());
    end += elements[index].size();
    std::memcpy(&packed[8 * (index + 1)], &end, 8);
  }
  return packed;
}

struct Bundle {
  std::vector<View> tensors;
  Metadata metadata = {};
};

// A tensor, and the bytes of its frame.
struct Frame {
  View view;
  size_t size;
};

namespace detail {
// Checks each position before it reads there, so the buffer needn't have been verified.
class Reader {
 public:
  Reader(const void* buffer, size_t size) : bytes_(static_cast<const char*>(buffer), size) {}

  // A frame has a `body` in the place of `cells`.
  View tensor(uint64_t table, std::optional<std::string_view> body = {}) {
    need(field(table, 1) && field(table, 2) && field(table, 4), "the table lacks its type, its shape or its data");
    const unsigned entries = number<uint16_t>(table - static_cast<uint64_t>(number<int32_t>(table))) / 2u;
    for (unsigned slot = 7; slot + 2 < entries; slot++) {
      count(12);
      need(!field(table, slot), "the table has an unknown field, which may change its values");
    }
    const uint64_t extension = child(table, 5);
    need(!body || !field(table, 6), "a frame's table can't have `cells`");
    const std::string_view cells = body ? *body : vector(table, 6, 1);
    const auto offset = number<uint64_t>(field(table, 4)), length = number<uint64_t>(field(table, 4) + 8);
    need(offset <= cells.size() && length <= cells.size() - offset, "the data doesn't lie in the body");
    View view{dtype(table, text(extension, 0)), {}, cells.data() + offset, length};
    for (uint64_t at : positions(table, 2, 4, 12)) {
      view.shape.push_back(scalar<int64_t>(follow(at), 0));
      view.dim_names.push_back(text(follow(at), 1));
    }
    for (uint64_t at : positions(table, 3, 8, 12)) view.strides.push_back(number<int64_t>(at));
    view.name = text(extension, 1);
    view.metadata = metadata(extension, 2);
    // A frame's data may be longer than its elements.
    if (body && view.type().bits) view.size = std::min<uint64_t>(length, span(view));
    view.check();
    return view;
  }

  Frame frame() {
    const bool is_arrow = number<int32_t>(0) == -1;
    const uint64_t root = follow(is_arrow ? 8 : 4), table = is_arrow ? child(root, 2) : root;
    const auto version = is_arrow ? scalar<uint16_t>(root, 0) : kV5;
    need((version == kV4 || version == kV5) && (!is_arrow || scalar<uint8_t>(root, 1) == kTensor), "the message holds no tensor");
    const uint64_t data = field(table, 4);
    need(data, "the table lacks its data");
    const uint64_t start = is_arrow ? 8ull + number<uint32_t>(4) : padded(4ull + number<uint32_t>(0), 64);
    const uint64_t size = is_arrow ? scalar<uint64_t>(root, 3) : number<uint64_t>(data) + number<uint64_t>(data + 8);
    need(start <= bytes_.size() && size <= bytes_.size() - start, "the frame is cut short");
    View view = tensor(table, bytes_.substr(start, size));
    if (is_arrow) view.metadata.merge(metadata(root, 4));
    return {view, std::min<uint64_t>(start + (is_arrow ? size : padded(size, 8)), bytes_.size())};
  }

  Bundle bundle() {
    const auto is_named = [this](size_t at) { return bytes_.size() >= at + 4 && bytes_.substr(at, 4) == "TWBN"; };
    const size_t prefix = is_named(4) ? 0 : 4;
    need(is_named(prefix + 4), "the identifier TWBN is missing");
    need(!prefix || number<uint32_t>(0) == bytes_.size() - 4, "the size prefix is wrong");
    const uint64_t root = follow(prefix);
    need(field(root, 0), "the bundle lacks its tensors");
    Bundle all{{}, metadata(root, 1)};
    for (uint64_t at : positions(root, 0, 4, sizeof(View))) all.tensors.push_back(tensor(follow(at)));
    return all;
  }

 private:
  // The bytes from the first element to the end of the last. `check` refuses a view for which it overflows.
  static uint64_t span(const View& view) {
    uint64_t total = (view.type().bits + 7) / 8;
    if (view.strides.size() != view.shape.size() || view.count() == 0) return total * view.count();
    for (size_t axis = 0; axis < view.shape.size(); axis++) {
      total += static_cast<uint64_t>(view.strides[axis]) * (static_cast<uint64_t>(view.shape[axis]) - 1);
    }
    return total;
  }

  std::string_view dtype(uint64_t table, std::string_view stated) const {
    DType type{{}, 0, scalar<uint8_t>(table, 0)};
    const uint64_t fields = child(table, 1);
    field(fields, 0);  // A type without fields lies in the buffer too.
    if (type.code == kBool && (stated.empty() || stated == "bool")) return "bool";
    if (type.code == kFloat) type.first = scalar<uint16_t>(fields, 0);
    if (type.code == kInt || type.code == kFixed) type.first = scalar<uint32_t>(fields, 0);
    if (type.code == kInt) type.second = scalar<uint8_t>(fields, 1) != 0;
    const DType* found = dtype_of(type, stated);
    need(found, "the type and the dtype don't fit");
    return found->name;
  }

  Metadata metadata(uint64_t table, unsigned slot) {
    const std::vector<uint64_t> entries = positions(table, slot, 4, 48);
    const auto [known, is_new] = known_metadata_.try_emplace(child(table, slot));
    if (is_new) {
      for (uint64_t at : entries) known->second[text(follow(at), 0)] = text(follow(at), 1);
    }
    return known->second;
  }

  std::string_view text(uint64_t table, unsigned slot) {
    const std::string_view found = vector(table, slot, 1);
    count(found.size());
    return checked_text(found);
  }

  // Those of a vector's elements. Each counts as `cost` bytes of the header.
  std::vector<uint64_t> positions(uint64_t table, unsigned slot, unsigned width, uint64_t cost) {
    const size_t len = vector(table, slot, width).size() / width;
    count(len * cost);
    std::vector<uint64_t> all;
    for (uint64_t at = child(table, slot) + 4; all.size() < len; at += width) all.push_back(at);
    return all;
  }

  std::string_view vector(uint64_t table, unsigned slot, uint64_t width) const {
    const uint64_t at = child(table, slot);
    if (!at) return {};
    const uint64_t len = width * number<uint32_t>(at);
    need(at + 4 + len <= bytes_.size(), "a vector passes the end of the buffer");
    return bytes_.substr(at + 4, len);
  }

  uint64_t child(uint64_t table, unsigned slot) const {
    const uint64_t at = field(table, slot);
    return at ? follow(at) : 0;
  }

  template <class T>
  T scalar(uint64_t table, unsigned slot) const {
    const uint64_t at = field(table, slot);
    return at ? number<T>(at) : T{};
  }

  // The position of a field; 0 if it, or the table, is left out.
  uint64_t field(uint64_t table, unsigned slot) const {
    if (!table) return 0;
    const uint64_t vtable = table - static_cast<uint64_t>(number<int32_t>(table)), entry = 4 + 2 * slot;
    if (entry + 2 > number<uint16_t>(vtable)) return 0;
    const uint16_t offset = number<uint16_t>(vtable + entry);
    return offset ? table + offset : 0;
  }

  uint64_t follow(uint64_t at) const {
    const uint64_t target = at + number<uint32_t>(at);
    need(target > 0 && target % 4 == 0, "an offset is not aligned");
    return target;
  }

  template <class T>
  T number(uint64_t at) const {
    need(at <= bytes_.size() && sizeof(T) <= bytes_.size() - at, "an offset leaves the buffer");
    T value;
    std::memcpy(&value, bytes_.data() + at, sizeof value);
    return value;
  }

  void count(uint64_t size) { need((header_bytes_ += size) <= kMaxHeaderBytes, "the names and shapes pass 128 MiB"); }

  std::string_view bytes_;
  uint64_t header_bytes_ = 0;
  std::map<uint64_t, Metadata> known_metadata_;
};

using Builder = flatbuffers::FlatBufferBuilder;
using Offset = flatbuffers::Offset<void>;

inline flatbuffers::voffset_t slot_of(size_t index) { return static_cast<flatbuffers::voffset_t>(4 + 2 * index); }

inline Offset add_text(Builder& builder, std::string_view text) {
  return text.empty() ? Offset() : builder.CreateString(checked_text(text).data(), text.size()).Union();
}

inline Offset add_table(Builder& builder, const std::vector<Offset>& offsets) {
  const auto start = builder.StartTable();
  for (size_t index = 0; index < offsets.size(); index++) builder.AddOffset(slot_of(index), offsets[index]);
  return builder.EndTable(start);
}

inline Offset add_metadata(Builder& builder, const Metadata& metadata) {
  std::vector<Offset> entries;
  for (const auto& [key, value] : metadata) entries.push_back(add_table(builder, {add_text(builder, key), add_text(builder, value)}));
  return entries.empty() ? Offset() : builder.CreateVector(entries).Union();
}

// The table of a tensor whose row-major elements have `size` bytes.
inline Offset add_tensor(Builder& builder, const View& view, uint64_t size, Offset cells) {
  std::vector<Offset> axes;
  for (size_t axis = 0; axis < view.shape.size(); axis++) {
    const Offset name = view.dim_names.empty() ? Offset() : add_text(builder, view.dim_names[axis]);
    const auto start = builder.StartTable();
    builder.AddElement<int64_t>(slot_of(0), view.shape[axis], 0);
    builder.AddOffset(slot_of(1), name);
    axes.emplace_back(builder.EndTable(start));
  }
  const auto shape = builder.CreateVector(axes);

  const DType& dtype = view.type();
  auto start = builder.StartTable();
  if (dtype.code == kFloat) builder.AddElement(slot_of(0), static_cast<uint16_t>(dtype.first), uint16_t{});
  else builder.AddElement<uint32_t>(slot_of(0), dtype.first, 0);
  builder.AddElement(slot_of(1), static_cast<uint8_t>(dtype.second), uint8_t{});
  const Offset type = builder.EndTable(start);

  const std::string_view stated = dtype_of(dtype, {}) == &dtype ? "" : dtype.name;
  Offset extension;
  if (!stated.empty() || !view.name.empty() || !view.metadata.empty()) {
    extension = add_table(builder, {add_text(builder, stated), add_text(builder, view.name), add_metadata(builder, view.metadata)});
  }

  const struct alignas(8) { uint64_t offset, length; } data{0, size};
  start = builder.StartTable();
  builder.AddStruct(slot_of(4), &data);
  builder.AddOffset(slot_of(1), type);
  builder.AddOffset(slot_of(2), shape);
  builder.AddOffset(slot_of(5), extension);
  builder.AddOffset(slot_of(6), cells);
  builder.AddElement(slot_of(0), static_cast<uint8_t>(dtype.code), uint8_t{});
  return builder.EndTable(start);
}
}  // namespace detail

// The tensor of a table that your generated code gave you, which lies in this buffer.
inline View read(const Tensor* table, const void* buffer, size_t size) {
  detail::need(table, "the field has no tensor");
  const uintptr_t at = reinterpret_cast<uintptr_t>(table) - reinterpret_cast<uintptr_t>(buffer);
  detail::need(at < size, "the table doesn't lie in this buffer");
  return detail::Reader(buffer, size).tensor(at);
}

// The tensors and the metadata of a bundle.
inline Bundle read_bundle(const void* buffer, size_t size) { return detail::Reader(buffer, size).bundle(); }

// Adds a tensor, and gives the offset for your field. Call it before you start your table.
inline flatbuffers::Offset<Tensor> add(flatbuffers::FlatBufferBuilder& builder, const View& view) {
  using namespace detail;
  view.check();
  const size_t size = view.row_major_size();
  need(builder.GetSize() + size + 128 <= kMaxBytes, "a FlatBuffer stops at 2 GiB");
  uint8_t* target = nullptr;
  // The builder's memory is aligned to no more than this.
  builder.ForceVectorAlignment(size, 1, 16);
  const Offset cells = builder.CreateUninitializedVector(size, &target).Union();
  view.copy_to(target);
  return add_tensor(builder, view, size, cells).o;
}

// The tensor of the `flatbuffer` or `arrow-tensor` frame that a buffer starts with.
inline Frame read_frame(const void* buffer, size_t size) { return detail::Reader(buffer, size).frame(); }

// The bytes of a frame in the format "flatbuffer" or "arrow-tensor".
inline std::vector<uint8_t> write_frame(const View& view, std::string_view format = "flatbuffer") {
  using namespace detail;
  const bool is_arrow = format == "arrow-tensor";
  need(is_arrow || format == "flatbuffer", "a frame is flatbuffer or arrow-tensor");
  view.check();
  Builder builder;
  const uint64_t size = padded(view.row_major_size(), 8), prefix = is_arrow ? 8 : 0;
  const Offset table = add_tensor(builder, view, view.row_major_size(), Offset());
  if (is_arrow) {
    const auto message = builder.StartTable();
    builder.AddElement<uint64_t>(slot_of(3), size, 0);
    builder.AddOffset(slot_of(2), table);
    builder.AddElement<uint16_t>(slot_of(0), kV5, 0);
    builder.AddElement<uint8_t>(slot_of(1), kTensor, 0);
    builder.Finish(Offset(builder.EndTable(message)));
  } else {
    builder.FinishSizePrefixed(table);
  }
  const uint64_t start = padded(prefix + builder.GetSize(), 64);
  std::vector<uint8_t> frame(start + size);
  const uint32_t marker_and_size[] = {UINT32_MAX, static_cast<uint32_t>(start - 8)};
  std::memcpy(frame.data(), marker_and_size, prefix);
  std::memcpy(frame.data() + prefix, builder.GetBufferPointer(), builder.GetSize());
  view.copy_to(frame.data() + start);
  return frame;
}

// The bytes of a bundle.
inline flatbuffers::DetachedBuffer write_bundle(const Bundle& bundle) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<Tensor>> tables;
  for (const View& view : bundle.tensors) tables.push_back(add(builder, view));
  const detail::Offset tensors = builder.CreateVector(tables).Union();
  builder.Finish(detail::add_table(builder, {tensors, detail::add_metadata(builder, bundle.metadata)}), "TWBN");
  return builder.Release();
}

}  // namespace table
}  // namespace tensorwire
