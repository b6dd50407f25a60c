//! An f8 weight's scales are a tensor beside it, with one for each row or block. A change that moves the weight's
//! elements would leave them under the wrong scales.

use std::collections::HashMap;

use super::fusing::around;
use super::passing::Passing;
use crate::base::{Quoted, Remedy, Result, error};
use crate::ops::{Changes, Join};
use crate::tensor::meaning::{SCALE_BLOCK_LEN, is_f8, weights_of_scale};

/// The weights and the scales that still wait for each other, by the weight's old name.
#[derive(Default)]
pub(super) struct Scales {
    weights: HashMap<String, Side>,
    scales: HashMap<String, Side>,
}

/// A weight, or its scales.
struct Side {
    shape: Vec<usize>,
    is_chosen: bool,
    /// Whether it is joined to others, or split.
    is_joined: bool,
}

impl Scales {
    pub fn note(&mut self, passing: &Passing<'_>, changes: &Changes) -> Result<()> {
        let (name, tensor) = (&passing.old_name, &passing.tensor);
        let parts = changes.fuses.iter().flat_map(|fuse| &fuse.olds);
        let mut parts = parts.chain(changes.splits.iter().map(|split| &split.old));
        let is_joined = changes.join == Some(Join::Concat)
            || parts.any(|part| around(passing.name(), part).is_some());
        let side =
            || Side { shape: tensor.shape().into(), is_chosen: passing.is_chosen, is_joined };
        // One scale for the whole weight fits it after any change.
        let mut noted = Vec::from_iter(weights_of_scale(name).filter(|_| tensor.len() > 1));
        self.scales.extend(noted.iter().map(|weight| (weight.clone(), side())));
        if noted.is_empty() && is_f8(tensor.dtype()) {
            self.weights.insert(name.clone(), side());
            noted.push(name.clone());
        }
        for name in noted {
            if self.scales.contains_key(&name)
                && let Some((weight, scale)) =
                    self.weights.remove(&name).zip(self.scales.get(&name))
            {
                check(&name, &weight, scale, changes)?;
                self.scales.remove(&name);
            }
        }
        Ok(())
    }
}

/// Refuses changes after which an element of the weight would lie under another scale.
fn check(name: &str, weight: &Side, scale: &Side, changes: &Changes) -> Result<()> {
    let is_cut = changes.slice.is_some() || changes.reshape.is_some();
    let ends_within_block = |(len, count): (&usize, &usize)| {
        ![1, *len].contains(count) && !len.is_multiple_of(SCALE_BLOCK_LEN)
    };
    let is_parted = (is_cut && (weight.is_chosen || scale.is_chosen))
        || (changes.transpose.is_some() && weight.is_chosen != scale.is_chosen)
        || (weight.is_joined && weight.shape.iter().zip(&scale.shape).any(ends_within_block));
    if !is_parted {
        return Ok(());
    }
    let error = error!(WouldLoseData, "{} would no longer fit its scales", Quoted(name));
    Err(error.with_remedy(Remedy::Dequantize))
}
