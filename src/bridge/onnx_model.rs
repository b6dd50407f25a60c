//! The weights of an ONNX model. The format is only read.
//!
//! Its tensors are the graph's initializers, then the values of its Constant nodes under the name of
//! their output, and then the same of its subgraphs, its training graphs and its functions.
//! The rest is passed over without
//! being decoded. Raw data shares the input's bytes. External data is read only where the model is
//! opened by its path.

use super::onnx::attribute::AttributeValues;
use super::onnx::external::External;
use super::onnx::fields::{DELIMITED, ProtoFields};
use super::onnx::read;
use crate::base::{Limits, Result, error, push, to_usize};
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
const MODEL_TRAINING_INFO: usize = 20;
/// The graphs `initialization` and `algorithm`.
const TRAINING_GRAPHS: &[usize] = &[1, 2];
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
    let (mut external, model) = (External::new(input.location.clone()), input.into_rest()?);
    let mut walk = ModelWalk {
        members: Vec::new(),
        messages: Vec::new(),
        limits: reading.options.limits,
        header_bytes: 0,
    };
    if last(&model, MODEL_GRAPH)?.is_none() {
        return Err(error!(Malformed, "this is no ONNX model: it has no graph"));
    }
    each(&model, &[MODEL_GRAPH], |_, graph| walk.graph(&graph, 0))?;
    each(&model, &[MODEL_TRAINING_INFO], |_, info| {
        each(&info, TRAINING_GRAPHS, |_, graph| walk.graph(&graph, 0))
    })?;
    each(&model, &[MODEL_FUNCTIONS], |_, function| walk.nodes(&function, FUNCTION_NODE, 0))?;
    let ModelWalk { members, messages, .. } = walk;
    Ok(Container::new(Listing::new(members.clone(), move |index, reading| {
        let (stored, member) =
            messages.get(index).zip(members.get(index)).ok_or_else(crate::codec::no_member)?;
        let message = match stored {
            Stored::Tensor(message) => message.clone(),
            Stored::Attribute(attribute, values) => values.to_tensor_proto(attribute)?,
            Stored::Sparse => return Err(error!(Unsupported, "a sparse tensor is not supported")),
        };
        Ok(read::tensor(&message, &mut external, reading)?
            .with_name(member.name.as_deref().unwrap_or_default()))
    })))
}

/// The message that holds a tensor's values.
enum Stored<'a> {
    Tensor(Region<'a>),
    Attribute(Region<'a>, AttributeValues),
    Sparse,
}

struct ModelWalk<'a> {
    members: Vec<Member>,
    messages: Vec<Stored<'a>>,
    limits: Limits,
    header_bytes: usize,
}

impl<'a> ModelWalk<'a> {
    fn graph(&mut self, graph: &Region<'a>, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(error!(LimitExceeded, "the graphs are nested more than {MAX_DEPTH} deep"));
        }
        each(graph, &[GRAPH_INITIALIZER], |_, tensor| {
            self.add(read::name(&tensor, &self.limits)?, Stored::Tensor(tensor))
        })?;
        each(graph, &[GRAPH_SPARSE_INITIALIZER], |_, sparse| {
            let name =
                last(&sparse, SPARSE_VALUES)?.map(|values| read::name(&values, &self.limits));
            self.add(name.transpose()?.flatten(), Stored::Sparse)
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
                        self.add(
                            Some(name.clone()),
                            if number == ATTRIBUTE_TENSOR {
                                Stored::Tensor(tensor)
                            } else {
                                Stored::Sparse
                            },
                        )
                    },
                ),
                other => match AttributeValues::of_attribute(other) {
                    Some(values) => {
                        self.add(Some(name.clone()), Stored::Attribute(attribute, values))
                    }
                    None => Ok(()),
                },
            }
        })
    }

    fn add(&mut self, name: Option<String>, message: Stored<'a>) -> Result<()> {
        self.header_bytes +=
            size_of::<(Member, Stored<'_>)>() + name.as_ref().map_or(0, String::len);
        self.limits.check_tensor_list(self.header_bytes)?;
        push(&mut self.members, Member::tensor(name.as_deref()))?;
        push(&mut self.messages, message)
    }

    fn text(&self, message: &Region<'_>, number: usize) -> Result<String> {
        let Some(text) = last(message, number)? else { return Ok(String::new()) };
        self.limits.check_header(to_usize(text.len()))?;
        Ok(String::from_utf8_lossy(text.load()?.bytes()).into_owned())
    }
}

/// Visits the messages or strings in the fields of these numbers.
fn each<'a>(
    message: &Region<'a>,
    numbers: &[usize],
    mut visit: impl FnMut(usize, Region<'a>) -> Result<()>,
) -> Result<()> {
    let mut fields = ProtoFields::of(message)?;
    while let Some(field) = fields.next()? {
        if numbers.contains(&field.number) && field.wire_type == DELIMITED {
            visit(field.number, message.slice(field.value.start, field.value.len())?)?;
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
