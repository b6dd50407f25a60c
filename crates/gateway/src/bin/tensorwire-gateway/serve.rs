//! A listener, and the life of its connections.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use hyper::Request;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tensorwire_gateway::drained;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;

use crate::args::Args;
use crate::connections::{Activity, Connections};
use crate::tls::{self, Socket};
use crate::{Gateway, Protocol, grpc, observe};

const TICK: Duration = Duration::from_millis(500);

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    http: Builder<TokioExecutor>,
}

impl Listener {
    pub async fn bind(address: SocketAddr, protocol: Protocol, args: &Args) -> Result<Self> {
        let files = args.tls_cert.as_ref().zip(args.tls_key.as_ref());
        let tls = files.map(|(chain, key)| tls::acceptor(chain, key, protocol)).transpose()?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        // A client that has vanished would else keep its streams for ever.
        socket.set_keepalive(true)?;
        let socket = socket.bind(address).and_then(|()| socket.listen(4096));
        let mut http = Builder::new(TokioExecutor::new());
        http.http1().timer(TokioTimer::new()).header_read_timeout(args.timeout);
        // A client waits in silence at this limit, so it lies above the one that gives a refusal.
        http.http2()
            .max_concurrent_streams(2 * u32::from(args.max_connections.get()))
            .initial_stream_window_size(args.window_bytes())
            .initial_connection_window_size(grpc::CONNECTION_WINDOW_BYTES)
            .max_frame_size(args.window_bytes());
        let http = if protocol == Protocol::Grpc { http.http2_only() } else { http.http1_only() };
        Ok(Self {
            socket: socket.with_context(|| format!("can't listen on {address}"))?,
            tls,
            http,
        })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.socket.local_addr()?)
    }

    /// Serves until the gateway stops, and then finishes what is in flight.
    pub async fn serve(self, router: Router, gateway: Arc<Gateway>) {
        let Self { socket, tls, http } = self;
        let (tasks, args) = (TaskTracker::new(), &gateway.args);
        let server = Arc::new(Server { tls, http, router, gateway: Arc::clone(&gateway) });
        let mut connections = Connections::new(args.max_connections.get().into());
        let accept_all = async {
            loop {
                match socket.accept().await {
                    Ok((stream, _)) => {
                        let activity = connections.add(&gateway.stopping).await;
                        tasks.spawn(Arc::clone(&server).connection(stream, activity));
                    }
                    // Such as too many open files.
                    Err(error) => {
                        tracing::warn!(%error, "can't accept a connection");
                        connections.dismiss_the_most_idle();
                        sleep(Duration::from_millis(20)).await;
                    }
                }
            }
        };
        gateway.stopping.run_until_cancelled(accept_all).await;
        drop(socket);
        tasks.close();
        // A request may yet have to arrive, to wait, to be answered and to be read.
        let _ = timeout(3 * args.timeout + args.backend_timeout, tasks.wait()).await;
    }
}

struct Server {
    tls: Option<TlsAcceptor>,
    http: Builder<TokioExecutor>,
    router: Router,
    gateway: Arc<Gateway>,
}

impl Server {
    async fn connection(self: Arc<Self>, stream: TcpStream, activity: Arc<Activity>) {
        let patience = self.gateway.args.timeout;
        let opening = activity.leaving.run_until_cancelled(timeout(patience, self.open(stream)));
        let Some(Ok(Ok(socket))) = opening.await else { return };
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|request: Request<Incoming>| {
            let request = drained(request.map(Body::new), patience);
            let (request, record) = observe::start(request, &self.gateway, activity.busy());
            let response = router.call(request);
            async move { Ok::<_, Infallible>(record.finish(response.await?)) }
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(socket), service));
        let mut is_leaving = false;
        loop {
            tokio::select! {
                biased;
                _ = &mut connection => return,
                () = activity.leaving.cancelled(), if !is_leaving => {
                    if !activity.has_served() {
                        return;
                    }
                    is_leaving = true;
                    connection.as_mut().graceful_shutdown();
                }
                () = sleep(TICK) => {
                    // HTTP/2 would wait for an idle client to confirm the end.
                    if activity.stalled_time() > patience || (is_leaving && activity.idle_time() > TICK) {
                        return;
                    }
                }
            }
        }
    }

    async fn open(&self, stream: TcpStream) -> std::io::Result<Box<dyn Socket>> {
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(tls) => Box::new(
                tls.accept(stream)
                    .await
                    .inspect_err(|error| tracing::debug!(%error, "TLS has failed"))?,
            ),
            None => Box::new(stream),
        })
    }
}
