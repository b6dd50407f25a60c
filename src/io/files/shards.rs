//! Saves a sharded checkpoint, so that a failure leaves an existing one whole.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::Path;

use super::SaveOptions;
use super::atomic::Unfinished;
use super::destination::Destination;
use super::detect::INDEX_SUFFIX;
use crate::base::{EncodeOptions, Notices, Result, error};
use crate::bridge::safetensors::shards::{Shards, is_shard_of};
use crate::codec::Output;
use crate::lazy::LazyTensor;

/// No file gets its name before all are written, and the index gets it last.
pub(super) fn save(
    tensors: &[LazyTensor<'_>],
    path: &Path,
    max_bytes: u64,
    encode: &EncodeOptions,
    options: &SaveOptions,
    notices: &mut Notices,
) -> Result<()> {
    let text =
        |part: Option<&std::ffi::OsStr>| part.and_then(|part| part.to_str()).map(str::to_owned);
    let names = text(path.file_name()).zip(text(path.file_stem()));
    let (plain, stem) =
        names.ok_or_else(|| error!(InvalidArgument, "an index can only name files in UTF-8"))?;
    let (shards, index) = (
        Shards::plan(tensors, &stem, max_bytes, encode, notices)?,
        format!("{stem}{INDEX_SUFFIX}"),
    );
    let mut names =
        if shards.file_names.len() > 1 { shards.file_names.clone() } else { vec![plain.clone()] };
    let write = |(shard, name): (usize, &String)| {
        written(&path.with_file_name(name), options, |out| shards.write(shard, encode, out))
    };
    let mut files = names.iter().enumerate().map(write).collect::<Result<Vec<_>>>()?;
    if names.len() > 1 {
        files.push(written(&path.with_file_name(&index), options, |out| {
            Ok(out.write_all(shards.index().as_bytes())?)
        })?);
        names.push(index.clone());
    }
    options.cancellation.commit(&Vec::from_iter(files.into_iter().flatten()), options.sync)?;
    let names: HashSet<String> = names.into_iter().collect();
    // What is left of an earlier checkpoint of this name would be loaded in place of the new one.
    for entry in std::path::absolute(path)?.with_file_name("").read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if (name == plain || name == index || is_shard_of(&stem, &name)) && !names.contains(&name) {
            std::fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn written<'a>(
    path: &Path,
    options: &SaveOptions,
    write: impl FnOnce(&mut Output<'_, 'a>) -> Result<()>,
) -> Result<Option<Unfinished>> {
    let mut out = BufWriter::new(Destination::create(path, options)?);
    write(&mut Output::to_writer(&mut out, &mut Vec::new()))?;
    Ok(out.into_inner().map_err(|error| error.into_error())?.close()?)
}
