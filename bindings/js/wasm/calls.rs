//! What each request does.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use serde::Deserialize;
use serde_json::{Value, json};
use tensorwire::ops::{Difference, diff_all};
use tensorwire::options::{Group, Listed};
use tensorwire::{LazyTensor, Warning};

use crate::host::{Output, emit};
use crate::inputs::Input;
use crate::measures::{Measure, with_histogram};
use crate::options::{Options, as_property, settings};
use crate::{Error, Result, describe, stream};

#[derive(Deserialize)]
pub struct Request {
    action: String,
    #[serde(default)]
    inputs: Vec<Input>,
    /// The positions of the tensors that are meant, if not all are. With two inputs, each has one.
    chosen: Option<Vec<usize>>,
    #[serde(default)]
    options: Options,
    #[serde(default)]
    measure: Measure,
    /// The format of a stream.
    #[serde(default)]
    format: String,
}

impl Request {
    /// The options of the call that has made this request, which its advice may name.
    pub fn groups(&self) -> &'static [Group] {
        match self.action.as_str() {
            "list" | "decode" => &[Group::Reading, Group::Changing, Group::Limits],
            "encode" => &[Group::Changing, Group::Writing, Group::Limits],
            "start" | "push" | "finish" => &[Group::Reading, Group::Limits],
            "diff" => &[Group::Comparing],
            _ => &[Group::Changing, Group::Limits],
        }
    }
}

pub fn answer(
    Request { action, inputs, chosen, options, measure, format }: Request,
) -> Result<Value> {
    match (action.as_str(), inputs.as_slice()) {
        ("start", []) => return stream::start(&format, &options).map(Value::from),
        ("push", [input]) => return stream::push(&input.file(0)).map(Value::from),
        ("finish", []) => return stream::finish().map(Value::from),
        _ => {}
    }
    let sources = Vec::from_iter(inputs.iter().map(|input| input.source));
    let listings = inputs.into_iter().map(Input::listing).collect::<Result<Vec<_>>>()?;
    let inputs = Vec::from_iter(listings.iter().map(|listing| &listing.0));
    let one_of_each = || -> Result<Vec<LazyTensor<'static>>> {
        let sides = inputs.iter().zip(&sources).zip(chosen.iter().flatten());
        sides
            .map(|((input, source), at)| {
                measure.part((*source, *at), &choose(input, Some(&[*at]))?[0])
            })
            .collect()
    };
    let changed = |input| -> Result<Vec<LazyTensor<'static>>> {
        let changed =
            settings(&options, &[Group::Changing])?.apply(choose(input, chosen.as_deref())?)?;
        warn(&changed.warnings);
        Ok(changed.tensors)
    };
    Ok(match (action.as_str(), inputs.as_slice()) {
        ("describe", []) => describe::tables(),
        ("decode", [input]) => {
            warn(&input.warnings);
            emit_tensors(&input.tensors, true)?.into()
        }
        ("list", [input]) => {
            emit_tensors(&input.tensors, false)?;
            warn(&input.warnings);
            json!({ "format": input.format.map(|format| format.name()), "metadata": input.metadata })
        }
        ("survey", [input]) => {
            warn(&input.warnings);
            listings[0].1.describe(input)
        }
        ("summary" | "histogram" | "reduce" | "find" | "texts", _) => {
            measure.answer(&action, &one_of_each()?)?
        }
        ("load", [input]) => emit_tensors(&changed(input)?, true)?.into(),
        ("preview", [input]) => {
            changed(input)?.iter().map(|one| Ok(one.load()?.preview())).collect::<Result<_>>()?
        }
        ("stats", [input]) => changed(input)?
            .iter()
            .map(|one| with_histogram(one, measure.bins))
            .collect::<Result<_>>()?,
        ("encode", [input]) => {
            let settings = settings(&options, &[Group::Changing, Group::Writing])?;
            let mut writer = settings.save_options().create_in(Output)?;
            writer.convert_tensors(
                choose(input, chosen.as_deref())?,
                &input.metadata,
                &settings.changes(),
            )?;
            warn(&writer.finish()?);
            Value::Null
        }
        ("diff", [a, b]) => {
            let options = settings(&options, &[Group::Comparing])?.diff_options();
            if let [a, b] = one_of_each()?.as_slice() {
                return Ok(a.diff_with(b, &options)?.iter().map(difference).collect());
            }
            let [a, b] = [a, b].map(|side| side.tensors.iter().cloned().map(Ok));
            diff_all(a, b, &options)?.iter().map(difference).collect()
        }
        _ => return Err(Error::Invalid(format!("there is no action {action:?} for these inputs"))),
    })
}

fn choose(input: &Listed<'static>, chosen: Option<&[usize]>) -> Result<Vec<LazyTensor<'static>>> {
    let Some(chosen) = chosen else { return Ok(input.tensors.clone()) };
    let missing =
        |at| Error::Invalid(format!("there is no tensor {at} among {}", input.tensors.len()));
    chosen.iter().map(|at| input.tensors.get(*at).cloned().ok_or_else(|| missing(at))).collect()
}

pub fn warn(warnings: &[Warning]) {
    for warning in warnings {
        emit(&json!({ "warning": warning.spelled(as_property), "note": warning.to_string() }));
    }
}

/// Each tensor's event is an array, which costs less than an object on both sides.
pub fn emit_tensors(tensors: &[LazyTensor<'_>], with_elements: bool) -> Result<()> {
    let mut last: Option<&BTreeMap<String, String>> = None;
    for tensor in tensors {
        // All the tensors of a file may share one large map, so it is given only when it changes.
        let is_same = last
            .replace(tensor.metadata())
            .is_some_and(|last| std::ptr::eq(last, tensor.metadata()));
        let announce = |size: Option<usize>| {
            let (name, dtype, shape) = (tensor.name(), tensor.dtype().name(), tensor.shape());
            let dim_names = Vec::from_iter(tensor.dim_names());
            emit(&(name, dtype, shape, dim_names, (!is_same).then(|| tensor.metadata()), size));
        };
        if !with_elements {
            announce(None);
        } else if tensor.dtype().width().is_some() {
            let elements = tensor.element_bytes()?;
            announce(Some(elements.len()));
            elements.write_to(Output)?;
        } else {
            let (loaded, mut out) = (tensor.load()?, BufWriter::new(Output));
            let parts = || Ok::<_, Error>(loaded.variable_elements()?.flat_map(<[&[u8]; 2]>::from));
            announce(Some(parts()?.map(|part| 4 + part.len()).sum()));
            parts()?.try_for_each(|part| {
                out.write_all(&(part.len() as u32).to_le_bytes()).and_then(|()| out.write_all(part))
            })?;
            out.flush()?;
        }
    }
    Ok(())
}

fn difference(difference: &Difference) -> Value {
    // JSON has no infinity.
    let text =
        |error: Option<f64>| error.map(|error| format!("{error:e}").replace("inf", "Infinity"));
    json!({
        "message": difference.to_string(),
        "positions": difference.positions(),
        "element": difference.cell(),
        "count": difference.count(),
        "notFinite": difference.not_finite(),
        "maxError": text(difference.max_error()),
        "maxAt": difference.max_at(),
        "relativeError": text(difference.relative_error()),
    })
}
