//! An Arrow header beside the bare `flatbuffers` crate, which checks no sizes and keeps no names.

use std::hint::black_box;

use anyhow::{Result, ensure};
use flatbuffers::FlatBufferBuilder;
use tensorwire::Tensor;
use tensorwire::bridge::arrow_tensor;
use tensorwire::ndarray::Array4;

use crate::table::{Table, Target};

#[allow(unsafe_code, warnings, clippy::all, clippy::pedantic, clippy::restriction)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/bundle_generated.rs"));
}
use generated::tensorwire as schema;

const SHAPE: [usize; 4] = [2, 3, 4, 5];
const STRIDES: [i64; 4] = [240, 80, 20, 4];
const BODY_LEN: i64 = 480;

pub fn run(table: &Table) -> Result<()> {
    let array = Array4::<f32>::zeros(SHAPE);
    for (kind, names) in
        [("unnamed", [None; 4]), ("named", ["batch", "channel", "height", "width"].map(Some))]
    {
        let tensor =
            Tensor::try_from(&array)?.with_dim_names(names.map(Option::unwrap_or_default))?;
        let encoded = arrow_tensor::encode(&tensor)?.to_vec()?;
        let mut builder = FlatBufferBuilder::new();
        build(&mut builder, names);
        ensure!(encoded[8..].starts_with(builder.finished_data()), "the two headers differ");
        ensure!(arrow_tensor::decode(&encoded)? == tensor);
        let header = builder.finished_data().to_vec();
        ensure!(read(&header).is_some());

        table.compare(
            &format!("Arrow header, rank 4, {kind}: encode"),
            "bare build",
            Target::AtMost(1.3),
            || arrow_tensor::encode(black_box(&tensor)),
            || build(&mut builder, black_box(names)),
        );
        table.compare(
            &format!("Arrow header, rank 4, {kind}: verify and decode"),
            "bare verify and read",
            Target::AtMost(1.3),
            || arrow_tensor::decode(black_box(&encoded)),
            || read(black_box(&header)),
        );
    }
    Ok(())
}

fn build(builder: &mut FlatBufferBuilder<'_>, names: [Option<&str>; 4]) {
    use schema::*;
    builder.reset();
    let float = FloatingPoint::create(builder, &FloatingPointArgs { precision: Precision::SINGLE });
    let dims: [_; 4] = std::array::from_fn(|axis| {
        let name = names[axis].map(|name| builder.create_string(name));
        TensorDim::create(builder, &TensorDimArgs { size: black_box(SHAPE[axis]) as i64, name })
    });
    let args = TensorArgs {
        type_type: Type::FloatingPoint,
        type_: Some(float.as_union_value()),
        shape: Some(builder.create_vector(&dims)),
        strides: Some(builder.create_vector(&black_box(STRIDES).map(Stride::new))),
        data: Some(&Buffer::new(0, BODY_LEN)),
        extension: None,
        cells: None,
    };
    let args = MessageArgs {
        version: MetadataVersion::V5,
        header_type: MessageHeader::Tensor,
        header: Some(Tensor::create(builder, &args).as_union_value()),
        bodyLength: BODY_LEN,
        custom_metadata: None,
    };
    let message = Message::create(builder, &args);
    builder.finish_minimal(message);
    black_box(builder.finished_data());
}

fn read(header: &[u8]) -> Option<()> {
    let message = flatbuffers::root::<schema::Message<'_>>(header).ok()?;
    let tensor = message.header_as_tensor()?;
    black_box((
        message.version(),
        message.bodyLength(),
        tensor.type__as_floating_point()?.precision(),
    ));
    black_box((tensor.data().offset(), tensor.data().length()));
    for (dim, stride) in tensor.shape().iter().zip(tensor.strides()?) {
        black_box((dim.size(), dim.name(), stride.bytes()));
    }
    Some(())
}
