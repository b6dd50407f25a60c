//! Reads a column of embeddings from an Arrow file into an `Array2<f32>`.
//!
//!     cargo run --example embeddings samples/embeddings.arrow embedding

use anyhow::{Result, bail};
use tensorwire::bridge::arrow_file;
use tensorwire::ndarray::Array2;
use tensorwire::{DType, DecodeOptions};

fn main() -> Result<()> {
    let [_, path, column] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: embeddings INPUT.arrow COLUMN");
    };
    let options = DecodeOptions::new().select([column]);
    let tensor = arrow_file::decode_all(std::fs::read(path)?, &options).single()?;
    // The cast is free for f32, and exact for embeddings that are stored narrower.
    let embeddings: Array2<f32> =
        tensor.cast(DType::F32)?.to_array()?.into_owned().into_dimensionality()?;
    println!("{embeddings}");
    Ok(())
}
