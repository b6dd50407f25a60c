//! Finds the groups and the datasets of a file, along its links.

use std::collections::HashSet;

use super::attributes::Attributes;
use super::fields::{Fields, text_of};
use super::file::{File, OVERHEAD};
use super::heaps::FractalHeap;
use super::object::{DATASPACE, DATATYPE, Header, LAYOUT, LINK, LINK_INFO, SYMBOL_TABLE};
use super::trees::{Tree, old_leaves};
use super::{damaged, matlab};
use crate::base::{Error, Quoted, Result, WarningKind, Warnings, check_cancelled, error, to_usize};
use crate::bridge::chunked::MAX_GROUP_DEPTH;

pub(super) struct Node {
    /// It is empty for the root.
    pub path: String,
    pub address: u64,
    pub kind: Kind,
    pub attributes: Attributes,
}

pub(super) enum Kind {
    Group,
    Dataset(Header),
    /// Something that we can't give as a tensor. The text says what it is.
    Unsupported(&'static str),
}

struct Link {
    name: String,
    target: Target,
}

enum Target {
    Object(u64),
    Path(String),
    OtherFile,
}

/// All the nodes. It goes level by level, so that remote headers are fetched together.
pub(super) fn walk(file: &File<'_>, is_matlab: bool, warnings: &mut Warnings) -> Result<Vec<Node>> {
    let (mut nodes, mut due, mut seen) =
        (Vec::new(), vec![Node::new(String::new(), file.root)], HashSet::new());
    let mut pass_over = |what: String| warnings.add_about(WarningKind::PartLeftOut, [what]);
    while !due.is_empty() {
        file.will_read(due.iter().map(|node| node.address));
        for mut node in std::mem::take(&mut due) {
            check_cancelled()?;
            let Some(header) = node.read(file).map_err(|error| node.locate(error))? else {
                continue;
            };
            let path = Quoted(&node.path);
            if header.has(LAYOUT) || header.has(DATASPACE) {
                node.kind = Kind::Dataset(header);
            } else if matlab::is_sparse(&node.attributes) {
                node.kind = Kind::Unsupported("a sparse matrix");
            } else if is_matlab && matlab::INNER_GROUPS.contains(&node.path.as_str()) {
                pass_over(format!("the contents of cells and objects in {path}"));
                continue;
            } else if !seen.insert(node.address) {
                pass_over(format!("{path}, which is a second name of a group"));
                continue;
            } else {
                let links = links(file, &header).map_err(|error| node.locate(error))?;
                for Link { name, target } in links {
                    let path =
                        if node.path.is_empty() { name } else { format!("{}/{name}", node.path) };
                    file.count(4 * (path.len() + OVERHEAD))?;
                    match target {
                        Target::Object(address) => due.push(Node::new(path, address)),
                        Target::Path(to) => {
                            pass_over(format!("the link {} to {}", Quoted(&path), Quoted(&to)))
                        }
                        Target::OtherFile => {
                            let kind = Kind::Unsupported("a link to an external file");
                            nodes.push(Node { kind, ..Node::new(path, 0) });
                        }
                    }
                }
            }
            nodes.push(node);
        }
    }
    Ok(nodes)
}

impl Node {
    fn new(path: String, address: u64) -> Self {
        Self { path, address, kind: Kind::Group, attributes: Attributes::default() }
    }

    /// Reads the node's header and attributes. It gives `None` for a named datatype, which is read where it is used.
    fn read(&mut self, file: &File<'_>) -> Result<Option<Header>> {
        if self.path.matches('/').count() > MAX_GROUP_DEPTH {
            return Err(error!(LimitExceeded, "it lies more than {MAX_GROUP_DEPTH} groups deep"));
        }
        let header = Header::read(file, self.address)?;
        if ![LAYOUT, DATASPACE, LINK_INFO, SYMBOL_TABLE].into_iter().any(|kind| header.has(kind)) {
            let is_type = header.has(DATATYPE) && !self.path.is_empty();
            return if is_type { Ok(None) } else { Err(damaged("its header")) };
        }
        self.attributes = Attributes::read(file, &header)?;
        Ok(Some(header))
    }

