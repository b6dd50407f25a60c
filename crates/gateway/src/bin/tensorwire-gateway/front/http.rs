//! The HTTP routes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state, map_request};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on, post};
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use tensorwire::Format;
use tensorwire::bridge::kserve::Message;
use tensorwire_gateway::{Error, Formats, Reply, Upload};

use super::Shared;
use crate::backend::{Question, none_speaks};
use crate::calls::{self, Access, Call};
use crate::client::Client;
use crate::failure::Failure;
use crate::headers::with_their_body;
use crate::infer::{Inference, is_light};
use crate::names::Names;
use crate::own_tables::OwnTable;
use crate::query::Query;
use crate::{Gateway, Protocol, observe, work};

type Segments = Result<Path<HashMap<String, String>>, PathRejection>;

pub fn router(gateway: &Arc<Gateway>) -> Router {
    let mut router = Router::new().route("/convert", post(convert)).route("/metrics", get(metrics));
    for route in calls::INFER {
        router = router.route(route, post(infer));
    }
    for routes in calls::GENERATE {
        let handler =
            move |gateway, segments, uri, upload| generate(routes, gateway, segments, uri, upload);
        for route in routes {
            router = router.route(route, post(handler));
        }
    }
    // The layer guards what is routed before it. The table's calls each check their own access.
    router = router
        .fallback(async || Error::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(from_fn_with_state(Arc::clone(gateway), require_token))
        .route("/healthz", get("ok\n"));
    for call in calls::all() {
        let method =
            if call.method == Method::GET { MethodFilter::GET } else { MethodFilter::POST };
        let handler = move |gateway, segments, request| ask(call, gateway, segments, request);
        for route in call.routes {
            router = router.route(route, on(method, handler));
        }
    }
    router
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "the route has no such method")
        })
        .layer(map_request(observe::note_route))
        .layer(Extension(gateway.bounds.clone()))
        .with_state(Arc::clone(gateway))
}

async fn require_token(
    State(gateway): Shared,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    gateway.args.check_access(Access::Token, request.headers())?;
    Ok(next.run(request).await)
}

async fn metrics(State(gateway): Shared) -> impl IntoResponse {
    (
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        gateway.metrics.text(&gateway.bounds),
    )
}

async fn convert(State(gateway): Shared, uri: Uri, upload: Upload) -> Result<Reply, Failure> {
    let settings = Query::of_conversion(&uri)?.with_schema(&gateway.args)?.settings;
    let formats = Formats::of(&upload.headers)?;
    let convert = move |upload: Upload| {
        let input = upload.open(formats.request, settings.decode_options())?;
        let write =
            |writer: &mut tensorwire::TensorWriter<'_>| writer.convert(input, &settings.changes());
        Reply::written(formats.response, settings.encode_options(), upload.permit, write)?
            .compressed(&upload.headers)
    };
    Ok(upload.work(convert).await?)
}

async fn infer(
    State(gateway): Shared,
    segments: Segments,
    uri: Uri,
    mut upload: Upload,
) -> Result<Response, Failure> {
    let names = names_of(segments)?;
    let query = Query::of_inference(&uri)?.with_schema(&gateway.args)?;
    let formats = Formats::of_inference(&upload.headers)?;
    let response_table = (formats.response == Format::FlatbufferMessage)
        .then(|| OwnTable::new(gateway.args.schema.as_ref(), query.root.as_deref()))
        .transpose()?;
    let client = Client::over_http(upload.headers.clone());
    let mut inference = Inference::new(&gateway, &names, &client);
    let (request, max_rows) = inference.request(&mut upload, formats.request, &query).await?;
    let (mut asked, mut permit) = (Message::request([]), upload.permit);
    asked.fields.clone_from(&request.fields);
    let (mut response, headers) = inference.outputs(request, max_rows, &mut permit).await?;
    if let Some(table) = response_table {
        response.parts = table.outputs(response.parts, &mut inference.notices)?;
    }
    let is_plain = matches!(formats.response, Format::Npy | Format::Compact) && !query.has_settings;
    for part in &mut response.parts {
        part.is_binary = is_plain || asked.wants_binary(part.tensor.name().unwrap_or_default());
    }
    let is_light = (is_plain || formats.response == Format::Kserve)
        && is_light(&response)
        && client.headers.get(ACCEPT_ENCODING).is_none_or(|coding| coding == "identity");
    let encode = || {
        if formats.response == Format::Kserve {
            return Reply::of_message(&response, permit)?.compressed(&client.headers);
        }
        let write = |writer: &mut tensorwire::TensorWriter<'_>| {
            response.parts.iter().try_for_each(|part| writer.write_lazy(part.tensor.lazy()))
        };
        Reply::written(formats.response, query.settings.encode_options(), permit, write)?
            .compressed(&client.headers)
    };
    let mut reply = work(is_light, encode)?;
    for notice in &inference.notices {
        reply = reply.with_notice(notice);
    }
    Ok((headers, reply).into_response())
}

