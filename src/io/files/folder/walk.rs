//! The folders below a table's.

use std::path::{Path, PathBuf};

use super::contents::Contents;
use super::refused;
use crate::base::{Result, check_cancelled, error};
use crate::io::Format;
use crate::store::{Ahead, Location};

/// Links can make a few folders look like any number.
const MAX_FOLDERS: usize = 1 << 20;

/// The contents of these subfolders of `root`, and of all below them. A store among them is given as empty.
pub(in crate::io::files) fn subfolders_at_any_depth(
    root: &Location,
    subfolders: Vec<Location>,
    stated: Option<Format>,
) -> Result<Vec<Contents>> {
    let mut all = Vec::new();
    add_below(subfolders, &mut vec![root.identity()], stated, &mut all).map(|()| all)
}

/// `above` has the identity of each folder on the way here.
fn add_below(
    subfolders: Vec<Location>,
    above: &mut Vec<Option<PathBuf>>,
    stated: Option<Format>,
    all: &mut Vec<Contents>,
) -> Result<()> {
    let listings = Ahead::each(&subfolders, move |folder| {
        let entries = folder.list()?.ok_or_else(crate::store::changed)?;
        Contents::new(folder, &entries, stated)
    });
    for (folder, contents) in subfolders.iter().zip(listings) {
        check_cancelled()?;
        let identity = folder.identity();
        if identity.is_some() && above.contains(&identity) {
            return Err(error!(InvalidArgument, "{folder} is a link to a folder above it"));
        } else if all.len() == MAX_FOLDERS {
            return Err(error!(LimitExceeded, "it has more than {MAX_FOLDERS} subfolders"));
        }
        // A link may lead past a log.
        if identity.as_deref().and_then(Path::parent) != above.last().and_then(Option::as_deref) {
            refused::part_of_a_table_with_a_log(folder).map_err(|error| folder.locate(error))?;
        }
        let mut contents = contents.map_err(|error| folder.locate(error))?;
        if contents.is_store {
            (contents.files, contents.subfolders) = Default::default();
        }
        let below = contents.subfolders.clone();
        all.push(contents);
        above.push(identity);
        add_below(below, above, stated, all)?;
        above.pop();
    }
    Ok(())
}
