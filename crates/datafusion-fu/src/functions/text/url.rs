//! `url_info`, the parts of a web address.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, StringViewArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::Itertools;
use url::{Host, Url};

use crate::common::kernels::{map_type, maps_with, record_of, record_type, texts};
use crate::udf::{Call, Doc, FunctionSpec, Row, Scalar};

const FIELDS: [&str; 6] = ["domain", "host", "protocol", "path", "port", "query"];

pub(super) static URL_INFO: Scalar = Scalar::new(
    FunctionSpec {
        name: "url_info",
        usage: "url_info(address)",
        parameters: &[Row("s")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "url_info(s)",
            description: "Gives `{domain, host, protocol, path, port, query}`, or NULL if `s` is not \
                an absolute URL. Host and path are as a browser would send them. `domain` is the \
                registrable one by the public suffix list, so an IP address has none. `port` is \
                NULL unless written. `query` maps each key to its first value, undecoded; a key \
                with no `=` maps to NULL. Needs the `web` feature.",
            example: "SELECT url_info('https://news.bbc.co.uk/a?x=1&y=&x=2') AS url",
            result: "url\n{domain: bbc.co.uk, host: news.bbc.co.uk, protocol: https, path: /a, \
                port: NULL, query: {x: 1, y: }}",
        }),
    },
    |call| {
        call.expect_text(0)?;
        let text = || DataType::Utf8View;
        let types = [text(), text(), text(), text(), DataType::Int32, map_type(&text(), &text())];
        Ok(record_type(FIELDS.into_iter().zip(types)))
    },
    run,
);

fn run(_: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let text = texts(&arguments[0])?;
    let urls = text.iter().map(|text| Url::parse(text?).ok()).collect_vec();
    let part = |read: fn(&Url) -> Option<&str>| -> ArrayRef {
        Arc::new(urls.iter().map(|url| read(url.as_ref()?)).collect::<StringViewArray>())
    };
    let ports = urls.iter().zip(&text).map(|(url, text)| written_port(url.as_ref()?, text?));
    let columns: [ArrayRef; 6] = [
        Arc::new(urls.iter().map(|url| domain(url.as_ref()?)).collect::<StringViewArray>()),
        part(Url::host_str),
        part(|url| Some(url.scheme())),
        part(|url| Some(url.path())),
        Arc::new(ports.map(|port| port.map(i32::from)).collect::<Int32Array>()),
        queries(
            &urls
                .iter()
                .zip(&text)
                .map(|(url, text)| written_query(url.as_ref()?, text?))
                .collect_vec(),
        )?,
    ];
    let nulls: NullBuffer = urls.iter().map(Option::is_some).collect();
    record_of(FIELDS.into_iter().zip(columns), Some(nulls))
}

/// The parser leaves the host as written under a scheme such as `s3`, so this reads it again.
fn domain(url: &Url) -> Option<String> {
    let Host::Domain(name) = Host::parse(url.domain()?).ok()? else { return None };
    psl::domain_str(&name).map(str::to_owned)
}

/// The parser drops a port that is its scheme's default, so this asks under a scheme with none.
fn written_port(url: &Url, text: &str) -> Option<u16> {
    url.port().or_else(|| {
        let default = url.port_or_known_default()?;
        let rest = text.split_once(':').filter(|(_, rest)| rest.contains(':'))?.1;
        Url::parse(&format!("x:{rest}")).ok()?.port().filter(|port| *port == default)
    })
}

/// The parser would percent-encode it.
fn written_query<'a>(url: &Url, text: &'a str) -> Option<&'a str> {
    url.query().and(text.trim().split_once('?')?.1.split('#').next())
}

fn queries(queries: &[Option<&str>]) -> Result<ArrayRef> {
    let (mut lengths, mut entries) = (Vec::new(), Vec::new());
    for query in queries {
        let pairs = query.unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let pairs =
            pairs.map(|pair| pair.split_once('=').map_or((pair, None), |(k, v)| (k, Some(v))));
        let before = entries.len();
        entries.extend(pairs.unique_by(|(key, _)| *key));
        lengths.push(entries.len() - before);
    }
    let keys = StringViewArray::from_iter_values(entries.iter().map(|(key, _)| key));
    let values: StringViewArray = entries.iter().map(|(_, value)| *value).collect();
    let nulls = queries.iter().map(Option::is_some).collect();
    maps_with(lengths, [Arc::new(keys), Arc::new(values)], Some(nulls))
}
