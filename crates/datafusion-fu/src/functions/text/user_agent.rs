//! `user_agent_class`, the kind of device behind a request.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use woothee::parser::Parser;

use crate::common::kernels::texts;
use crate::udf::{Call, Doc, FunctionSpec, Row, Scalar};

pub(super) static CLASS: Scalar = Scalar::new(
    FunctionSpec {
        name: "user_agent_class",
        usage: "user_agent_class(agent)",
        parameters: &[Row("s")],
        counts: 1..=1,
        doc: Some(Doc {
            syntax: "user_agent_class(s)",
            description: "Gives `'mobile'` for the user agent of a phone or tablet, and `'desktop'` \
                for any other, crawlers and unknown ones too. Needs the `web` feature.",
            example: "SELECT user_agent_class('Mozilla/5.0 (iPhone; CPU iPhone OS 17_0 like Mac OS X)') AS class",
            result: "class\nmobile",
        }),
    },
    |call| call.expect_text(0).map(|()| DataType::Utf8View),
    run,
);

fn run(_: &Call, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (agents, parser) = (texts(&arguments[0])?, Parser::new());
    let classify = |agent| match parser.parse(agent).map(|parsed| parsed.category) {
        Some("smartphone" | "mobilephone") => "mobile",
        _ => "desktop",
    };
    // Logs repeat a few agents.
    let mut known = HashMap::new();
    let classes =
        agents.iter().map(|agent| Some(*known.entry(agent?).or_insert_with_key(|a| classify(a))));
    Ok(Arc::new(classes.collect::<StringViewArray>()))
}
