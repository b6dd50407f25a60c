//! The metrics, for Prometheus. No label is a client's own text, which could make labels without end.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tensorwire_gateway::Bounds;

use crate::locked;
use crate::names::escaped;

const MAX_MODELS: usize = 256;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    hangups: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    inferences: Family<Labels, Counter>,
    backend_seconds: Family<Labels, Histogram>,
    waiting: Gauge,
    memory: Gauge,
    /// The models for which a backend has answered.
    models: Mutex<HashSet<String>>,
}

impl Metrics {
    pub fn new() -> Self {
        let times = || {
            Family::new_with_constructor(
                (|| Histogram::new(exponential_buckets(0.0005, 3.0, 12))) as fn() -> Histogram,
            )
        };
        let mut all = Self {
            registry: Registry::with_prefix("tensorwire"),
            requests: Family::default(),
            hangups: Family::default(),
            seconds: times(),
            inferences: Family::default(),
            backend_seconds: times(),
            waiting: Gauge::default(),
            memory: Gauge::default(),
            models: Mutex::default(),
        };
        all.registry.register(
            "requests",
            "Answered requests, by route and status",
            all.requests.clone(),
        );
        all.registry.register(
            "hangups",
            "Requests whose client hung up or didn't read",
            all.hangups.clone(),
        );
        all.registry.register(
            "request_seconds",
            "The time until an answer is handed over",
            all.seconds.clone(),
        );
        all.registry.register("inferences", "Calls of a model, by status", all.inferences.clone());
        all.registry.register(
            "backend_seconds",
            "The time that a model's backend takes",
            all.backend_seconds.clone(),
        );
        all.registry.register(
            "queued_requests",
            "Requests that wait for a turn or for memory",
            all.waiting.clone(),
        );
        all.registry.register(
            "memory_bytes",
            "The bytes of all requests and answers",
            all.memory.clone(),
        );
        all
    }

    /// Without a status, the client has hung up.
    pub fn count_request(&self, route: &str, status: Option<u16>, start: Instant) {
        let mut labels = vec![("route", route.to_owned())];
        self.seconds.get_or_create(&labels).observe(start.elapsed().as_secs_f64());
        labels.extend(status.map(|status| ("status", status.to_string())));
        if status.is_some() { &self.requests } else { &self.hangups }.get_or_create(&labels).inc();
    }

    /// An answer on a backend's stream has no `start`, since a request may have any number of those.
    pub fn count_inference(&self, model: &str, status: u16, start: Option<Instant>) {
        let mut models = locked(&self.models);
        if status == 200 && models.len() < MAX_MODELS && !models.contains(model) {
            models.insert(model.into());
        }
        let mut labels =
            vec![("model", if models.contains(model) { escaped(model) } else { "(other)".into() })];
        drop(models);
        start.inspect(|start| {
            self.backend_seconds.get_or_create(&labels).observe(start.elapsed().as_secs_f64())
        });
        labels.push(("status", status.to_string()));
        self.inferences.get_or_create(&labels).inc();
    }

    pub fn text(&self, bounds: &Bounds) -> String {
        self.waiting.set(bounds.waiting() as i64);
        self.memory.set(bounds.used_bytes() as i64);
        let mut text = String::new();
        // Writing to a string can't fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
