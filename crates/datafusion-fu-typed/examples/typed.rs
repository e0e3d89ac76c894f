//! Typed reads: the compiler checks each column, and the engine runs each closure.
//!
//! From the repository's root: `cargo run --example typed`

use datafusion::error::Result;
use datafusion::prelude::*;
use datafusion_fu_typed::{Dedup, IntoTyped, ReadTyped, Row, pred, proj};
use futures::TryStreamExt;
use serde::Deserialize;

const FLIGHTS: &str = "examples/data/flights.parquet";

#[derive(Row, Deserialize)]
struct Flight {
    tailnum: Option<String>,
    origin: String,
    dest: String,
    #[serde(rename = "sched_ts")]
    scheduled: chrono::DateTime<chrono::Utc>,
    arr_delay: Option<i64>,
}

#[derive(Row, Deserialize)]
struct Route {
    origin: String,
    dest: String,
    flights: i64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let ctx = SessionContext::new();

    // Each plane's latest flight to the West Coast, if that was two hours late.
    let (coast, late) = (["LAX", "SEA", "SFO"], 120);
    let plane = proj!(|f: &Flight| f.tailnum).exprs();
    let time = proj!(|f: &Flight| f.scheduled).exprs();
    let mut planes = ctx
        .read_typed::<Flight>(FLIGHTS)
        .await?
        .filter(pred!(|f: &Flight| f.tailnum.is_some() && coast.contains(&f.dest.as_str())))?
        .dedup(Dedup::latest(plane, time))?
        .filter(pred!(|f: &Flight| f.arr_delay.is_some_and(|minutes| minutes > late)))?
        .select(proj!(|f: &Flight| (f.tailnum.unwrap_or_default(), f.origin, f.scheduled)))?
        .collect()
        .await?;
    planes.sort();
    for (tailnum, origin, scheduled) in planes {
        println!("{tailnum} from {origin} at {scheduled}");
    }

    // Any SQL query, as a stream of structs.
    ctx.register_parquet("flights", FLIGHTS, ParquetReadOptions::default()).await?;
    let busiest = "SELECT origin, dest, count(*) AS flights FROM flights \
                   GROUP BY origin, dest ORDER BY flights DESC LIMIT 3";
    let mut routes = ctx.sql(busiest).await?.typed::<Route>()?.stream().await?;
    while let Some(Route { origin, dest, flights }) = routes.try_next().await? {
        println!("{origin} to {dest}: {flights} flights");
    }
    Ok(())
}
