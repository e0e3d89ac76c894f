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
    pred!(|p: &Play| p.millis > 10);
    pred!(|p: &Play| p.user.contry == "SE");
    proj!(|p: &Play| (p.ms, p.user.id));
    proj!(|p: &Play| User { county: p.user.country });
}
