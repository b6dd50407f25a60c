//! Between the fields of a client's own FlatBuffers tables and a model's inputs and outputs.

use std::collections::HashSet;

use serde_json::Value;
use tensorwire::Tensor;
use tensorwire::bridge::flatbuffer_message::Schema;
use tensorwire::bridge::kserve::Part;

use crate::failure::Failure;

/// The root table of a request or of a response.
pub struct OwnTable<'s> {
    /// Its only vector of Tensors, which stands for all inputs or all outputs.
    vector: Option<&'s str>,
    /// Each field, with its rank if that is fixed.
    fields: Vec<(&'s str, Option<usize>)>,
}

impl<'s> OwnTable<'s> {
    pub fn new(schema: Option<&'s Schema>, root: Option<&str>) -> Result<Self, Failure> {
        let schema = schema.ok_or_else(|| Failure::bad_request("the gateway has no --schema"))?;
        Ok(Self { vector: schema.tensor_vector(root)?, fields: schema.fields(root)? })
    }

    /// Whether the fields tell the inputs by themselves, without the model's metadata.
    pub fn has_vector(&self) -> bool {
        self.vector.is_some()
    }

    /// The vector's tensors, and the fields that are named like `inputs`.
    pub fn inputs(
        &self,
        parts: Vec<Part<'static>>,
        inputs: &[Value],
        notices: &mut Vec<String>,
    ) -> Result<Vec<Part<'static>>, Failure> {
        let input = |name: &str| inputs.iter().find(|input| input["name"] == name);
        let (mut taken, mut others, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for Part { tensor, .. } in parts {
            let name = tensor.name().unwrap_or_default();
            match self.vector.and_then(|vector| name.strip_prefix(vector)?.strip_prefix('.')) {
                // An index is no name, so that tensor goes to the next free input.
                Some(own) if own.parse() == Ok(taken.len()) && input(own).is_none() => {
                    taken.push(tensor.with_name(""));
                }
                Some(own) => taken.push(tensor.clone().with_name(own)),
                None => others.push(tensor),
            }
        }
        let in_vector: HashSet<_> =
            taken.iter().filter_map(Tensor::name).map(String::from).collect();
        let mut filled = HashSet::new();
        for tensor in others {
            let Some(name) = tensor.name() else {
                taken.push(tensor);
                continue;
            };
            match input(name).filter(|_| !in_vector.contains(name)) {
                Some(input) if filled.insert(name.to_owned()) => {
                    taken.push(with_unit_axes(tensor, input)?);
                }
                Some(_) => {
                    let message = format!("{name:?} comes twice; send one message in a request");
                    return Err(Failure::unfit(message));
                }
                None => left_out.push(tensor),
            }
        }
        notices.extend(notice("fields that are no inputs of the model", &left_out));
        Ok(taken.into_iter().map(Part::new).collect())
    }

    /// The outputs by the paths of their fields. One that has a field of its name goes there.
    pub fn outputs(
        &self,
        parts: Vec<Part<'static>>,
        notices: &mut Vec<String>,
    ) -> Result<Vec<Part<'static>>, Failure> {
        let (mut taken, mut left_out) = (Vec::new(), Vec::new());
        for Part { mut tensor, .. } in parts {
            let name = tensor.name().unwrap_or_default().to_owned();
            let outermost = name.split('.').next().filter(|field| Some(*field) != self.vector);
            let field = self.fields.iter().find(|(field, _)| Some(*field) == outermost);
            match (field, self.vector) {
                (Some((_, rank)), _) => {
                    // A model gives a batch of one, where a field has one number or one vector.
                    while rank.is_some_and(|rank| tensor.rank() > rank) && tensor.shape()[0] == 1 {
                        tensor = tensor.remove_axis(0)?;
                    }
                    taken.push(tensor);
                }
                (None, Some(vector)) => taken.push(tensor.with_name(format!("{vector}.{name}"))),
                (None, None) => left_out.push(tensor),
            }
        }
        match notice("outputs that have no field in the response's table", &left_out) {
            Some(all) if taken.is_empty() => {
                return Err(Failure::unfit(format!("all {all}; name that table with ?root")));
            }
            some => notices.extend(some),
        }
        Ok(taken.into_iter().map(Part::new).collect())
    }
}

/// Triton has no scalars, so a single number or string gets the axes of its input.
fn with_unit_axes(tensor: Tensor<'static>, input: &Value) -> tensorwire::Result<Tensor<'static>> {
    match input["shape"].as_array() {
        Some(shape) if tensor.rank() == 0 => tensor.reshape(&vec![1; shape.len()]),
        _ => Ok(tensor),
    }
}

fn notice(what: &str, left_out: &[Tensor<'_>]) -> Option<String> {
    const MAX_NAMES: usize = 20;
    let names =
        left_out.iter().take(MAX_NAMES).map(|one| format!("{:?}", one.name().unwrap_or_default()));
    let more = if left_out.len() > MAX_NAMES { " and more" } else { "" };
    (!left_out.is_empty())
        .then(|| format!("{what} are left out: {}{more}", Vec::from_iter(names).join(", ")))
}
