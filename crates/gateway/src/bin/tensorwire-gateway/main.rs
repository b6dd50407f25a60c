//! The `tensorwire-gateway` service.

mod access;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod args;
mod backend;
mod calls;
mod client;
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
mod own_tables;
mod query;
mod serve;
#[cfg(test)]
mod testing;
mod tls;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use args::Args;
use backend::Backends;
use serve::Listener;
use tensorwire_gateway::Bounds;
use tokio_util::sync::CancellationToken;

/// The two forms of the Open Inference Protocol.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Http,
    Grpc,
}

impl Protocol {
    fn other(self) -> Self {
        if self == Self::Http { Self::Grpc } else { Self::Http }
    }
}

/// What all requests share.
struct Gateway {
    args: Args,
    bounds: Bounds,
    backends: Backends,
    metrics: metrics::Metrics,
    grpc_places: front::Places,
    stopping: CancellationToken,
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
    run(Args::read(std::env::args_os()).unwrap_or_else(|error| error.exit()))
}

#[tokio::main]
async fn run(args: Args) -> Result<()> {
    args.check_roots()?;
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
        grpc_places: front::Places::new(args.max_connections.get().into()),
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
    gateway.backends.finish_changes().await;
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
