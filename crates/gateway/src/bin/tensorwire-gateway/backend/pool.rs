//! The connections to one backend.

use std::error::Error as _;
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::args::Args;
use crate::tls::{self, Socket};
use crate::{Protocol, grpc, locked};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// No usual server closes an idle connection sooner.
const MAX_IDLE: Duration = Duration::from_millis(1500);
/// How long after a request its reset can come, if the connection was closed before.
const ROUND_TRIP: Duration = Duration::from_millis(200);
/// The window of a call that has a turn, of which there are few.
const WINDOW_BYTES: u32 = 1 << 20;

pub struct Pool {
    host: String,
    port: u16,
    protocol: Protocol,
    tls: Option<TlsConnector>,
    idle: Mutex<Vec<(Instant, Connection)>>,
}

pub enum Connection {
    /// With a handle of its socket, which outlasts hyper's.
    Http(http1::SendRequest<Body>, std::net::TcpStream),
    Grpc(http2::SendRequest<Body>),
}

pub enum Fault {
    /// The backend has not got the request.
    Unsent(io::Error),
    /// It may have run the request.
    Failed(hyper::Error),
}

impl Pool {
    pub fn new(url: &Uri, protocol: Protocol, args: &Args) -> anyhow::Result<Self> {
        let has_tls = url.scheme_str().is_some_and(|scheme| scheme.ends_with('s'));
        Ok(Self {
            host: url.host().unwrap_or_default().trim_matches(['[', ']']).into(),
            port: url.port_u16().unwrap_or(if has_tls { 443 } else { 80 }),
            protocol,
            tls: has_tls
                .then(|| tls::connector(args.backend_ca.as_deref(), protocol))
                .transpose()?,
            idle: Mutex::default(),
        })
    }

    /// Sends a request, and makes it again only if the backend can't have got the first.
    pub async fn send(
        &self,
        request: impl Fn() -> Request<Body>,
    ) -> Result<Response<Incoming>, Fault> {
        if let Some(connection) = self.reuse() {
            match self.send_on(connection, request(), true).await {
                Err(Fault::Unsent(_)) => {}
                outcome => return outcome,
            }
        }
        self.send_on(self.connect(WINDOW_BYTES).await.map_err(Fault::Unsent)?, request(), false)
            .await
    }

    pub async fn connect(&self, window_bytes: u32) -> io::Result<Connection> {
        let connect = async {
            let stream = TcpStream::connect((self.host.as_str(), self.port)).await?.into_std()?;
            stream.set_nodelay(true)?;
            let (handle, stream) = (stream.try_clone()?, TcpStream::from_std(stream)?);
            let socket: Box<dyn Socket> = match &self.tls {
                Some(tls) => Box::new(
                    tls.connect(
                        ServerName::try_from(self.host.clone()).map_err(io::Error::other)?,
                        stream,
                    )
                    .await?,
                ),
                None => Box::new(stream),
            };
            if self.protocol == Protocol::Http {
                let (sender, connection) =
                    http1::handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
                tokio::spawn(connection);
                return Ok(Connection::Http(sender, handle));
            }
            let mut http = http2::Builder::new(TokioExecutor::new());
            http.initial_stream_window_size(window_bytes).max_frame_size(window_bytes);
            http.initial_connection_window_size(grpc::CONNECTION_WINDOW_BYTES);
            let (sender, connection) =
                http.handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
            tokio::spawn(connection);
            Ok(Connection::Grpc(sender))
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await?
    }

    async fn send_on(
        &self,
        mut connection: Connection,
        request: Request<Body>,
        is_reused: bool,
    ) -> Result<Response<Incoming>, Fault> {
        let start = Instant::now();
        let outcome = match &mut connection {
            Connection::Http(sender, _) => sender.try_send_request(request).await,
            Connection::Grpc(sender) => sender.try_send_request(request).await,
        };
        let mut failed = match outcome {
            Ok(response) => {
                locked(&self.idle).push((Instant::now(), connection));
                return Ok(response);
            }
            Err(failed) => failed,
        };
        let (is_untouched, error) = (failed.take_message().is_some(), failed.into_error());
        let is_unsent = is_untouched
            || match &connection {
                Connection::Http(_, socket) => is_reused && was_reset(&error, socket, start).await,
                Connection::Grpc(_) => was_refused(&error),
            };
        Err(if is_unsent { Fault::Unsent(io::Error::other(error)) } else { Fault::Failed(error) })
    }

    /// A connection is ready once its last answer has been read.
    fn reuse(&self) -> Option<Connection> {
        let state = |connection: &Connection| match connection {
            Connection::Http(sender, _) => (sender.is_closed(), sender.is_ready()),
            Connection::Grpc(sender) => (sender.is_closed(), sender.is_ready()),
        };
        let mut idle = locked(&self.idle);
        idle.retain(|(since, connection)| since.elapsed() < MAX_IDLE && !state(connection).0);
        let place = idle.iter().rposition(|(_, connection)| state(connection).1)?;
        Some(idle.remove(place).1)
    }
}

/// A server that has closed an idle connection answers more bytes with a reset, within one round trip.
/// One that has read the request and then failed only ends the connection.
async fn was_reset(error: &hyper::Error, socket: &std::net::TcpStream, start: Instant) -> bool {
    let is_reset = |error: &io::Error| {
        matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe)
    };
    while start.elapsed() < ROUND_TRIP {
        let cause = error.source().and_then(|cause| cause.downcast_ref());
        if cause.is_some_and(is_reset)
            || socket.take_error().ok().flatten().as_ref().is_some_and(is_reset)
        {
            return true;
        }
        tokio::time::sleep(ROUND_TRIP / 20).await;
    }
    false
}

/// A server that leaves in good order says which streams it has not begun.
fn was_refused(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| cause.reason() == Some(h2::Reason::REFUSED_STREAM))
}
