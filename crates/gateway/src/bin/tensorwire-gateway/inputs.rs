//! From a client's body, in any format, to the inputs of a model.

use std::collections::HashMap;

use axum::http::StatusCode;
use serde_json::{Map, Value};
use tensorwire::bridge::kserve::{Message, Part, dtype_of};
use tensorwire::{DType, Format, Tensor};
use tensorwire_gateway::{Upload, inference};

use crate::backend::{Description, Sequence};
use crate::failure::Failure;
use crate::infer::{Inference, LIGHT_BYTES, is_light_body, rows};
use crate::own_tables::OwnTable;
use crate::query::Query;
use crate::{calls, work};

const MAX_NOTICES: usize = 3;
const DIM_NAMES_NOTICE: &str = "dimension names are left out";

impl Inference<'_> {
    /// Gives the request, and the most rows that a call may have if it is to be split.
    pub async fn request(
        &mut self,
        upload: &mut Upload,
        format: Format,
        query: &Query,
    ) -> Result<(Message<'static>, Option<usize>), Failure> {
        let is_raw = format == Format::Kserve && inference::header_len(&upload.headers)? == Some(0);
        let mut request = if is_raw {
            self.raw_request(upload).await?
        } else {
            work(is_light(upload, format, query), || decode(upload, format, query))?
        };
        if format == Format::FlatbufferMessage {
            request.parts = self.fields_as_inputs(request.parts, query).await?;
        }
        self.gateway.args.check_shared_memory(&request)?;
        add_fields(&mut request.fields, query);
        self.query = query.passed_on();
        for (name, _) in query.unknown.iter().take(MAX_NOTICES) {
            self.notices.push(format!("{name:?} is no option of the gateway"));
        }
        self.drop_dim_names(&mut request);
        // A client of the protocol has chosen its shapes, and gets the backend's own verdict on them.
        let is_loose = format != Format::Kserve;
        self.fit_to_model(&mut request, is_loose).await?;
        let is_table = request.parts.first().is_some_and(|first| {
            rows(first) > 1 && request.parts.iter().all(|part| rows(part) == rows(first))
        });
        let may_split = is_loose && is_table && Sequence::of(&request).is_none();
        let max_rows = if may_split { self.max_batch_size().await } else { None };
        Ok((request, max_rows))
    }

    async fn fields_as_inputs(
        &mut self,
        fields: Vec<Part<'static>>,
        query: &Query,
    ) -> Result<Vec<Part<'static>>, Failure> {
        let table = OwnTable::new(self.gateway.args.schema.as_ref(), query.input_root.as_deref())?;
        let metadata = self.describe(&calls::METADATA).await?;
        let inputs =
            if table.has_vector() { inputs(&metadata) } else { required_inputs(&metadata)? };
        table.inputs(fields, inputs, &mut self.notices)
    }

    fn drop_dim_names(&mut self, request: &mut Message<'static>) {
        if request.parts.iter().any(|part| part.tensor.dim_names().any(|name| name.is_some())) {
            self.notices.push(DIM_NAMES_NOTICE.into());
        }
        for part in &mut request.parts {
            part.tensor = part.tensor.clone().without_dim_names();
        }
    }

    /// Names the unnamed tensors, and if `is_loose` gives columns the shape of their inputs.
    async fn fit_to_model(
        &self,
        request: &mut Message<'static>,
        is_loose: bool,
    ) -> Result<(), Failure> {
        let has_unnamed = request.parts.iter().any(|part| part.tensor.name().is_none());
        let has_column = is_loose && request.parts.iter().any(|part| part.tensor.rank() == 1);
        if !has_unnamed && !has_column {
            return Ok(());
        }
        let metadata = self.describe(&calls::METADATA).await?;
        if has_unnamed {
            name_inputs(request, required_inputs(&metadata)?)?;
        }
        if has_column {
            for part in &mut request.parts {
                fit_column(part, inputs(&metadata))?;
            }
        }
        Ok(())
    }

    /// It is `None` also if the backend doesn't tell. A request is then not split, and the backend judges it.
    async fn max_batch_size(&self) -> Option<usize> {
        let config = self.describe(&calls::CONFIG).await.ok()?;
        let size = config.get("max_batch_size").as_u64()?;
        usize::try_from(size).ok().filter(|size| *size > 0)
    }

    /// Triton's raw request is the elements of a model's only input, as a batch of one.
    async fn raw_request(&self, upload: &Upload) -> Result<Message<'static>, Failure> {
        let metadata = self.describe(&calls::METADATA).await?;
        let wrong = |what| Failure::bad_request(format!("a raw request needs {what}"));
        let [input] = required_inputs(&metadata)? else {
            return Err(wrong("a model with one input"));
        };
        let dtype = input["datatype"].as_str().and_then(dtype_of);
        let dtype = dtype.ok_or_else(|| wrong("a known datatype"))?;
        let shape = input["shape"].as_array().into_iter().flatten();
        let mut sizes: Vec<isize> = shape.filter_map(|len| len.as_i64()?.try_into().ok()).collect();
        if self.max_batch_size().await.is_some()
            && let Some(rows) = sizes.first_mut()
        {
            *rows = 1;
        }
        let flat = match dtype.width() {
            Some(width) => {
                Tensor::from_element_bytes(dtype, &[upload.body.len() / width], upload.body.clone())
            }
            None => Tensor::from_variable_elements(
                DType::Binary,
                &[1],
                [(&[][..], &upload.body[..])].into_iter(),
            )
            .map(Tensor::into_owned),
        };
        let tensor = flat
            .and_then(|flat| flat.reshape(&sizes))
            .map_err(|_| wrong("bytes that tell the shape of the model's input"))?;
        let name = input["name"].as_str().unwrap_or_default();
        let mut request = Message::request([Part::new(tensor.with_name(name))]);
        request.set_binary_outputs(true);
        Ok(request)
    }
}

