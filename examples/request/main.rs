//! A tensor in a FlatBuffers table of your own, `request.fbs`.
//!
//!     cargo run --example request

use flatbuffers::FlatBufferBuilder;
use generated::app::{Request, RequestArgs};
use tensorwire::bridge::flatbuffers_25;
use tensorwire::{DecodeOptions, Tensor};

/// From `flatc --rust --gen-all -I schema request.fbs`.
#[allow(
    warnings,
    clippy::all,
    unsafe_code,
    clippy::undocumented_unsafe_blocks,
    clippy::missing_errors_doc
)]
mod generated {
    include!("request_generated.rs");
}

fn main() -> anyhow::Result<()> {
    let pixels = Tensor::from_vec(&[2, 3], vec![1u8, 2, 3, 4, 5, 6])?;
    let mut builder = FlatBufferBuilder::new();
    let image = Some(flatbuffers_25::add(&mut builder, &pixels)?);
    let request = Request::create(&mut builder, &RequestArgs { id: 7, image });
    builder.finish(request, None);

    let request = flatbuffers::root::<Request>(builder.finished_data())?;
    let image = flatbuffers_25::read(request.image()._tab, &DecodeOptions::new())?; // borrows
    assert_eq!(image, pixels);

    println!("request {}: {}", request.id(), image.preview());
    Ok(())
}
