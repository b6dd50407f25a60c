//! The name that a file gets in another format.

use crate::io::Format;

/// What the Hugging Face libraries call a model's weights in each format: the stem and the extension.
const MODEL_NAMES: [(&str, &str, &str); 2] =
    [("safetensors", "model", "safetensors"), ("pytorch", "pytorch_model", "bin")];

/// `from` is the format that the name tells, if any. In a model's folder, the result is a name that its libraries look for.
pub(super) fn converted(
    name: &str,
    from: Option<Format>,
    to: Option<Format>,
    is_model: bool,
) -> String {
    let Some(to) = to.filter(|to| Some(*to) != from) else { return name.into() };
    let (stem, old) = name.rsplit_once('.').filter(|_| from.is_some()).unwrap_or((name, ""));
    if to.extensions().contains(&old) {
        return name.into();
    }
    let model_name =
        |format: Format| MODEL_NAMES.iter().find(|(own, ..)| is_model && *own == format.name());
    let Some(((_, old_start, _), (_, start, extension))) =
        from.and_then(model_name).zip(model_name(to))
    else {
        return format!("{stem}.{}", to.extensions().first().unwrap_or(&to.name()));
    };
    match stem.strip_prefix(old_start) {
        Some(rest) => format!("{start}{rest}.{extension}"),
        None => format!("{stem}.{extension}"),
    }
}
