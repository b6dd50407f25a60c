//! The element of an image, audio or video tensor.

use std::fmt;

use crate::base::{Result, error};

/// An element of an image, audio or video tensor: a short tag such as `png`, and a payload that is
/// never decoded. It borrows both.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Media<'a> {
    pub(crate) tag: &'a str,
    pub(crate) payload: &'a [u8],
}

impl<'a> Media<'a> {
    /// An element of this tag and payload.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if the tag has over 255 bytes.
    pub fn new(tag: &'a str, payload: &'a [u8]) -> Result<Self> {
        if tag.len() > u8::MAX.into() {
            return Err(error!(
                InvalidArgument,
                "a media tag has at most 255 bytes, not {}",
                tag.len()
            ));
        }
        Ok(Self { tag, payload })
    }

    /// The payload's format.
    pub fn tag(&self) -> &'a str {
        self.tag
    }

    /// The encoded image, audio or video.
    pub fn payload(&self) -> &'a [u8] {
        self.payload
    }
}

impl fmt::Debug for Media<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Media({:?}, {} bytes)", self.tag, self.payload.len())
    }
}
