//! A checkpoint whose weights are quantized, with each one's scale as a tensor beside it.

use std::collections::{HashMap, HashSet};

use super::mapped::mapped;
use crate::base::{Quoted, Result, Selection, error};
use crate::codec::{Container, Input, Listing, Member, Open, Opened, Reading, no_member};
use crate::dtype::DType;
use crate::kernels::number::CastMode;
use crate::lazy::LazyTensor;
use crate::tensor::meaning::{SCALE_BLOCK_LEN, is_f8, weights_of_scale};
use crate::tensor::{Entry, Outgoing};

/// The schemes that we don't apply, each by the end of a name that only it has.
const OTHER_SCHEMES: &[(&str, &str)] = &[
    (".qweight", "GPTQ or AWQ"),
    (".weight.absmax", "bitsandbytes"),
    (".SCB", "bitsandbytes"),
    (".weight_packed", "compressed-tensors"),
    (".weight_zero_point", "compressed-tensors"),
    (".weight_scale_2", "NVFP4"),
    ("_proj_blocks", "MXFP4"),
    (".W_q", "HQQ"),
    (".trellis", "EXL3"),
    (".q_weight", "EXL2"),
    (".weight._data", "Quanto"),
    (".scales", "MLX or AQLM"),
];

/// Opens a checkpoint. If the options ask to dequantize, f8 weights are given as f32, and their scales are gone.
pub(in crate::bridge) fn open<'a>(
    open: Open,
    input: Input<'a>,
    reading: &mut Reading,
) -> Result<Container<'a>> {
    if !reading.options.dequantize {
        return open(input, reading);
    }
    // A selected weight needs its scale, which may lie in any shard.
    let selection = std::mem::replace(&mut reading.options.selection, Selection::ALL);
    let opened =
        open(input, reading).and_then(|mut all| Ok((Tensors::of(&mut all, reading)?, all)));
    reading.options.selection = selection;
    let (mut tensors, container) = opened?;
    tensors.refuse_other_schemes()?;
    tensors.apply_scales()?;
    let (members, mut tensors): (Vec<_>, Vec<_>) =
        tensors.0.into_iter().map(|(member, tensor)| (member, Some(tensor))).unzip();
    let listing = Listing::new(members, move |index, _| {
        tensors.get_mut(index).and_then(Option::take).ok_or_else(no_member)?
    });
    Ok(Container { contents: Box::new(listing), ..container })
}

/// All the tensors of a checkpoint. One that can't be opened keeps its error, which matters only if it is selected.
struct Tensors<'a>(Vec<(Member, Result<LazyTensor<'a>>)>);

impl<'a> Tensors<'a> {
    fn of(container: &mut Container<'a>, reading: &mut Reading) -> Result<Self> {
        let mut all = Vec::new();
        while let Some(member) = container.contents.next_member(reading)? {
            let opened = container.contents.open_member(reading).and_then(|opened| match opened {
                Opened::Tensor(tensor) => Ok(tensor),
                Opened::Rows(_) => Err(no_member()),
            });
            all.push((member, opened));
        }
        Ok(Self(all))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(member, _)| member.name.as_deref().unwrap_or_default())
    }

    fn tensor(&self, index: usize) -> Option<&LazyTensor<'a>> {
        self.0.get(index)?.1.as_ref().ok()
    }

    fn refuse_other_schemes(&self) -> Result<()> {
        // Any model may have floats that it calls scales.
        let has_integers = (0..self.0.len()).filter_map(|index| self.tensor(index)).any(|tensor| {
            matches!(tensor.dtype(), DType::I8 | DType::U8 | DType::I16 | DType::I32 | DType::U32)
        });
        for (end, scheme) in
            OTHER_SCHEMES.iter().filter(|(end, _)| has_integers || *end != ".scales")
        {
            if let Some(name) = self.names().find(|name| format!(".{name}").ends_with(end)) {
                return Err(error!(
                    Unsupported,
                    "{} shows that it is quantized by {scheme}, which we can't dequantize; \
                     that library can, and the stored tensors can be converted as they are",
                    Quoted(name)
                ));
            }
        }
        Ok(())
    }

    fn apply_scales(&mut self) -> Result<()> {
        let places: HashMap<&str, usize> = self.names().zip(0..).collect();
        let (mut scaled, mut scales) = (HashMap::new(), HashSet::new());
        for (place, name) in self.names().enumerate() {
            let is_surely_scale =
                name.ends_with("weight_scale") || name.ends_with("weight_scale_inv");
            let Some(weight) = weights_of_scale(name).find_map(|own| places.get(&*own).copied())
            else {
                if is_surely_scale {
                    return Err(error!(
                        Unsupported,
                        "the scale {} has no weight here",
                        Quoted(name)
                    ));
                }
                continue;
            };
            // Under another name, and beside anything but f8, it may be a parameter of the model.
            let Some(narrow) =
                self.tensor(weight).filter(|own| is_surely_scale || is_f8(own.dtype()))
            else {
                continue;
            };
            let product = match self.tensor(place) {
                Some(scale) if !scaled.contains_key(&weight) => times(narrow, scale),
                _ => Err(error!(Unsupported, "{} can't be taken for its scale", Quoted(name))),
            };
            scaled.insert(weight, product);
            scales.insert(place);
        }
        let all = std::mem::take(&mut self.0).into_iter().enumerate();
        self.0 = all
            .filter(|(place, _)| !scales.contains(place))
            .map(|(place, (member, tensor))| (member, scaled.remove(&place).unwrap_or(tensor)))
            .collect();
        Ok(())
    }
}

