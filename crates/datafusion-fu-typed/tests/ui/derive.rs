use datafusion_fu_typed::Row;
use serde::Deserialize;

#[derive(Row, Deserialize)]
struct Lenient {
    #[serde(default)]
    ms: i64,
    #[serde(rename = "stars", skip)]
    rating: f64,
}

#[derive(Row, Deserialize)]
struct Unsupported {
    initial: char,
}

#[derive(Row, Deserialize)]
struct Id(i64);

fn main() {}
