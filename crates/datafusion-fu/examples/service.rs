//! The pack inside a tokio service: one shared session, and a task per request.
//!
//! From the repository's root: `cargo run --example service`

use datafusion::arrow::util::pretty::pretty_format_batches;
use datafusion::error::Result;
use datafusion::prelude::*;
use datafusion::scalar::ScalarValue;
use datafusion_fu::{DataFrameExt, Sessions};

/// A request answered in SQL. The caller's text is a parameter, never part of the query.
async fn latest_flight(ctx: SessionContext, tailnum: &str) -> Result<String> {
    let sql = "SELECT tailnum, sched_ts, dest \
               FROM dedup(flights, key => tailnum, latest => sched_ts) WHERE tailnum = $1";
    let frame = ctx.sql(sql).await?.with_param_values(vec![ScalarValue::from(tailnum)])?;
    Ok(pretty_format_batches(&frame.collect().await?)?.to_string())
}

/// A request answered with no SQL text.
async fn working_days(ctx: SessionContext, tailnum: &str) -> Result<String> {
    let days = Sessions::new([col("tailnum")], col("sched_ts"), lit("12 hours"));
    let frame = ctx.table("flights").await?.sessions(days)?;
    let count = frame.filter(col("tailnum").eq(lit(tailnum)))?.count().await?;
    Ok(format!("{tailnum} flew {count} sessions"))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = SessionContext::new();
    datafusion_fu::register_all(&ctx)?;
    ctx.register_parquet("flights", "examples/data/flights.parquet", Default::default()).await?;

    let requests = [
        tokio::spawn(latest_flight(ctx.clone(), "N14228")),
        tokio::spawn(working_days(ctx.clone(), "N14228")),
    ];
    for request in requests {
        println!("{}", request.await??);
    }
    Ok(())
}
