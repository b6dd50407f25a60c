//! The weights of an ONNX model. The format is only read.
//!
//! Its tensors are the graph's initializers, then the `value` of its Constant nodes under the name of
//! their output, and then the same of its subgraphs and functions. The rest is passed over without
//! being decoded. Raw data shares the input's bytes. External data is read only where the model is
//! opened by its path.

use super::onnx::external::External;
use super::onnx::fields::{DELIMITED, Fields};
use super::onnx::read;
use crate::base::{Limits, Result, error, push};
use crate::codec::{Container, Count, Holds, Input, Listing, Member, Reading, Spec, verbs};
use crate::store::Region;

pub(crate) static SPEC: Spec = Spec {
    name: "onnx-model",
    extensions: &["onnx"],
    media_type: "application/x-onnx-model",
    holds: Holds { tensors: Count::None, ..super::onnx::HOLDS },
    open,
    ..Spec::DEFAULTS
};

verbs!();

const MAX_DEPTH: usize = 32;

const MODEL_GRAPH: usize = 7;
const MODEL_FUNCTIONS: usize = 25;
const FUNCTION_NODE: usize = 7;
const GRAPH_NODE: usize = 1;
const GRAPH_INITIALIZER: usize = 5;
const GRAPH_SPARSE_INITIALIZER: usize = 15;
const SPARSE_VALUES: usize = 1;
const NODE_OUTPUT: usize = 2;
const NODE_OP_TYPE: usize = 4;
const NODE_ATTRIBUTE: usize = 5;
const NODE_DOMAIN: usize = 7;
const ATTRIBUTE_NAME: usize = 1;
const ATTRIBUTE_TENSOR: usize = 5;
const ATTRIBUTE_GRAPH: usize = 6;
const ATTRIBUTE_GRAPHS: usize = 11;
const ATTRIBUTE_SPARSE_TENSOR: usize = 22;

fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let (mut external, model) = (External::new(input.place.clone()), input.into_rest()?);
    let mut walk = Walk {
        members: Vec::new(),
        messages: Vec::new(),
        limits: reading.options.limits,
        header_bytes: 0,
    };
    if last(&model, MODEL_GRAPH)?.is_none() {
        return Err(error!(Malformed, "this is no ONNX model: it has no graph"));
    }
    each(&model, &[MODEL_GRAPH], |_, graph| walk.graph(&graph, 0))?;
    each(&model, &[MODEL_FUNCTIONS], |_, function| walk.nodes(&function, FUNCTION_NODE, 0))?;
    let Walk { members, messages, .. } = walk;
    Ok(Container::new(Listing::new(members.clone(), move |index, reading| {
        match messages.get(index).zip(members.get(index)) {
            Some((Some(message), member)) => Ok(read::tensor(message, &mut external, reading)?
                .with_name(member.name.as_deref().unwrap_or_default())),
            _ => Err(error!(Unsupported, "a sparse tensor is not supported")),
        }
    })))
}

struct Walk<'a> {
    members: Vec<Member>,
    /// The `TensorProto` of each, unless it is sparse.
    messages: Vec<Option<Region<'a>>>,
    limits: Limits,
    header_bytes: usize,
}

impl<'a> Walk<'a> {
    fn graph(&mut self, graph: &Region<'a>, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(error!(LimitExceeded, "the graphs are nested more than {MAX_DEPTH} deep"));
        }
        each(graph, &[GRAPH_INITIALIZER], |_, tensor| {
            self.add(read::name(&tensor, &self.limits)?, Some(tensor))
        })?;
        each(graph, &[GRAPH_SPARSE_INITIALIZER], |_, sparse| {
            let name =
                last(&sparse, SPARSE_VALUES)?.map(|values| read::name(&values, &self.limits));
            self.add(name.transpose()?.flatten(), None)
        })?;
        self.nodes(graph, GRAPH_NODE, depth)
    }

    fn nodes(&mut self, parent: &Region<'a>, number: usize, depth: usize) -> Result<()> {
        each(parent, &[number], |_, node| self.constant(&node))?;
        each(parent, &[number], |_, node| {
            each(&node, &[NODE_ATTRIBUTE], |_, attribute| {
                each(&attribute, &[ATTRIBUTE_GRAPH, ATTRIBUTE_GRAPHS], |_, graph| {
                    self.graph(&graph, depth + 1)
                })
            })
        })
    }

    fn constant(&mut self, node: &Region<'a>) -> Result<()> {
        if self.text(node, NODE_OP_TYPE)? != "Constant"
            || !["", "ai.onnx"].contains(&self.text(node, NODE_DOMAIN)?.as_str())
        {
            return Ok(());
        }
        let name = self.text(node, NODE_OUTPUT)?;
        each(node, &[NODE_ATTRIBUTE], |_, attribute| {
            match self.text(&attribute, ATTRIBUTE_NAME)?.as_str() {
                "value" | "sparse_value" => each(
                    &attribute,
                    &[ATTRIBUTE_TENSOR, ATTRIBUTE_SPARSE_TENSOR],
                    |number, tensor| {
                        self.add(Some(name.clone()), (number == ATTRIBUTE_TENSOR).then_some(tensor))
                    },
                ),
                _ => Ok(()),
            }
        })
    }

    fn add(&mut self, name: Option<String>, message: Option<Region<'a>>) -> Result<()> {
        self.header_bytes +=
            size_of::<(Member, Region<'_>)>() + name.as_ref().map_or(0, String::len);
        self.limits.check_tensor_list(self.header_bytes)?;
        push(&mut self.members, Member::tensor(name.as_deref()))?;
        push(&mut self.messages, message)
    }

    fn text(&self, message: &Region<'_>, number: usize) -> Result<String> {
        let Some(text) = last(message, number)? else { return Ok(String::new()) };
        self.limits.check_header(text.len())?;
        Ok(String::from_utf8_lossy(text.load()?.bytes()).into_owned())
    }
}

/// Visits the messages or strings in the fields of these numbers.
fn each<'a>(
    message: &Region<'a>,
    numbers: &[usize],
    mut visit: impl FnMut(usize, Region<'a>) -> Result<()>,
) -> Result<()> {
    let mut fields = Fields::of(message)?;
    while let Some(field) = fields.next()? {
        if numbers.contains(&field.number) && field.wire_type == DELIMITED {
            visit(field.number, message.claim(field.value.start, field.value.len())?)?;
        }
    }
    Ok(())
}

fn last<'a>(message: &Region<'a>, number: usize) -> Result<Option<Region<'a>>> {
    let mut found = None;
    each(message, &[number], |_, value| {
        found = Some(value);
        Ok(())
    })?;
    Ok(found)
}
