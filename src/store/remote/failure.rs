//! Why a request has failed, and what to check. No URL, header or body gets into these messages.

use std::error::Error as StdError;
use std::time::Duration;
use std::{fmt, io};

use http::{HeaderMap, StatusCode};

use crate::base::{Error, Remedy};
use crate::store::backend::BareDenial;

/// The codes of a 400 that a wrong region or endpoint gets. What is no object store gives none.
const ABOUT_THE_PLACE: [&str; 4] =
    ["", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException", "InvalidRegion"];

#[derive(Clone, Debug)]
pub(super) enum Failure {
    Status(Box<Refusal>),
    /// No connection was made, to this host and for this reason.
    Unreachable(String, String),
    Silent,
    Cut(String),
    IgnoresRange,
    Changed,
    NoCredentials,
    Other(String),
}

/// An answer that is no success.
#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub status: StatusCode,
    /// The one word that an object store has for it, such as `NoSuchBucket`.
    pub code: Option<String>,
    pub retry_after: Option<Duration>,
    /// Where S3 says that the bucket is.
    pub region: Option<String>,
    pub is_of_bucket: bool,
    /// Whether the request was for credentials, and not for any file.
    pub is_of_login: bool,
    /// Whether it is a web server's 403 that names no cause.
    pub is_bare_denial: bool,
}

impl Failure {
    /// The answer to the request for the file itself.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Status(refusal) if !refusal.is_of_login => Some(refusal.status),
            _ => None,
        }
    }

    /// Marks this as the failure of a request for credentials, which says nothing of any file.
    pub fn of_login(self) -> Self {
        match self {
            Self::Status(refusal) => Refusal { is_of_login: true, ..*refusal }.into(),
            failure => failure,
        }
    }

    /// Where S3 says that the bucket is, if it was asked in another region.
    pub fn right_region(&self) -> Option<String> {
        match self {
            Self::Status(refusal) if matches!(refusal.status.as_u16(), 301 | 400) => {
                refusal.region.clone()
            }
            _ => None,
        }
    }

    /// Whether the object is missing, and not its whole bucket or repository.
    pub fn is_absence(&self) -> bool {
        self.status() == Some(StatusCode::NOT_FOUND)
            && matches!(self, Self::Status(refusal) if !refusal.lacks_bucket())
    }
}

impl Refusal {
    pub fn new(status: StatusCode, is_of_bucket: bool) -> Self {
        Self {
            status,
            code: None,
            retry_after: None,
            region: None,
            is_of_bucket,
            is_of_login: false,
            is_bare_denial: false,
        }
    }

    /// The hub names its cause in a header. To a stranger, a missing repository looks like a private one.
    pub fn of_the_hub(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let code = match (status.as_u16(), header("x-error-code").unwrap_or_default()) {
            (401 | 403 | 404, code @ ("GatedRepo" | "RepoNotFound" | "RevisionNotFound")) => code,
            (401, _)
                if header("x-error-message")
                    .is_some_and(|own| own.starts_with("Invalid credentials")) =>
            {
                "InvalidCredentials"
            }
            (401, _) => "RepoNotFound",
            _ => return None,
        };
        Some(Self { code: Some(code.into()), ..Self::new(status, false) })
    }

    fn lacks_bucket(&self) -> bool {
        let codes =
            ["NoSuchBucket", "ContainerNotFound", "RepoNotFound", "RevisionNotFound", "GatedRepo"];
        self.code.as_deref().is_some_and(|code| codes.contains(&code))
    }

