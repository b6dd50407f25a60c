//! Writes a checkpoint, as one file or as shards with an index, in the place of the last of its name.

use std::io::Write;

use serde_json::{Map, json};

use super::replaced::{index_beside, old_files, stem_of};
use super::write::{file_metadata, write_file};
use super::{EXTENSION, METADATA};
use crate::base::{EncodeOptions, Limits, Result, Share};
use crate::bridge::shards::index::index_text;
use crate::bridge::shards::{numbered_shard, tensors_in_each_shard, total_len};
use crate::codec::{Output, names};
use crate::lazy::LazyTensor;
use crate::store::{Location, Mark, Transaction};

pub(super) fn write<'a>(
    tensors: &[LazyTensor<'a>],
    options: &EncodeOptions,
    out: &mut Output<'_, 'a>,
) -> Result<()> {
    let tensors = names::without_duplicates(tensors, options, &mut out.warnings)?;
    let metadata = file_metadata(&tensors, options, &mut out.warnings)?;
    let names = names::distinct(&tensors, &[METADATA]);
    let share = options.share.unwrap_or(Share::ALL);
    let counts = tensors_in_each_shard(&tensors, options.max_shard_size.unwrap_or(u64::MAX));
    let transaction = match out.transaction.take() {
        Some(transaction) if counts.len() > 1 => transaction,
        _ if !share.is_first() => return Ok(()),
        transaction => {
            if let Some(transaction) = transaction {
                replace_shards_by_one_file(transaction, options.limits)?;
            }
            return write_file(&tensors, &names, &metadata, options, out);
        }
    };

    let plain = transaction.location().exact_name()?;
    let stem = stem_of(&plain);
    let files: Vec<String> = (1..=counts.len())
        .map(|shard| numbered_shard(stem, shard, counts.len(), EXTENSION))
        .collect();
    let like = replace_checkpoint(transaction, files.clone(), options.limits)?;

    let (mut weight_map, mut scratch) = (Map::new(), Vec::new());
    let (total, mut before) = (total_len(tensors.iter()), 0u64);
    let mut rest = (tensors.as_slice(), names.as_slice());
    for (file, count) in files.iter().zip(counts) {
        let ((tensors, later_tensors), (names, later_names)) =
            (rest.0.split_at(count), rest.1.split_at(count));
        rest = (later_tensors, later_names);
        weight_map.extend(names.iter().map(|name| (name.clone(), json!(file))));
        let start = before;
        before = before.saturating_add(total_len(tensors));
        if !share.has(start, total) {
            continue;
        }
        transaction.write_sibling(file, &like, |shard| {
            let mut buffered = std::io::BufWriter::new(shard);
            write_file(
                tensors,
                names,
                &metadata,
                options,
                &mut Output::to_writer(&mut buffered, &mut scratch),
            )?;
            Ok(buffered.flush()?)
        })?;
    }
    if !share.is_first() {
        return Ok(());
    }
    let text = index_text(tensors.iter(), weight_map, metadata);
    let index = index_beside(transaction.location()).name();
    transaction.write_sibling(&index, &like, |file| Ok(file.write_all(text.as_bytes())?))
}

/// Has the commit of files that other processes have written replace the checkpoint of their name.
pub(crate) fn replacing_shards(
    mut transaction: Transaction,
    limits: Limits,
) -> Result<Transaction> {
    let shards = transaction.siblings().iter().map(|name| name.to_string_lossy().into_owned());
    let shards = Vec::from_iter(shards.filter(|name| name.ends_with(EXTENSION)));
    replace_checkpoint(&mut transaction, shards, limits).map(|_| transaction)
}

/// Has the commit replace the checkpoint of this name, and gives a file of that whose permissions the new ones take.
fn replace_checkpoint(
    transaction: &mut Transaction,
    new_shards: Vec<String>,
    limits: Limits,
) -> Result<Location> {
    let output = transaction.location().clone();
    // The commit looks again. This saves the work of a write that it would refuse.
    let unfinished = Mark::read_if_allowed(&transaction.mark())?;
    let old = old_files(&output, &new_shards, unfinished.as_ref(), &limits)?;
    let like =
        old.others.first().map_or_else(|| output.clone(), |name| output.parent().child(name));
    transaction.replace_several(Box::new(move |unfinished| {
        old_files(&output, &new_shards, unfinished, &limits)
    }));
    Ok(like)
}

fn replace_shards_by_one_file(transaction: &mut Transaction, limits: Limits) -> Result<()> {
    let output = transaction.location();
    // Listing the folder for each plain file would make a folder of many slow to fill.
    if output.exact_name().is_ok()
        && (index_beside(output).exists()? || transaction.mark().exists()?)
    {
        let like = replace_checkpoint(transaction, Vec::new(), limits)?;
        transaction.take_permissions_of(&like)?;
    }
    Ok(())
}
