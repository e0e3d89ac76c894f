//! The AWS variables, checked. No message here may show a value.

use std::collections::HashMap;
use std::time::Duration;

use datafusion::common::plan_err;
use datafusion::error::Result;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{BackoffConfig, RetryConfig};
use url::Url;

use super::profile::{self, Profile};

const ENDPOINTS: [&str; 4] =
    ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", profile::ENDPOINT];
const KEYS: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
/// Each is a set of variables that gives a role.
const ROLES: [&[&str]; 3] = [
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
];

pub fn from_environment() -> Result<AmazonS3Builder> {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?, value.to_string_lossy().into_owned()))
    };
    let variables = std::env::vars_os().filter_map(text);
    let mut variables: HashMap<_, _> =
        variables.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()).collect();
    // With no credentials, `object_store` would ask the address of EC2's metadata, on any machine.
    let lacks_credentials = !has_credentials(&variables)?;
    if lacks_credentials || Profile::name_in(&variables).is_some() {
        let profile = Profile::read(&variables)?;
        profile.add_place(&mut variables);
        if lacks_credentials {
            profile.add_keys(&mut variables)?;
        }
    }

    // DataFusion's pauses add up to most of a minute before a wrong endpoint shows.
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..Default::default() };
    let mut builder =
        AmazonS3Builder::new().with_retry(RetryConfig { backoff, ..Default::default() });
    let endpoint = ENDPOINTS.iter().find_map(|name| variables.get_key_value(*name));
    if let Some((name, endpoint)) = endpoint {
        let is_plain =
            |url: &Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        let Some(url) = Url::parse(endpoint).ok().filter(is_plain) else {
            return plan_err!("{name} must be a URL such as https://host:9000, with no keys in it");
        };
        builder = builder.with_allow_http(url.scheme() == "http");
        builder = builder.with_endpoint(url.as_str().trim_end_matches('/'));
    }
    for (name, value) in variables.iter().filter(|(name, _)| !ENDPOINTS.contains(&name.as_str())) {
        let Ok(key) = name.to_lowercase().parse() else { continue };
        let is_sent = matches!(
            key,
            AmazonS3ConfigKey::AccessKeyId
                | AmazonS3ConfigKey::SecretAccessKey
                | AmazonS3ConfigKey::Token
                | AmazonS3ConfigKey::Region
                | AmazonS3ConfigKey::DefaultRegion
        );
        if is_sent && !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return plan_err!(
                "{name} holds a space, a line ending or another stray character; set it again, \
                 and if it comes from a file, save that with Unix line endings"
            );
        }
        builder = builder.with_config(key, value);
    }
    Ok(builder)
}

fn has_credentials(variables: &HashMap<String, String>) -> Result<bool> {
    let has = |name: &&str| variables.contains_key(*name);
    let is = |name: &str, value: &str| {
        variables.get(name).is_some_and(|v| v.eq_ignore_ascii_case(value))
    };
    match KEYS.map(|name| has(&name)) {
        [true, true] => Ok(true),
        [true, false] => plan_err!("{} is set, but {} is not; set both", KEYS[0], KEYS[1]),
        [false, true] => plan_err!("{} is set, but {} is not; set both", KEYS[1], KEYS[0]),
        _ => Ok(ROLES.iter().any(|names| names.iter().all(has))
            || is("AWS_SKIP_SIGNATURE", "true")
            || is("AWS_EC2_METADATA_DISABLED", "false")),
    }
}
