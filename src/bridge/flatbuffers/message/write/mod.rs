//! Writes one message, or a log of them. `fields` gives each tensor its field, `elements` makes its
//! bytes, and `buffer` lays those out.

mod buffer;
mod elements;
mod fields;
mod keys;
mod named;

use std::collections::HashMap;

use super::schema::Root;
use crate::base::{EncodeOptions, OnDuplicate, Quoted, Remedy, Result, error};
use crate::codec::Output;
use crate::codec::names::{or_unnamed, without_duplicates};
use crate::lazy::LazyTensor;

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let root = Root::of(&options.message, Remedy::StateRoot)?;
    let is_log = options.message.is_size_prefixed;
    let messages = match options.on_duplicate {
        _ if is_log && root.table.is_tensor() => tensors.chunks(1).map(Vec::from).collect(),
        _ if is_log => into_messages(tensors)?,
        Some(OnDuplicate::First | OnDuplicate::Last) => {
            vec![without_duplicates(tensors, options, &mut out.warnings)?]
        }
        _ => vec![tensors.into()],
    };
    for tensors in messages {
        let table = fields::root_table(root, tensors, options, &mut out.warnings)?;
        out.put_frame(*buffer::lay_out(table, root.identifier, is_log, options)?.frame)?;
    }
    Ok(())
}

/// The first tensor of each name goes into the first message, the second into the second, and so on.
fn into_messages<'a>(tensors: &[LazyTensor<'a>]) -> Result<Vec<Vec<LazyTensor<'a>>>> {
    let (mut messages, mut counts) = (Vec::<Vec<_>>::new(), HashMap::new());
    for tensor in tensors {
        let count: &mut usize = counts.entry(tensor.name()).or_default();
        match messages.get_mut(*count) {
            Some(message) => message.push(tensor.clone()),
            None => messages.push(vec![tensor.clone()]),
        }
        *count += 1;
    }
    match tensors.iter().find(|tensor| counts.get(&tensor.name()) != Some(&messages.len())) {
        None => Ok(messages),
        Some(rare) => Err(error!(
            InvalidArgument,
            "not all of the {} messages get a tensor {}, and nothing tells which of them do",
            messages.len(),
            Quoted(or_unnamed(rare.name()))
        )),
    }
}
