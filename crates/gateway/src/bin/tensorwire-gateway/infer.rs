//! Inference: a client's tensors to the backend, and its outputs back.

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use tensorwire::bridge::kserve::{Message, Part};
use tensorwire::options::Settings;
use tensorwire::{Format, Tensor};
use tensorwire_gateway::{Error, Formats, Permit, Reply, Upload};

use crate::Gateway;
use crate::backend::{Failure, Model, bad_gateway};
use crate::headers::end_to_end;

const DIM_NAMES_NOTICE: &str = "dimension names are left out";

const JSON_NOTICE: &str = "the backend has no route /v2 to tell its forms, so it got JSON";

pub async fn over_http(
    gateway: &Gateway,
    model: &Model,
    query: Settings,
    formats: Formats,
    upload: Upload,
) -> Result<Response, Failure> {
    let (client, options) = (upload.headers.clone(), query.encode_options());
    let (request, permit) =
        upload.work(move |upload| decode(upload, formats.request, &query)).await?;
    let has_dim_names =
        request.parts.iter().any(|part| part.tensor.dim_names().any(|name| name.is_some()));
    let mut asked = Message::request([]);
    asked.fields.clone_from(&request.fields);
    let (answer, knows_form) = call(gateway, model, request, &client, permit).await?;
    let headers = end_to_end(&answer.headers);
    let encode = move |mut answer: Upload| {
        let mut response = outputs(&mut answer)?;
        if formats.response != Format::Kserve {
            return Reply::written(formats.response, options, answer.permit, |writer| {
                response.parts.iter().try_for_each(|part| writer.write_lazy(part.tensor.lazy()))
            });
        }
        response.parts.iter_mut().for_each(|part| {
            part.is_binary = asked.wants_binary(part.tensor.name().unwrap_or_default())
        });
        Reply::of_message(&response, answer.permit)
    };
    let reply = answer.work(encode).await?;
    let notices = has_dim_names
        .then_some(DIM_NAMES_NOTICE)
        .into_iter()
        .chain((!knows_form).then_some(JSON_NOTICE));
    Ok((headers, notices.fold(reply, Reply::with_notice)).into_response())
}

pub fn decode(
    mut upload: Upload,
    format: Format,
    query: &Settings,
) -> Result<(Message<'static>, Permit), Error> {
    if format != Format::Kserve {
        let tensors = query.changes().apply(upload.open(format, query.decode_options())?)?;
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
    let lazy = match query.decode_options() {
        options if options.takes_all() => all.iter().map(|part| Ok(part.tensor.lazy())).collect(),
        options => Vec::from_iter(upload.open(format, options)?),
    };
    let parameters: std::collections::HashMap<_, _> =
        all.iter().map(|part| (part.tensor.name(), &part.parameters)).collect();
    for tensor in upload.load(query.changes().apply(lazy)?.into_iter().map(Ok))? {
        let mut part = Part::new(tensor);
        part.parameters = parameters.get(&part.tensor.name()).copied().cloned().unwrap_or_default();
        request.parts.push(part);
    }
    Ok((request, upload.permit))
}

/// Gives the backend's answer, and whether the form that the backend takes is known.
pub async fn call(
    gateway: &Gateway,
    model: &Model,
    mut request: Message<'static>,
    client: &HeaderMap,
    permit: Permit,
) -> Result<(Upload, bool), Failure> {
    let backend = gateway.backend()?;
    if request.parts.iter().any(|part| part.tensor.name().is_none()) {
        let metadata = backend.metadata(&model.route(""), client).await?;
        name_inputs(
            &mut request,
            metadata["inputs"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|input| input["name"].as_str()),
        )?;
    }
    let form = backend.has_binary_form(client).await?;
    let is_binary = form.unwrap_or(false);
    request.set_binary_outputs(is_binary);
    for part in &mut request.parts {
        (part.tensor, part.is_binary) =
            (Tensor::clone(&part.tensor).without_dim_names(), is_binary);
    }
    let encode = move |upload: Upload| Reply::of_message(&request, upload.permit);
    let (mut headers, chunks, mut permit) =
        Upload::new(Default::default(), Default::default(), permit)
            .work(encode)
            .await?
            .into_parts();
    headers.extend(backend.headers_for(client));
    let answer = backend.post(&model.route("/infer"), headers, chunks, &mut permit).await?;
    Ok((Upload::new(answer.headers, answer.body, permit), form.is_some()))
}

pub fn outputs(answer: &mut Upload) -> Result<Message<'static>, Error> {
    match answer.message() {
        Ok(response) if response.is_response => Ok(response),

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
