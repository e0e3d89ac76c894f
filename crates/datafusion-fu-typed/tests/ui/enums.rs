use datafusion_fu_typed::Row;
use serde::Deserialize;

#[derive(Row, Deserialize)]
enum Payment {
    Cash,
    Card(String),
}

#[derive(Row, Deserialize)]
#[serde(untagged)]
enum Nameless {
    Live,
}

#[derive(Row, Deserialize)]
// serde itself only warns of this.
enum Twice {
    Live,
    #[serde(rename = "Live")]
    Concert,
}

fn main() {}
