//! Several regions as one.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::{Blob, Region};
use crate::base::to_usize;

impl Region<'static> {
    /// The regions end to end.
    pub fn chain(mut regions: Vec<Self>) -> Self {
        if regions.len() == 1 {
            return regions.remove(0);
        }
        let with_end = |end: &mut u64, region: Self| {
            *end = end.saturating_add(region.len());
            Some((*end, region))
        };
        Self::of_blob(Arc::new(Chain(regions.into_iter().scan(0, with_end).collect())))
    }
}

/// The regions, each with the offset that follows its last byte.
struct Chain(Vec<(u64, Region<'static>)>);

impl Blob for Chain {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, |(end, _)| *end)
    }

    fn read_at(&self, mut offset: u64, mut into: &mut [u8]) -> io::Result<()> {
        let mut parts = self.0[self.0.partition_point(|(end, _)| *end <= offset)..].iter();
        while !into.is_empty() {
            let (end, region) = parts.next().ok_or(io::ErrorKind::UnexpectedEof)?;
            let (here, rest) = into.split_at_mut(to_usize(end - offset).min(into.len()));
            region.read_at(region.len() - (end - offset), here)?;
            (offset, into) = (*end, rest);
        }
        Ok(())
    }

    fn will_read(&self, range: Range<u64>) {
        let parts = &self.0[self.0.partition_point(|(end, _)| *end <= range.start)..];
        for (end, region) in parts.iter().take_while(|(end, region)| end - region.len() < range.end)
        {
            let start = end - region.len();
            region.will_read(range.start.saturating_sub(start)..range.end - start);
        }
    }

    fn is_remote(&self) -> bool {
        self.0.iter().any(|(_, region)| region.is_remote())
    }
}
