use datafusion_fu_typed::{Row, pred, proj};
use serde::Deserialize;

#[derive(Row, Deserialize)]
struct Play {
    user: User,
    ms: i64,
    rating: Option<f64>,
    tags: Vec<String>,
}

#[derive(Row, Deserialize)]
struct User {
    country: String,
}

fn main() {
    pred!(|p: &Play| p.ms > "long");
    pred!(|p: &Play| p.ms as f64 > 0.5);
    pred!(|p: &Play| 1000 / p.ms > 2);
    pred!(|p: &Play| p.tags == ["live"]);
    proj!(|p: &Play| User { country: p.ms });
}