    fn advice(&self) -> &'static str {
        let code = self.code.as_deref().unwrap_or_default();
        match self.status.as_u16() {
            _ if self.is_of_login => " to the request for credentials; check how you log in",
            _ if matches!(code, "ExpiredToken" | "TokenRefreshRequired") => {
                "; the credentials have expired, so log in again"
            }
            _ if code == "GatedRepo" => {
                "; it is gated, so accept its terms on the hub, and log in or set HF_TOKEN"
            }
            _ if code == "RepoNotFound" => {
                "; the hub has no such repository, or it is private and needs your HF_TOKEN"
            }
            _ if code == "RevisionNotFound" => "; it has no such branch, tag or commit",
            _ if code == "InvalidCredentials" => {
                "; the hub doesn't know the token, so log in again or set HF_TOKEN"
            }
            _ if code == "InvalidToken" => "; check the session's token",
            _ if code == "RequestTimeTooSkewed" => "; check this machine's clock",
            _ if code == "NoSuchUpload" => {
                "; the upload was aborted, or an earlier try has completed it"
            }
            200..300 => ", and then that the request has failed",
            401 | 403 if self.is_of_bucket => {
                "; check the credentials, and what they may do in this bucket"
            }
            401 | 403 => {
                "; check the credentials in the URL or its headers, and whether they have expired"
            }
            404 if self.lacks_bucket() => "; check the bucket's name and the endpoint",
            300..400 if self.is_of_bucket => "; check the region and the endpoint",
            400 if self.is_of_bucket && ABOUT_THE_PLACE.contains(&code) => {
                "; check the region and the endpoint"
            }
            429 | 500.. => ", also when it was asked again; try later",
            _ => "",
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(refusal) => {
                let code = refusal.code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
                write!(f, "the server answers {}{code}{}", refusal.status, refusal.advice())
            }
            Self::Unreachable(host, why) => write!(f, "can't connect to {host}: {why}; check the endpoint and the network"),
            Self::Silent => f.write_str("the server doesn't answer; check the endpoint and the network"),
            Self::Cut(why) => write!(f, "the connection keeps breaking: {why}"),
            Self::IgnoresRange => f.write_str("the server ignores ranges"),
            Self::Changed => crate::store::changed().fmt(f),
            Self::NoCredentials => f.write_str("no credentials are set, such as AWS_ACCESS_KEY_ID, and the machine has none of its own"),
            Self::Other(why) => f.write_str(why),
        }
    }
}

impl StdError for Failure {}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        let kind = match (&failure, failure.status().map(|status| status.as_u16())) {
            (Failure::NoCredentials, _) | (_, Some(401 | 403)) => io::ErrorKind::PermissionDenied,
            (_, Some(404)) => io::ErrorKind::NotFound,
            (Failure::Unreachable(..), _) => io::ErrorKind::ConnectionRefused,
            (Failure::Silent, _) => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::Other,
        };
        let error = Self::new(kind, failure.to_string());
        match failure {
            Failure::Status(refusal) if refusal.is_bare_denial => {
                Self::new(kind, BareDenial(error.to_string()))
            }
            Failure::NoCredentials => Error::from(error).with_remedy(Remedy::SignNothing).into(),
            Failure::Silent => Error::from(error).with_remedy(Remedy::WaitLonger).into(),
            _ => error,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Status(Box::new(refusal))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let error = error.without_url();
        match root_cause(&error) {
            why if error.is_connect() => Self::Unreachable(host, why),
            _ if error.is_timeout() => Self::Silent,
            why if error.is_builder() => Self::Other(why),
            why => Self::Cut(why),
        }
    }
}

/// Our transport's own failure is at the bottom of most of the crate's errors.
impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        if let Some(own) = causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            return own.clone();
        }
        // These come from a caller's store. The crate also calls a folder of Azure not found.
        let status = match error {
            object_store::Error::NotFound { .. } => StatusCode::NOT_FOUND,
            object_store::Error::PermissionDenied { .. } => StatusCode::FORBIDDEN,
            object_store::Error::Unauthenticated { .. } => StatusCode::UNAUTHORIZED,
            _ => return Self::Other(root_cause(&error)),
        };
        Refusal::new(status, true).into()
    }
}

fn causes<'e>(
    error: &'e (dyn StdError + 'static),
) -> impl Iterator<Item = &'e (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The errors around it quote the URL.
fn root_cause(error: &(dyn StdError + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}
