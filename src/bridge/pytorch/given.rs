//! A nested dict that Python's `save` is given.

use super::nesting::Nesting;
use super::pickle::Pickle;
use super::view::Storage;
use super::walk::{self, Found};
use crate::base::{Limits, Quoted, Rest, Result, Warnings, error};
use crate::lazy::LazyTensor;
use crate::store::Region;

/// Gives each array the name of each place that it has in the pickle, where it stands as the persistent id
/// `("storage", index, is_parameter, requires_grad)`. An array that has several places stays one.
pub(crate) fn named<'a>(
    pickle: Region<'static>,
    arrays: Vec<LazyTensor<'a>>,
    limits: Limits,
    warnings: &mut Warnings,
) -> Result<(Vec<LazyTensor<'a>>, Rest)> {
    let pickle = Pickle::read(&pickle, limits)?;
    let shared = |array: LazyTensor<'a>| match array.ready() {
        Some(ready) => {
            LazyTensor::from(ready).with_origin(array.origin().cloned()).for_many_views()
        }
        None => array,
    };
    let arrays = Vec::from_iter(arrays.into_iter().map(shared));
    let tensor = |Found { name, id, name_fault }| {
        let array = || arrays.get(pickle.count(*Storage::fields(&pickle, id)?.first()?)?);
        match (array(), name_fault) {
            (Some(array), None) => Ok(array.clone().with_name(name)),
            (_, fault) => {
                Err(error!(Unsupported, "{}: {}", Quoted(&name), fault.unwrap_or("it is no array")))
            }
        }
    };
    let found = walk::tensors(&pickle, "", limits, warnings)?;
    let tensors = found.into_iter().map(tensor).collect::<Result<_>>()?;
    Ok((tensors, Nesting::of_one(pickle.stored, true, warnings.clone(), limits).into_rest()))
}
