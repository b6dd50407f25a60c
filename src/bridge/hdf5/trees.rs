//! The two kinds of B-tree, which list a group's links, an object's attributes and a dataset's chunks.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::damaged;
use super::fields::Fields;
use super::file::{File, OVERHEAD};
use crate::base::Result;

/// A binary search: how many of `len` sorted keys are at most the wanted one. `compare` takes a key's position.
fn count_at_most(len: usize, compare: impl Fn(usize) -> Result<Ordering>) -> Result<usize> {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if compare(middle)?.is_le() { (middle + 1, high) } else { (low, middle) };
    }
    Ok(low)
}

/// A node of version 1. Each entry is a key, and the address of a node, or of a leaf at level 0.
struct OldNode {
    level: u8,
    count: usize,
    entries: Fields,
    entry_len: usize,
}

impl OldNode {
    /// Levels must fall on the way down, so no walk goes in a circle.
    fn read(file: &File<'_>, address: u64, key_len: usize, above: Option<u8>) -> Result<Self> {
        let (prefix, entry_len) = (8 + 2 * file.sizes.address, key_len + file.sizes.address);
        let mut start = file.start_of(address)?;
        let (level, count) = (start.skip(5)?.byte()?, start.small(2)?);
        if above.is_some_and(|above| above.checked_sub(1) != Some(level)) {
            return Err(damaged("a tree").at_byte(address));
        }
        let entries = file.read(address, prefix + count * entry_len, "TREE")?.at(prefix - 4)?;
        Ok(Self { level, count, entries, entry_len })
    }

    fn entry(&self, index: usize) -> Result<Fields> {
        self.entries.at(index * self.entry_len)
    }
}

/// The addresses of the leaves of a group's tree.
pub(super) fn old_leaves(file: &File<'_>, root: u64) -> Result<Vec<u64>> {
    let (mut due, mut level, mut seen) = (vec![root], None, HashSet::new());
    while level != Some(0) && !due.is_empty() {
        let above = level;
        for address in std::mem::take(&mut due) {
            let node = OldNode::read(file, address, file.sizes.length, above)?;
            file.count(node.count * OVERHEAD)?;
            level = Some(node.level);
            for index in 0..node.count {
                due.push(node.entry(index)?.skip(file.sizes.length)?.pointer()?);
            }
        }
        if !due.iter().all(|address| seen.insert(*address)) {
            return Err(damaged("a tree").at_byte(root));
        }
        file.will_read(due.iter().copied());
    }
    Ok(due)
}

/// The entry of a leaf whose key is equal to what is looked for.
pub(super) fn find_in_old(
    file: &File<'_>,
    root: u64,
    key_len: usize,
    compare: impl Fn(Fields) -> Result<Ordering>,
) -> Result<Option<Fields>> {
    let mut node = OldNode::read(file, root, key_len, None)?;
    while let Some(last) = count_at_most(node.count, |at| compare(node.entry(at)?))?.checked_sub(1)
    {
        let mut entry = node.entry(last)?;
        if node.level == 0 {
            return Ok(compare(entry.clone())?.is_eq().then_some(entry));
        }
        node = OldNode::read(file, entry.skip(key_len)?.pointer()?, key_len, Some(node.level))?;
    }
    Ok(None)
}

/// A tree of version 2, whose inner nodes have records too.
pub(super) struct Tree<'f, 'a> {
    file: &'f File<'a>,
    record_len: usize,
    /// The bytes that count the records of a child.
    count_len: usize,
    /// The bytes of the pointer to a child, for a node at each depth above the leaves.
    pointer_lens: Vec<usize>,
    root: Option<Node>,
    pub len: u64,
}

#[derive(Clone, Copy)]
struct Node {
    address: u64,
    count: usize,
    depth: usize,
}

/// The bytes that it takes to count this far.
pub(super) fn len_of_count(most: u64) -> usize {
    most.max(1).ilog2() as usize / 8 + 1
}

