//! The `tensorwire-gateway` service.

mod args;
mod backend;
mod flight;
mod headers;
mod infer;
mod observe;
mod outputs;
mod query;
mod routes;
mod serve;

use std::sync::Arc;

use anyhow::{Context, Result};
use args::Args;
use backend::Backend;
use clap::Parser;
use subtle::ConstantTimeEq;
use tensorwire_gateway::Bounds;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// What all requests share.
struct Gateway {
    args: Args,
    bounds: Bounds,
    backend: Option<Backend>,
    metrics: observe::Metrics,
}

impl Gateway {
    /// Whether a request with this `Authorization` header may be served.
    fn allows(&self, authorization: Option<&[u8]>) -> bool {
        const SCHEME: &[u8] = b"bearer ";
        let given = authorization
            .and_then(|value| value.split_at_checked(SCHEME.len()))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME));
        self.args.token.as_ref().is_none_or(|token| {
            given.is_some_and(|(_, given)| given.trim_ascii().ct_eq(token.as_bytes()).into())
        })
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    tracing_subscriber::fmt()
        .with_max_level(args.log)
        .with_target(false)
        .with_writer(std::io::stderr)
        .init();
    // The library turns a panic of arrow-rs into an error, whose message may quote the input.
    std::panic::set_hook(Box::new(|panic| tracing::debug!(panic = ?panic.to_string())));
    let stopping = stop_on_signals()?;
    let backend = args.backend.as_ref().map(|uri| Backend::new(uri, &args)).transpose()?;
    let gateway = Arc::new(Gateway {
        bounds: args.bounds(),
        backend,
        metrics: observe::Metrics::new(),
        args,
    });
    let http = listen("http", gateway.args.listen).await?;
    let flight = match gateway.args.flight_listen {
        Some(address) => Some(tokio::spawn(flight::serve(
            listen("grpc", address).await?,
            Arc::clone(&gateway),
            stopping.clone(),
        ))),
        None => None,
    };
    serve::serve(http, routes::router(&gateway), &gateway.args, stopping).await;
    if let Some(flight) = flight {
        // An exchange may stay open for ever.
        let _ =
            tokio::time::timeout(gateway.args.timeout + gateway.args.backend_timeout, flight).await;
    }
    Ok(())
}

async fn listen(scheme: &str, address: std::net::SocketAddr) -> Result<TcpListener> {
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}"))?;
    println!("listening on {scheme}://{}", listener.local_addr()?);
    Ok(listener)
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
