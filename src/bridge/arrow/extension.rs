//! The metadata of Arrow's two tensor extension types. arrow-rs's typed helpers and pyarrow refuse
//! each other's, so this reads every dialect, and writes the one that most consumers open.

use serde_json::{Map, Value};

use crate::base::{PerAxis, Result, error};

pub(super) const FIXED_SHAPE: &str = "arrow.fixed_shape_tensor";
pub(super) const VARIABLE_SHAPE: &str = "arrow.variable_shape_tensor";

/// What the metadata says of one row. The shape and the names are in physical order.
#[derive(Default)]
pub(super) struct Extension {
    pub shape: Option<Vec<usize>>,
    pub dim_names: Option<Vec<String>>,
    pub permutation: Option<Vec<usize>>,
    pub uniform_shape: Option<Vec<Option<usize>>>,
}

impl Extension {
    pub fn parse(json: &str) -> Result<Self> {
        if json.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut object: Map<String, Value> = serde_json::from_str(json)
            .map_err(|cause| error!(Malformed, "the tensor metadata is no JSON object: {cause}"))?;
        macro_rules! take {
            ($key:literal) => {
                serde_json::from_value::<Option<_>>(object.remove($key).unwrap_or_default())
                    .map_err(|cause| error!(Malformed, "the {} is wrong: {cause}", $key))?
            };
        }
        let dim_names: Option<Vec<Option<String>>> = take!("dim_names");
        Ok(Self {
            shape: take!("shape"),
            dim_names: dim_names
                .map(|names| names.into_iter().map(Option::unwrap_or_default).collect()),
            permutation: take!("permutation").or(take!("permutations")),
            uniform_shape: take!("uniform_shape"),
        })
    }

    /// For each logical axis of a row of this physical shape, the physical axis that it is.
    pub fn order(&self, shape: &[usize]) -> Result<PerAxis<usize>> {
        let rank = shape.len();
        if let Some(names) =
            self.dim_names.as_ref().filter(|names| !names.is_empty() && names.len() != rank)
        {
            return Err(error!(Malformed, "there are {} dim_names for {rank} axes", names.len()));
        }
        if let Some(uniform) = self.uniform_shape.as_ref().filter(|uniform| !uniform.is_empty()) {
            let fits = |(uniform, len): (&Option<usize>, &usize)| uniform.is_none_or(|u| u == *len);
            if uniform.len() != rank || !uniform.iter().zip(shape).all(fits) {
                return Err(error!(Malformed, "the shape {shape:?} doesn't fit the uniform_shape"));
            }
        }
        match self.permutation.as_deref() {
            None | Some([]) => Ok((0..rank).collect()),
            Some(order) if order.len() == rank && (0..rank).all(|axis| order.contains(&axis)) => {
                Ok(order.into())
            }
            Some(order) => Err(error!(Malformed, "{order:?} is not a permutation of {rank} axes")),
        }
    }

    pub fn dim_name(&self, physical_axis: usize) -> &str {
        self.dim_names
            .as_ref()
            .and_then(|names| names.get(physical_axis))
            .map_or("", String::as_str)
    }
}

/// A variable-shape type has no `shape`.
pub(super) fn to_json(shape: Option<&[usize]>, dim_names: &[String]) -> String {
    let mut object = Map::new();
    if dim_names.iter().any(|name| !name.is_empty()) {
        object.insert("dim_names".into(), dim_names.into());
    }
    object.extend(shape.map(|shape| ("shape".into(), shape.into())));
    Value::from(object).to_string()
}