/// The weight's elements, each times the scale of its tensor, its row or its block.
fn times<'a>(weight: &LazyTensor<'a>, scale: &LazyTensor<'a>) -> Result<LazyTensor<'a>> {
    let is_known = is_f8(weight.dtype()) && scale.dtype().is_float();
    let axes = blocks(weight.shape(), scale.shape()).filter(|_| is_known);
    let axes = axes.ok_or_else(|| {
        let [weight, scale] =
            [weight, scale].map(|own| format!("{} {:?}", own.dtype(), own.shape()));
        error!(Unsupported, "{weight} with a scale of {scale} is a scheme that we can't dequantize")
    })?;
    let entry = Entry::new(DType::F32, weight.shape().into())?;
    let entry = Entry { labels: weight.entry().labels.clone(), ..entry };
    let scales = scale.cast_with(DType::F32, CastMode::Round)?.load()?.to_vec::<f32>()?;
    let (row_len, run_len) = axes.last().map_or((1, 1), |axis| (axis.len, axis.block_len));
    Ok(mapped(entry, weight.cast(DType::F32)?, [1, 1], move |mut position, values, out| {
        let mut pairs = values.as_chunks().0.iter().zip(out.as_chunks_mut().0);
        while pairs.len() > 0 {
            let in_row = position % row_len;
            let len = (run_len - in_row % run_len).min(row_len - in_row).min(pairs.len());
            let scale = scales.get(scale_of(position, &axes)).copied().unwrap_or(f32::NAN);
            for (value, out) in pairs.by_ref().take(len) {
                *out = (f32::from_le_bytes(*value) * scale).to_le_bytes();
            }
            position += len;
        }
    }))
}

/// How an axis of a weight is shared among scales.
struct Axis {
    len: usize,
    block_len: usize,
}

/// How each axis of a weight is shared among scales, if their shapes show that. Axes that the scale lacks have one.
fn blocks(weight: &[usize], scale: &[usize]) -> Option<Vec<Axis>> {
    if scale.iter().skip(weight.len()).any(|count| *count != 1) {
        return None;
    }
    let counts = scale.iter().copied().chain(std::iter::repeat(1));
    let axis = |(&len, count): (&usize, usize)| {
        let mut block_lens = [len.max(1), 1, SCALE_BLOCK_LEN].into_iter();
        Some(Axis { len, block_len: block_lens.find(|own| len.max(1).div_ceil(*own) == count)? })
    };
    weight.iter().zip(counts).map(axis).collect()
}

/// The position of the scale for the element at this position.
fn scale_of(mut position: usize, axes: &[Axis]) -> usize {
    let (mut found, mut stride) = (0, 1);
    for Axis { len, block_len } in axes.iter().rev() {
        found += position % len / block_len * stride;
        (position, stride) = (position / len, stride * len.div_ceil(*block_len));
    }
    found
}
