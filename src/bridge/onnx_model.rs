//! The weights of an ONNX model. The format is only read.
//!
//! Its tensors are the graph's initializers; then what its nodes hold, which is the value of a Constant
//! under the name of its output, and any other tensor as `OUTPUT.ATTRIBUTE`; and then the same of its
//! subgraphs, its training graphs and its functions. The rest is passed over without being decoded.
//! Raw data shares the input's bytes. External data is read only where the model is opened by its path.

use std::collections::BTreeSet;

use super::onnx::attribute::AttributeValues;
use super::onnx::external::External;
use super::onnx::fields::{DELIMITED, KnownFields, ProtoFields};
use super::onnx::read;
use crate::base::{Limits, Result, WarningKind, Warnings, error, push, to_usize};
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

const MODEL_FIELDS: KnownFields =
    KnownFields { single: &[1, 2, 3, 4, 5, 6, 7], repeated: &[8, 14, 20, 25, 26] };
const GRAPH_FIELDS: KnownFields =
    KnownFields { single: &[2, 10], repeated: &[1, 5, 11, 12, 13, 14, 15, 16] };

const MODEL_GRAPH: usize = 7;
const MODEL_TRAINING_INFO: usize = 20;
/// The graphs `initialization` and `algorithm`.
const TRAINING_GRAPHS: &[usize] = &[1, 2];
const MODEL_FUNCTIONS: usize = 25;
const FUNCTION_NAME: usize = 1;
const FUNCTION_NODE: usize = 7;
/// The attributes that have a default.
const FUNCTION_ATTRIBUTE: usize = 11;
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
const ATTRIBUTE_TENSORS: usize = 10;
const ATTRIBUTE_GRAPHS: &[usize] = &[6, 11];
const ATTRIBUTE_SPARSE_TENSORS: &[usize] = &[22, 23];
/// Within a function, the name of the caller's attribute that this one stands for.
const ATTRIBUTE_REFERENCE: usize = 21;

fn open<'a>(input: Input<'a>, reading: &mut Reading) -> Result<Container<'a>> {
    let (mut external, model) = (External::new(input.location.clone()), input.into_rest()?);
    let mut walk = ModelWalk {
        members: Vec::new(),
        messages: Vec::new(),
        limits: reading.options.limits,
        header_bytes: 0,
        warnings: &mut reading.warnings,
        data_files: &mut reading.siblings,
    };
    if last(&model, MODEL_GRAPH)?.is_none() {
        return Err(error!(Malformed, "this is no ONNX model: it has no graph"));
    }
    walk.check_fields(&model, &MODEL_FIELDS, "the model")?;
    each(&model, &[MODEL_GRAPH], |graph| walk.graph(&graph, 0))?;
    each(&model, &[MODEL_TRAINING_INFO], |info| {
        each(&info, TRAINING_GRAPHS, |graph| walk.graph(&graph, 0))
    })?;
    each(&model, &[MODEL_FUNCTIONS], |function| walk.function(&function))?;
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

struct ModelWalk<'w, 'a> {
    members: Vec<Member>,
    messages: Vec<Stored<'a>>,
    limits: Limits,
    header_bytes: usize,
    warnings: &'w mut Warnings,
    data_files: &'w mut BTreeSet<String>,
}

