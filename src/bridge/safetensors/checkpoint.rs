//! Writes a checkpoint, as one file or as shards with an index, in the place of the last of its name.

use std::io::Write;

use super::replaced::{index_beside, old_files, stem_of};
use super::write::{file_metadata, write_file};
use super::{EXTENSION, METADATA};
use crate::base::{EncodeOptions, Limits, Result, Share};
use crate::bridge::shards::index::index_text;
use crate::bridge::shards::split;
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
    let groups =
        options.max_shard_size.map(|most| split::by_size(&tensors, most)).unwrap_or_default();
    let transaction = match out.transaction.take() {
        Some(transaction) if groups.len() > 1 => transaction,
        _ if !share.is_first() => return Ok(()),
        transaction => {
            if let Some(transaction) = transaction {
                replace_shards_by_one_file(transaction, options.limits)?;
            }
            return write_file(&tensors, &names, &metadata, options, out);
        }
    };

    let plain = transaction.location().exact_name()?;
    let shards = split::numbered(groups, stem_of(&plain), EXTENSION);
    let files = shards.iter().map(|(file, _)| file.clone()).collect();
    let like = replace_checkpoint(transaction, files, options.limits)?;
    let mut scratch = Vec::new();
    for (positions, (file, tensors)) in split::of_share(&shards, share) {
        let names = names.get(positions).unwrap_or_default();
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
    let text = index_text(&shards, names.iter().map(String::as_str), metadata);
    let index = index_beside(transaction.location()).name();
    transaction.write_sibling(&index, &like, |file| Ok(file.write_all(text.as_bytes())?))
}

/// Prepares the commit of shards that other processes have written. It will replace the old checkpoint of their name.
pub(crate) fn replacing_shards(
    mut transaction: Transaction,
    limits: Limits,
) -> Result<Transaction> {
    let shards = transaction.siblings().iter().map(|name| name.to_string_lossy().into_owned());
    let shards = Vec::from_iter(shards.filter(|name| name.ends_with(EXTENSION)));
    replace_checkpoint(&mut transaction, shards, limits).map(|_| transaction)
}

/// Tells the commit to remove the old checkpoint of this name. Gives the old file whose permissions the new ones take.
fn replace_checkpoint(
    transaction: &mut Transaction,
    new_shards: Vec<String>,
    limits: Limits,
) -> Result<Location> {
    let output = transaction.location().clone();
    // The commit checks the old files again. Checking them now saves writing shards that it would refuse.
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
