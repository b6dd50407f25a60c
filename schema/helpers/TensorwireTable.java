// Adds tensors to a FlatBuffer, and reads them back, checked. It needs Java 17, the FlatBuffers
// runtime, and the package `tensorwire` that `flatc --java --gen-all` writes. That code ignores
// `force_align`, so `add` aligns the elements itself.
//
//   int image = TensorwireTable.add(builder, new View("u8", new long[] {2, 3}, pixels));
//   ByteBuffer pixels = TensorwireTable.read(request.image()).values("u8");
//
// `tensorwire schema --lang java` wrote this file.
package tensorwire;

import com.google.flatbuffers.FlatBufferBuilder;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.function.IntFunction;
import java.util.function.Supplier;

public final class TensorwireTable {
  private TensorwireTable() {}

  /** The table, or the view, is no valid tensor. */
  public static final class TableException extends IllegalArgumentException {
    private static final long serialVersionUID = 1;

    TableException(String message, Throwable cause) { super(message, cause); }
  }

  /** A member of the union `Type`, with that table's two fields. */
  private record Stored(byte code, int first, boolean second) {}

  /** Its bits are 0 if elements vary in length. */
  private record DType(int bits, Stored stored) {}

  /** The first dtype with a `Type` is the one that it means by itself. */
  private static final Map<String, DType> DTYPES = new LinkedHashMap<>();
  private static final int MAX_RANK = 255;
  /** Any number of fields may point at one string, so their sum has a limit. */
  private static final long MAX_HEADER_BYTES = 128 << 20;

  static {
    for (int bits = 8; bits <= 64; bits *= 2) {
      DTYPES.put("i" + bits, new DType(bits, new Stored(Type.Int, bits, true)));
      define(bits, Type.Int, bits, "u" + bits);
      if (bits > 8) define(bits, Type.FloatingPoint, bits / 32, "f" + bits);
    }
    define(8, Type.Int, 8, "bool");
    define(16, Type.FixedSizeBinary, 2, "bf16");
    define(64, Type.FixedSizeBinary, 8, "complex64");
    define(128, Type.FixedSizeBinary, 16, "complex128");
    define(8, Type.FixedSizeBinary, 1, "f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0");
    define(4, Type.FixedSizeBinary, 1, "f4e2m1", "int4", "uint4");
    define(2, Type.FixedSizeBinary, 1, "int2", "uint2");
    define(0, Type.LargeUtf8, 0, "string");
    define(0, Type.LargeBinary, 0, "binary", "image", "audio", "video");
  }

  /**
   * A valid tensor in little-endian bytes that it doesn't own. Strides are in bytes, and none mean
   * row-major. An empty name is none. Elements narrower than a byte take one each. n elements of
   * varying length are n + 1 offsets of 64 bits, and then their bytes.
   */
  public record View(String dtype, long[] shape, ByteBuffer data, long[] strides, List<String> dimNames,
      String name, Map<String, String> metadata) {
    public View {
      data = part(data, 0, data.remaining());
      need(DTYPES.containsKey(dtype), "the dtype is unknown");
      need(shape.length <= MAX_RANK, "a tensor has at most 255 axes");
      need(dimNames.isEmpty() || dimNames.size() == shape.length, "each axis needs one name");
      if (width(dtype) > 0) {
        long span = span(dtype, shape, strides);
        boolean fits = strides.length > 0 ? span <= data.remaining() : span == data.remaining();
        need(fits, "the data has another size than the elements");
      } else {
        need(strides.length == 0, "elements of varying length can't have strides");
        for (ByteBuffer one : split(data, count(shape))) checkElement(dtype, one);
      }
    }

    public View(String dtype, long[] shape, ByteBuffer data) {
      this(dtype, shape, data, new long[0], List.of(), "", Map.of());
    }

    /** A tensor of strings, or of bytes, from its elements in row-major order. */
    public static View ofElements(String dtype, long[] shape, List<byte[]> elements) {
      need(width(dtype) == 0 && elements.size() == count(shape), "the elements don't fit the dtype or the shape");
      ByteBuffer data = allocate(8 + elements.stream().mapToLong(one -> 8L + one.length).sum()).putLong(0);
      long end = 0;
      for (byte[] one : elements) data.putLong(end += one.length);
      elements.forEach(data::put);
      return new View(dtype, shape, data.flip());
    }

    /** The elements in row-major order, if they have this dtype. They are copied only if need be. */
    public ByteBuffer values(String expected) {
      need(dtype.equals(expected), "the tensor has the dtype " + dtype + ", not " + expected);
      int width = width(dtype), bits = dtype.equals("bool") ? 1 : DTYPES.get(dtype).bits;
      long[] dense = rowMajorStrides(width, shape), steps = strides.length > 0 ? strides : dense;
      if (width == 0) return part(data, 0, data.remaining());
      if (bits >= 8 && Arrays.equals(steps, dense)) return part(data, 0, count(shape) * width);
      ByteBuffer gathered = allocate(count(shape) * width);
      while (gathered.hasRemaining()) {
        long from = 0;
        for (int axis = 0; axis < shape.length; axis++) from += gathered.position() / dense[axis] % shape[axis] * steps[axis];
        // Any byte but 0 is true, and a narrow element is the low bits of its byte.
        int first = data.get((int) from);
        if (bits < 8) gathered.put((byte) (bits == 1 && first != 0 ? 1 : first & (1 << bits) - 1));
        else gathered.put(part(data, from, width));
      }
      return gathered.flip();
    }

    /** The bytes of each element of varying length. Media is a tag's length, the tag, a payload. */
    public List<ByteBuffer> elements() {
      need(width(dtype) == 0, "the elements have a fixed width; use values");
      return split(data, count(shape));
    }

    public List<String> strings() {
      need(dtype.equals("string"), "the tensor has the dtype " + dtype + ", not string");
      return elements().stream().map(TensorwireTable::text).toList();
    }
  }