async fn ask(
    call: &'static Call,
    State(gateway): Shared,
    segments: Segments,
    request: Request,
) -> Result<Response, Failure> {
    gateway.args.check_access(call.access, request.headers())?;
    let (names, query) = (names_of(segments)?, query_of(request.uri()));
    // A probe must not wait behind inference.
    let Upload { headers, body, mut permit, .. } = match call.method {
        Method::GET => {
            Upload::new(request.headers().clone(), Bytes::new(), gateway.bounds.permit())
        }
        _ => Upload::from_request(request, &()).await?,
    };
    let question =
        Question { body, query, ..Question::new(call, names, Client::over_http(headers)) };
    let answer = gateway.ask(question, &mut permit).await?;
    let mut headers = with_their_body(&answer.headers);
    headers.insert(CONTENT_LENGTH, answer.body.len().into());
    let body = permit.until_sent(vec![answer.body]).pop().unwrap_or_default();
    Ok((headers, Body::from(body)).into_response())
}

/// The answer passes as it comes, and so takes no memory.
async fn generate(
    routes: &[&str],
    State(gateway): Shared,
    segments: Segments,
    uri: Uri,
    upload: Upload,
) -> Result<Response, Failure> {
    let names = names_of(segments)?;
    let (route, body) = (names.route(routes)? + &query_of(&uri), [upload.body]);
    let own = HeaderMap::from_iter(
        upload.headers.get(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind.clone())),
    );
    let client = Client::over_http(upload.headers);
    let mut replicas = gateway.backends.of_model(&names.model)?.in_turn(Some(Protocol::Http));
    replicas.retain(|replica| replica.protocol == Protocol::Http);
    let mut last_failure = none_speaks(Protocol::Http);
    for replica in replicas {
        let opening = replica.open_http(&Method::POST, &route, &client, own.clone(), &body);
        match replica.in_time(opening).await {
            Ok(response) => {
                gateway.metrics.count_inference(&names.model, 200, None);
                return Ok(relayed(response.map(Body::new), replica.timeout));
            }
            Err(failure) if failure.is_unsent => last_failure = failure,
            Err(failure) => return Err(failure),
        }
    }
    Err(last_failure)
}

/// A backend's answer, each piece of which must come in time.
fn relayed(response: Response, timeout: Duration) -> Response {
    let headers = with_their_body(response.headers());
    let pieces =
        stream::try_unfold(response.into_body().into_data_stream(), move |mut rest| async move {
            let piece = tokio::time::timeout(timeout, rest.next()).await?.transpose()?;
            Ok::<_, axum::BoxError>(piece.map(|piece| (piece, rest)))
        });
    (headers, Body::from_stream(pieces)).into_response()
}

fn names_of(segments: Segments) -> Result<Names, Failure> {
    let Path(segments) = segments.map_err(|_| Failure::bad_request("a name must be UTF-8"))?;
    Names::new(|key| segments.get(key).cloned())
}

fn query_of(uri: &Uri) -> String {
    uri.query().map(|query| format!("?{query}")).unwrap_or_default()
}
