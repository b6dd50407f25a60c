//! The log and the metrics of requests.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Gateway;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
}

impl Metrics {
    pub fn new() -> Self {
        let (mut registry, requests) = (Registry::with_prefix("tensorwire"), Family::default());
        let seconds = Family::new_with_constructor(
            (|| Histogram::new(exponential_buckets(0.0005, 3.0, 12))) as fn() -> Histogram,
        );
        registry.register("requests", "Requests, by route and status", requests.clone());
        registry.register("request_seconds", "The time until the answer is ready", seconds.clone());
        Self { registry, requests, seconds }
    }

    /// `route` is one of ours and never a client's text, which could make labels without end.
    pub fn record(&self, route: &str, status: u16, start: Instant) {
        self.requests
            .get_or_create(&vec![("route", route.into()), ("status", status.to_string())])
            .inc();
        self.seconds
            .get_or_create(&vec![("route", route.into())])
            .observe(start.elapsed().as_secs_f64());
    }
}

pub async fn request(
    State(gateway): State<Arc<Gateway>>,
    request: Request,
    next: Next,
) -> Response {
    let (start, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let response = next.run(request).await;
    let status = response.status().as_u16();
    gateway.metrics.record(route.as_ref().map_or("other", MatchedPath::as_str), status, start);
    tracing::info!(%method, path = ?uri.path(), status, time = ?start.elapsed());
    response
}

pub async fn metrics(State(gateway): State<Arc<Gateway>>) -> impl IntoResponse {
    let mut text = String::new();
    // Writing to a string can't fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &gateway.metrics.registry);
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