  /** A tensor, and the bytes of its frame. */
  public record Frame(View view, int length) {}

  /** The tensor of a table that your generated code gave you. It shares that table's bytes. */
  public static View read(Tensor table) {
    need(table != null, "the field has no tensor");
    return checked(() -> view(table, Objects.requireNonNullElse(table.cellsAsByteBuffer(), allocate(0)), false, new TreeMap<>()));
  }

  /** The `flatbuffer` or `arrow-tensor` frame that these bytes start with. */
  public static Frame readFrame(ByteBuffer bytes) {
    ByteBuffer all = part(bytes, 0, bytes.remaining());
    return checked(() -> {
      boolean isArrow = all.getInt(0) == -1;
      ByteBuffer root = part(all, isArrow ? 8 : 4, all.getInt(isArrow ? 4 : 0));
      Message message = isArrow ? Message.getRootAsMessage(root) : null;
      need(!isArrow || message.headerType() == MessageHeader.Tensor && message.version() >= MetadataVersion.V4
          && message.version() <= MetadataVersion.V5, "the message holds no tensor of version 4 or 5");
      Tensor table = isArrow ? (Tensor) message.header(new Tensor()) : Tensor.getRootAsTensor(root);
      need(table.cellsAsByteBuffer() == null, "a frame's table can't have `cells`");
      long start = isArrow ? 8L + root.remaining() : padded(4L + root.remaining(), 64);
      long size = isArrow ? message.bodyLength() : table.data().offset() + table.data().length();
      Map<String, String> outer = isArrow ? metadata(message.customMetadataLength(), message::customMetadata) : new TreeMap<>();
      long end = Math.min(all.remaining(), start + (isArrow ? size : padded(size, 8)));
      return new Frame(view(table, part(all, start, size), true, outer), (int) end);
    });
  }

  /** Adds a tensor, and gives the offset for your field. Call it before you start your table. */
  public static int add(FlatBufferBuilder builder, View view) {
    ByteBuffer cells = view.values(view.dtype);
    int size = cells.remaining();
    need(builder.offset() + 128L + size <= 1 << 30, "this runtime's builder stops at 1 GiB");
    builder.prep(64, size);
    return addTable(builder, view, size, builder.createByteVector(cells));
  }

  /** The bytes of a frame in the format "flatbuffer" or "arrow-tensor". */
  public static byte[] writeFrame(View view, String format) {
    boolean isArrow = format.equals("arrow-tensor");
    need(isArrow || format.equals("flatbuffer"), "a frame is flatbuffer or arrow-tensor");
    FlatBufferBuilder builder = new FlatBufferBuilder();
    ByteBuffer body = view.values(view.dtype);
    long size = padded(body.remaining(), 8);
    int table = addTable(builder, view, body.remaining(), 0);
    if (isArrow) builder.finish(Message.createMessage(builder, MetadataVersion.V5, MessageHeader.Tensor, table, size, 0));
    else builder.finishSizePrefixed(table);
    long start = padded((isArrow ? 8 : 0) + builder.offset(), 64);
    ByteBuffer frame = allocate(start + size);
    if (isArrow) frame.putInt(-1).putInt((int) start - 8);
    return frame.put(builder.sizedByteArray()).position((int) start).put(body).array();
  }

