//! What a conversion that succeeded has to tell.

use std::fmt;

/// Something about a successful conversion that its user may want to know. No cell, shape, dtype
/// or dimension name is ever lost with only a notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Notice {
    /// The target has no place for a tensor's name.
    NameLeftOut,
    /// The target has no place for some of a tensor's metadata.
    MetadataLeftOut,
    /// The input has metadata that belongs to no tensor, such as an Arrow schema's.
    InputMetadataLeftOut,
    /// Nothing said which dialect compact media should have, so it has the fixed one.
    FixedMediaTagsAssumed,
    /// The dialect of the compact media that was written can't be told from its first cell.
    MediaTagsAmbiguous,
    /// An ONNX string tensor was written with cells that are not UTF-8.
    NonUtf8Strings,
}

/// Notices, each once. Most frames have none, and stay small.
#[derive(Default)]
#[expect(clippy::box_collection)]
pub(crate) struct Notices(Option<Box<Vec<Notice>>>);

impl Notices {
    pub fn extend(&mut self, notices: &[Notice]) {
        for notice in notices {
            if !self.as_slice().contains(notice) {
                self.0.get_or_insert_default().push(*notice);
            }
        }
    }

    pub fn as_slice(&self) -> &[Notice] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NameLeftOut => "tensor names are left out",
            Self::MetadataLeftOut => "metadata is left out",
            Self::InputMetadataLeftOut => "metadata that belongs to no tensor is left out",
            Self::FixedMediaTagsAssumed => {
                "media tags are in the fixed dialect, which the Python client and the \
                 decthings-api crate up to 0.1.3 read; later crates and the JavaScript client \
                 read the prefixed one"
            }
            Self::MediaTagsAmbiguous => {
                "the media dialect can't be told from the output, so its reader must be told"
            }
            Self::NonUtf8Strings => {
                "ONNX strings should be UTF-8, and its Python helper refuses these cells"
            }
        })
    }
}
