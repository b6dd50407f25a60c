//! A conversion may replace its own input, unless that loses something that nobody has asked to leave out.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::detect::{format_of_index, is_marker};
use crate::base::{Result, Warning, WarningKind, error};
use crate::lazy::OpenedInput;
use crate::store::Location;

/// The inputs of one output.
#[derive(Default)]
pub(super) struct Sources {
    /// Every tensor names its input, so the key is the address, by which each input is kept once.
    inputs: HashMap<usize, Arc<OpenedInput>>,
}

impl Sources {
    pub fn add(&mut self, input: &Arc<OpenedInput>) {
        self.inputs.entry(Arc::as_ptr(input).addr()).or_insert_with(|| Arc::clone(input));
    }

    /// What an input has that the output won't hold.
    pub fn unread(&self) -> Option<&'static str> {
        self.inputs.values().find_map(|input| input.unread)
    }

    /// Refuses to give up the files `replaced` of the old `output`, if that would lose something of an input.
    pub fn approve(
        &self,
        output: &Location,
        replaced: &[Location],
        warnings: &[Warning],
    ) -> Result<()> {
        let old: HashSet<_> = replaced.iter().filter_map(Location::identity).collect();
        if old.is_empty() {
            return Ok(());
        }
        let (output_identity, mut taken, mut is_whole) = (output.identity(), HashSet::new(), false);
        for opened in self.inputs.values() {
            let OpenedInput { location: input, siblings, unread, warnings: of_input } = &**opened;
            let Some(identity) =
                input.identity().filter(|_| input.is_remote() == output.is_remote())
            else {
                continue;
            };
            let is_inside =
                output_identity.as_ref().is_some_and(|output| identity.starts_with(output));
            if !is_inside && !old.contains(&identity) {
                let mut named = siblings.iter().filter_map(|name| input.sibling(name).ok());
                match named.find(|file| file.identity().is_some_and(|own| old.contains(&own))) {
                    Some(file) => {
                        return Err(error!(
                            WouldLoseData,
                            "it would replace {file}, which is a part of its input {input}; write it elsewhere"
                        ));
                    }
                    None => continue,
                }
            }
            refuse_loss(&[warnings, of_input.as_slice()].concat(), *unread)?;
            let is_root_marker = || input.parent().identity() == output_identity;
            is_whole |= Some(&identity) == output_identity.as_ref()
                || format_of_index(input).is_some()
                || (is_inside && is_marker(input) && is_root_marker());
            taken.insert(identity);
        }
        let mut shards = replaced.iter().filter(|file| format_of_index(file).is_none());
        if taken.is_empty()
            || is_whole
            || shards.all(|file| file.identity().is_none_or(|own| taken.contains(&own)))
        {
            return Ok(());
        }
        Err(error!(
            WouldLoseData,
            "its input is only a part of what it would replace; write it elsewhere"
        ))
    }
}

/// Refuses any loss, for an output that replaces its input. `unread` is what the input has besides its tensors.
pub(super) fn refuse_loss(warnings: &[Warning], unread: Option<&str>) -> Result<()> {
    let loss = warnings.iter().find(|warning| is_unasked_loss(warning.kind()));
    match loss.map(Warning::to_string).or(unread.map(|what| format!("{what} is left out"))) {
        Some(loss) => Err(error!(
            WouldLoseData,
            "it would replace its own input, and {loss}; write it elsewhere"
        )),
        None => Ok(()),
    }
}

fn is_unasked_loss(kind: WarningKind) -> bool {
    use WarningKind::*;
    !matches!(
        kind,
        // The options have asked for these.
        UnsupportedLeftOut | RowsDropped
        // These lose nothing.
        | FixedMediaTagsAssumed | MediaTagsAmbiguous | NonUtf8Strings | NameRepeated | RankOverNumpy | InputEmpty
        | ConfigStale | NameMadeSafe | StaleKeyIgnored | SubfolderLeftOut | FileLeftOut | HeaderLeftOut | OneRow
    )
}