fn inputs(metadata: &Description) -> &[Value] {
    metadata.get("inputs").as_array().map_or(&[], Vec::as_slice)
}

/// The model's inputs, for a request that doesn't name its own.
fn required_inputs(metadata: &Description) -> Result<&[Value], Failure> {
    match metadata {
        Description::Given(_) => Ok(inputs(metadata)),
        Description::Absent => {
            let message =
                "the backend has no such model, or no metadata with the names of its inputs";
            Err(Failure::new(StatusCode::NOT_FOUND, message))
        }
        Description::Denied(reason) => {
            let message = format!(
                "the request needs the names of the model's inputs, and the backend doesn't show them: {reason}"
            );
            Err(Failure::new(StatusCode::FORBIDDEN, message))
        }
    }
}

/// Whether decoding takes no time to speak of.
fn is_light(upload: &Upload, format: Format, query: &Query) -> bool {
    match format {
        _ if query.has_settings => false,
        Format::Kserve => is_light_body(&upload.headers, &upload.body),
        Format::Npy | Format::Compact => upload.body.len() <= LIGHT_BYTES,
        _ => false,
    }
}

fn decode(upload: &mut Upload, format: Format, query: &Query) -> Result<Message<'static>, Failure> {
    let (options, changes) = (query.settings.decode_options(), query.settings.changes());
    if format != Format::Kserve {
        let tensors = changes.apply(upload.open(format, options)?)?;
        return Ok(Message::request(
            upload.load(tensors.into_iter().map(Ok))?.into_iter().map(Part::new),
        ));
    }
    let mut request = upload.message()?;
    if request.is_response {
        return Err(Failure::bad_request("the request has no inputs"));
    } else if !query.has_settings {
        return Ok(request);
    }
    let all = std::mem::take(&mut request.parts);
    let lazy = if options.takes_all() {
        all.iter().map(|part| Ok(part.tensor.lazy())).collect()
    } else {
        Vec::from_iter(upload.open(format, options)?)
    };
    let parameters: HashMap<_, _> =
        all.iter().map(|part| (part.tensor.name(), &part.parameters)).collect();
    for tensor in upload.load(changes.apply(lazy)?.into_iter().map(Ok))? {
        let mut part = Part::new(tensor);
        part.parameters = parameters.get(&part.tensor.name()).copied().cloned().unwrap_or_default();
        request.parts.push(part);
    }
    Ok(request)
}

/// What a request says itself wins over its query.
fn add_fields(fields: &mut Map<String, Value>, query: &Query) {
    if let Some(id) = &query.id {
        fields.entry("id").or_insert_with(|| id.as_str().into());
    }
    if !query.outputs.is_empty() {
        fields.entry("outputs").or_insert_with(|| query.outputs.clone().into());
    }
    for (key, value) in &query.parameters {
        if let Value::Object(own) = fields.entry("parameters").or_insert_with(|| Map::new().into())
        {
            own.entry(key).or_insert_with(|| value.clone());
        }
    }
}

/// The unnamed tensors take, in order, the model's inputs that no other has taken.
fn name_inputs(request: &mut Message<'static>, inputs: &[Value]) -> Result<(), Failure> {
    let is_free = |input: &&str| request.parts.iter().all(|part| part.tensor.name() != Some(input));
    let free: Vec<&str> =
        inputs.iter().filter_map(|input| input["name"].as_str()).filter(is_free).collect();
    let unnamed: Vec<_> =
        request.parts.iter_mut().filter(|part| part.tensor.name().is_none()).collect();
    if unnamed.len() > free.len() {
        let (unnamed, free) = (unnamed.len(), free.len());
        return Err(Failure::unfit(format!(
            "{unnamed} tensors have no name, and the model's metadata has {free} inputs left for them"
        )));
    }
    for (part, name) in unnamed.into_iter().zip(free) {
        part.tensor = part.tensor.clone().with_name(name);
    }
    Ok(())
}

/// A column of plain values fits an input that has one value in each row.
fn fit_column(part: &mut Part<'static>, inputs: &[Value]) -> tensorwire::Result<()> {
    let input = inputs.iter().find(|input| input["name"].as_str() == part.tensor.name());
    let shape = input.and_then(|input| input["shape"].as_array());
    if part.tensor.rank() == 1 && shape.is_some_and(|shape| shape.len() == 2 && shape[1] == 1) {
        part.tensor = part.tensor.insert_axis(1)?;
    }
    Ok(())
}
