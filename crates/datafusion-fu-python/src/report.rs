//! A report in every form that Python shows.

use datafusion_fu_session::output::{Format, html_fragment};
use datafusion_fu_session::reports::Report;
use pyo3::IntoPyObject;

#[derive(Debug, IntoPyObject)]
pub struct Rendered {
    text: String,
    markdown: String,
    html: String,
    fragment: String,
}

impl From<Report> for Rendered {
    fn from(report: Report) -> Self {
        let [text, markdown, html] =
            [Format::Table, Format::Markdown, Format::Html].map(|format| report.render(format));
        Self { text, markdown, fragment: html_fragment(&html).to_owned(), html }
    }
}
