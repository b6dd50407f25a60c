//! The connections to one backend. Each waits for one answer at a time, also over HTTP/2. hyper-util's
//! pool would put all gRPC calls on one connection. There they queue behind the server's limit on streams,
//! and each GOAWAY refuses many at once, so that some are refused again on the next connection.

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

use super::socket::ReadToEnd;
use crate::args::Args;
use crate::tls::{self, Socket};
use crate::{Protocol, grpc, locked};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// No usual server closes an idle connection sooner. A request that crossed its closing would fail.
const MAX_IDLE: Duration = Duration::from_millis(1500);
/// HTTP/2's window for a call of one message. It can be large, since `--max-requests` bounds those calls.
const WINDOW_BYTES: u32 = 1 << 20;

pub struct Pool {
    host: String,
    port: u16,
    protocol: Protocol,
    tls: Option<TlsConnector>,
    idle: Mutex<Vec<(Instant, Connection)>>,
}

pub enum Connection {
    Http(http1::SendRequest<Body>),
    Grpc(http2::SendRequest<Body>),
}

#[derive(Debug)]
pub enum Fault {
    /// It is certain that the backend has not run the request.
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

    /// Sends a request. It goes once more, on a new connection, only if the first can't have had an effect.
    pub async fn send(
        &self,
        request: impl Fn() -> Request<Body>,
    ) -> Result<Response<Incoming>, Fault> {
        let connect = async || self.connect(WINDOW_BYTES).await.map_err(Fault::Unsent);
        let connection = match self.take_idle() {
            Some(connection) => connection,
            None => connect().await?,
        };
        let first = request();
        let only_reads = first.method().is_safe();
        match self.send_on(connection, first).await {
            Err(fault) if only_reads || matches!(fault, Fault::Unsent(_)) => {
                self.send_on(connect().await?, request()).await
            }
            outcome => outcome,
        }
    }

    pub async fn connect(&self, window_bytes: u32) -> io::Result<Connection> {
        let connect = async {
            let socket = self.open_socket().await?;
            Connection::over(socket, self.protocol, window_bytes).await.map_err(io::Error::other)
        };
        tokio::time::timeout(CONNECT_TIMEOUT, connect).await?
    }

    async fn open_socket(&self) -> io::Result<Box<dyn Socket>> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        let stream = ReadToEnd(stream);
        let Some(tls) = &self.tls else { return Ok(Box::new(stream)) };
        let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, stream).await?))
    }

    async fn send_on(
        &self,
        mut connection: Connection,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, Fault> {
        let response = connection.send(request).await?;
        locked(&self.idle).push((Instant::now(), connection));
        Ok(response)
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = locked(&self.idle);
        idle.retain(|(since, connection)| since.elapsed() < MAX_IDLE && !connection.is_closed());
        let place = idle.iter().rposition(|(_, connection)| connection.is_ready())?;
        Some(idle.remove(place).1)
    }
}

impl Connection {
    async fn over(
        socket: Box<dyn Socket>,
        protocol: Protocol,
        window_bytes: u32,
    ) -> hyper::Result<Self> {
        let socket = TokioIo::new(socket);
        if protocol == Protocol::Http {
            let (sender, connection) = http1::handshake(socket).await?;
            tokio::spawn(connection);
            return Ok(Self::Http(sender));
        }
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.initial_stream_window_size(window_bytes).max_frame_size(window_bytes);
        http.initial_connection_window_size(grpc::CONNECTION_WINDOW_BYTES);
        let (sender, connection) = http.handshake(socket).await?;
        tokio::spawn(connection);
        Ok(Self::Grpc(sender))
    }

    async fn send(&mut self, request: Request<Body>) -> Result<Response<Incoming>, Fault> {
        let outcome = match self {
            Self::Http(sender) => sender.try_send_request(request).await,
            Self::Grpc(sender) => sender.try_send_request(request).await,
        };
        outcome.map_err(|mut failed| {
            // hyper gives back a request of which it has written nothing.
            let is_unwritten = failed.take_message().is_some();
            let error = failed.into_error();
            if is_unwritten || was_refused(&error) {
                Fault::Unsent(io::Error::other(error))
            } else {
                Fault::Failed(error)
            }
        })
    }