  private static int addTable(FlatBufferBuilder builder, View view, int size, int cells) {
    int[] axes = new int[view.shape.length];
    for (int axis = 0; axis < axes.length; axis++) {
      int name = view.dimNames.isEmpty() ? 0 : addText(builder, view.dimNames.get(axis));
      axes[axis] = TensorDim.createTensorDim(builder, view.shape[axis], name);
    }
    int shape = Tensor.createShapeVector(builder, axes);

    Stored stored = DTYPES.get(view.dtype).stored;
    builder.startTable(2);
    if (stored.code == Type.FloatingPoint) builder.addShort(0, (short) stored.first, 0);
    else builder.addInt(0, stored.first, 0);
    builder.addBoolean(1, stored.second, false);
    int type = builder.endTable();

    int[] entries = view.metadata.entrySet().stream()
        .mapToInt(one -> KeyValue.createKeyValue(builder, addText(builder, one.getKey()), addText(builder, one.getValue())))
        .toArray();
    int metadata = entries.length > 0 ? TensorExtension.createMetadataVector(builder, entries) : 0;
    int dtype = addText(builder, view.dtype.equals(plainDType(stored)) ? "" : view.dtype), name = addText(builder, view.name);
    int extension = (dtype | name | metadata) == 0 ? 0 : TensorExtension.createTensorExtension(builder, dtype, name, metadata);

    Tensor.startTensor(builder);
    Tensor.addData(builder, Buffer.createBuffer(builder, 0, size));
    Tensor.addType(builder, type);
    Tensor.addShape(builder, shape);
    Tensor.addExtension(builder, extension);
    Tensor.addCells(builder, cells);
    Tensor.addTypeType(builder, stored.code);
    return Tensor.endTensor(builder);
  }

  /** The body of a frame may be longer than its elements. */
  private static View view(Tensor table, ByteBuffer body, boolean isFrame, Map<String, String> metadata) {
    checkKnown(table);
    TensorExtension extension = table.extension();
    String dtype = dtype(table, extension == null ? "" : text(extension.dtypeAsByteBuffer()));
    need(table.shapeVector() != null, "the table lacks its shape");
    need(table.shapeLength() <= MAX_RANK && table.stridesLength() <= MAX_RANK, "a tensor has at most 255 axes");
    long[] shape = new long[table.shapeLength()], strides = new long[table.stridesLength()];
    Arrays.setAll(shape, axis -> table.shape(axis).size());
    Arrays.setAll(strides, axis -> table.strides(axis).bytes());
    List<String> dimNames = texts(shape.length, axis -> table.shape(axis).nameAsByteBuffer());
    if (extension != null) metadata.putAll(metadata(extension.metadataLength(), extension::metadata));
    ByteBuffer data = part(body, table.data().offset(), table.data().length());
    if (isFrame && width(dtype) > 0) data = part(data, 0, span(dtype, shape, strides));
    return new View(dtype, shape, data, strides, dimNames, extension == null ? "" : text(extension.nameAsByteBuffer()), metadata);
  }

  /** The runtime doesn't show where a table lies, and so which fields it has. */
  private static void checkKnown(Tensor table) {
    try {
      var position = com.google.flatbuffers.Table.class.getDeclaredField("bb_pos");
      position.setAccessible(true);
      ByteBuffer bytes = table.getByteBuffer();
      int vtable = position.getInt(table) - bytes.getInt(position.getInt(table));
      for (int entry = 4 + 2 * 7; entry + 2 <= bytes.getChar(vtable); entry += 2) {
        need(bytes.getChar(vtable + entry) == 0, "the table has an unknown field, which may change its values");
      }
    } catch (ReflectiveOperationException cause) {
      throw new IllegalStateException("this FlatBuffers runtime is too new", cause);
    }
  }

  private static String dtype(Tensor table, String stated) {
    byte code = table.typeType();
    if (code == Type.Bool && (stated.isEmpty() || stated.equals("bool"))) return "bool";
    Int integer = (Int) table.type(new Int());
    Stored stored = switch (code) {
      case Type.Int -> new Stored(code, integer.bitWidth(), integer.isSigned());
      case Type.FloatingPoint -> new Stored(code, ((FloatingPoint) table.type(new FloatingPoint())).precision(), false);
      case Type.FixedSizeBinary -> new Stored(code, ((FixedSizeBinary) table.type(new FixedSizeBinary())).byteWidth(), false);
      default -> new Stored(code, 0, false);
    };
    String dtype = stated.isEmpty() ? plainDType(stored) : stated;
    need(DTYPES.containsKey(dtype) && DTYPES.get(dtype).stored.equals(stored), "the type and the dtype don't fit");
    return dtype;
  }

  private static Map<String, String> metadata(int length, IntFunction<KeyValue> entry) {
    List<String> keys = texts(length, at -> entry.apply(at).keyAsByteBuffer());
    List<String> values = texts(length, at -> entry.apply(at).valueAsByteBuffer());
    Map<String, String> all = new TreeMap<>();
    for (int at = 0; at < length; at++) need(all.put(keys.get(at), values.get(at)) == null, "a key comes twice");
    return all;
  }

