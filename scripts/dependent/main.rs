//! A user's crate, which `scripts/check-versions` builds with its own choice of dependencies.

use anyhow::{Result, ensure};
use tensorwire::{Format, Tensor, bridge};

fn main() -> Result<()> {
    // serde_json changes about a tenth of these unless its feature `float_roundtrip` is on.
    let values: Vec<f64> = (1..=1000).map(|n| f64::from(n).sqrt().recip()).collect();
    let tensor = Tensor::from_vec(&[10, 100], values)?;
    ensure!(serde_json::from_str::<Tensor<'_>>(&serde_json::to_string(&tensor)?)? == tensor);
    ensure!(Format::ArrowFile.decode(Format::ArrowFile.encode(&tensor)?.to_vec()?)? == tensor);

    let mut old = flatbuffers_25::FlatBufferBuilder::new();
    let root = bridge::flatbuffers_25::add::<bridge::flatbuffers_25::flatbuffers::Table, _>(
        &mut old, &tensor,
    )?;
    old.finish_minimal(root);
    let mut new = flatbuffers_26::FlatBufferBuilder::new();
    let root = bridge::flatbuffers_26::add::<bridge::flatbuffers_26::flatbuffers::Table, _>(
        &mut new, &tensor,
    )?;
    new.finish_minimal(root);
    ensure!(old.finished_data() == new.finished_data());
    Ok(())
}
