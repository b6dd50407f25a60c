//! The cost of a message whose payload is only passed on.

use std::hint::black_box;

use anyhow::{Result, ensure};
use decthings_api::tensor::{DecthingsTensor, OwnedDecthingsTensor};
use tensorwire::bridge::compact;
use tensorwire::bytes::{Buf, Bytes};
use tensorwire::ndarray::{Array1, Array2};
use tensorwire::{Format, Tensor};

use crate::table::{Table, Target};

pub fn run(table: &Table) -> Result<()> {
    for (from, to) in
        [(Format::ArrowTensor, Format::Compact), (Format::Compact, Format::ArrowTensor)]
    {
        size_independence(table, from, to)?;
    }
    small_compact(table)
}

fn size_independence(table: &Table, from: Format, to: Format) -> Result<()> {
    let works = [format!("decode 1 GiB of {from}"), format!("forward 1 GiB, {from} to {to}")];
    if !works.iter().any(|work| table.wants(work)) {
        return Ok(());
    }
    let input = |bytes: usize| -> Result<Bytes> {
        Ok(from.encode(&Tensor::try_from(Array1::<f32>::ones(bytes / 4))?)?.to_vec()?.into())
    };
    let (small, large) = (input(1 << 10)?, input(1 << 30)?);
    let decode = |input: &Bytes| from.decode(black_box(input).clone());
    let forward = |input: &Bytes| to.encode(&decode(input)?)?.into_buf();

    let mut output = forward(&large)?;
    output.advance(output.chunk().len());
    ensure!(
        output.chunk().len() == 1 << 30 && large.as_ptr_range().contains(&output.chunk().as_ptr())
    );

    // A longer varint is all that may differ.
    let (peer, target) = ("the same at 1 KiB", Target::AtMost(1.2));
    table.compare(&works[0], peer, target, || decode(&large), || decode(&small));
    table.compare(&works[1], peer, target, || forward(&large), || forward(&small));
    Ok(())
}

fn small_compact(table: &Table) -> Result<()> {
    let array = Array2::from_shape_fn((4, 4), |(row, column)| (row * 4 + column) as f32);
    let ours = Tensor::try_from(&array)?;
    let theirs =
        decthings_api::ndarray::Array::from_shape_vec(vec![4, 4], array.iter().copied().collect())?;
    let theirs = DecthingsTensor::F32(theirs.into());
    let encoded = Bytes::from(theirs.serialize());
    ensure!(compact::encode(&ours)?.to_vec()? == encoded);
    ensure!(compact::decode(encoded.clone())?.to_array::<f32>()? == array.view().into_dyn());

    let mut buffer = [0; 256];
    table.compare(
        "compact f32 [4, 4]: encode",
        "`decthings-api`",
        Target::Faster(2.0),
        || compact::encode(black_box(&ours))?.copy_to_slice(black_box(&mut buffer)),
        || black_box(&theirs).serialize(),
    );
    table.compare(
        "compact f32 [4, 4]: decode to an ndarray",
        "`decthings-api`",
        Target::Faster(1.5),
        || {
            compact::decode(black_box(&encoded).clone())?
                .to_array::<f32>()
                .map(|array| drop(black_box(array)))
        },
        || {
            OwnedDecthingsTensor::from_bytes(black_box(&encoded).clone())
                .map(|owned| drop(black_box(owned.tensor())))
        },
    );
    Ok(())
}
