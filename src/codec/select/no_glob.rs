//! Without the feature `files`, the options have no way to ask for a glob.

use crate::base::Result;

pub(crate) struct Globs;

impl Globs {
    pub fn new(_: &[String]) -> Result<Self> {
        Ok(Self)
    }

    pub fn matching(&self, _: &str) -> impl Iterator<Item = usize> {
        std::iter::empty()
    }
}
