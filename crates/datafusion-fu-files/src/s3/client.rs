//! An HTTP client that keeps only the code of a refusal. S3 quotes the request in the rest, with
//! its key id and session token, and `object_store` would put all that in its error.

use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

/// The usual 30 seconds cover a whole request, so three parts at once would need 1 MB a second.
const LONG_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LONG_BODY: usize = 256 << 10;

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connect = |options| ReqwestConnector::default().connect(options);
        let long = options.clone().with_timeout(LONG_TIMEOUT);
        Ok(HttpClient::new(Discreet { usual: connect(options)?, patient: connect(&long)? }))
    }
}

#[derive(Debug)]
struct Discreet {
    usual: HttpClient,
    patient: HttpClient,
}

#[async_trait]
impl HttpService for Discreet {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // The server answers only when it has copied an object, or has joined its parts.
        let is_long = request.body().content_length() > LONG_BODY
            || request.headers().contains_key("x-amz-copy-source")
            || (request.method() == "POST"
                && request.uri().query().is_some_and(|own| own.contains("uploadId")));
        let response = if is_long { &self.patient } else { &self.usual }.execute(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let body = String::from_utf8_lossy(&body);
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        let code = code.map_or("", |(code, _)| code);
        let way_out = match (code, head.status.as_u16()) {
            ("NoSuchBucket", _) => "the bucket does not exist; check its name and AWS_ENDPOINT_URL",
            ("ExpiredToken" | "InvalidToken", _) => "renew the keys and AWS_SESSION_TOKEN",
            ("AuthorizationHeaderMalformed", _) => "set AWS_REGION to the bucket's region",
            (_, 401 | 403) => {
                "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may do this in the bucket"
            }
            _ => "",
        };
        let parts: Vec<_> = [code, way_out].into_iter().filter(|part| !part.is_empty()).collect();
        Ok(HttpResponse::from_parts(head, parts.join(": ").into()))
    }
}
