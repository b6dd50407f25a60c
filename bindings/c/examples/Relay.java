// usage: java --enable-native-access=ALL-UNNAMED Relay.java INPUT OUTPUT
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import java.text.DecimalFormat;
import java.util.Arrays;

public class Relay {
  @SuppressWarnings("restricted")
  static final SymbolLookup LIBRARY =
      SymbolLookup.libraryLookup(System.mapLibraryName("tensorwire_c"), Arena.global());

  static final MethodHandle LOAD = function("tw_load", ADDRESS, ADDRESS, ADDRESS, ADDRESS);
  static final MethodHandle SAVE = function("tw_save", ADDRESS, ADDRESS, ADDRESS, ADDRESS);
  static final MethodHandle LEN = function("tw_tensors_len", JAVA_LONG, ADDRESS);
  static final MethodHandle GET = function("tw_tensors_get", ADDRESS, ADDRESS, JAVA_LONG);
  static final MethodHandle FREE = function("tw_tensors_free", null, ADDRESS);
  static final MethodHandle NAME = function("tw_tensor_name", ADDRESS, ADDRESS);
  static final MethodHandle DTYPE = function("tw_tensor_dtype", ADDRESS, ADDRESS);
  static final MethodHandle RANK = function("tw_tensor_rank", JAVA_LONG, ADDRESS);
  static final MethodHandle SHAPE = function("tw_tensor_shape", ADDRESS, ADDRESS);
  static final MethodHandle SIZE = function("tw_tensor_byte_len", JAVA_LONG, ADDRESS);
  static final MethodHandle COPY = function("tw_tensor_copy", ADDRESS, ADDRESS, ADDRESS, JAVA_LONG);
  static final MethodHandle MESSAGE = function("tw_error_message", ADDRESS, ADDRESS);
  static final MethodHandle FREE_ERROR = function("tw_error_free", null, ADDRESS);

  @SuppressWarnings("restricted")
  static MethodHandle function(String name, MemoryLayout result, MemoryLayout... parameters) {
    var type = result == null ? FunctionDescriptor.ofVoid(parameters) : FunctionDescriptor.of(result, parameters);
    return Linker.nativeLinker().downcallHandle(LIBRARY.find(name).orElseThrow(), type);
  }

  /** A pointer from C has no length until it is given one. */
  @SuppressWarnings("restricted")
  static MemorySegment sized(Object pointer, long bytes) {
    return ((MemorySegment) pointer).reinterpret(bytes);
  }

  static String text(Object pointer) {
    return sized(pointer, Long.MAX_VALUE).getString(0);
  }

  static void check(Object error) throws Throwable {
    if (error.equals(MemorySegment.NULL)) return;
    String message = text(MESSAGE.invoke(error));
    FREE_ERROR.invoke(error);
    throw new IOException(message);
  }

  static void print(Object tensor, Arena arena) throws Throwable {
    String dtype = text(DTYPE.invoke(tensor));
    System.out.print(text(NAME.invoke(tensor)) + " " + dtype);
    long[] shape = sized(SHAPE.invoke(tensor), 8 * (long) RANK.invoke(tensor)).toArray(JAVA_LONG);
    Arrays.stream(shape).forEach(size -> System.out.print(" " + size));
    System.out.print(":");
    if (dtype.equals("f32")) {
      MemorySegment values = arena.allocate((long) SIZE.invoke(tensor), JAVA_FLOAT.byteAlignment());
      check(COPY.invoke(tensor, values, values.byteSize()));
      for (float value : values.toArray(JAVA_FLOAT)) System.out.print(" " + new DecimalFormat().format(value));
    }
    System.out.println();
  }

  public static void main(String[] arguments) throws Throwable {
    if (arguments.length != 2) System.exit(2);
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(ADDRESS);
      check(LOAD.invoke(arena.allocateFrom(arguments[0]), MemorySegment.NULL, out));
      MemorySegment tensors = out.get(ADDRESS, 0);
      try {
        for (long index = 0; index < (long) LEN.invoke(tensors); index++) print(GET.invoke(tensors, index), arena);
        check(SAVE.invoke(arena.allocateFrom(arguments[1]), tensors, MemorySegment.NULL));
      } finally {
        FREE.invoke(tensors);
      }
    } catch (IOException error) {
      System.err.println("error: " + error.getMessage());
      System.exit(1);
    }
  }
}
