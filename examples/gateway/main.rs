//! An HTTP service that takes a tensor in the format of `Content-Type`, and answers with it in the
//! format of `Accept`.
//!
//!     cargo run --release --example gateway [ADDRESS]

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, BodyDataStream};
use axum::http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use tensorwire::bytes::Buf;
use tensorwire::stream::Decoder;
use tensorwire::{DecodeOptions, EncodeOptions, ErrorKind, Format, Limits, Tensor};
use tokio::sync::Semaphore;

const LIMITS: Limits =
    Limits::new().tensor_bytes(64 << 20).header_bytes(64 << 10).expansion_bytes(16 << 20);
const UPLOAD_TIME: Duration = Duration::from_secs(10);
/// With the limits, this bounds the memory that tensors take.
static IN_FLIGHT: Semaphore = Semaphore::const_new(64);

type Refusal = (StatusCode, String);

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8080".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}/convert", listener.local_addr()?);
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    Ok(axum::serve(listener, Router::new().route("/convert", axum::routing::post(convert))).await?)
}

async fn convert(headers: HeaderMap, body: Body) -> Result<Response, Refusal> {
    let permit = IN_FLIGHT.acquire().await.map_err(with(StatusCode::SERVICE_UNAVAILABLE))?;
    let mut chunks = body.into_data_stream();
    let upload = tokio::time::timeout(UPLOAD_TIME, async {
        let received = receive(&headers, &mut chunks).await;
        // A client that is still sending would miss a refusal.
        while let Some(Ok(_)) = chunks.next().await {}
        received
    });
    let (tensor, to) = upload.await.map_err(with(StatusCode::REQUEST_TIMEOUT))??;

    // `into_buf` gathers if it must, which would stall the other requests of an async worker.
    let encode = move || to.encode_all(&[tensor], &EncodeOptions::new().limits(LIMITS))?.into_buf();
    let encoded = tokio::task::spawn_blocking(encode).await;
    let mut encoded = encoded.map_err(with(StatusCode::INTERNAL_SERVER_ERROR))?.map_err(refusal)?;

    let headers =
        [(CONTENT_TYPE, media_type(to)), (CONTENT_LENGTH, encoded.remaining().to_string())];
    let chunks = std::iter::from_fn(move || {
        let _until_sent = &permit;
        // This shares the chunk, so the payload leaves from the buffer that it arrived in.
        encoded
            .has_remaining()
            .then(|| Ok::<_, Infallible>(encoded.copy_to_bytes(encoded.chunk().len())))
    });
    Ok((headers, Body::from_stream(stream::iter(chunks))).into_response())
}

/// The request's one tensor, and the format to answer in.
async fn receive(
    headers: &HeaderMap,
    chunks: &mut BodyDataStream,
) -> Result<(Tensor<'static>, Format), Refusal> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let unsupported = with(StatusCode::UNSUPPORTED_MEDIA_TYPE);
    let from = parse_media_type(header(CONTENT_TYPE).unwrap_or_default()).map_err(&unsupported)?;
    let mut decoder =
        Decoder::new(from, &DecodeOptions::new().limits(LIMITS)).map_err(unsupported)?;
    let to = negotiate(header(ACCEPT).unwrap_or("*/*"), from)
        .map_err(with(StatusCode::NOT_ACCEPTABLE))?;

    let mut tensor = None;
    while let Some(chunk) = chunks.next().await {
        let mut chunk = chunk.map_err(with(StatusCode::BAD_REQUEST))?;
        while let Some(next) = decoder.push(&mut chunk).map_err(refusal)? {
            if tensor.replace(next).is_some() {
                return Err(with(StatusCode::UNPROCESSABLE_ENTITY)("send one tensor a request"));
            }
        }
    }
    decoder.finish().map_err(refusal)?;
    Ok((tensor.ok_or("the request has no tensor").map_err(with(StatusCode::BAD_REQUEST))?, to))
}

/// The most wanted format of an `Accept` list. A wildcard stands for the request's own.
fn negotiate(accept: &str, own: Format) -> tensorwire::Result<Format> {
    let quality = |entry: &str| {
        entry.split_once("q=").map_or(1.0, |(_, q)| q.trim().parse().unwrap_or(0.0f32))
    };
    let mut entries: Vec<&str> = accept.split(',').filter(|entry| quality(entry) > 0.0).collect();
    entries.sort_by(|a, b| quality(b).total_cmp(&quality(a)));
    let parse = |entry: &&str| if entry.contains("/*") { Ok(own) } else { parse_media_type(entry) };
    entries.iter().map(parse).reduce(Result::or).unwrap_or_else(|| "".parse())
}

/// Only Arrow's columns have registered types; the others are `application/x-FORMAT`.
fn media_type(format: Format) -> String {
    match format.name() {
        "arrow-stream" => "application/vnd.apache.arrow.stream".into(),
        "arrow-file" => "application/vnd.apache.arrow.file".into(),
        name => format!("application/x-{name}"),
    }
}

fn parse_media_type(header: &str) -> tensorwire::Result<Format> {
    let essence = header.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    essence
        .replace("application/vnd.apache.arrow.", "arrow-")
        .trim_start_matches("application/x-")
        .parse()
}

fn refusal(error: tensorwire::Error) -> Refusal {
    let status = match error.kind() {
        ErrorKind::Truncated | ErrorKind::Malformed => StatusCode::BAD_REQUEST,
        ErrorKind::LimitExceeded | ErrorKind::OutOfMemory => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    };
    // The remedy is in terms of the library, which the client doesn't call.
    with(status)(error.reason())
}

fn with<E: std::fmt::Display>(status: StatusCode) -> impl Fn(E) -> Refusal {
    move |cause| (status, format!("{cause}\n"))
}
