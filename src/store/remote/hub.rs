//! The Hugging Face hub as a store, which can only be read: `hf://[datasets/]ORG/NAME[@REVISION][/PATH]`.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::download::Address;
use super::variables::{self, Variables, is_on};
use super::web::{self, WebFile};
use super::{Remote, invalid, object, text_of};
use crate::store::backend::{Backend, OpenFile};
use crate::store::{Blob, ListEntry, NewBlob, Store, Version, locked, url};

/// A page of a listing has a thousand entries, and a folder may have a hundred thousand.
const MAX_PAGES: usize = 1000;

/// Each input has a `Hub` of its own. That asks once which commit a branch stands for, so its files belong together.
#[derive(Debug)]
pub(crate) struct Hub {
    remote: Remote,
    commits: Mutex<HashMap<Repository, Pin>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Repository {
    /// `models`, `datasets` or `spaces`.
    kind: String,
    owner: String,
    name: String,
    revision: String,
}

#[derive(Clone, Debug)]
enum Pin {
    Commit(String),
    /// A mirror that has only files can't tell the commit. It gives one file, whose path this is.
    OneFile(Option<Vec<String>>),
}

/// A repository, and the parts of a path in it.
fn parse(path: &Path) -> io::Result<(Repository, Vec<String>)> {
    let wrong = || invalid("a URL of the hub is hf://[datasets/]ORG/NAME[@REVISION][/PATH]");
    let text = text_of(path)?;
    let (_, rest) = url::split(&text).ok_or_else(wrong)?;
    let mut parts = rest.split('/').filter(|part| !part.is_empty()).map(String::from).peekable();
    let kind = parts.next_if(|first| ["models", "datasets", "spaces"].contains(&first.as_str()));
    let (owner, named) = parts.next().zip(parts.next()).ok_or_else(wrong)?;
    let (name, revision) = named.split_once('@').unwrap_or((&named, "main"));
    let mut revision = percent_decode_str(revision).decode_utf8_lossy().into_owned();
    // The hub's own references are the only ones whose slashes need no escape.
    if revision == "refs"
        && let Some(family) = parts.next_if(|part| part == "pr" || part == "convert")
    {
        revision = format!("refs/{family}/{}", parts.next().ok_or_else(wrong)?);
    }
    let (kind, parts) = (kind.unwrap_or("models".into()), Vec::from_iter(parts));
    let all = parts.iter().map(String::as_str).chain([&owner, name, &revision]);
    if all.into_iter().any(|part| ["", ".", ".."].contains(&part)) {
        return Err(wrong());
    }
    Ok((Repository { kind, owner, name: name.into(), revision }, parts))
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn strange_answer() -> io::Error {
    io::Error::other("the server's answer is not the hub's; check HF_ENDPOINT")
}

impl Hub {
    pub fn new(remote: Remote) -> Self {
        Self { remote, commits: Mutex::default() }
    }

    /// The request for a path below the endpoint. As any header, the token goes to no other origin.
    fn request<'p>(&self, parts: impl IntoIterator<Item = &'p str>) -> io::Result<WebFile> {
        let mut variables = variables::starting_with("HF_", &self.remote.variables);
        variables.extend(variables::starting_with("XDG_CACHE_HOME", &self.remote.variables));
        if is_on(&variables, "HF_HUB_OFFLINE") {
            return Err(io::Error::other("HF_HUB_OFFLINE is set, so the hub is not asked"));
        }
        let endpoint = Path::new(
            variables.get("HF_ENDPOINT").map_or("https://huggingface.co", String::as_str),
        );
        if !url::is_web(endpoint) {
            return Err(invalid("HF_ENDPOINT must start with https:// or http://"));
        }
        let url =
            parts.into_iter().try_fold(endpoint.to_owned(), |url, part| web::join(&url, part))?;
        let sends_token =
            !self.remote.is_anonymous && !is_on(&variables, "HF_HUB_DISABLE_IMPLICIT_TOKEN");
        let token = if sends_token { token(&variables)? } else { None };
        let headers =
            Vec::from_iter(token.map(|token| ("Authorization".into(), format!("Bearer {token}"))));
        WebFile::new(&url, &Remote { headers, ..self.remote.clone() }).map(WebFile::on_the_hub)
    }

    fn api(
        &self,
        repository: &Repository,
        call: [&str; 2],
        path: &[String],
    ) -> io::Result<WebFile> {
        let Repository { kind, owner, name, .. } = repository;
        let parts = ["api", kind, owner, name].into_iter().chain(call);
        self.request(parts.chain(path.iter().map(String::as_str)))
    }

    fn pin(&self, repository: &Repository) -> io::Result<Pin> {
        // Other threads wait for the answer, so that all have the same one.
        let mut commits = locked(&self.commits);
        if let Some(pin) = commits.get(repository) {
            return Ok(pin.clone());
        } else if is_commit(&repository.revision) {
            return Ok(Pin::Commit(repository.revision.clone()));
        }
        let pin = match self.api(repository, ["revision", &repository.revision], &[])?.document()? {
            Some((about, _)) => {
                let about: Value = serde_json::from_slice(&about).map_err(|_| strange_answer())?;
                let commit = about["sha"].as_str().filter(|commit| is_commit(commit));
                Pin::Commit(commit.ok_or_else(strange_answer)?.into())
            }
            None => Pin::OneFile(None),
        };
        Ok(commits.entry(repository.clone()).or_insert(pin).clone())
    }
}

/// The variable, or else what `hf auth login` has saved.
fn token(variables: &Variables) -> io::Result<Option<String>> {
    if let Some(token) = variables.get("HF_TOKEN") {
        return Ok(Some(token.clone()));
    }
    let home = std::env::home_dir().unwrap_or_default();
    let path = |name| {
        let path = Path::new(variables.get(name)?);
        Some(path.strip_prefix("~").map_or(path.into(), |rest| home.join(rest)))
    };
    let of_cache = || path("XDG_CACHE_HOME").unwrap_or(home.join(".cache")).join("huggingface");
    let file = path("HF_TOKEN_PATH")
        .unwrap_or_else(|| path("HF_HOME").unwrap_or_else(of_cache).join("token"));
    match std::fs::read_to_string(&file) {
        Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').trim().to_owned())
            .filter(|token| !token.is_empty())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => {
            Err(io::Error::other(format!("the token in {} can't be read: {error}", file.display())))
        }
    }
}

impl Store for Hub {
    fn open(&self, path: &Path) -> io::Result<Option<Arc<dyn Blob>>> {
        Ok(self.open_as_of(path, None)?.map(|file| file.blob))
    }

