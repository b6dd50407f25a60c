//! A file on a web server.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use futures_util::{StreamExt, TryStreamExt};
use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONTENT_RANGE, ETAG, LAST_MODIFIED, LINK, LOCATION, RANGE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::percent_decode_str;
use reqwest::{Request, Response, Url};

use super::download::{Reply, Stamp};
use super::failure::{Failure, Refusal};
use super::retries::Retries;
use super::session::run;
use super::transport::{Transport, successful};
use super::{Remote, invalid};
use crate::store::locked;

const MAX_REDIRECTS: usize = 10;
const MAX_DOCUMENT_BYTES: usize = 32 << 20;

pub(super) struct WebFile {
    url: Url,
    /// These go only to the origin of `url`.
    headers: HeaderMap,
    transport: Transport,
    /// Where the last redirect has led, so that not every range has to take that way.
    redirected: Mutex<Option<Url>>,
    is_on_the_hub: bool,
    /// What stands for the server's own tags, where the URL names one version.
    version: Option<String>,
}

fn parsed(path: &Path) -> io::Result<Url> {
    path.to_string_lossy().parse().map_err(|cause| invalid(format!("the URL is wrong: {cause}")))
}

pub(super) fn file_name(path: &Path) -> String {
    parsed(path).map(|url| last_name(&url)).unwrap_or_default()
}

fn last_name(url: &Url) -> String {
    let name = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    percent_decode_str(name).decode_utf8_lossy().into()
}

/// The name is escaped, so it can't lead to another host. The query stays, since it may be a token for the whole
/// folder.
pub(super) fn join(folder: &Path, name: &str) -> io::Result<PathBuf> {
    let mut url = parsed(folder)?;
    // A URL's parser drops tabs and line ends, which would make a `..` of `.\t.`.
    if name.contains(char::is_control) {
        return Err(invalid("it has a control character"));
    }
    url.path_segments_mut().map_err(|()| invalid("the URL has no path"))?.pop_if_empty().push(name);
    Ok(String::from(url).into())
}

pub(super) fn parent(path: &Path) -> PathBuf {
    let Ok(mut url) = parsed(path) else { return path.into() };
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().pop();
    }
    String::from(url).into()
}

impl WebFile {
    pub fn new(path: &Path, remote: &Remote) -> io::Result<Self> {
        let (mut url, mut headers) = (parsed(path)?, HeaderMap::new());
        let secret = |value: &str| {
            let mut value = HeaderValue::try_from(value.trim())
                .map_err(|_| invalid("a header's value has a character that HTTP forbids"))?;
            value.set_sensitive(true);
            io::Result::Ok(value)
        };
        for (name, value) in &remote.headers {
            let name = HeaderName::try_from(name.trim())
                .map_err(|_| invalid("a header's name has a character that HTTP forbids"))?;
            headers.append(name, secret(value)?);
        }
        if (!url.username().is_empty() || url.password().is_some())
            && !headers.contains_key(AUTHORIZATION)
        {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair = base64::Engine::encode(
                &base64::prelude::BASE64_STANDARD,
                Vec::from_iter(percent_decode_str(&pair)),
            );
            headers.insert(AUTHORIZATION, secret(&format!("Basic {pair}"))?);
        }
        // These fail only for a URL without a host, which has neither.
        let _ = (url.set_username(""), url.set_password(None));
        let transport = Transport { read_timeout: remote.read_timeout, ..Transport::default() };
        let (redirected, is_on_the_hub, version) = Default::default();
        Ok(Self { url, headers, transport, redirected, is_on_the_hub, version })
    }

    pub fn on_the_hub(self) -> Self {
        Self { is_on_the_hub: true, ..self }
    }

    pub fn of_version(self, version: Option<String>) -> Self {
        Self { version, ..self }
    }

    /// All of a short answer, unless it is absent, and the next page if it links to one.
    pub fn document(self) -> io::Result<Option<(Vec<u8>, Option<Self>)>> {
        run(async move {
            let mut retries = Retries::at_first();
            loop {
                match self.page().await {
                    Ok((body, next)) => {
                        let redirected = Mutex::new(None);
                        return Ok(Some((body, next.map(|url| Self { url, redirected, ..self }))));
                    }
                    Err(failure) if failure.is_absence() => return Ok(None),
                    Err(failure) => retries.pause(failure).await?,
                }
            }
        })
    }

