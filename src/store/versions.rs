//! The versions of files, for work that opens them more than once.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use super::{Blob, locked};

/// The version in which each file was first opened; see
/// `OpenOptions::versions`. Its clones share their entries.
///
/// ```
/// use tensorwire::{OpenOptions, Tensor, store::Versions};
///
/// let path = tempfile::tempdir()?.keep().join("a.npy");
/// tensorwire::save(&path, &[Tensor::scalar(1u8)?])?;
/// let options = OpenOptions::new().versions(&Versions::default());
/// assert!(options.open(&path).is_ok());
/// tensorwire::save(&path, &[Tensor::scalar(1u16)?])?;
/// assert!(options.open(&path).is_err());
/// # Ok::<(), tensorwire::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Versions(Arc<Mutex<BTreeMap<String, String>>>);

impl Versions {
    /// Each file as messages call it, with its version. Another process can take them with `from`.
    pub fn entries(&self) -> BTreeMap<String, String> {
        locked(&self.0).clone()
    }

    pub(super) fn check(&self, file: String, blob: &dyn Blob) -> io::Result<()> {
        match blob.version() {
            Some(now) if *locked(&self.0).entry(file).or_insert_with(|| now.clone()) != now => {
                Err(super::changed())
            }
            _ => Ok(()),
        }
    }
}

impl From<BTreeMap<String, String>> for Versions {
    fn from(entries: BTreeMap<String, String>) -> Self {
        Self(Arc::new(entries.into()))
    }
}
