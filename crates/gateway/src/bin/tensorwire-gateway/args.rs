//! The options, from the command line or the environment.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::http::Uri;
use bytesize::ByteSize;
use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, ValueEnum};
use tensorwire::bridge::flatbuffer_message::Schema;
use tensorwire::options::parse_seconds;
use tensorwire_gateway::Bounds;

/// Converts tensors over HTTP, and stands before a model server for clients of any format
#[derive(Parser)]
#[command(
    name = "tensorwire-gateway",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  tensorwire-gateway
  tensorwire-gateway --backend http://127.0.0.1:8000 --flight-listen 8815
  tensorwire-gateway --backend grpc://a:8001 --backend grpc://b:8001 --grpc-listen 8081"
)]
pub struct Args {
    /// Where to serve HTTP; a port alone is on loopback
    #[arg(long, value_name = "ADDRESS", env = "TENSORWIRE_LISTEN")]
    #[arg(default_value = "127.0.0.1:8080", value_parser = address)]
    pub listen: SocketAddr,
    /// Where to serve Arrow Flight
    #[arg(long, value_name = "ADDRESS", env = "TENSORWIRE_FLIGHT_LISTEN")]
    #[arg(value_parser = address, requires = "backend")]
    pub flight_listen: Option<SocketAddr>,
    /// Where to serve inference over gRPC
    #[arg(long, value_name = "ADDRESS", env = "TENSORWIRE_GRPC_LISTEN")]
    #[arg(value_parser = address, requires = "backend")]
    pub grpc_listen: Option<SocketAddr>,
    /// Serve TLS on every listener, with this chain of certificates in PEM
    #[arg(long, value_name = "FILE", env = "TENSORWIRE_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "FILE", env = "TENSORWIRE_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// A model server, over http, https, grpc or grpcs. Repeat it for replicas; a glob names its models
    #[arg(long, value_name = "[GLOB=]URL", env = "TENSORWIRE_BACKEND")]
    #[arg(hide_env_values = true, value_parser = backend, value_delimiter = ',')]
    pub backend: Vec<Backend>,
    /// Trust this authority for backends, beside the system's
    #[arg(long, value_name = "FILE", env = "TENSORWIRE_BACKEND_CA")]
    pub backend_ca: Option<PathBuf>,
    /// The form that a backend gets over HTTP
    #[arg(
        long,
        value_name = "FORM",
        env = "TENSORWIRE_BACKEND_FORM",
        default_value = "auto",
        ignore_case = true
    )]
    pub backend_form: Form,
    /// A bearer token for the backend, in the place of any that a client sends
    #[arg(long, value_name = "TOKEN", env = "TENSORWIRE_BACKEND_TOKEN")]
    #[arg(hide_env_values = true, value_parser = token)]
    pub backend_token: Option<String>,
    /// The .fbs or .bfbs of clients that send and take their own tables, as flatbuffer-message
    #[arg(long, value_name = "FILE", env = "TENSORWIRE_SCHEMA", value_parser = schema)]
    pub schema: Option<Schema>,
    /// The table of a request, unless its query names one [default: the root_type]
    #[arg(long, value_name = "TYPE", env = "TENSORWIRE_INPUT_ROOT", requires = "schema")]
    pub input_root: Option<String>,
    /// The table of a response, unless the query names one [default: the root_type]
    #[arg(long, value_name = "TYPE", env = "TENSORWIRE_ROOT", requires = "schema")]
    pub root: Option<String>,
    /// Pass on calls that change a backend, such as loading a model, and any use of shared memory
    #[arg(long, env = "TENSORWIRE_ALLOW_ADMIN", value_parser = BoolishValueParser::new())]
    pub allow_admin: bool,
    /// Require this bearer token, for all but health and readiness; the environment hides it from ps
    #[arg(long, env = "TENSORWIRE_TOKEN", hide_env_values = true, value_parser = token)]
    pub token: Option<String>,
    /// The least level to log, on standard error
    #[arg(long, value_name = "LEVEL", env = "TENSORWIRE_LOG", default_value = "info")]
    pub log: tracing::level_filters::LevelFilter,
    /// The most bytes of a request, of a tensor that it claims, and of a backend's answer
    #[arg(
        long,
        value_name = "SIZE",
        env = "TENSORWIRE_MAX_REQUEST_BYTES",
        default_value = "64MiB",
        help_heading = "Bounds"
    )]
    max_request_bytes: ByteSize,
    /// The most requests at once; others wait
    #[arg(
        long,
        value_name = "COUNT",
        env = "TENSORWIRE_MAX_REQUESTS",
        default_value = "64",
        help_heading = "Bounds"
    )]
    max_requests: std::num::NonZeroUsize,
    /// The most connections of a listener, and the most gRPC calls; idle connections make way
    #[arg(
        long,
        value_name = "COUNT",
        env = "TENSORWIRE_MAX_CONNECTIONS",
        default_value = "900",
        help_heading = "Bounds"
    )]
    pub max_connections: std::num::NonZeroU16,
    /// The most bytes of all requests and answers together
    #[arg(
        long,
        value_name = "SIZE",
        env = "TENSORWIRE_MAX_MEMORY_BYTES",
        default_value = "1GiB",
        help_heading = "Bounds"
    )]
    max_memory_bytes: ByteSize,
    /// The longest that a client may take to send, to wait or to read
    #[arg(long, value_name = "SECONDS", env = "TENSORWIRE_TIMEOUT")]
    #[arg(default_value = "30", value_parser = parse_seconds, help_heading = "Bounds")]
    pub timeout: Duration,
    /// The longest that the backend may take
    #[arg(long, value_name = "SECONDS", env = "TENSORWIRE_BACKEND_TIMEOUT")]
    #[arg(default_value = "60", value_parser = parse_seconds, help_heading = "Bounds")]
    pub backend_timeout: Duration,
}

