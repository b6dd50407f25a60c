//! Bytes of one version of a remote file, over as many requests as that takes.

use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::StatusCode;

use super::bucket::Key;
use super::failure::Failure;
use super::retries::Retries;
use super::web::WebFile;
use crate::base::to_usize;
use crate::store::Version;

pub(super) enum Address {
    Bucket(Key),
    Web(Box<WebFile>),
}

/// What tells one version of a file from another, as far as the server says it.
#[derive(Clone, Default)]
pub(super) struct Stamp {
    pub len: Option<u64>,
    pub version: Option<String>,
    /// When a bucket's object was put, and how long before the answer that was.
    pub second: Option<i64>,
    pub age: Option<Duration>,
}

impl Stamp {
    pub fn into_version(self, len: u64) -> Version {
        Version { len, tag: self.version, second: self.second, inode: None }
    }
}

pub(super) struct Reply {
    pub stamp: Stamp,
    pub is_partial: bool,
    /// The offset of the body in the file.
    pub start: u64,
    pub body: BoxStream<'static, Result<Bytes, Failure>>,
}

impl Address {
    /// One request, whose answer may have more than the range. It is all of the file if the server
    /// can't give the range, as that of an empty file.
    pub async fn get(&self, range: Option<Range<u64>>) -> Result<Reply, Failure> {
        let get = async |range| match self {
            Self::Bucket(key) => key.get(range).await,
            Self::Web(file) => file.get(range).await,
        };
        match get(range).await {
            Err(Failure::IgnoresRange) => get(None).await,
            Err(failure) if failure.status() == Some(StatusCode::RANGE_NOT_SATISFIABLE) => {
                get(None).await
            }
            reply => reply,
        }
    }
}

pub(super) struct Download<'d, W> {
    pub address: &'d Address,
    pub stamp: &'d Stamp,
    /// The bytes that are still to come. A file of unknown length may end sooner.
    pub left: Range<u64>,
    pub out: W,
}

impl<W: Write> Download<'_, W> {
    /// Starts with a reply that has come already, if there is one. After a failure it goes on where it
    /// has stopped, unless nothing could show that the file is still the same.
    pub async fn finish(
        mut self,
        mut first: Option<Reply>,
        retries: &mut Retries,
    ) -> Result<W, Failure> {
        loop {
            let before = self.left.start;
            match self.attempt(first.take()).await {
                Ok(()) => return Ok(self.out),
                Err(failure) if self.stamp.version.is_none() => return Err(failure),
                Err(failure) => {
                    if self.left.start > before {
                        *retries = Retries::under_way();
                    }
                    retries.pause(failure).await?;
                }
            }
        }
    }

    async fn attempt(&mut self, reply: Option<Reply>) -> Result<(), Failure> {
        let reply = match reply {
            Some(reply) => Ok(reply),
            None => self.address.get(self.stamp.len.map(|_| self.left.clone())).await,
        };
        let Reply { stamp, mut start, mut body, .. } = reply
            .map_err(|failure| if failure.is_absence() { Failure::Changed } else { failure })?;
        if stamp.version != self.stamp.version
            || stamp.len.zip(self.stamp.len).is_some_and(|(now, then)| now != then)
        {
            return Err(Failure::Changed);
        } else if start > self.left.start {
            return Err(Failure::Other(
                "the server gives another range than it is asked for".into(),
            ));
        }
        while !self.left.is_empty() {
            let Some(chunk) = body.next().await.transpose()? else {
                return self
                    .stamp
                    .len
                    .map_or(Ok(()), |_| Err(Failure::Cut("the answer ends early".into())));
            };
            let new = chunk.get(to_usize(self.left.start - start)..).unwrap_or_default();
            let new = &new[..new.len().min(to_usize(self.left.end - self.left.start))];
            self.out.write_all(new)?;
            self.left.start += new.len() as u64;
            start += chunk.len() as u64;
        }
        Ok(())
    }
}
