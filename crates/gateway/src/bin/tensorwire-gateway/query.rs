//! A request's query: the options of the library's table that name no file and no limit.

use axum::http::{StatusCode, Uri};
use tensorwire::options::{Group, OPTIONS, Settings};
use tensorwire_gateway::Error;

fn is_allowed(name: &str) -> bool {
    let setting = OPTIONS.iter().find(|setting| setting.name == name && !setting.is_about_files);
    setting.is_some_and(|setting| {
        matches!(setting.group, Group::Reading | Group::Changing | Group::Writing)
    })
}

pub fn as_parameter(name: &str, value: Option<&str>) -> Option<String> {
    is_allowed(name)
        .then(|| value.map_or_else(|| format!("?{name}"), |value| format!("?{name}={value}")))
}

pub fn parse(uri: &Uri) -> Result<Settings, Error> {
    let wrong = |what: String| Error::new(StatusCode::BAD_REQUEST, what);
    let pairs = axum::extract::Query::<Vec<(String, String)>>::try_from_uri(uri)
        .map_err(|cause| wrong(cause.body_text()))?;
    let mut settings = Settings::new(as_parameter);
    for (name, value) in pairs.0 {
        if !is_allowed(&name) {
            let allowed: Vec<_> = OPTIONS
                .iter()
                .map(|setting| setting.name)
                .filter(|name| is_allowed(name))
                .collect();
            return Err(wrong(format!(
                "the query can't have {name:?}; it may have {}",
                allowed.join(", ")
            )));
        }
        settings.set(&name, &value).map_err(|error| wrong(format!("{name}: {error}")))?;
    }
    settings.check().map_err(|error| wrong(error.to_string())).map(|()| settings)
}
