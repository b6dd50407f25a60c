//! Several inputs, and the inputs that a folder stands for.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::detect::{INDEX_SUFFIX, by_name};
use super::{OpenOptions, TensorFile, is_dash};
use crate::base::{Error, Notices, Result, Warning, error};
use crate::codec::Tally;
use crate::lazy::LazyTensor;

/// Inputs that are opened one after another; see [`OpenOptions::open_all`].
///
/// After the last, it fails if a selector has found nothing in any of them.
#[must_use]
pub struct TensorFiles {
    paths: VecDeque<PathBuf>,
    /// Of all the paths, also those that have been opened.
    pub(super) count: usize,
    options: OpenOptions,
    /// Only for several inputs, and until it is checked.
    tally: Option<Arc<Mutex<Tally>>>,
    notices: Notices,
}

impl TensorFiles {
    /// The files that are still to come.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.paths.iter().map(PathBuf::as_path)
    }

    /// The tensors of all the inputs.
    pub fn tensors(&mut self) -> impl Iterator<Item = Result<LazyTensor<'static>>> {
        let mut current = None::<TensorFile<'static>>;
        std::iter::from_fn(move || {
            loop {
                if let Some(tensor) = current.as_mut().and_then(Iterator::next) {
                    return Some(tensor);
                }
                current.take().inspect(|file| self.notices.extend(file.warnings()));
                match self.next()? {
                    Ok(file) => current = Some(file),
                    Err(error) => return Some(Err(error)),
                }
            }
        })
    }

    /// What there is to tell of the inputs whose [`tensors`](Self::tensors) have passed.
    pub fn warnings(&self) -> &[Warning] {
        self.notices.warnings()
    }

    pub(super) fn new(paths: impl Iterator<Item = PathBuf>, options: &OpenOptions) -> Result<Self> {
        let except = options.except.as_ref().and_then(|path| path.canonicalize().ok());
        let paths: Vec<_> =
            paths.map(|path| inputs(&path, options, except.as_deref())).collect::<Result<_>>()?;
        let (paths, options) = (VecDeque::from(paths.concat()), options.clone());
        Ok(Self {
            count: paths.len(),
            tally: (paths.len() > 1).then(Arc::default),
            paths,
            options,
            notices: Notices::default(),
        })
    }
}

impl Iterator for TensorFiles {
    type Item = Result<TensorFile<'static>>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(path) = self.paths.pop_front() {
            return Some(self.options.open_one(&path, self.tally.clone()));
        }
        let tally = self.tally.take()?;
        let checked = tally
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .check(&self.options.decode.selection);
        checked.err().map(Err)
    }
}

impl fmt::Debug for TensorFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TensorFiles").field("paths", &self.paths).finish_non_exhaustive()
    }
}

/// The path itself, unless it is a folder.
pub(super) fn inputs(
    path: &Path,
    options: &OpenOptions,
    except: Option<&Path>,
) -> Result<Vec<PathBuf>> {
    if !path.is_dir() || (options.dash_is_stdin && is_dash(path)) {
        return Ok(vec![path.into()]);
    }
    files_in(path, except).map_err(|error: Error| error.in_file(Some(&path.to_string_lossy())))
}

fn files_in(folder: &Path, except: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let (name, path) =
            entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))?;
        let is_excepted = except.is_some() && path.canonicalize().ok().as_deref() == except;
        let format = by_name(&path).filter(|format| format.name() != "json");
        if let Some(format) =
            format.filter(|_| !name.starts_with(['.', '_']) && !path.is_dir() && !is_excepted)
        {
            files.push((name, format.name(), path));
        }
    }
    if files.iter().any(|(name, ..)| name.ends_with(INDEX_SUFFIX)) {
        files.retain(|(name, ..)| name.ends_with(INDEX_SUFFIX));
    }
    files.sort_by(|a, b| natord::compare(&a.0, &b.0).then_with(|| a.2.cmp(&b.2)));
    match Vec::from_iter(files.iter().map(|(_, format, _)| *format).collect::<BTreeSet<_>>())
        .as_slice()
    {
        [] => Err(error!(InvalidArgument, "the folder has no file of a known format")),
        [_] => Ok(files.into_iter().map(|(.., path)| path).collect()),
        formats => Err(error!(
            InvalidArgument,
            "the folder has files of several formats, {}; name the files",
            formats.join(" and ")
        )),
    }
}
