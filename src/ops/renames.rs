//! The rules by which names are replaced.

use std::collections::{BTreeSet, HashMap};

use crate::base::{Quoted, Result, error};

#[derive(Clone, Debug, Default)]
pub(super) struct Renames {
    /// The old start or the pattern of each rule, in their order.
    texts: Vec<String>,
    /// For each old start, the number of its rule and the new start. A name is looked up by its own
    /// starts, so the time doesn't grow with the number of these rules.
    starts: HashMap<String, (usize, String)>,
    old_lens: BTreeSet<usize>,
    #[cfg(feature = "files")]
    patterns: Vec<(usize, regex_lite::Regex, String)>,
}

impl Renames {
    pub fn add(&mut self, old: String, new: String) {
        self.old_lens.insert(old.len());
        self.starts.entry(old).or_insert_with_key(|old| {
            self.texts.push(old.clone());
            (self.texts.len() - 1, new)
        });
    }

    #[cfg(feature = "files")]
    pub fn add_pattern(&mut self, pattern: &str, replacement: &str) -> Result<()> {
        let wrong =
            |cause| error!(InvalidArgument, "the pattern {} is wrong: {cause}", Quoted(pattern));
        let regex = regex_lite::Regex::new(pattern).map_err(wrong)?;
        // The crate would take `$1_x` for a group named `1_x`, and put nothing for one that isn't there.
        let groups =
            regex_lite::Regex::new(r"\$(?:\$|(\d+)|\{(\w*)\}|(\w+))|\\\d").map_err(wrong)?;
        let mut unknown = None;
        let braced = groups.replace_all(replacement, |found: &regex_lite::Captures<'_>| {
            let group = found.iter().skip(1).flatten().next().map_or("", |group| group.as_str());
            let is_known = group.parse().is_ok_and(|number: usize| number < regex.captures_len())
                || regex.capture_names().any(|name| name == Some(group));
            if &found[0] != "$$" && !is_known {
                unknown.get_or_insert(found[0].to_owned());
            }
            if is_known { format!("${{{group}}}") } else { found[0].into() }
        });
        if let Some(group) = unknown {
            return Err(error!(
                InvalidArgument,
                "{group} is no group of the pattern {}; its first would be $1",
                Quoted(pattern)
            ));
        }
        self.patterns.push((self.texts.len(), regex.clone(), braced.into()));
        self.texts.push(pattern.into());
        Ok(())
    }

    pub fn texts(&self) -> &[String] {
        &self.texts
    }

    /// The name by the first rule that fits it, if any does. It marks all that fit in `has_fitted`.
    pub fn apply(&self, name: &str, has_fitted: &mut [bool]) -> Option<String> {
        let fitting = self.old_lens.range(..=name.len()).filter_map(|len| {
            let (start, rest) = name.split_at_checked(*len)?;
            self.starts.get(start).map(|(number, new)| (*number, format!("{new}{rest}")))
        });
        #[cfg(feature = "files")]
        let fitting = fitting.chain(
            self.patterns
                .iter()
                .filter(|(_, regex, _)| regex.is_match(name))
                .map(|(number, regex, new)| (*number, regex.replace_all(name, new).into())),
        );
        fitting.inspect(|(number, _)| has_fitted[*number] = true).min().map(|(_, name)| name)
    }
}
