//! Forwards an Arrow Tensor message to the compact format.
//!
//!     cargo run --example forward samples/matrix.tensor matrix.compact

use std::fs::{self, File};

use anyhow::{Result, bail};
use tensorwire::bridge::{arrow_tensor, compact};

fn main() -> Result<()> {
    let [_, input, output] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: forward INPUT.tensor OUTPUT.compact");
    };
    let tensor = arrow_tensor::decode(fs::read(input)?)?;
    // Compact has no place for them, and they are never dropped unasked.
    let frame = compact::encode(&tensor.without_dim_names())?;
    frame.write_to(File::create(output)?)?;
    println!("wrote {} bytes", frame.len());
    Ok(())
}
