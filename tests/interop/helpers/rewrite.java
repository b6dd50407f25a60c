// As rewrite.cpp for frames. Each tensor passes through a table of the user's on its way.
import app.Request;
import com.google.flatbuffers.FlatBufferBuilder;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import tensorwire.TensorwireTable;
import tensorwire.TensorwireTable.*;

class Rewrite {
  public static void main(String[] paths) throws IOException {
    for (String path : paths) {
      try {
        for (String format : new String[] {"flatbuffer", "arrow-tensor"}) rewrite(path, format);
      } catch (TableException error) {
        System.out.println(path + " " + error.getMessage());
      }
    }
  }

  static void rewrite(String path, String format) throws IOException {
    ByteArrayOutputStream output = new ByteArrayOutputStream();
    for (ByteBuffer rest = ByteBuffer.wrap(Files.readAllBytes(Path.of(path))); rest.hasRemaining(); ) {
      Frame frame = TensorwireTable.readFrame(rest);
      output.write(TensorwireTable.writeFrame(throughRequest(frame.view()), format));
      rest.position(rest.position() + frame.length());
    }
    Files.write(Path.of(path + "." + format), output.toByteArray());
  }

  static View throughRequest(View view) {
    FlatBufferBuilder builder = new FlatBufferBuilder();
    builder.finish(Request.createRequest(builder, 7, TensorwireTable.add(builder, view)));
    Request request = Request.getRootAsRequest(ByteBuffer.wrap(builder.sizedByteArray()));
    if (request.image().cellsAsByteBuffer().position() % 64 != 0) throw new AssertionError("not aligned");
    return TensorwireTable.read(request.image());
  }
}
