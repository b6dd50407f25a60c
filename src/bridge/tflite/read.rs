//! From a model's weights to lazy tensors.

use byteorder::{ByteOrder, LittleEndian};

use super::model::{Quantization, Weight, weights};
use super::{DTYPES, has_identifier};
use crate::base::{Layout, MediaTags, Result, Storage, error, to_usize};
use crate::bridge::mapped::mapped;
use crate::bridge::packed;
use crate::codec::{Container, Input, Listing, Member, Reading, Untaken, no_member};
use crate::dtype::DType;
use crate::lazy::{LazyTensor, Packed};
use crate::store::Region;
use crate::tensor::Entry;
use crate::tensor::elements::VariableElements;

/// Which of a weight's tensors a member is.
#[derive(Clone, Copy)]
enum Role {
    Elements,
    Scale,
    ZeroPoint,
}

pub(super) fn open<'a>(mut input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    if !has_identifier(input.peek_exact(8)?) {
        return Err(error!(Malformed, "it lacks the identifier TFL3"));
    }
    let file = input.into_rest()?;
    let weights = weights(&file, reading.options.limits, &mut reading.warnings)?;
    let mut listed = Vec::new();
    for (index, Weight { name, quantization, .. }) in weights.iter().enumerate() {
        // Only a name ties a weight to its scale.
        let needs_name = name.is_empty() && quantization.is_some();
        let name = if needs_name { format!("tensor_{index}") } else { name.clone() };
        listed.push((index, Role::Elements, name.clone()));
        if let Some(quantization) = quantization.as_ref().filter(|_| !reading.options.dequantize) {
            listed.push((index, Role::Scale, format!("{name}.scale")));
            let has_any = quantization.zero_point.len() > 0;
            listed.extend(has_any.then(|| (index, Role::ZeroPoint, format!("{name}.zero_point"))));
        }
    }
    let members = listed.iter().map(|(.., name)| Member::tensor(Some(name))).collect();
    let mut untaken = Untaken::of(&file);
    Ok(Container::new(Listing::new(members, move |position, reading| {
        let (index, role, name) = listed.get(position).ok_or_else(no_member)?;
        let weight = weights.get(*index).ok_or_else(no_member)?;
        let tensor = match (role, &weight.quantization) {
            (Role::Scale, Some(quantization)) => vector(DType::F32, &quantization.scale)?,
            (Role::ZeroPoint, Some(quantization)) => vector(DType::I64, &quantization.zero_point)?,
            (_, None) => elements(weight, &mut untaken, reading)?,
            (_, Some(quantization)) => {
                let integers = elements(weight, &mut untaken, reading)?;
                match axis_of(quantization, &weight.shape)? {
                    axis if reading.options.dequantize => {
                        dequantized(&integers, quantization, axis)?
                    }
                    None | Some(0) => integers,
                    Some(axis) => {
                        integers.with_metadata("quantized_dimension", axis.to_string())?
                    }
                }
            }
        };
        Ok(tensor.with_name(name))
    })))
}

fn vector<'a>(dtype: DType, data: &Region<'a>) -> Result<LazyTensor<'a>> {
    let len = to_usize(data.len()) / dtype.width().unwrap_or(1);
    LazyTensor::stored(Entry::new(dtype, [len][..].into())?, data.clone())
}

fn elements<'a>(
    weight: &Weight<'a>,
    untaken: &mut Untaken,
    reading: &Reading,
) -> Result<LazyTensor<'a>> {
    let data = weight.data.clone().map_err(|why| error!(Unsupported, "{why}"))?;
    let dtype = DType::with_code(&weight.code, DTYPES)
        .ok_or_else(|| error!(Unsupported, "TFLite's type {} is not supported", weight.code))?;
    let (entry, have) = (Entry::new(dtype, weight.shape.clone())?, to_usize(data.len()));
    untaken.take(have, 0, reading)?;
    match packed::packed_len(&entry) {
        count if dtype == DType::Binary && count <= have / 4 => {
            let layout = entry.layout.clone();
            let strings =
                Packed { region: data, layout, unpack: strings, media_tags: None, offset: 0 };
            Ok(LazyTensor::packed(entry, strings))
        }
        need if dtype != DType::Binary && need == have => packed::tensor(entry, data, reading),
        _ => Err(error!(
            Malformed,
            "{have} bytes are not the elements of {dtype} {:?}",
            entry.shape()
        )),
    }
}

/// The number of strings, then where each starts and the last ends, all as i32; and then their bytes.
fn strings<'a>(
    data: Storage<'a>,
    layout: &Layout,
    dtype: DType,
    _: Option<MediaTags>,
) -> Result<VariableElements<'a>> {
    let (count, len) = (layout.element_count(), data.len());
    let start = 4 * (count + 2);
    let head =
        data.bytes().get(..start).filter(|head| to_usize(LittleEndian::read_u32(head)) == count);
    let head = head.ok_or_else(|| error!(Malformed, "it doesn't have {count} strings"))?;
    let offsets =
        head.chunks_exact(4).skip(1).map(|at| i64::from(LittleEndian::read_u32(at)) - start as i64);
    let offsets = Storage::from_elements(offsets.collect());
    VariableElements::from_offsets(offsets, data.slice(start, len - start)?, count, dtype, |at| {
        layout.index_of(at)
    })
}

/// The axis along which the scales differ, if there are several.
fn axis_of(quantization: &Quantization<'_>, shape: &[usize]) -> Result<Option<usize>> {
    let (scales, zero_points) =
        (to_usize(quantization.scale.len() / 4), to_usize(quantization.zero_point.len() / 8));
    // Converters give a bias the axis of its weights.
    let axis = if shape.len() == 1 { 0 } else { quantization.axis };
    if (zero_points > 1 && zero_points != scales)
        || (scales > 1 && shape.get(axis) != Some(&scales))
    {
        return Err(error!(
            Malformed,
            "{scales} scales and {zero_points} zero points don't fit axis {axis} of {shape:?}"
        ));
    }
    Ok((scales > 1).then_some(axis))
}

/// As TFLite's own operator, it rounds only once.
fn dequantized<'a>(
    integers: &LazyTensor<'a>,
    quantization: &Quantization<'a>,
    axis: Option<usize>,
) -> Result<LazyTensor<'a>> {
    let (scales, zero_points) = (quantization.scale.load()?, quantization.zero_point.load()?);
    let run =
        axis.map_or(usize::MAX, |axis| integers.shape().iter().skip(axis + 1).product()).max(1);
    let entry = Entry::new(DType::F32, integers.shape().into())?;
    Ok(mapped(entry, integers.cast(DType::F64)?, [1, 1], move |mut position, values, out| {
        let (scales, zero_points) =
            (scales.bytes().as_chunks::<4>().0, zero_points.bytes().as_chunks::<8>().0);
        let mut pairs = values.as_chunks().0.iter().zip(out.as_chunks_mut().0);
        while pairs.len() > 0 {
            let (channel, len) =
                (position / run % scales.len(), (run - position % run).min(pairs.len()));
            let scale =
                scales.get(channel).map_or(1.0, |scale| f64::from(f32::from_le_bytes(*scale)));
            let zero_point = zero_points.get(channel).or(zero_points.first());
            let zero_point = zero_point.map_or(0.0, |point| i64::from_le_bytes(*point) as f64);
            for (value, out) in pairs.by_ref().take(len) {
                *out = ((scale * (f64::from_le_bytes(*value) - zero_point)) as f32).to_le_bytes();
            }
            position += len;
        }
    }))
}
