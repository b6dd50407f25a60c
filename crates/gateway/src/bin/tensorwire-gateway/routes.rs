//! The HTTP routes.

use std::sync::Arc;

use axum::extract::{Path, Request, State};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use tensorwire_gateway::{Error, Formats, Reply, Upload};

use crate::backend::{Failure, Model};
use crate::query::{self, as_parameter};
use crate::{Gateway, infer, observe};

type Shared = State<Arc<Gateway>>;
type Segments = Result<Path<Vec<String>>, axum::extract::rejection::PathRejection>;

pub fn router(gateway: &Arc<Gateway>) -> Router {
    let mut router =
        Router::new().route("/convert", post(convert)).route("/metrics", get(observe::metrics));
    for route in ["/v2", "/v2/", "/v2/health/live", "/v2/health/ready"] {
        router = router.route(
            route,
            get(move |State(gateway): Shared, headers: HeaderMap| async move {
                gateway.backend()?.get(route.trim_end_matches('/'), &headers).await
            }),
        );
    }
    for model in ["/v2/models/{name}", "/v2/models/{name}/versions/{version}"] {
        router = router.route(&format!("{model}/infer"), post(inference));
        for end in ["", "/ready", "/config"] {
            let pass_on = move |State(gateway): Shared, segments: Segments, headers: HeaderMap| async move {
                gateway.backend()?.get(&model_of(segments)?.route(end), &headers).await
            };
            router = router.route(&format!("{model}{end}"), get(pass_on));
        }
    }
    router
        .fallback(async || Error::new(StatusCode::NOT_FOUND, "there is no such route"))
        .layer(from_fn_with_state(Arc::clone(gateway), authorize))
        .route("/healthz", get("ok\n"))
        .method_not_allowed_fallback(async || {
            Error::new(StatusCode::METHOD_NOT_ALLOWED, "the route has no such method")
        })
        .layer(from_fn_with_state(Arc::clone(gateway), observe::request))
        .layer(Extension(gateway.bounds.clone()))
        .with_state(Arc::clone(gateway))
}

async fn authorize(State(gateway): Shared, request: Request, next: Next) -> Response {
    if gateway.allows(request.headers().get(AUTHORIZATION).map(HeaderValue::as_bytes)) {
        return next.run(request).await;
    }
    (
        [(WWW_AUTHENTICATE, "Bearer")],
        Error::new(StatusCode::UNAUTHORIZED, "a bearer token is required"),
    )
        .into_response()
}

async fn convert(uri: axum::http::Uri, upload: Upload) -> Result<Reply, Error> {
    let (query, formats) = (query::parse(&uri)?, Formats::of(&upload.headers)?);
    let convert = move |upload: Upload| {
        let input = upload.open(formats.request, query.decode_options())?;
        Reply::written(formats.response, query.encode_options(), upload.permit, |writer| {
            writer.convert(input, &query.changes())
        })
    };
    upload.work(convert).await.map_err(|error| error.spelled(as_parameter))
}

async fn inference(
    State(gateway): Shared,
    segments: Segments,
    uri: axum::http::Uri,
    upload: Upload,
) -> Result<Response, Failure> {
    let (model, query) = (model_of(segments)?, query::parse(&uri)?);
    let formats = Formats::of_inference(&upload.headers)?;
    infer::over_http(&gateway, &model, query, formats, upload).await.map_err(
        |failure| match failure {
            Failure::Ours(error) => error.spelled(as_parameter).into(),
            refused => refused,
        },
    )
}

fn model_of(segments: Segments) -> Result<Model, Error> {
    Model::new(
        &segments
            .map_err(|_| Error::new(StatusCode::BAD_REQUEST, "a model's name must be UTF-8"))?,
    )
}
