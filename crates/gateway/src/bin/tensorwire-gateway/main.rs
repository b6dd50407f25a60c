//! The `tensorwire-gateway` service.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod args;
mod backend;
mod calls;
mod connections;
mod failure;
mod front;
mod grpc;
mod headers;
mod infer;
mod inputs;
mod metrics;
mod names;
mod observe;
mod query;
mod serve;
mod tls;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use args::Args;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use backend::Backends;
use clap::Parser;
use failure::Failure;
use serve::Listener;
use subtle::ConstantTimeEq;
use tensorwire_gateway::{Bounds, Error};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// The two forms of the Open Inference Protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Http,
    Grpc,
}

/// What all requests share.
struct Gateway {
    args: Args,
    bounds: Bounds,
    backends: Backends,
    metrics: metrics::Metrics,
    /// HTTP/2 buffers a window for each open call, so their number is bounded too.
    grpc_calls: Arc<Semaphore>,
    stopping: CancellationToken,
}

impl Gateway {
    fn check_token(&self, headers: &HeaderMap) -> Result<(), Failure> {
        const SCHEME: &[u8] = b"bearer ";
        let Some(token) = &self.args.token else { return Ok(()) };
        let given = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.as_bytes().split_at_checked(SCHEME.len()))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME));
        if given.is_some_and(|(_, given)| given.trim_ascii().ct_eq(token.as_bytes()).into()) {
            return Ok(());
        }
        let mut failure =
            Failure::from(Error::new(StatusCode::UNAUTHORIZED, "a bearer token is required"));
        failure.headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        Err(failure)
    }
}

/// Runs work that needs the CPU. Handing this thread's tasks to another costs more than light work does.
fn work<T>(is_light: bool, work: impl FnOnce() -> T) -> T {
    if is_light { work() } else { tokio::task::block_in_place(work) }
}

/// No lock here guards a state that a panic could leave half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn main() -> Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    allocator::tune();
    run(Args::parse())
}

#[tokio::main]
async fn run(args: Args) -> Result<()> {
    tracing_subscriber::fmt()
        .with_max_level(args.log)
        .with_target(false)
        .with_writer(std::io::stderr)
        .init();
    // The library turns a panic of arrow-rs into an error, whose message may quote the input.
    std::panic::set_hook(Box::new(|panic| tracing::debug!(panic = ?panic.to_string())));
    let gateway = Arc::new(Gateway {
        bounds: args.bounds(),
        backends: Backends::new(&args)?,
        metrics: metrics::Metrics::new(),
        grpc_calls: Arc::new(Semaphore::new(args.max_connections.get().into())),
        stopping: stop_on_signals()?,
        args,
    });
    let (args, mut servers) = (&gateway.args, Vec::new());
    for (address, protocol, router, schemes, remark) in [
        (Some(args.listen), Protocol::Http, front::http::router(&gateway), ["http", "https"], ""),
        (
            args.flight_listen,
            Protocol::Grpc,
            front::flight::router(&gateway),
            ["grpc", "grpc+tls"],
            "",
        ),
        (
            args.grpc_listen,
            Protocol::Grpc,
            front::grpc::router(&gateway),
            ["grpc", "grpcs"],
            " (inference)",
        ),
    ] {
        let Some(address) = address else { continue };
        let listener = Listener::bind(address, protocol, args).await?;
        let scheme = schemes[usize::from(args.tls_cert.is_some())];
        println!("listening on {scheme}://{}{remark}", listener.address()?);
        servers.push(listener.serve(router, Arc::clone(&gateway)));
    }
    tokio::spawn(backend::watch(Arc::clone(&gateway)));
    futures_util::future::join_all(servers).await;
    Ok(())
}

fn stop_on_signals() -> Result<CancellationToken> {
    let stopping = CancellationToken::new();
    #[cfg(unix)]
    for kind in
        [tokio::signal::unix::SignalKind::terminate(), tokio::signal::unix::SignalKind::interrupt()]
    {
        let (mut signal, stop) = (tokio::signal::unix::signal(kind)?, stopping.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
    }
    #[cfg(not(unix))]
    {
        let stop = stopping.clone();
        tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| stop.cancel()) });
    }
    Ok(stopping)
}