#[derive(Clone)]
pub struct Backend {
    pub models: Option<glob::Pattern>,
    pub url: Uri,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Form {
    /// Binary, if the backend's metadata shows that it has it
    Auto,
    /// Always binary
    Binary,
    /// Always JSON
    Json,
}

impl Args {
    /// Parses a command line and the environment. No error repeats a URL or a stray word, which may be a secret.
    pub fn read(words: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        Self::try_parse_from(words).map_err(|mut error| {
            let text = |kind| error.get(kind).map(ContextValue::to_string).unwrap_or_default();
            let (option, value) = (text(ContextKind::InvalidArg), text(ContextKind::InvalidValue));
            let could_be_a_url = |text: &str| text.contains("://") || text.contains('@');
            // A comma in a password splits a backend into parts that look like nothing.
            if could_be_a_url(&value) || (option.starts_with("--backend ") && !value.is_empty()) {
                error.insert(ContextKind::InvalidValue, ContextValue::String("...".into()));
            }
            let is_a_name = option.starts_with("--")
                && option.chars().all(|letter| letter == '-' || letter.is_ascii_lowercase());
            if error.kind() == ErrorKind::UnknownArgument && !is_a_name {
                error.insert(ContextKind::InvalidArg, ContextValue::String("...".into()));
            }
            error
        })
    }

    /// Refuses a root that the schema lacks at the start, and not in each request.
    pub fn check_roots(&self) -> tensorwire::Result<()> {
        let Some(schema) = &self.schema else { return Ok(()) };
        let mut roots = self.input_root.iter().chain(&self.root);
        roots.try_for_each(|root| schema.fields(Some(root)).map(drop))
    }

    pub fn max_request_bytes(&self) -> usize {
        self.max_request_bytes.as_u64().try_into().unwrap_or(usize::MAX)
    }

    /// What HTTP/2 may buffer of a gRPC call before it is counted: for all calls, a quarter of the memory.
    pub fn window_bytes(&self) -> u32 {
        let share = self.max_memory_bytes.as_u64() / 4 / u64::from(self.max_connections.get());
        share.clamp(64 << 10, 1 << 20) as u32
    }

    pub fn bounds(&self) -> Bounds {
        let bounds =
            Bounds::new().request_bytes(self.max_request_bytes()).requests(self.max_requests.get());
        bounds
            .memory_bytes(self.max_memory_bytes.as_u64().try_into().unwrap_or(usize::MAX))
            .timeout(self.timeout)
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.trim().trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
    port.map(|port| ([127, 0, 0, 1], port).into())
        .or_else(|_| text.trim().parse())
        .map_err(|_| "it is no PORT or IP:PORT")
}

fn backend(text: &str) -> Result<Backend, &'static str> {
    let (models, url) = match text.split_once('=') {
        Some((glob, url)) if !glob.contains("://") => (Some(glob.trim()), url.trim()),
        _ => (None, text.trim()),
    };
    let url = backend_url(url)?;
    let models =
        models.map(glob::Pattern::new).transpose().map_err(|_| "its glob is not closed")?;
    Ok(Backend { models, url })
}

fn backend_url(text: &str) -> Result<Uri, &'static str> {
    if text.contains('@') {
        return Err("it may have no user and no password; --backend-token gives a token");
    } else if text.contains(['?', '#']) {
        return Err("it may have no query");
    }
    let is_known =
        |url: &Uri| matches!(url.scheme_str(), Some("http" | "https" | "grpc" | "grpcs"));
    let url = text.parse().ok().filter(is_known);
    let url =
        url.ok_or("it must be a URL that starts with http://, https://, grpc:// or grpcs://")?;
    let has_more_than_a_host = url.authority().map(|all| all.as_str()) != url.host();
    if has_more_than_a_host && url.port().is_none() {
        return Err("its port is no number up to 65535");
    }
    Ok(url)
}

fn schema(path: &str) -> tensorwire::Result<Schema> {
    Schema::open(path)
}

fn token(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|token| !token.is_empty()).ok_or("it is empty")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_refusal_repeats_a_secret() {
        for (line, cause) in [
            ("--backend https://me:secret@host", "no password"),
            ("--backend=m*=grpc://me:secret@host", "no password"),
            ("--backend me:secret@host", "no password"),
            ("--backend http://me:secret,more@host", "--backend"),
            ("--backend http://me:1,secret,more@host", "--backend"),
            ("--backend http://host?key=secret", "no query"),
            ("--backend http://me:secret", "port"),
            ("--backend http://host http://me:secret@host", "unexpected argument"),
            ("--token Bearer secret", "unexpected argument"),
            ("--token:secret", "unexpected argument"),
            ("--tokn=secret", "--tokn"),
            ("--timeout http://me:secret@host", "seconds"),
            ("--backend-form http://me:secret@host", "--backend-form"),
        ] {
            let words = ["gateway"].into_iter().chain(line.split(' ')).map(OsString::from);
            let message = Args::read(words).err().unwrap().to_string();
            assert!(message.contains(cause) && !message.contains("secret"), "{message}");
        }
    }

    #[test]
    fn a_backend_may_have_a_glob_a_port_and_a_path() {
        let Backend { models, url } = backend(" llm-* = https://[::1]:8443/a=b ").unwrap();
        assert_eq!(
            (models.unwrap().as_str(), url.port_u16(), url.path()),
            ("llm-*", Some(8443), "/a=b")
        );
        assert!(backend("grpc://[::1]").is_ok() && backend("http://host:99999").is_err());
    }
}
