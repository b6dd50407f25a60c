//! Casts, permutations, statistics and the packed and textual forms.

use std::hint::black_box;

use anyhow::{Result, ensure};
use tensorwire::bridge::flatbuffers_25::flatbuffers::FlatBufferBuilder;
use tensorwire::bridge::flatbuffers_25::{self};
use tensorwire::bridge::{flatbuffer_bundle, json, safetensors};
use tensorwire::{CastMode, DType, DecodeOptions, DiffOptions, Format, OpenOptions, Tensor};

use crate::table::{Table, Target, memcpy, noise, race, repeated};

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

fn in_memcpys<T>(bytes: usize, work: impl FnMut() -> T) -> [f64; 2] {
    race([&mut repeated(work), &mut repeated(memcpy(bytes))])
}

pub fn run(table: &Table) -> Result<()> {
    casts(table)?;
    permutations(table, "permutations of 200 MB of f32", &[DType::F32], PERMUTATIONS)?;
    permutations(table, "layouts of models", &[DType::U8, DType::F16, DType::F32], MODEL_LAYOUTS)?;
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
    table.summary(work, [1.3, 3.0], &cases);
    Ok(())
}

/// A shape and a new order of its axes.
type Permutation = (&'static [usize], &'static [usize]);

/// Ranks 2 to 6, with long and short axes first and last, after the cases of the HPTT paper.
const PERMUTATIONS: &[Permutation] = &[
    (&[7200, 7000], &[1, 0]),
    (&[1200, 42000], &[1, 0]),
    (&[370, 370, 368], &[1, 0, 2]),
    (&[350, 380, 380], &[0, 2, 1]),
    (&[380, 350, 380], &[2, 1, 0]),
    (&[90, 78, 90, 80], &[2, 1, 0, 3]),
    (&[72, 96, 76, 96], &[3, 0, 2, 1]),
    (&[72, 96, 76, 96], &[2, 0, 3, 1]),
    (&[72, 76, 96, 96], &[1, 0, 3, 2]),
    (&[96, 72, 76, 96], &[3, 2, 1, 0]),
    (&[44, 27, 29, 46, 32], &[1, 3, 2, 0, 4]),
    (&[27, 48, 29, 27, 48], &[4, 0, 3, 2, 1]),
    (&[27, 29, 27, 48, 48], &[2, 0, 4, 1, 3]),
    (&[48, 27, 29, 27, 48], &[4, 3, 2, 1, 0]),
    (&[14, 15, 32, 15, 32, 16], &[4, 1, 0, 3, 2, 5]),
    (&[14, 15, 32, 15, 15, 32], &[1, 4, 0, 5, 3, 2]),
    (&[14, 15, 15, 32, 15, 32], &[2, 0, 4, 1, 5, 3]),
    (&[32, 14, 15, 15, 15, 32], &[5, 4, 3, 2, 1, 0]),
];

const MODEL_LAYOUTS: &[Permutation] = &[
    // Attention heads, and keys.
    (&[16, 512, 16, 64], &[0, 2, 1, 3]),
    (&[16, 512, 16, 64], &[0, 2, 3, 1]),
    // Convolution weights.
    (&[1024, 1024, 3, 3], &[0, 2, 3, 1]),
    (&[1024, 1024, 3, 3], &[2, 3, 1, 0]),
    // Patches.
    (&[64, 3, 14, 16, 14, 16], &[0, 2, 4, 1, 3, 5]),
    // Audio channels.
    (&[4_000_000, 2], &[1, 0]),
    (&[1_400_000, 6], &[1, 0]),
    // Many small matrices.
    (&[500_000, 4, 4], &[0, 2, 1]),
    (&[8000, 32, 32], &[0, 2, 1]),
    // A turned image.
    (&[1440, 2048, 3], &[1, 0, 2]),
];

fn permutations(table: &Table, work: &str, dtypes: &[DType], all: &[Permutation]) -> Result<()> {
    let mut cases = Vec::new();
    for (dtype, (shape, order)) in dtypes
        .iter()
        .filter(|_| table.wants(work))
        .flat_map(|dtype| all.iter().map(move |case| (*dtype, case)))
    {
        let (len, width) = (shape.iter().product::<usize>(), dtype.width().unwrap_or(1));
        let bytes: Vec<u8> = (0..len * width).map(|index| noise(index) as u8).collect();
        let tensor = Tensor::from_element_bytes(dtype, shape, &bytes)?.transpose(order)?;
        let (frame, strides) = (tensor.element_bytes()?, tensor.strides().unwrap_or_default());
        let mut out = frame.to_vec()?;
        for position in (0..len).step_by(997) {
            let step = |(rest, offset), (len, stride): (&usize, &isize)| {
                (rest / len, offset + rest % len * *stride as usize)
            };
            let (_, offset) = tensor.shape().iter().zip(&strides).rfold((position, 0), step);
            ensure!(
                out[position * width..][..width] == bytes[offset..][..width],
                "{shape:?} is wrong"
            );
        }
        cases.push((
            format!("{dtype} {shape:?} to {order:?}"),
            in_memcpys(bytes.len(), || frame.copy_to_slice(black_box(&mut out))),
        ));
    }
    table.summary(work, [2.0, 3.5], &cases);
    Ok(())
}

fn measures(table: &Table) -> Result<()> {
    for dtype in [DType::F64, DType::F32, DType::BF16, DType::U8]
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
            Target::AtMost(2.0),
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
        target,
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
