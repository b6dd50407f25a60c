//! Messages by their schema, beside generated code in Rust.
//!
//!     cargo bench --bench schemas --no-default-features

#[allow(dead_code)]
#[path = "peers/table.rs"]
mod table;

#[allow(warnings, clippy::all, unsafe_code, clippy::restriction, clippy::missing_errors_doc)]
mod generated {
    include!("../examples/request/request_generated.rs");
}

use std::hint::black_box;

use anyhow::{Result, ensure};
use flatbuffers::FlatBufferBuilder;
use generated::app::{Request, RequestArgs};
use table::{Table, Target};
use tensorwire::bridge::flatbuffers_25;
use tensorwire::{DType, DecodeOptions, Format, Tensor};

/// With its tables, a message of so many f32 has 1 KiB.
const SHAPE: [usize; 2] = [14, 16];

fn main() -> Result<()> {
    let schema = include_str!("../samples/request.fbs").parse()?;
    let (table, options) = (Table::new(String::new()), DecodeOptions::new().schema(&schema));
    one_message(&table, &options)
}

fn request(image: &Tensor<'_>) -> Result<Vec<u8>> {
    let capacity = flatbuffers_25::capacity(std::slice::from_ref(image), 64)?;
    let mut builder = FlatBufferBuilder::with_capacity(capacity);
    let image = Some(flatbuffers_25::add(&mut builder, image)?);
    let root = Request::create(&mut builder, &RequestArgs { id: 7, image });
    builder.finish(root, None);
    Ok(builder.finished_data().into())
}

fn one_message(table: &Table, options: &DecodeOptions) -> Result<()> {
    let small = request(&Tensor::zeros(DType::F32, &SHAPE)?)?;
    let large = request(&Tensor::zeros(DType::F32, &[1 << 14, 1 << 14])?)?;
    let first = |bytes: &[u8]| {
        let (tensors, _) = Format::FlatbufferMessage.decode_first(black_box(bytes), options)?;
        Ok::<_, tensorwire::Error>(black_box(&tensors)[1].len())
    };
    ensure!(first(&large)? == 1 << 28);
    let all =
        || Format::FlatbufferMessage.decode_all(black_box(&small), options).map(black_box).count();
    let bare = || {
        let request = flatbuffers::root::<Request>(black_box(&small)).ok()?;
        let image = request.image();
        let len: i64 = image.shape().iter().map(|axis| axis.size()).product();
        Some((
            request.id(),
            image.type__as_floating_point()?.precision(),
            len,
            image.cells()?.bytes(),
        ))
    };
    ensure!(bare().is_some() && all() == 2);

    let (work, peer) = ("`decode_first` of 1 KiB by its schema", "generated code and its verifier");
    table.compare(
        "`decode_first` of 1 GiB by its schema",
        "the same at 1 KiB",
        Target::AtMost(1.2),
        || first(&large),
        || first(&small),
    );
    table.compare(work, peer, Target::AtMost(3.0), || first(&small), bare);
    table.compare("`decode_all` of the same", peer, Target::AtMost(3.0), all, bare);
    Ok(())
}