    async fn page(&self) -> Result<(Vec<u8>, Option<Url>), Failure> {
        let (mut answer, mut body) = (self.follow(self.url.clone(), &None).await?, Vec::new());
        let links = answer.headers().get(LINK).and_then(|links| links.to_str().ok());
        let next = links.unwrap_or_default().split('<').find(|link| link.contains("rel=\"next\""));
        // A mirror passes on links to the hub itself, which must not get the mirror's token.
        let next = next.map(|link| {
            let (mut url, link) = (self.url.clone(), link.split('>').next().unwrap_or_default());
            url.set_query(link.split_once('?').map(|(_, query)| query));
            url
        });
        while let Some(chunk) = answer.chunk().await? {
            body.extend(chunk);
            if body.len() > MAX_DOCUMENT_BYTES {
                return Err(Failure::Other("the server's answer is too long".into()));
            }
        }
        Ok((body, next))
    }

    pub async fn get(&self, range: Option<Range<u64>>) -> Result<Reply, Failure> {
        let redirected = locked(&self.redirected).clone();
        if let Some(url) = redirected {
            match self.follow(url, &range).await {
                // A redirect's signature expires.
                Err(Failure::Other(_)) => {}
                Err(failure)
                    if failure
                        .status()
                        .is_some_and(|status| status.is_client_error() && status != 429) => {}
                answer => return self.reply_of(answer?),
            }
        }
        let answer = self.follow(self.url.clone(), &range).await?;
        *locked(&self.redirected) =
            Some(answer.url().clone()).filter(|url| url.as_str() != self.url.as_str());
        self.reply_of(answer)
    }

    fn reply_of(&self, answer: Response) -> Result<Reply, Failure> {
        let mut reply = reply_of(answer)?;
        reply.stamp.version = self.version.clone().or(reply.stamp.version);
        Ok(reply)
    }

    async fn follow(&self, mut url: Url, range: &Option<Range<u64>>) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(Method::GET, url.clone());
            let headers = request.headers_mut();
            if url.origin() == self.url.origin() {
                headers.clone_from(&self.headers);
            }
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
            headers.remove(RANGE);
            let range = range.as_ref().and_then(|range| {
                format!("bytes={}-{}", range.start, range.end - 1).try_into().ok()
            });
            headers.extend(range.map(|range| (RANGE, range)));

            let answer = self.transport.read(request).await?;
            if self.is_on_the_hub
                && url.origin() == self.url.origin()
                && let Some(refusal) = Refusal::of_the_hub(answer.status(), answer.headers())
            {
                return Err(refusal.into());
            }
            let is_absent = answer.status() == StatusCode::NOT_FOUND;
            let is_elsewhere = last_name(&url) != last_name(&self.url);
            let location =
                answer.headers().get(LOCATION).filter(|_| answer.status().is_redirection());
            match location
                .and_then(|location| url.join(&String::from_utf8_lossy(location.as_bytes())).ok())
            {
                // A login page that isn't there says nothing of the file.
                None if is_absent && is_elsewhere => {
                    return Err(Failure::Other(
                        "the server redirects to another page, which is not found".into(),
                    ));
                }
                None if is_absent => return Err(Refusal::new(StatusCode::NOT_FOUND, false).into()),
                None => {
                    return successful(answer, false).await.map_err(|mut failure| {
                        if let Failure::Status(refusal) = &mut failure {
                            refusal.is_bare_denial &= !is_elsewhere;
                        }
                        failure
                    });
                }
                Some(next) if ["https", url.scheme()].contains(&next.scheme()) => url = next,
                Some(_) => {
                    return Err(Failure::Other(
                        "the server redirects to a URL that is not HTTPS".into(),
                    ));
                }
            }
        }
        Err(Failure::Other(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }
}

fn reply_of(answer: Response) -> Result<Reply, Failure> {
    let header = |name| answer.headers().get(name)?.to_str().ok();
    let version = header(ETAG).or(header(LAST_MODIFIED)).map(String::from);
    let is_partial = answer.status() == StatusCode::PARTIAL_CONTENT;
    let (start, len) = match is_partial {
        true => header(CONTENT_RANGE).and_then(start_and_len).ok_or(Failure::IgnoresRange)?,
        false => (0, answer.content_length()),
    };
    let body = answer.bytes_stream().map_err(Failure::from).boxed();
    Ok(Reply { stamp: Stamp { len, version, ..Stamp::default() }, is_partial, start, body })
}

/// Parses `bytes 0-99/1000`. The length may be `*`.
fn start_and_len(content_range: &str) -> Option<(u64, Option<u64>)> {
    let (range, len) = content_range.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.trim().parse().ok()?, len.parse().ok()))
}
