//! A profile in `~/.aws`, as the variables that would say the same. No message may show a key.

use std::collections::HashMap;
use std::io::ErrorKind;

use configparser::ini::{Ini, IniDefault};
use datafusion::common::plan_err;
use datafusion::error::Result;

use crate::error::file_error;
use crate::location::{NEEDS_CREDENTIALS, local_path};

type Variables = HashMap<String, String>;
type Sections = HashMap<String, HashMap<String, Option<String>>>;

/// It stands where a variable's name would, and so comes after them all.
pub const ENDPOINT: &str = "the profile's endpoint_url";
/// Each gets its credentials by running a program or by asking a service.
const INDIRECT: [&str; 5] =
    ["role_arn", "sso_session", "sso_start_url", "credential_process", "login_session"];

fn parse(text: &str) -> Result<Sections, String> {
    let mut rules = IniDefault::default();
    (rules.case_sensitive, rules.multiline, rules.enable_inline_comments) = (true, true, false);
    Ini::new_from_defaults(rules).read(text.trim_start_matches('\u{feff}').to_owned())
}

fn read(path: &str) -> Result<Sections> {
    match std::fs::read_to_string(local_path(path).unwrap_or_default()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Sections::new()),
        text => text.map_err(|error| error.to_string()).and_then(|text| parse(&text)).map_err(
            |problem| file_error(path, format!("AWS's settings cannot be read: {problem}")),
        ),
    }
}

/// The endpoint among the indented lines below `s3 =`.
fn nested_endpoint(lines: &str) -> Option<String> {
    parse(lines).ok()?.remove("default")?.remove("endpoint_url")?
}

/// Those of the profile that `set` names, or of the default one. `None` if that has no keys.
pub fn variables(set: &Variables) -> Result<Option<Variables>> {
    let file = |variable, usual| read(set.get(variable).map_or(usual, String::as_str));
    let mut config = file("AWS_CONFIG_FILE", "~/.aws/config")?;
    let mut credentials = file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
    let named = set.get("AWS_PROFILE").or(set.get("AWS_DEFAULT_PROFILE"));
    let name = named.map_or("default", String::as_str);
    // The later wins.
    let sections = [
        config.remove(name).filter(|_| name == "default"),
        config.remove(&format!("profile {name}")),
        credentials.remove(name),
    ];
    let settings = sections.into_iter().flatten().flatten();
    let settings: Variables =
        settings.filter_map(|(key, value)| Some((key.to_lowercase(), value?))).collect();
    let setting = |key: &str| settings.get(key).filter(|value| !value.is_empty()).cloned();
    if let Some(key) = INDIRECT.iter().find(|key| settings.contains_key(**key)) {
        return plan_err!(
            "{NEEDS_CREDENTIALS}: the AWS profile {name} has {key}, and only keys are read from a \
             profile; first run: eval \"$(aws configure export-credentials --format env)\""
        );
    }
    let (Some(id), Some(secret)) = (setting("aws_access_key_id"), setting("aws_secret_access_key"))
    else {
        return match named {
            None => Ok(None),
            Some(_) => plan_err!(
                "{NEEDS_CREDENTIALS}: AWS_PROFILE is {name}, but ~/.aws has no such profile with \
                 aws_access_key_id and aws_secret_access_key; add it with aws configure"
            ),
        };
    };
    let services = setting("services").and_then(|own| config.remove(&format!("services {own}")));
    let of_s3 = services.and_then(|mut services| services.remove("s3")?).or(setting("s3"));
    let found = [
        ("AWS_ACCESS_KEY_ID", Some(id)),
        ("AWS_SECRET_ACCESS_KEY", Some(secret)),
        ("AWS_SESSION_TOKEN", setting("aws_session_token")),
        ("AWS_DEFAULT_REGION", set.get("AWS_DEFAULT_REGION").cloned().or(setting("region"))),
        (ENDPOINT, of_s3.and_then(|lines| nested_endpoint(&lines)).or(setting("endpoint_url"))),
    ];
    Ok(Some(
        found.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(),
    ))
}
