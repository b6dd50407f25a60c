//! A request's query: the options of the library's table that name no file and no limit, and for
//! inference what a file of tensors has no place for.

use axum::http::Uri;
use serde_json::{Map, Value, json};
use tensorwire::options::{Group, OPTIONS, Settings};

use crate::args::Args;
use crate::failure::Failure;
use crate::names::escaped;

pub struct Query {
    pub settings: Settings,
    /// Whether any of the settings is given.
    pub has_settings: bool,
    /// The tables of a request and of its response in the gateway's schema.
    pub input_root: Option<String>,
    pub root: Option<String>,
    pub id: Option<String>,
    pub outputs: Vec<Value>,
    pub parameters: Map<String, Value>,
    /// What the gateway doesn't know, and so leaves to the backend.
    pub unknown: Vec<(String, String)>,
}

impl Query {
    fn none() -> Self {
        let (settings, parameters) = (Settings::new(as_parameter), Map::new());
        Self {
            settings,
            has_settings: false,
            input_root: None,
            root: None,
            id: None,
            outputs: Vec::new(),
            parameters,
            unknown: Vec::new(),
        }
    }

    pub fn of_conversion(uri: &Uri) -> Result<Self, Failure> {
        let mut query = Self::none();
        pairs(uri)?.iter().try_for_each(|(name, value)| query.set(name, value))?;
        query.checked()
    }

    pub fn of_inference(uri: &Uri) -> Result<Self, Failure> {
        let mut query = Self::none();
        for (name, value) in pairs(uri)? {
            match (name.as_str(), value.split_once('=')) {
                ("id", _) => query.id = Some(value),
                ("output", _) => query.outputs.push(json!({"name": value})),
                ("parameter", Some((key, text))) => {
                    let typed = serde_json::from_str(text)
                        .ok()
                        .filter(|value: &Value| !value.is_array() && !value.is_object());
                    query.parameters.insert(key.into(), typed.unwrap_or_else(|| text.into()));
                }
                ("parameter", None) => {
                    return Err(Failure::bad_request("a parameter must be KEY=VALUE"));
                }
                _ if OPTIONS.iter().any(|setting| setting.name == name) => {
                    query.set(&name, &value)?
                }
                _ => query.unknown.push((name, value)),
            }
        }
        query.checked()
    }

    /// Adds the gateway's schema, and its roots where the query names none.
    pub fn with_schema(mut self, args: &Args) -> Result<Self, Failure> {
        let Some(schema) = &args.schema else { return Ok(self) };
        self.settings.set_schema(schema);
        for (name, root, default) in [
            ("input-root", &mut self.input_root, &args.input_root),
            ("root", &mut self.root, &args.root),
        ] {
            if let (None, Some(default)) = (&root, default) {
                self.settings.set(name, root.insert(default.clone()))?;
            }
        }
        Ok(self)
    }

    /// The backend's query, with its `?`.
    pub fn passed_on(&self) -> String {
        let pair = |(index, (name, value)): (usize, &(String, String))| {
            format!("{}{}={}", if index == 0 { '?' } else { '&' }, escaped(name), escaped(value))
        };
        self.unknown.iter().enumerate().map(pair).collect()
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), Failure> {
        if !is_allowed(name) {
            let allowed: Vec<_> = OPTIONS
                .iter()
                .map(|setting| setting.name)
                .filter(|name| is_allowed(name))
                .collect();
            return Err(Failure::bad_request(format!(
                "the query can't have {name:?}; it may have {}",
                allowed.join(", ")
            )));
        }
        self.has_settings = true;
        match name {
            "input-root" => self.input_root = Some(value.trim().into()),
            "root" => self.root = Some(value.trim().into()),
            _ => {}
        }
        self.settings
            .set(name, value)
            .map_err(|error| Failure::bad_request(format!("{name}: {error}")))
    }

    fn checked(self) -> Result<Self, Failure> {
        self.settings.check().map_err(Failure::bad_request).map(|()| self)
    }
}

fn pairs(uri: &Uri) -> Result<Vec<(String, String)>, Failure> {
    let pairs = axum::extract::Query::try_from_uri(uri);
    Ok(pairs.map_err(|cause| Failure::bad_request(cause.body_text()))?.0)
}

fn is_allowed(name: &str) -> bool {
    let setting = OPTIONS.iter().find(|setting| setting.name == name && !setting.is_about_files);
    setting.is_some_and(|setting| {
        setting.group.is_among(&[Group::Reading, Group::Changing, Group::Writing])
    })
}

pub fn as_parameter(name: &str, value: Option<&str>) -> Option<String> {
    is_allowed(name)
        .then(|| value.map_or_else(|| format!("?{name}"), |value| format!("?{name}={value}")))
}
