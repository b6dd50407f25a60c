//! Patterns for names.

use crate::base::{Result, error};

#[cfg(feature = "files")]
pub(super) struct Glob(glob::Pattern);

#[cfg(feature = "files")]
impl Glob {
    pub fn new(text: &str) -> Result<Self> {
        // Names are no paths, so `**` is only `*`.
        let mut pattern: Vec<char> = text.chars().collect();
        pattern.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        let pattern = glob::Pattern::new(&String::from_iter(pattern));
        pattern.map(Self).map_err(|cause| {
            error!(
                InvalidArgument,
                "the glob {} is wrong: {}",
                crate::base::Quoted(text),
                cause.msg
            )
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name)
    }
}

/// The options have no way to ask for one.
#[cfg(not(feature = "files"))]
pub(super) enum Glob {}

#[cfg(not(feature = "files"))]
impl Glob {
    pub fn new(_: &str) -> Result<Self> {
        Err(error!(Unsupported, "globs need the feature `files`"))
    }

    pub fn matches(&self, _: &str) -> bool {
        match *self {}
    }
}
