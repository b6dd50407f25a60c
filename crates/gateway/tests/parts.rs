//! The extractor and the response, in a router of a user's own.

use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::http::Request;
use axum::routing::post;
use axum::{Extension, Router};
use tensorwire::{DType, Format, Tensor};
use tensorwire_gateway::{Bounds, Tensors};
use tower::ServiceExt;

async fn call(bounds: &Bounds, headers: &[(&str, &str)], body: impl Into<Body>) -> (u16, Bytes) {
    let app = Router::new()
        .route("/", post(|request: Tensors| request.answer(Ok)))
        .layer(Extension(bounds.clone()));
    let request = headers
        .iter()
        .fold(Request::post("/"), |request, (name, value)| request.header(*name, *value));
    let response = app.oneshot(request.body(body.into()).unwrap()).await.unwrap();
    (response.status().as_u16(), to_bytes(response.into_body(), usize::MAX).await.unwrap())
}

const JSON: (&str, &str) = ("content-type", "Application/JSON; charset=utf-8");

#[tokio::test]
async fn the_answer_is_in_the_most_wanted_format_or_else_the_requests() {
    let (bounds, expected) = (Bounds::new(), Tensor::from_vec(&[2], vec![1i64, 2]).unwrap());
    for (accept, format) in [
        ("", Format::Json),
        ("*/*", Format::Json),
        ("text/html, *; q=.2", Format::Json),
        ("*/*, application/x-compact; version=1", Format::Compact),
        ("application/json;q=0, */*", Format::Compact),
        ("text/html, application/x-compact;q=0.9, */*;q=0.1", Format::Compact),
    ] {
        let (status, body) = call(&bounds, &[JSON, ("accept", accept)], "[1, 2]").await;
        assert_eq!((status, format.decode(body).unwrap()), (200, expected.clone()), "{accept}");
    }
}

#[tokio::test]
async fn each_refusal_has_its_status() {
    let bounds = Bounds::new().request_bytes(1000).timeout(Duration::from_millis(50));
    let (compact, to_compact) =
        (("content-type", "application/x-compact"), ("accept", "application/x-compact"));
    let large = Format::Compact
        .encode(&Tensor::zeros(DType::U8, &[2000]).unwrap())
        .unwrap()
        .to_vec()
        .unwrap();
    let endless = futures_util::stream::pending::<Result<Bytes, std::io::Error>>();
    let cases: [(&[_], Body, u16); 7] = [
        (&[JSON], "[1,".into(), 400),
        (&[JSON, ("accept", "text/html")], "[1]".into(), 406),
        (&[JSON], Body::from_stream(endless), 408),
        (&[compact], large[..10].to_vec().into(), 413),
        (&[compact], large.into(), 413),
        (&[("content-type", "text/plain")], "[1]".into(), 415),
        (&[JSON, to_compact], r#"{"dtype": "f16", "data": 1}"#.into(), 422),
    ];
    for (headers, body, expected) in cases {
        let (status, body) = call(&bounds, headers, body).await;
        assert!(
            status == expected && body.starts_with(b"{\"error\":"),
            "{status}, not {expected}: {body:?}"
        );
    }
}

#[tokio::test]
async fn turns_and_memory_are_bounded_and_given_back() {
    for bounds in [Bounds::new().requests(1), Bounds::new().memory_bytes(3000)]
        .map(|bounds| bounds.timeout(Duration::from_millis(200)))
    {
        let taken = bounds.admit(1000).await.unwrap();
        assert_eq!(call(&bounds, &[JSON], "[1, 2, 3, 4, 5, 6]").await.0, 503);
        drop(taken);
        for _ in 0..30 {
            assert_eq!(call(&bounds, &[JSON], "[1]").await.0, 200);
        }
    }
}
