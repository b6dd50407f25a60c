//! Casts, statistics and the packed and textual forms.

use std::hint::black_box;

use anyhow::{Result, ensure};
use tensorwire::bridge::flatbuffers_25::flatbuffers::FlatBufferBuilder;
use tensorwire::bridge::flatbuffers_25::{self};
use tensorwire::bridge::{flatbuffer_bundle, json, safetensors};
use tensorwire::{CastMode, DType, DecodeOptions, DiffOptions, Format, OpenOptions, Tensor};

use crate::table::{Table, Target, in_memcpys, memcpy, noise};

const ELEMENTS: usize = 4 << 20;

/// Whole numbers that every dtype here has, or any values within every dtype's range.
fn values(dtype: DType, len: usize, are_whole: bool) -> Result<Tensor<'static>> {
    let value = |index| {
        if are_whole {
            (noise(index) % 8) as f64
        } else {
            noise(index) as f64 / f64::from(u32::MAX) * 100.0
        }
    };
    Ok(Tensor::from_vec(&[len], (0..len).map(value).collect())?
        .cast_with(dtype, CastMode::Round)?)
}

pub fn run(table: &Table) -> Result<()> {
    casts(table)?;
    measures(table)?;
    forms(table)
}

fn casts(table: &Table) -> Result<()> {
    use DType::*;
    let (work, dtypes, mut cases) =
        ("casts of 4M elements", [F64, F32, F16, BF16, F8E4M3Fn, I64, I32, U8], Vec::new());
    for (from, mode) in dtypes
        .into_iter()
        .filter(|_| table.wants(work))
        .flat_map(|from| [(from, CastMode::Exact), (from, CastMode::Round)])
    {
        let tensor = values(from, ELEMENTS, mode == CastMode::Exact)?;
        for to in dtypes.into_iter().filter(|to| *to != from) {
            let frame = tensor.lazy().cast_with(to, mode)?.element_bytes()?;
            let mut out = frame.to_vec()?;
            let close = DiffOptions::new().tolerance(0.5, 0.07);
            ensure!(
                Tensor::from_element_bytes(to, &[ELEMENTS], &out)?
                    .diff_with(&tensor, &close)?
                    .is_none(),
                "{from} to {to} is wrong"
            );
            let times = in_memcpys(out.len().max(tensor.byte_len()), || {
                frame.copy_to_slice(black_box(&mut out))
            });
            cases.push((format!("{from} to {to}, {mode:?}"), times));
        }
    }
    table.summary(work, [1.15, 2.5], &cases);
    Ok(())
}

fn measures(table: &Table) -> Result<()> {
    for dtype in [
        DType::F64,
        DType::F32,
        DType::F16,
        DType::BF16,
        DType::I16,
        DType::U16,
        DType::I8,
        DType::U8,
        DType::F8E4M3Fn,
    ]
    .into_iter()
    .filter(|_| table.wants("statistics"))
    {
        let tensor = values(dtype, ELEMENTS, false)?;
        ensure!(
            tensor.stats()?.mean().is_some_and(|mean| (mean - 50.0).abs() < 0.5),
            "the mean is wrong"
        );
        table.compare(
            &format!("statistics of 4M {dtype}"),
            "memcpy",
            Target::AtMost(if dtype.width() > Some(2) { 2.0 } else { 2.5 }),
            || tensor.stats(),
            memcpy(tensor.byte_len()),
        );
    }
    let (tensor, options) =
        (values(DType::F32, ELEMENTS, false)?, DiffOptions::new().tolerance(0.0, 0.004));
    let halved = tensor.cast_with(DType::BF16, CastMode::Round)?;
    ensure!(
        halved.diff_with(&tensor, &options)?.is_none() && halved != tensor,
        "the comparison is wrong"
    );
    table.compare(
        "4M bf16 within a tolerance of f32",
        "memcpy",
        Target::AtMost(2.0),
        || halved.diff_with(&tensor, &options),
        memcpy(tensor.byte_len()),
    );
    Ok(())
}

fn forms(table: &Table) -> Result<()> {
    if !table.wants("form") {
        return Ok(());
    }
    let [small, large] = [256, 1 << 28].map(|len| Tensor::zeros(DType::F32, &[len]));
    let (small, large) = (small?, large?);
    let bundles = (
        flatbuffer_bundle::encode(&small)?.to_vec()?,
        flatbuffer_bundle::encode(&large)?.to_vec()?,
    );
    ensure!(flatbuffer_bundle::decode(&bundles.1)? == large, "the bundle is wrong");
    let (same, target) = ("the same at 1 KiB", Target::AtMost(1.2));
    table.compare(
        "form: decode a bundle of 1 GiB",
        same,
        target,
        || flatbuffer_bundle::decode(&bundles.1),
        || flatbuffer_bundle::decode(&bundles.0),
    );
    table.compare(
        "form: make the frame of a bundle of 1 GiB",
        same,
        target,
        || flatbuffer_bundle::encode(&large),
        || flatbuffer_bundle::encode(&small),
    );

    let (image, mut builder) = (values(DType::F32, 150_528, false)?, FlatBufferBuilder::new());
    let mut embed = || {
        builder.reset();
        flatbuffers_25::add::<flatbuffers::Table<'_>, _>(&mut builder, &image)
            .map(|table| builder.finish_minimal(table))
    };
    embed()?;
    table.compare(
        "form: embed 600 KB in a reused builder",
        "memcpy",
        Target::AtMost(1.3),
        embed,
        memcpy(image.byte_len()),
    );
    let (mut buffer, elements) = (vec![0; image.byte_len()], image.element_bytes()?.to_vec()?);
    let zero_and_copy = || {
        black_box(&mut buffer).fill(0);
        black_box(&mut buffer).copy_from_slice(&elements);
    };
    table.compare(
        "form: the builder's own zeroing, and a memcpy",
        "memcpy",
        Target::None,
        zero_and_copy,
        memcpy(elements.len()),
    );

    let text = json::encode(&image)?.to_vec()?;
    let through_value = || -> Option<Vec<f32>> {
        let value: serde_json::Value = serde_json::from_slice(&text).ok()?;
        value["data"].as_array()?.iter().map(|element| Some(element.as_f64()? as f32)).collect()
    };
    ensure!(
        json::decode(&text)? == image && through_value() == Some(image.to_vec()?),
        "the JSON is wrong"
    );
    table.compare(
        "form: read 150,528 f32 from JSON",
        "`serde_json::Value`",
        Target::Faster(2.0),
        || json::decode(&text),
        through_value,
    );

    let nibbles =
        values(DType::U8, 8 * ELEMENTS, true)?.cast_with(DType::F4E2M1, CastMode::Saturate)?;
    let packing = safetensors::encode(&nibbles)?;
    let (mut file, mut elements) = (packing.to_vec()?, vec![1; nibbles.len()]);
    ensure!(
        safetensors::decode_all(&file, &DecodeOptions::new()).single()? == nibbles,
        "the packing is wrong"
    );
    table.compare(
        "form: pack 32M elements of 4 bits",
        "memcpy",
        Target::AtMost(1.5),
        || packing.copy_to_slice(&mut file),
        memcpy(nibbles.len()),
    );
    let unpacking = OpenOptions::new()
        .format(Format::Safetensors)
        .open_bytes(&file)?
        .next()
        .expect("one tensor")?
        .element_bytes()?;
    table.compare(
        "form: unpack them",
        "memcpy",
        Target::AtMost(1.5),
        || unpacking.copy_to_slice(&mut elements),
        memcpy(nibbles.len()),
    );
    Ok(())
}
