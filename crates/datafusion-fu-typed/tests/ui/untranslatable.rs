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

fn is_long(ms: i64) -> bool {
    ms > 1000
}

fn main() {
    pred!(|p| p.ms > 10);
    pred!(|p: &Play| is_long(p.ms));
    pred!(|p: &Play| p.rating.unwrap() > 3.0);
    pred!(|p: &Play| p.user.country.trim() == "SE");
    pred!(|p: &Play| p.tags[0] == "live");
    proj!(|p: &Play| p.ms << 1);
}
