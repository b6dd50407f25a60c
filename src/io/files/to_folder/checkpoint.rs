//! A checkpoint in a folder. It is changed as a whole, since a weight's scale or its other half may lie in another shard.

use std::collections::BTreeMap;
use std::path::Path;

use super::item::{Item, write_file};
use super::names::converted;
use crate::base::{Result, Share, WarningKind, Warnings, error};
use crate::bridge::shards::split::{self, NewShard};
use crate::bridge::shards::{index, is_index};
use crate::dtype::DType;
use crate::io::Format;
use crate::io::files::detect::format_of_index;
use crate::io::files::{OpenOptions, SaveOptions, TensorFile};
use crate::lazy::LazyTensor;
use crate::ops::Changes;
use crate::store::FolderWriter;

/// Writes the shards that are this share's, and with the first share the index. The item's output is the name that the
/// checkpoint has as one file.
pub(super) fn write(
    item: &Item,
    mut file: TensorFile<'static>,
    share: Share,
    folder: &FolderWriter,
    changes: &Changes,
    save: &SaveOptions,
) -> Result<Warnings> {
    let (from, limits) = (file.format(), save.encode.limits);
    let format = save.format.unwrap_or(from);
    format
        .spec()
        .check_options(&save.with_shard_size())
        .map_err(|error| item.input.locate(error))?;
    file.selected.reading.choice = changes.choice()?;
    let (tensors, mut warnings) =
        changes.start(limits)?.for_output(format.spec(), &item.scope()).apply(file.by_ref())?;
    let mut pass = changes.start(limits)?;
    warnings.extend(pass.without_dropped_keys(file.warnings()).as_slice());
    let metadata = file.metadata_for(format, &mut pass, &mut warnings).unwrap_or_default();

    let (within, plain) = item.output.split_at(item.output.rfind('/').map_or(0, |slash| slash + 1));
    let shards = match save.max_shard_size {
        Some(most) => renumbered(split::by_size(&tensors, most), plain),
        None => as_they_were(item, tensors, [from, format], plain, save)?,
    };
    for (_, (name, tensors)) in split::of_share(&shards, share) {
        let own = write_file(folder, &format!("{within}{name}"), format, save, |writer| {
            writer.convert_tensors(tensors.iter().cloned(), &metadata, &Changes::new())
        });
        warnings.extend(own?.as_slice());
    }

    let name = match format_of_index(&item.input) {
        Some(own) if own == format && is_index(&item.input.name()) => item.input.exact_name()?,
        _ => format!("{plain}.index.json"),
    };
    let has_index = format_of_index(&folder.location.child(&name)) == Some(format);
    if share.is_first() && has_index && shards.iter().any(|(name, _)| name != plain) {
        let text = index::of_shards(&shards).ok_or_else(|| {
            error!(InvalidArgument, "each tensor of a checkpoint needs a name of its own")
        })?;
        folder.add(&format!("{within}{name}"), |out| Ok(out.write_all(text.as_bytes())?))?;
    }
    Ok(warnings)
}

/// Each tensor stays in its shard. The shards keep their names, unless one has become empty.
fn as_they_were(
    item: &Item,
    tensors: Vec<LazyTensor<'static>>,
    [from, to]: [Format; 2],
    plain: &str,
    save: &SaveOptions,
) -> Result<Vec<NewShard<'static>>> {
    let weight_map = index::weight_map(&item.input, &save.encode.limits)?;
    let mut shards = BTreeMap::from_iter(weight_map.values().map(|file| (file, Vec::new())));
    let mut last = weight_map.values().next();
    for tensor in tensors {
        // A tensor that the index doesn't know goes with the one before it.
        last = tensor.origin().and_then(|origin| weight_map.get(origin.name.as_deref()?)).or(last);
        if let Some(shard) = last.and_then(|file| shards.get_mut(file)) {
            shard.push(tensor);
        }
    }
    if shards.values().any(Vec::is_empty) {
        return Ok(renumbered(
            shards.into_values().filter(|shard| !shard.is_empty()).collect(),
            plain,
        ));
    }
    // Reading has refused a name that leaves the folder.
    let named = |(name, shard): (&String, _)| {
        (converted(name.trim_start_matches("./"), Some(from), Some(to), true), shard)
    };
    Ok(shards.into_iter().map(named).collect())
}

fn renumbered(mut shards: Vec<Vec<LazyTensor<'static>>>, plain: &str) -> Vec<NewShard<'static>> {
    if shards.len() <= 1 {
        return vec![(plain.into(), shards.pop().unwrap_or_default())];
    }
    let extension = Path::new(plain).extension().map_or(0, |own| own.len() + 1);
    let (stem, extension) = plain.split_at(plain.len() - extension);
    split::numbered(shards, stem, extension)
}

/// A model's settings are copied as they are, but its libraries load it in the dtype that those state.
pub(super) fn warn_of_stale_config(
    items: &[Item],
    open: &OpenOptions,
    changes: &Changes,
    warnings: &mut Warnings,
) -> Result<()> {
    for item in items
        .iter()
        .filter(|item| item.is_copy() && item.output.rsplit('/').next() == Some("config.json"))
    {
        let text = item.input.open_sibling(&item.output)?.hold()?;
        // Python's JSON may have `Infinity`, and a model's parts state their own dtypes, so the text is searched.
        let text = String::from_utf8_lossy(text.bytes());
        let values_of = |key: &str| {
            let after = Vec::from_iter(text.split(&format!("\"{key}\"")).skip(1));
            after
                .into_iter()
                .filter_map(|rest| Some(rest.trim_start().strip_prefix(':')?.trim_start()))
        };
        let states_other_dtype = |key: &&str| {
            let stated =
                |value: &str| value.strip_prefix('"')?.split('"').next()?.parse::<DType>().ok();
            values_of(key)
                .filter_map(stated)
                .any(|own| changes.float_dtype().is_some_and(|new| own != new))
        };
        let dtypes = ["dtype", "torch_dtype"].into_iter().filter(states_other_dtype);
        let schemes = Some("quantization_config")
            .filter(|key| open.decode.dequantize && values_of(key).next().is_some());
        warnings.add_about(WarningKind::ConfigStale, dtypes.chain(schemes));
    }
    Ok(())
}
