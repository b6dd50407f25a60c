//! What backends say of themselves and of their models, kept for a short while.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderValue};
use serde_json::Value;

use super::{Answer, Question, Replica};
use crate::args::Form;
use crate::calls::{self, Call};
use crate::failure::Failure;
use crate::names::Names;
use crate::{Gateway, locked};

/// A model or a whole backend may be replaced behind the gateway's back.
const LIFETIME: Duration = Duration::from_secs(5);
const MAX_ENTRIES: usize = 1024;

/// What one client may see of a model, another may not.
type Key = (&'static str, Names, Option<HeaderValue>);

#[derive(Default)]
pub struct Cache {
    models: Mutex<HashMap<Key, (Instant, Arc<Value>)>>,
}

impl Cache {
    pub fn forget(&self, model: &str) {
        locked(&self.models).retain(|(_, names, _), _| names.model != model);
    }
}

fn parsed(answer: Answer) -> Result<Value, Failure> {
    serde_json::from_slice(&answer.body)
        .map_err(|_| Failure::bad_gateway("gave metadata that is no JSON"))
}

impl Gateway {
    /// A model's metadata or configuration. It is null if the backend has none.
    pub async fn about_model(
        &self,
        call: &'static Call,
        names: &Names,
        client: &HeaderMap,
    ) -> Result<Arc<Value>, Failure> {
        let (models, key) = (
            &self.backends.cache.models,
            (call.rpc, names.clone(), client.get(AUTHORIZATION).cloned()),
        );
        if let Some((_, value)) =
            locked(models).get(&key).filter(|(since, _)| since.elapsed() < LIFETIME)
        {
            return Ok(Arc::clone(value));
        }
        let mut permit = self.bounds.permit();
        permit.commit();
        let value =
            Arc::new(match self.ask(Question::new(call, names, client), &mut permit).await {
                Err(failure) if failure.is_absence() => Value::Null,
                // Only these keys are used, and a configuration can be large.
                answer => {
                    let mut all = parsed(answer?)?;
                    all.as_object_mut().into_iter().for_each(|all| {
                        all.retain(|key, _| {
                            ["inputs", "outputs", "max_batch_size"].contains(&key.as_str())
                        })
                    });
                    all
                }
            });
        let mut models = locked(models);
        models.retain(|_, (since, _)| since.elapsed() < LIFETIME);
        if models.len() < MAX_ENTRIES {
            models.insert(key, (Instant::now(), Arc::clone(&value)));
        }
        Ok(value)
    }

    /// A model that refuses its inputs may have been replaced.
    pub fn forget_model(&self, names: &Names) {
        self.backends.cache.forget(&names.model);
    }

    /// It gives `None` for a backend that has no route to tell.
    pub async fn has_binary_form(
        &self,
        replica: &Replica,
        client: &HeaderMap,
    ) -> Result<Option<bool>, Failure> {
        if self.args.backend_form != Form::Auto {
            return Ok(Some(self.args.backend_form == Form::Binary));
        }
        let known = *locked(&replica.has_binary_form);
        if let Some((_, has_it)) = known.filter(|(since, _)| since.elapsed() < LIFETIME) {
            return Ok(has_it);
        }
        let (names, mut permit) = (Names::default(), self.bounds.permit());
        let server = replica
            .ask(Question::new(&calls::SERVER, &names, client), &mut permit)
            .await
            .and_then(parsed);
        let has_it = match (server, known) {
            // KServe has it, and doesn't list it.
            (Ok(server), _) => Some(
                server["name"] == "kserve"
                    || server["extensions"]
                        .as_array()
                        .is_some_and(|all| all.contains(&"binary_tensor_data".into())),
            ),
            // One failure says nothing of the form.
            (Err(_), Some((_, Some(had_it)))) => return Ok(Some(had_it)),
            (Err(failure), _) if failure.is_absence() => None,
            (Err(failure), _) => return Err(failure.unsent()),
        };
        *locked(&replica.has_binary_form) = Some((Instant::now(), has_it));
        Ok(has_it)
    }
}
