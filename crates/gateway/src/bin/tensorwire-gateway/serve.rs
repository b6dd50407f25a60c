//! HTTP connections: their number, their time, and their end.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;

use crate::args::Args;

/// Serves until `stopping`, and then finishes what is in flight.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    args: &Args,
    stopping: CancellationToken,
) {
    let (open, connections) =
        (Arc::new(Semaphore::new(args.max_connections.get().into())), GracefulShutdown::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(args.timeout);
    let accept = || async { (Arc::clone(&open).acquire_owned().await, listener.accept().await) };
    while let Some((turn, accepted)) = stopping.run_until_cancelled(accept()).await {
        let socket = match accepted {
            Ok((socket, _)) => socket,
            Err(error) => {
                // Such as too many open files, which passes.
                tracing::warn!(%error, "can't accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = socket.set_nodelay(true);
        let mut socket = TimeoutStream::new(socket);
        socket.set_write_timeout(Some(args.timeout));
        let connection = connections.watch(http.serve_connection(
            TokioIo::new(Box::pin(socket)),
            TowerToHyperService::new(router.clone()),
        ));
        tokio::spawn(async move {
            let _ = connection.await;
            drop(turn);
        });
    }
    drop(listener);
    tracing::info!("finishing the requests in flight");
    connections.shutdown().await;
}