    fn locate(&self, error: Error) -> Error {
        if self.path.is_empty() { error } else { error.within(Quoted(&self.path)) }
    }
}

/// In the order of their names.
fn links(file: &File<'_>, group: &Header) -> Result<Vec<Link>> {
    let mut links: Vec<Link> =
        group.all(file, LINK).map(|fields| link(fields?)).collect::<Result<_>>()?;
    if let Some(table) = group.find(file, SYMBOL_TABLE)? {
        links.extend(symbols(file, table)?);
    }
    if let Some(mut info) = group.find(file, LINK_INFO)? {
        let has_order = info.skip(1)?.byte()? & 1 != 0;
        if let Some(heap) = info.skip(if has_order { 8 } else { 0 })?.address()? {
            let (heap, tree) = (FractalHeap::read(file, heap)?, Tree::read(file, info.pointer()?)?);
            file.expect_objects(tree.len)?;
            for record in tree.records()? {
                links.push(link(heap.object(record.at(4)?)?)?);
            }
        }
    }
    links.sort_by(|a, b| a.name.cmp(&b.name));
    if links.iter().any(|link| link.name.is_empty() || link.name.contains('/')) {
        return Err(damaged("the name of a link"));
    } else if let Some([link, ..]) =
        links.chunk_by(|a, b| a.name == b.name).find(|run| run.len() > 1)
    {
        return Err(error!(Malformed, "the name {} comes twice", Quoted(&link.name)));
    }
    Ok(links)
}

fn link(mut fields: Fields) -> Result<Link> {
    let flags = fields.skip(1)?.byte()?;
    let mut if_set = |flag: u8, len| fields.number(if flags & flag != 0 { len } else { 0 });
    let (kind, _order, _encoding) = (if_set(8, 1)?, if_set(4, 8)?, if_set(16, 1)?);
    let len = fields.small(1 << (flags & 3))?;
    let name = text_of(&fields.take(len)?);
    let target = match kind {
        0 => Target::Object(fields.pointer()?),
        1 => Target::Path(text_of(&fields.small(2).and_then(|len| fields.take(len))?)),
        _ => Target::OtherFile,
    };
    Ok(Link { name, target })
}

/// The links of an old group: a tree of entries, whose names lie in a heap of their own.
fn symbols(file: &File<'_>, mut table: Fields) -> Result<Vec<Link>> {
    const IS_PATH: u64 = 2;
    let (sizes, tree, heap) = (file.sizes, table.pointer()?, table.pointer()?);
    let mut heap = file.read(heap, 8 + 2 * sizes.length + sizes.address, "HEAP")?;
    let (len, address) = (heap.skip(4)?.length()?, heap.skip(sizes.length)?.pointer()?);
    // A short name takes 8 bytes or 16, and an empty heap has room for a few.
    file.expect_objects(len.saturating_sub(88) / 16)?;
    let names = file.read(address, to_usize(len), "")?;
    file.count(names.len())?;
    let name_at = |offset: u64| {
        let name = names.at(to_usize(offset))?.name(1)?;
        file.count(name.len() + OVERHEAD).map(|()| name)
    };
    let (mut links, entry_len) = (Vec::new(), sizes.length + sizes.address + 24);
    for leaf in old_leaves(file, tree)? {
        let count = file.start_of(leaf)?.skip(6)?.small(2)?;
        let mut entries = file.read(leaf, 8 + count * entry_len, "SNOD")?.at(4)?;
        for _ in 0..count {
            let mut entry = entries.take(entry_len)?;
            let (name, address) = (name_at(entry.length()?)?, entry.address()?);
            let target = match entry.number(4)? {
                IS_PATH => Target::Path(name_at(entry.skip(4)?.number(4)?)?),
                _ => Target::Object(address.ok_or_else(|| damaged("a link"))?),
            };
            links.push(Link { name, target });
        }
    }
    Ok(links)
}