impl<'f, 'a> Tree<'f, 'a> {
    /// A signature, a version and a kind.
    const PREFIX_LEN: usize = 6;

    pub fn read(file: &'f File<'a>, address: u64) -> Result<Self> {
        let mut fields =
            file.checked(address, 18 + file.sizes.address + file.sizes.length, "BTHD")?;
        let (node_len, record_len, depth) =
            (fields.skip(2)?.small(4)?, fields.small(2)?, fields.small(2)?);
        let (root, count, len) = (fields.skip(2)?.address()?, fields.small(2)?, fields.length()?);
        if record_len == 0 || depth > 64 {
            return Err(damaged("a tree").at_byte(address));
        }
        // A pointer counts the records in its child, and further up also all those below. Its size follows from the most.
        let room = node_len.saturating_sub(Self::PREFIX_LEN + 4);
        let mut most_below = (room / record_len) as u64;
        let (count_len, mut pointer_lens) = (len_of_count(most_below), vec![0]);
        for own in 1..=depth {
            let total_len = if own > 1 { len_of_count(most_below) } else { 0 };
            let pointer_len = file.sizes.address + count_len + total_len;
            let most = (room.saturating_sub(pointer_len) / (record_len + pointer_len)) as u64;
            most_below = most_below.saturating_mul(most + 1).saturating_add(most);
            pointer_lens.push(pointer_len);
        }
        let root = root.map(|address| Node { address, count, depth });
        Ok(Self { file, record_len, count_len, pointer_lens, root, len })
    }

    fn pointer_len(&self, node: Node) -> usize {
        self.pointer_lens.get(node.depth).copied().unwrap_or(0)
    }

    /// A node's records, and then the pointers to its children.
    fn fields(&self, node: Node) -> Result<Fields> {
        let pair_len = self.record_len + self.pointer_len(node);
        let len = node
            .count
            .saturating_mul(pair_len)
            .saturating_add(Self::PREFIX_LEN + self.pointer_len(node));
        self.file.checked(node.address, len, if node.depth == 0 { "BTLF" } else { "BTIN" })?.at(2)
    }

    fn record(&self, fields: &Fields, index: usize) -> Result<Fields> {
        fields.at(index * self.record_len)?.take(self.record_len)
    }

    fn child(&self, node: Node, fields: &Fields, index: usize) -> Result<Option<Node>> {
        let Some(depth) = node.depth.checked_sub(1) else { return Ok(None) };
        let mut pointer =
            fields.at(node.count * self.record_len + index * self.pointer_len(node))?;
        Ok(Some(Node { address: pointer.pointer()?, count: pointer.small(self.count_len)?, depth }))
    }

    /// All the records, in no order.
    pub fn records(&self) -> Result<Vec<Fields>> {
        let (mut records, mut due) = (Vec::new(), Vec::from_iter(self.root));
        while !due.is_empty() {
            self.file.will_read(due.iter().map(|node| node.address));
            for node in std::mem::take(&mut due) {
                let fields = self.fields(node)?;
                self.file.count(fields.len() + (node.count + 1) * OVERHEAD)?;
                for index in 0..=node.count {
                    due.extend(self.child(node, &fields, index)?);
                    if index < node.count {
                        records.push(self.record(&fields, index)?);
                    }
                }
            }
        }
        if records.len() as u64 == self.len { Ok(records) } else { Err(damaged("a tree")) }
    }

    /// The record that is equal to what is looked for.
    pub fn find(&self, compare: impl Fn(Fields) -> Result<Ordering>) -> Result<Option<Fields>> {
        let mut next = self.root;
        while let Some(node) = next {
            let fields = self.fields(node)?;
            let count = count_at_most(node.count, |at| compare(self.record(&fields, at)?))?;
            if count > 0 && compare(self.record(&fields, count - 1)?)?.is_eq() {
                return self.record(&fields, count - 1).map(Some);
            }
            next = self.child(node, &fields, count)?;
        }
        Ok(None)
    }
}
