//! Sends a permuted, named view to pyarrow, which reads it with `pyarrow.ipc.read_tensor`.
//!
//!     cargo run --example to_pyarrow image.tensor

use std::fs::File;

use anyhow::{Context, Result};
use tensorwire::Tensor;
use tensorwire::bridge::arrow_tensor;
use tensorwire::ndarray::Array3;

fn main() -> Result<()> {
    let output = std::env::args().nth(1).context("usage: to_pyarrow OUTPUT.tensor")?;
    let pixels =
        Array3::from_shape_fn((2, 4, 3), |(y, x, channel)| (100 * channel + 10 * y + x) as f32);
    let channels_first = pixels.view().permuted_axes([2, 0, 1]);

    // The elements go as they lie, and their strides go with them.
    let tensor = Tensor::try_from(channels_first)?.with_dim_names(["C", "H", "W"])?;
    Ok(arrow_tensor::encode(&tensor)?.write_to(File::create(output)?)?)
}