    fn list(&self, folder: &Path) -> io::Result<Option<Vec<ListEntry>>> {
        let (repository, path) = parse(folder)?;
        let Pin::Commit(commit) = self.pin(&repository)? else {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "the server lists no files; name one",
            ));
        };
        let prefix: String = path.iter().flat_map(|part| [part, "/"]).collect();
        let (mut entries, mut page) =
            (Vec::new(), self.api(&repository, ["tree", &commit], &path)?);
        for _ in 0..MAX_PAGES {
            let Some((listed, next)) = page.document()? else {
                return if entries.is_empty() { Ok(None) } else { Err(strange_answer()) };
            };
            for entry in
                serde_json::from_slice::<Vec<Value>>(&listed).map_err(|_| strange_answer())?
            {
                // A file lists itself.
                let own = entry["path"].as_str().ok_or_else(strange_answer)?;
                let Some(name) = own.strip_prefix(&prefix) else { continue };
                entries.push(match (entry["type"].as_str(), entry["size"].as_u64()) {
                    _ if name.contains('/') || ["", ".", ".."].contains(&name) => {
                        return Err(strange_answer());
                    }
                    (Some("directory"), _) => ListEntry::folder(name),
                    (Some("file"), Some(len)) => ListEntry::file(name, len, Some(commit.clone())),
                    _ => return Err(strange_answer()),
                });
            }
            let Some(next) = next else { return Ok(Some(entries).filter(|all| !all.is_empty())) };
            page = next;
        }
        Err(strange_answer())
    }

    fn create(&self, _: &Path) -> io::Result<Box<dyn NewBlob>> {
        Err(is_read_only())
    }

    fn remove(&self, _: &[PathBuf]) -> io::Result<()> {
        Err(is_read_only())
    }

    fn is_remote(&self) -> bool {
        true
    }
}

fn is_read_only() -> io::Error {
    io::Error::new(
        io::ErrorKind::Unsupported,
        "the hub can only be read; write a file, which `hf upload` takes there",
    )
}

impl Backend for Hub {
    fn open_as_of(&self, path: &Path, _: Option<SystemTime>) -> io::Result<Option<OpenFile>> {
        let (repository, path) = parse(path)?;
        if path.is_empty() {
            return Ok(None);
        }
        let commit = match self.pin(&repository)? {
            Pin::Commit(commit) => Some(commit),
            Pin::OneFile(_) => None,
        };
        let Repository { kind, owner, name, revision } = &repository;
        let parts = [kind, owner, name, "resolve", commit.as_ref().unwrap_or(revision)];
        let parts = parts
            .into_iter()
            .skip(usize::from(kind == "models"))
            .chain(path.iter().map(String::as_str));
        let address = Address::Web(Box::new(self.request(parts)?.of_version(commit)));
        let most = self.remote.max_whole_bytes.unwrap_or(u64::MAX);
        let Some((blob, _)) = object::open(address, most)? else { return Ok(None) };
        if let Some(Pin::OneFile(only)) = locked(&self.commits).get_mut(&repository)
            && *only.get_or_insert_with(|| path.clone()) != path
        {
            return Err(io::Error::other(
                "the server tells no commit, so its files may not belong together; name one after the @",
            ));
        }
        Ok(Some(OpenFile { version: Version::of_blob(&*blob), blob }))
    }

    fn identity(&self, path: &Path) -> Option<PathBuf> {
        let (Repository { kind, owner, name, revision }, path) = parse(path).ok()?;
        let revision = revision.replace('%', "%25").replace('/', "%2F");
        Some(format!("hf://{kind}/{owner}/{name}@{revision}/{}", path.join("/")).into())
    }
}