    fn is_closed(&self) -> bool {
        match self {
            Self::Http(sender) => sender.is_closed(),
            Self::Grpc(sender) => sender.is_closed(),
        }
    }

    /// A connection of HTTP/1 is ready once its last answer has been read.
    fn is_ready(&self) -> bool {
        match self {
            Self::Http(sender) => sender.is_ready(),
            Self::Grpc(sender) => sender.is_ready(),
        }
    }
}

/// HTTP/2 has two ways to promise that a stream was not processed: REFUSED_STREAM, and a GOAWAY whose
/// last stream is an earlier one. h2 reports a server's GOAWAY only to the streams after that. HTTP/1 has
/// no way: a server that has read and run a request can end with a reset, just as one that has not.
fn was_refused(error: &hyper::Error) -> bool {
    let Some(cause) = error.source().and_then(|cause| cause.downcast_ref::<h2::Error>()) else {
        return false;
    };
    cause.is_remote() && (cause.is_go_away() || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::testing::args;

    const HEADERS: u8 = 1;
    const RST_STREAM: u8 = 3;
    const SETTINGS: u8 = 4;
    const GOAWAY: u8 = 7;

    fn frame(kind: u8, stream: u32, words: &[u32]) -> Vec<u8> {
        let head = [0, 0, 4 * words.len() as u8, kind, 0];
        let rest = [stream].into_iter().chain(words.iter().copied()).flat_map(u32::to_be_bytes);
        head.into_iter().chain(rest).collect()
    }

    /// How often a server gets a request, if it answers each with these frames and then closes.
    async fn deliveries(frames: Vec<u8>) -> usize {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("grpc://{}", listener.local_addr().unwrap());
        let count = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&count);
        std::thread::spawn(move || {
            for mut socket in listener.incoming().map(Result::unwrap) {
                let (mut preface, mut head) = ([0; 24], [0; 9]);
                socket.read_exact(&mut preface).unwrap();
                while head[3] != HEADERS {
                    socket.read_exact(&mut head).unwrap();
                    socket.read_exact(&mut vec![0; head[2].into()]).unwrap();
                }
                counted.fetch_add(1, Ordering::SeqCst);
                socket.write_all(&[frame(SETTINGS, 0, &[]), frames.clone()].concat()).unwrap();
                socket.shutdown(std::net::Shutdown::Write).unwrap();
                let _ = socket.read_to_end(&mut Vec::new());
            }
        });
        let pool = Pool::new(&url.parse().unwrap(), Protocol::Grpc, &args(&url)).unwrap();
        let request = || Request::post(url.replace("grpc", "http")).body(Body::empty()).unwrap();
        let is_unsent = matches!(pool.send(request).await.unwrap_err(), Fault::Unsent(_));
        let count = count.load(Ordering::SeqCst);
        assert_eq!(is_unsent, count > 1);
        count
    }

    #[tokio::test]
    async fn a_call_goes_again_only_if_the_server_says_that_it_has_not_run() {
        let (no_error, internal_error, refused_stream) = (0, 2, 7);
        for (frames, expected) in [
            (frame(GOAWAY, 0, &[0, no_error]), 2),
            (frame(GOAWAY, 0, &[0, internal_error]), 2),
            (frame(RST_STREAM, 1, &[refused_stream]), 2),
            (frame(GOAWAY, 0, &[1, no_error]), 1),
            (frame(GOAWAY, 0, &[1, internal_error]), 1),
            (frame(GOAWAY, 0, &[1, refused_stream]), 1),
            (frame(RST_STREAM, 1, &[no_error]), 1),
            (frame(RST_STREAM, 1, &[internal_error]), 1),
            (Vec::new(), 1),
        ] {
            assert_eq!(deliveries(frames.clone()).await, expected, "{frames:?}");
        }
    }
}
