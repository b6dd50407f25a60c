//! To candle and back.

use anyhow::Result;
use candle_core::Device;
use tensorwire::Tensor;

fn main() -> Result<()> {
    let ours = Tensor::from_vec(&[2, 3], vec![1f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;

    // `into_vec` gives the tensor's own vector if it can, and candle keeps that.
    let shape = ours.shape().to_vec();
    let theirs = candle_core::Tensor::from_vec(ours.into_vec::<f32>()?, shape, &Device::Cpu)?;
    let product = theirs.matmul(&theirs.t()?)?;

    let back = Tensor::from_vec(product.dims(), product.flatten_all()?.to_vec1::<f32>()?)?;
    println!("{}", back.preview());
    Ok(())
}
