//! From nested arrays to the levels and the values of their leaves.

use std::ops::Range;

use arrow_schema::{DataType, Field};

use super::leaf::{EncodedLeaf, LeafWriter};
use crate::base::{Result, error};
use crate::bridge::arrow::rewrite::{Items, Meter, View, misfit};
use crate::bridge::arrow::types;

/// The repetition level of the first of some items, and that of the others.
pub(super) type Repetitions = [u8; 2];

/// A field of the column.
struct Node {
    is_nullable: bool,
    /// The definition level of an item that is not null.
    defined: u8,
    /// The numbers of the leaves below it.
    leaves: Range<usize>,
    shape: Shape,
}

enum Shape {
    Leaf,
    Struct(Vec<Node>),
    /// The item, the repetition level between two of them, and their number if that is fixed.
    List(Box<Node>, u8, Option<usize>),
}

type NewLeaf<'n, 'r> = &'n mut dyn FnMut(&DataType) -> Result<LeafWriter<'r>>;

impl Node {
    /// `levels` are the repetition level and the definition level of its parent's items.
    fn new<'r>(
        field: &Field,
        [depth, defined]: [u8; 2],
        leaves: &mut Vec<LeafWriter<'r>>,
        new_leaf: NewLeaf<'_, 'r>,
    ) -> Result<Self> {
        let (first, defined) = (leaves.len(), defined + u8::from(field.is_nullable()));
        let shape = match (field.data_type(), types::children(field.data_type()).as_slice()) {
            (DataType::Struct(children), _) => {
                let children = children
                    .iter()
                    .map(|child| Self::new(child, [depth, defined], leaves, new_leaf));
                Shape::Struct(children.collect::<Result<_>>()?)
            }
            (data_type, [item]) => {
                let len = match data_type {
                    DataType::FixedSizeList(_, len) => Some(*len as usize),
                    _ => None,
                };
                let item = Self::new(item, [depth + 1, defined + 1], leaves, new_leaf)?;
                Shape::List(item.into(), depth + 1, len)
            }
            (data_type, _) => {
                let leaf = new_leaf(data_type)?;
                if leaf.max_levels != [depth, defined] {
                    return Err(error!(
                        Unsupported,
                        "its lists are stored in a form that can only be copied"
                    ));
                }
                leaves.push(leaf);
                Shape::Leaf
            }
        };
        Ok(Self { is_nullable: field.is_nullable(), defined, leaves: first..leaves.len(), shape })
    }
}

pub(super) struct Shredder<'r> {
    root: Node,
    leaves: Leaves<'r>,
}

struct Leaves<'r> {
    writers: Vec<LeafWriter<'r>>,
    meter: Meter<'r>,
}

impl<'r> Shredder<'r> {
    pub fn new(field: &Field, meter: Meter<'r>, new_leaf: NewLeaf<'_, 'r>) -> Result<Self> {
        let mut writers = Vec::new();
        let root = Node::new(field, [0, 0], &mut writers, new_leaf)?;
        Ok(Self { root, leaves: Leaves { writers, meter } })
    }

    pub fn add(&mut self, view: &View<'_>, rows: usize) -> Result<()> {
        self.leaves.add(&self.root, view, 0..rows, [0, 0])
    }

    pub fn finish(mut self) -> Result<Vec<EncodedLeaf>> {
        self.leaves.meter.settle()?;
        self.leaves.writers.into_iter().map(LeafWriter::finish).collect()
    }
}

impl Leaves<'_> {
    fn add(
        &mut self,
        node: &Node,
        view: &View<'_>,
        items: Range<usize>,
        [first, rest]: Repetitions,
    ) -> Result<()> {
        let starting_at = |item| [if item == items.start { first } else { rest }, rest];
        view.for_each_run(items.clone(), |run, is_valid| match (&node.shape, &view.items) {
            _ if !is_valid && !node.is_nullable => {
                Err(error!(Malformed, "it has a null, though its type allows none"))
            }
            _ if !is_valid => {
                self.add_absent(node, starting_at(run.start), node.defined - 1, run.len())
            }
            (Shape::Leaf, Items::Values(values)) => {
                let leaf = self.writers.get_mut(node.leaves.start).ok_or_else(misfit)?;
                leaf.add_values(values, starting_at(run.start), run, &mut self.meter)
            }
            (Shape::Struct(children), Items::Fields(views)) if children.len() == views.len() => {
                children.iter().zip(views).try_for_each(|(child, view)| {
                    self.add(child, view, run.clone(), starting_at(run.start))
                })
            }
            (Shape::List(item, between, len), Items::Lists(view, range_of)) => {
                run.into_iter().try_for_each(|at| {
                    let (own, [first, _]) = (range_of(at), starting_at(at));
                    match own.len() {
                        other if len.is_some_and(|len| len != other) => Err(misfit()),
                        0 => self.add_absent(node, [first, rest], node.defined, 1),
                        _ => self.add(item, view, own, [first, *between]),
                    }
                })
            }
            _ => Err(misfit()),
        })
    }

    /// A null or an empty list takes one entry in each leaf below it.
    fn add_absent(
        &mut self,
        node: &Node,
        repetitions: Repetitions,
        defined: u8,
        count: usize,
    ) -> Result<()> {
        self.meter.add(count.saturating_mul(node.leaves.len()))?;
        let leaves = self.writers.get_mut(node.leaves.clone()).unwrap_or_default();
        leaves.iter_mut().try_for_each(|leaf| leaf.add_absent(repetitions, defined, count))
    }
}