impl<'a> ModelWalk<'_, 'a> {
    fn graph(&mut self, graph: &Region<'a>, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(error!(LimitExceeded, "the graphs are nested more than {MAX_DEPTH} deep"));
        }
        self.check_fields(graph, &GRAPH_FIELDS, "a graph")?;
        each(graph, &[GRAPH_INITIALIZER], |tensor| {
            self.add(read::name(&tensor, &self.limits)?, Stored::Tensor(tensor))
        })?;
        each(graph, &[GRAPH_SPARSE_INITIALIZER], |sparse| {
            let name =
                last(&sparse, SPARSE_VALUES)?.map(|values| read::name(&values, &self.limits));
            self.add(name.transpose()?.flatten(), Stored::Sparse)
        })?;
        self.nodes(graph, GRAPH_NODE, depth)
    }

    fn function(&mut self, function: &Region<'a>) -> Result<()> {
        let name = self.text(function, FUNCTION_NAME)?;
        each(function, &[FUNCTION_ATTRIBUTE], |attribute| {
            self.count(name.len())?;
            self.tensors_of(
                &attribute,
                &format!("{name}.{}", self.text(&attribute, ATTRIBUTE_NAME)?),
            )?;
            each(&attribute, ATTRIBUTE_GRAPHS, |graph| self.graph(&graph, 1))
        })?;
        self.nodes(function, FUNCTION_NODE, 0)
    }

    fn nodes(&mut self, parent: &Region<'a>, number: usize, depth: usize) -> Result<()> {
        each(parent, &[number], |node| self.node(&node))?;
        each(parent, &[number], |node| {
            each(&node, &[NODE_ATTRIBUTE], |attribute| {
                each(&attribute, ATTRIBUTE_GRAPHS, |graph| self.graph(&graph, depth + 1))
            })
        })
    }

    fn node(&mut self, node: &Region<'a>) -> Result<()> {
        if last(node, NODE_ATTRIBUTE)?.is_none() {
            return Ok(());
        }
        let (domain, operator) = (self.text(node, NODE_DOMAIN)?, self.text(node, NODE_OP_TYPE)?);
        let is_standard = ["", "ai.onnx"].contains(&domain.as_str());
        // Its tensor is the one number to fill with, and so a setting like any other operator's.
        if is_standard && operator == "ConstantOfShape" {
            return Ok(());
        }
        let is_constant = is_standard && operator == "Constant";
        let output = self.text(node, NODE_OUTPUT)?;
        each(node, &[NODE_ATTRIBUTE], |attribute| {
            if !self.text(&attribute, ATTRIBUTE_REFERENCE)?.is_empty() {
                return Ok(());
            }
            let own = self.text(&attribute, ATTRIBUTE_NAME)?;
            let values = match domain.as_str() {
                _ if is_constant => AttributeValues::of_attribute(&own),
                // The operators of classical models keep their weights as lists.
                "ai.onnx.ml" => AttributeValues::of_list(&attribute)?,
                _ => None,
            };
            // Any number of attributes may repeat one long name.
            self.count(output.len())?;
            let name = if is_constant { output.clone() } else { format!("{output}.{own}") };
            match values {
                Some(values) => self.add(Some(name), Stored::Attribute(attribute, values)),
                None => self.tensors_of(&attribute, &name),
            }
        })
    }

    /// Those of a list get their index too.
    fn tensors_of(&mut self, attribute: &Region<'a>, name: &str) -> Result<()> {
        each(attribute, &[ATTRIBUTE_TENSOR], |tensor| {
            self.add(Some(name.into()), Stored::Tensor(tensor))
        })?;
        let mut indexes = 0..;
        each(attribute, &[ATTRIBUTE_TENSORS], |tensor| {
            self.add(indexes.next().map(|index| format!("{name}.{index}")), Stored::Tensor(tensor))
        })?;
        each(attribute, ATTRIBUTE_SPARSE_TENSORS, |_| self.add(Some(name.into()), Stored::Sparse))
    }

    /// A later version of ONNX may keep tensors in a new field.
    fn check_fields(
        &mut self,
        message: &Region<'_>,
        known: &KnownFields,
        what: &str,
    ) -> Result<()> {
        let unknown = known.check(message)?.map(|number| format!("the field {number} of {what}"));
        self.warnings.add_about(WarningKind::PartLeftOut, unknown);
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.header_bytes = self.header_bytes.saturating_add(bytes);
        self.limits.check_tensor_list(self.header_bytes)
    }

    fn add(&mut self, name: Option<String>, message: Stored<'a>) -> Result<()> {
        self.count(size_of::<(Member, Stored<'_>)>() + name.as_ref().map_or(0, String::len))?;
        if let Stored::Tensor(tensor) = &message {
            self.data_files.extend(read::data_file(tensor, &self.limits)?);
        }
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
    mut visit: impl FnMut(Region<'a>) -> Result<()>,
) -> Result<()> {
    let mut fields = ProtoFields::of(message)?;
    while let Some(field) = fields.next()? {
        if numbers.contains(&field.number) && field.wire_type == DELIMITED {
            visit(message.slice(field.value.start, field.value.len())?)?;
        }
    }
    Ok(())
}

fn last<'a>(message: &Region<'a>, number: usize) -> Result<Option<Region<'a>>> {
    let mut found = None;
    each(message, &[number], |value| {
        found = Some(value);
        Ok(())
    })?;
    Ok(found)
}
