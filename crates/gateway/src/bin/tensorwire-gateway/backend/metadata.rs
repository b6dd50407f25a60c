//! What backends say of their models, kept for a short while.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Question;
use crate::calls::Call;
use crate::client::Client;
use crate::failure::Failure;
use crate::names::Names;
use crate::{Gateway, headers, locked};

/// A model or a whole backend may be replaced behind the gateway's back.
pub const LIFETIME: Duration = Duration::from_secs(5);
const MAX_ENTRIES: usize = 1024;
/// A configuration can be large, and the gateway needs no more of it.
const KEPT_KEYS: [&str; 3] = ["inputs", "outputs", "max_batch_size"];

/// A model's metadata or configuration. Inference needs neither, so their lack is no failure.
pub enum Description {
    Given(Value),
    /// The backend has no such model, or no such route.
    Absent,
    /// The backend doesn't show it to this client, for this reason.
    Denied(String),
}

impl Description {
    /// It is null for what is not known.
    pub fn get(&self, key: &str) -> &Value {
        match self {
            Self::Given(fields) => &fields[key],
            Self::Absent | Self::Denied(_) => &Value::Null,
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    rpc: &'static str,
    names: Names,
    /// A hash of the client's headers. Any of them may be a key or choose a tenant, so what one
    /// client sees of a model, another may not.
    client: u64,
}

struct Entry {
    since: Instant,
    description: Arc<Description>,
}

/// Its clones share their entries.
#[derive(Clone, Default)]
pub struct Cache {
    entries: Arc<Mutex<HashMap<Key, Entry>>>,
    /// Its seed is secret, so no client can aim at the entries of another.
    hasher: RandomState,
}

impl Cache {
    pub fn forget(&self, model: &str) {
        locked(&self.entries).retain(|key, _| key.names.model != model);
    }

    fn key(&self, call: &Call, names: &Names, client: &Client) -> Key {
        let passing = headers::end_to_end(&client.headers);
        let lasting = passing.iter().filter(|(name, _)| !headers::is_for_tracing(name));
        let client = self.hasher.hash_one(Vec::from_iter(lasting));
        Key { rpc: call.rpc, names: names.clone(), client }
    }

    fn get(&self, key: &Key) -> Option<Arc<Description>> {
        let entries = locked(&self.entries);
        let entry = entries.get(key).filter(|entry| entry.since.elapsed() < LIFETIME)?;
        Some(Arc::clone(&entry.description))
    }

    fn insert(&self, key: Key, description: Arc<Description>) {
        let (mut entries, now) = (locked(&self.entries), Instant::now());
        entries.retain(|_, entry| now - entry.since < LIFETIME);
        if entries.len() < MAX_ENTRIES {
            entries.insert(key, Entry { since: now, description });
        }
    }
}

impl Gateway {
    /// A model's metadata or its configuration, as `call` says, from the cache or else from a backend.
    pub async fn describe_model(
        &self,
        call: &'static Call,
        names: &Names,
        client: &Client,
    ) -> Result<Arc<Description>, Failure> {
        let cache = &self.backends.metadata;
        let key = cache.key(call, names, client);
        if let Some(description) = cache.get(&key) {
            return Ok(description);
        }
        let mut permit = self.bounds.permit();
        permit.commit();
        let question = Question::new(call, names.clone(), client.clone());
        let description = Arc::new(match self.ask(question, &mut permit).await {
            Ok(answer) => {
                let all = answer.json()?;
                Description::Given(KEPT_KEYS.iter().map(|key| (*key, all[key].clone())).collect())
            }
            Err(failure) if failure.is_absence() => Description::Absent,
            Err(failure) if failure.is_denial() => Description::Denied(failure.error.to_string()),
            Err(failure) => return Err(failure),
        });
        cache.insert(key, Arc::clone(&description));
        Ok(description)
    }

    /// A model that refuses its inputs may have been replaced.
    pub fn forget_model(&self, names: &Names) {
        self.backends.metadata.forget(&names.model);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calls::METADATA;
    use crate::testing::headers;

    #[test]
    fn clients_share_an_entry_unless_the_backend_could_tell_them_apart() {
        let (cache, names) = (Cache::default(), Names::of_model("m", "").unwrap());
        let key = |pairs| cache.key(&METADATA, &names, &Client::over_http(headers(pairs)));
        cache.insert(key(&[("key", "a"), ("x-request-id", "1")]), Arc::new(Description::Absent));

        let next =
            [("key", "a"), ("x-request-id", "2"), ("traceparent", "3"), ("content-length", "4")];
        assert!(cache.get(&key(&next)).is_some());
        assert!(cache.get(&key(&[("key", "b")])).is_none() && cache.get(&key(&[])).is_none());
        assert!(cache.get(&key(&[("key", "a"), ("b3", "1"), ("x-b3-spanid", "2")])).is_some());
        assert!(cache.get(&key(&[("key", "a"), ("x-web3-key", "b")])).is_none());
        cache.forget("m");
        assert!(cache.get(&key(&next)).is_none());
    }
}
