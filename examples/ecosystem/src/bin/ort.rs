//! To ONNX Runtime and back, with no copy. `ORT_DYLIB_PATH` names its library.

use anyhow::Result;
use ort::session::Session;
use ort::value::TensorRef;
use tensorwire::Tensor;

fn main() -> Result<()> {
    let mut session = Session::builder()?.commit_from_file("samples/model.onnx")?;
    let ours = Tensor::from_vec(&[3], vec![1f32, 2.0, 3.0])?;

    // `contiguous` copies only elements that are misaligned, or not row-major.
    let ours = ours.contiguous()?;
    let input = TensorRef::from_array_view((ours.shape(), ours.as_slice::<f32>()?))?;
    let outputs = session.run(ort::inputs!["x" => input])?;

    let (shape, values) = outputs["y"].try_extract_tensor::<f32>()?;
    let shape: Vec<usize> = shape.iter().map(|len| *len as usize).collect();
    println!("{}", Tensor::from_slice(&shape, values)?.preview());
    Ok(())
}
