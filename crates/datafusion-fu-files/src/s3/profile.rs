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

pub struct Profile {
    name: String,
    is_named: bool,
    settings: HashMap<String, String>,
    /// The indented lines below `s3 =`.
    of_s3: Option<String>,
}

impl Profile {
    pub fn name_in(set: &Variables) -> Option<&String> {
        set.get("AWS_PROFILE").or(set.get("AWS_DEFAULT_PROFILE"))
    }

    /// The one that `set` names, or the default one. It is empty if the files lack it.
    pub fn read(set: &Variables) -> Result<Self> {
        let file = |variable, usual| read(set.get(variable).map_or(usual, String::as_str));
        let mut config = file("AWS_CONFIG_FILE", "~/.aws/config")?;
        let mut credentials = file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials")?;
        let name = Self::name_in(set).map_or("default", String::as_str).to_owned();
        let mut sections = vec![config.remove(&name).filter(|_| name == "default")];
        sections.extend(
            ["", "\"", "'"].map(|quote| config.remove(&format!("profile {quote}{name}{quote}"))),
        );
        // The later wins.
        let settings = sections.into_iter().chain([credentials.remove(&name)]).flatten().flatten();
        let settings = settings.filter_map(|(key, value)| Some((key.to_lowercase(), value?)));
        let settings: HashMap<_, _> = settings.filter(|(_, value)| !value.is_empty()).collect();
        let services =
            settings.get("services").and_then(|own| config.remove(&format!("services {own}")));
        let of_s3 = services.and_then(|mut own| own.remove("s3")?).or(settings.get("s3").cloned());
        Ok(Self { name, is_named: Self::name_in(set).is_some(), settings, of_s3 })
    }

    /// Adds its region and endpoint, where `set` has none.
    pub fn add_place(&self, set: &mut Variables) {
        let nested =
            |lines: &String| parse(lines).ok()?.remove("default")?.remove("endpoint_url")?;
        let endpoint =
            self.of_s3.as_ref().and_then(nested).or(self.settings.get("endpoint_url").cloned());
        set.extend(endpoint.map(|url| (ENDPOINT.to_owned(), url)));
        if let Some(region) = self.settings.get("region") {
            set.entry("AWS_DEFAULT_REGION".to_owned()).or_insert(region.clone());
        }
    }

    /// Adds its keys to `set`, which has no credentials.
    pub fn add_keys(&self, set: &mut Variables) -> Result<()> {
        let name = &self.name;
        if let Some(key) = INDIRECT.iter().find(|key| self.settings.contains_key(**key)) {
            return plan_err!(
                "{NEEDS_CREDENTIALS}: the AWS profile {name} has {key}, and only keys are read from a \
                 profile; export AWS_PROFILE, and run: eval \"$(aws configure export-credentials --format env)\""
            );
        }
        let keys = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        if !keys[..2].iter().all(|key| self.settings.contains_key(*key)) {
            return match self.is_named {
                true => plan_err!(
                    "{NEEDS_CREDENTIALS}: AWS_PROFILE is {name}, but no such profile has \
                     aws_access_key_id and aws_secret_access_key; add it with aws configure"
                ),
                false => plan_err!(
                    "{NEEDS_CREDENTIALS}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; or AWS_PROFILE; \
                     or AWS_SKIP_SIGNATURE=true for a public bucket; or AWS_EC2_METADATA_DISABLED=false \
                     for an EC2 instance's role"
                ),
            };
        }
        set.remove("AWS_SESSION_TOKEN");
        set.extend(
            keys.iter()
                .filter_map(|key| Some((key.to_uppercase(), self.settings.get(*key)?.clone()))),
        );
        Ok(())
    }
}
