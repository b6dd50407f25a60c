//! Inference: a client's tensors to the backend, and its outputs back.

use axum::http::StatusCode;
use tensorwire::bridge::kserve::{Message, Part};
use tensorwire::{Format, Tensor};
use tensorwire_gateway::{Error, Formats, Permit, Reply, Upload};

use crate::Gateway;
use crate::backend::{Failure, Model, bad_gateway};
use crate::query::Query;

const DIM_NAMES_NOTICE: &str = "dimension names are left out";

pub async fn over_http(
    gateway: &Gateway,
    model: &Model,
    query: Query,
    formats: Formats,
    upload: Upload,
) -> Result<Reply, Failure> {
    let (request, permit) =
        upload.work(move |upload| decode(upload, formats.request, &query)).await?;
    let has_dim_names =
        request.parts.iter().any(|part| part.tensor.dim_names().any(|name| name.is_some()));
    let mut asked = Message::request([]);
    asked.fields.clone_from(&request.fields);
    let answer = call(gateway, model, request, permit).await?;
    let encode = move |mut answer: Upload| {
        let mut response = outputs(&mut answer)?;
        if formats.response != Format::Kserve {
            return Reply::written(formats.response, answer.permit, |writer| {
                response.parts.iter().try_for_each(|part| writer.write_lazy(part.tensor.lazy()))
            });
        }
        response.parts.iter_mut().for_each(|part| {
            part.is_binary = asked.wants_binary(part.tensor.name().unwrap_or_default())
        });
        Reply::of_message(&response, answer.permit)
    };
    let reply = answer.work(encode).await?;
    Ok(if has_dim_names { reply.with_notice(DIM_NAMES_NOTICE) } else { reply })
}

pub fn decode(
    mut upload: Upload,
    format: Format,
    query: &Query,
) -> Result<(Message<'static>, Permit), Error> {
    if format != Format::Kserve {
        let tensors = query.changes.apply(upload.open(format, &query.select)?)?;
        return Ok((
            Message::request(upload.load(tensors.into_iter().map(Ok))?.into_iter().map(Part::new)),
            upload.permit,
        ));
    }
    let mut request = upload.message()?;
    if request.is_response {
        return Err(Error::new(StatusCode::BAD_REQUEST, "the request has no inputs"));
    }
    let all = std::mem::take(&mut request.parts);
    let lazy = match query.select.as_slice() {
        [] => all.iter().map(|part| Ok(part.tensor.lazy())).collect(),
        select => Vec::from_iter(upload.open(format, select)?),
    };
    let parameters: std::collections::HashMap<_, _> =
        all.iter().map(|part| (part.tensor.name(), &part.parameters)).collect();
    for tensor in upload.load(query.changes.apply(lazy)?.into_iter().map(Ok))? {
        let mut part = Part::new(tensor);
        part.parameters = parameters.get(&part.tensor.name()).copied().cloned().unwrap_or_default();
        request.parts.push(part);
    }
    Ok((request, upload.permit))
}

/// Gives the body of the backend's answer.
pub async fn call(
    gateway: &Gateway,
    model: &Model,
    mut request: Message<'static>,
    permit: Permit,
) -> Result<Upload, Failure> {
    let backend = gateway.backend()?;
    if request.parts.iter().any(|part| part.tensor.name().is_none()) {
        let metadata = backend.metadata(&model.route("")).await?;
        name_inputs(
            &mut request,
            metadata["inputs"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|input| input["name"].as_str()),
        )?;
    }
    let is_binary = backend.has_binary_form().await?;
    request.set_binary_outputs(is_binary);
    for part in &mut request.parts {
        (part.tensor, part.is_binary) =
            (Tensor::clone(&part.tensor).without_dim_names(), is_binary);
    }
    let encode = move |upload: Upload| Reply::of_message(&request, upload.permit);
    let (headers, chunks, mut permit) = Upload::new(Default::default(), Default::default(), permit)
        .work(encode)
        .await?
        .into_parts();
    let answer = backend.post(&model.route("/infer"), headers, chunks, &mut permit).await?;
    Ok(Upload::new(answer.headers, answer.body, permit))
}

pub fn outputs(answer: &mut Upload) -> Result<Message<'static>, Error> {
    match answer.message() {
        Ok(response) if response.is_response => Ok(response),
        Err(busy) if busy.status() == StatusCode::SERVICE_UNAVAILABLE => Err(busy),
        Ok(_) => Err(bad_gateway("gave no outputs")),
        Err(cause) => {
            Err(bad_gateway(format_args!("gave an answer that can't be read exactly: {cause}")))
        }
    }
}

/// The unnamed tensors take, in order, the model's inputs that no other has taken.
fn name_inputs<'n>(
    request: &mut Message<'static>,
    inputs: impl Iterator<Item = &'n str>,
) -> Result<(), Error> {
    let free: Vec<&str> = inputs
        .filter(|input| request.parts.iter().all(|part| part.tensor.name() != Some(input)))
        .collect();
    let unnamed: Vec<_> =
        request.parts.iter_mut().filter(|part| part.tensor.name().is_none()).collect();
    if unnamed.len() > free.len() {
        let message = format!(
            "{} tensors have no name, and the model's metadata has {} inputs left for them",
            unnamed.len(),
            free.len()
        );
        return Err(Error::new(StatusCode::UNPROCESSABLE_ENTITY, message));
    }
    unnamed
        .into_iter()
        .zip(free)
        .for_each(|(part, name)| part.tensor = part.tensor.clone().with_name(name));
    Ok(())
}
