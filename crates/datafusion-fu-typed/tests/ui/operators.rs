use datafusion_fu_typed::rust_decimal::Decimal;
use datafusion_fu_typed::{Row, pred};
use serde::Deserialize;

#[derive(Row, Deserialize, PartialEq, PartialOrd)]
enum Level {
    Low,
    High,
}

#[derive(Row, Deserialize)]
struct Order {
    level: Level,
    backup: Option<Level>,
    price: Decimal,
}

fn main() {
    pred!(|o: &Order| o.level > Level::Low);
    pred!(|o: &Order| o.backup < Some(Level::High));
    pred!(|o: &Order| (Level::Low..Level::High).contains(&o.level));
    pred!(|o: &Order| o.price * Decimal::TWO > Decimal::TEN);
}