  private static List<String> texts(int length, IntFunction<ByteBuffer> bytes) {
    List<String> all = new ArrayList<>();
    for (long total = 0; all.size() < length; ) {
      all.add(text(bytes.apply(all.size())));
      need((total += 48 + all.get(all.size() - 1).length()) <= MAX_HEADER_BYTES, "the names pass 128 MiB");
    }
    return all;
  }

  private static List<ByteBuffer> split(ByteBuffer data, long count) {
    need(count < data.remaining() / 8 && data.getLong(0) == 0, "the offsets are too few, or don't start at 0");
    List<ByteBuffer> all = new ArrayList<>();
    for (int at = 0; at < 8 * count; at += 8) all.add(part(data, 8 * (count + 1) + data.getLong(at), data.getLong(at + 8) - data.getLong(at)));
    return all;
  }

  private static void checkElement(String dtype, ByteBuffer one) {
    if (dtype.equals("string")) text(one);
    else if (!dtype.equals("binary")) text(part(one, 1, one.hasRemaining() ? one.get(0) & 0xff : 0));
  }

  /** The bytes from the first element to the end of the last. */
  private static long span(String dtype, long[] shape, long[] strides) {
    need(strides.length == 0 || strides.length == shape.length, "each axis needs one stride");
    long span = count(shape) > 0 ? width(dtype) : 0;
    long[] steps = strides.length > 0 ? strides : rowMajorStrides(width(dtype), shape);
    for (int axis = 0; axis < shape.length; axis++) {
      need(steps[axis] >= 0 && (span == 0 || (double) steps[axis] * (shape[axis] - 1) < 1L << 31), "a stride is negative or too large");
      if (span > 0) span += steps[axis] * (shape[axis] - 1);
    }
    return span;
  }

  private static long[] rowMajorStrides(long width, long[] shape) {
    long[] strides = new long[shape.length];
    for (int axis = shape.length - 1; axis >= 0; width *= Math.max(shape[axis--], 1)) strides[axis] = width;
    return strides;
  }

  private static long count(long[] shape) {
    double sizes = Arrays.stream(shape).asDoubleStream().reduce(1, (all, size) -> all * Math.max(size, 1));
    need(Arrays.stream(shape).allMatch(size -> size >= 0) && sizes < 1L << 53, "a size is negative, or the shape passes 2^53");
    return Arrays.stream(shape).reduce(1, (all, size) -> all * size);
  }

  private static int width(String dtype) {
    need(DTYPES.containsKey(dtype), "the dtype is unknown");
    return (DTYPES.get(dtype).bits + 7) / 8;
  }

  private static String plainDType(Stored stored) {
    var fitting = DTYPES.keySet().stream().filter(name -> DTYPES.get(name).stored.equals(stored));
    return stored.code == Type.FixedSizeBinary ? "" : fitting.findFirst().orElse("");
  }

  private static void define(int bits, byte code, int first, String... names) {
    for (String name : names) DTYPES.put(name, new DType(bits, new Stored(code, first, false)));
  }

  private static int addText(FlatBufferBuilder builder, String text) {
    if (text == null || text.isEmpty()) return 0;
    need(StandardCharsets.UTF_8.newEncoder().canEncode(text), "a string has half of a surrogate pair");
    return builder.createString(text);
  }

  private static String text(ByteBuffer bytes) {
    try {
      return bytes == null ? "" : StandardCharsets.UTF_8.newDecoder().decode(bytes.duplicate()).toString();
    } catch (CharacterCodingException cause) {
      throw new TableException("a string is not UTF-8", cause);
    }
  }

  private static ByteBuffer part(ByteBuffer bytes, long start, long size) {
    need(start >= 0 && size >= 0 && size <= bytes.remaining() - start, "the data passes the end of its bytes");
    return bytes.slice(bytes.position() + (int) start, (int) size).order(ByteOrder.LITTLE_ENDIAN);
  }

  private static ByteBuffer allocate(long size) {
    need(size < Integer.MAX_VALUE - 8, "the elements pass 2 GiB");
    return ByteBuffer.allocate((int) size).order(ByteOrder.LITTLE_ENDIAN);
  }

  private static long padded(long size, int multiple) { return (size + multiple - 1) / multiple * multiple; }

  /** The runtime has no verifier, but a ByteBuffer checks each position. */
  private static <T> T checked(Supplier<T> reading) {
    try {
      return reading.get();
    } catch (IndexOutOfBoundsException | IllegalArgumentException | NullPointerException cause) {
      throw cause instanceof TableException own ? own : new TableException("the table is damaged", cause);
    }
  }

  private static void need(boolean condition, String otherwise) {
    if (!condition) throw new TableException(otherwise, null);
  }
}
