//! From a file to its bytes: read, mapped, or taken as they come. And the files beside it.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use crate::base::{Error, Limits, Quoted, Result, Storage, error};
use crate::codec::{Input, Place};
use crate::store::{Mapping, Region, Spool};

/// A smaller file is read at once, so that any number of them can be open.
const SMALL_BYTES: u64 = 1 << 20;

/// How files are read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Access {
    /// There is one only if the caller has promised what mapping needs.
    pub map: Option<fn(&File) -> io::Result<Mapping>>,
    pub follow_links: bool,
}

impl Access {
    /// A regular file ends where it ends now, even if it grows.
    pub fn input(
        self,
        mut file: File,
        limits: Limits,
    ) -> Result<(Input<'static>, Option<Mapping>)> {
        let metadata = file.metadata()?;
        // The kernel's own files claim to be empty.
        if !metadata.is_file() || metadata.len() == 0 {
            return Ok((Input::pipe(file, limits), None));
        }
        limits.check_input(metadata.len().saturating_sub(file.stream_position()?))?;
        let (region, mapping) = self.region(file, metadata.len())?;
        Ok((Input::whole(region, limits)?, mapping))
    }

    fn region(self, mut file: File, end: u64) -> Result<(Region<'static>, Option<Mapping>)> {
        let start = file.stream_position()?.min(end);
        let len = usize::try_from(end - start)
            .map_err(|_| error!(Unsupported, "the file is too large for this machine"))?;
        if end - start < SMALL_BYTES {
            let mut spool = Spool::default();
            spool.read_from(&mut file, len)?;
            return Ok((spool.finish()?, None));
        }
        file.seek(SeekFrom::Start(end))?;
        // What can't be mapped, on some file systems or in too little address space, is read.
        Ok(match self.map.and_then(|map| map(&file).ok()) {
            Some(mapping) => (
                Region::from(Storage::from(mapping.bytes())).claim(start as usize, len)?,
                Some(mapping),
            ),
            None => (Region::of_file(file, start, len), None),
        })
    }
}

pub(super) struct InFolder {
    folder: PathBuf,
    file_name: String,
    access: Access,
}

impl InFolder {
    pub fn of(path: &Path, access: Access) -> Option<Self> {
        // These are only other names of what is open already, and have no folder of their own.
        let is_descriptor =
            ["/dev/stdin", "/dev/fd", "/proc"].iter().any(|folder| path.starts_with(folder));
        let (folder, file_name) = (
            std::path::absolute(path).ok()?.parent()?.into(),
            path.file_name()?.to_string_lossy().into(),
        );
        (!is_descriptor).then_some(Self { folder, file_name, access })
    }

    fn open(&self, relative: &Path) -> Result<Region<'static>> {
        let mut path = self.folder.clone();
        for component in relative.components().filter(|component| *component != Component::CurDir) {
            if !matches!(component, Component::Normal(_)) {
                return Err(error!(Malformed, "a path in a file must be relative, and have no .."));
            }
            path.push(component);
            if !self.access.follow_links && path.symlink_metadata()?.is_symlink() {
                return Err(error!(
                    Unsupported,
                    "it is a symbolic link, which is followed only with OpenOptions::follow_links"
                ));
            }
        }
        // Opening a pipe would wait for its writer.
        if !path.metadata()?.is_file() {
            return Err(error!(Malformed, "it is no regular file"));
        }
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        Ok(self.access.region(file, len)?.0)
    }
}

impl Place for InFolder {
    fn file_name(&self) -> &str {
        &self.file_name
    }

    fn sibling(&self, path: &str) -> Result<Region<'static>> {
        self.open(Path::new(path)).map_err(|error: Error| error.within(Quoted(path)))
    }
}
