//! Dates and timestamps. A column may count in any unit, and a constant may fall between two
//! counts.

use std::sync::Arc;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast as cast_array;
use datafusion::arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int64Type, TimeUnit};
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::datetime::expr_fn::date_part;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::prelude::{Expr, cast, lit};

use super::{Col, Term};

const MILLISECOND: i128 = 1_000_000;
const SECOND: i128 = 1000 * MILLISECOND;
const DAY: i128 = 86_400 * SECOND;
const NANOSECONDS: DataType = DataType::Decimal128(38, 0);

#[derive(Debug, Clone)]
pub struct Instant {
    pub(super) time: DateTime<Utc>,
    pub(super) zoned: bool,
}

impl Instant {
    fn nanoseconds(&self) -> i128 {
        i128::from(self.time.timestamp()) * SECOND + i128::from(self.time.timestamp_subsec_nanos())
    }

    /// As a result. Microseconds span every year, and only they are kept outside 1677 to 2262.
    pub(super) fn sql(&self) -> Expr {
        let zone = self.zoned.then(|| "UTC".into());
        lit(match self.time.timestamp_nanos_opt().filter(|count| count % 1000 != 0) {
            Some(count) => ScalarValue::TimestampNanosecond(Some(count), zone),
            None => ScalarValue::TimestampMicrosecond(Some(self.time.timestamp_micros()), zone),
        })
    }
}

/// A timestamp in a form that compares exactly with any other.
pub(super) fn nanoseconds(timestamp: Term) -> Expr {
    match timestamp {
        Term::Instant(instant) => lit(ScalarValue::Decimal128(Some(instant.nanoseconds()), 38, 0)),
        other => Steps::call("fu_epoch_nanos", 1, NANOSECONDS, other.sql()),
    }
}

impl Col<NaiveDate> {
    pub fn year(self) -> Col<i32> {
        date_part(lit("year"), self.sql()).into()
    }

    pub fn month(self) -> Col<u32> {
        cast(date_part(lit("month"), self.sql()), DataType::UInt32).into()
    }

    pub fn day(self) -> Col<u32> {
        cast(date_part(lit("day"), self.sql()), DataType::UInt32).into()
    }
}

macro_rules! timestamp {
    ($rust:ty, $date:ident) => {
        impl Col<$rust> {
            pub fn $date(self) -> Col<NaiveDate> {
                Steps::call("fu_utc_date", DAY, DataType::Date32, self.sql()).into()
            }

            pub fn year(self) -> Col<i32> {
                self.$date().year()
            }

            pub fn month(self) -> Col<u32> {
                self.$date().month()
            }

            pub fn day(self) -> Col<u32> {
                self.$date().day()
            }
        }
    };
}
timestamp!(NaiveDateTime, date);
timestamp!(DateTime<Utc>, date_naive);

impl Col<DateTime<Utc>> {
    pub fn timestamp(self) -> Col<i64> {
        Steps::call("fu_epoch_seconds", SECOND, DataType::Int64, self.sql()).into()
    }

    pub fn timestamp_millis(self) -> Col<i64> {
        Steps::call("fu_epoch_millis", MILLISECOND, DataType::Int64, self.sql()).into()
    }
}

/// The whole steps from 1970 to a timestamp. Compared with a constant, the optimizer turns it into
/// a range of the column itself, which prunes.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Steps {
    name: &'static str,
    nanoseconds: i128,
    output: DataType,
    signature: Signature,
}

impl Steps {
    fn call(name: &'static str, nanoseconds: i128, output: DataType, timestamp: Expr) -> Expr {
        let signature = Signature::any(1, Volatility::Immutable);
        ScalarUDF::from(Self { name, nanoseconds, output, signature }).call(vec![timestamp])
    }
}

fn nanoseconds_per_count(timestamp: &DataType) -> i128 {
    match timestamp {
        DataType::Dictionary(_, values) => nanoseconds_per_count(values),
        DataType::Timestamp(TimeUnit::Second, _) => SECOND,
        DataType::Timestamp(TimeUnit::Millisecond, _) => MILLISECOND,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1000,
        _ => 1,
    }
}

impl ScalarUDFImpl for Steps {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.output.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let timestamps = call.args[0].to_array(call.number_rows)?;
        let unit = nanoseconds_per_count(timestamps.data_type());
        let counts = cast_array(&timestamps, &DataType::Int64)?;
        let counts = counts.as_primitive::<Int64Type>();
        let steps = |count: i64| (i128::from(count) * unit).div_euclid(self.nanoseconds);
        let steps: ArrayRef = match self.output {
            DataType::Date32 => {
                Arc::new(counts.unary_opt::<_, Date32Type>(|c| steps(c).try_into().ok()))
            }
            DataType::Int64 => {
                Arc::new(counts.unary_opt::<_, Int64Type>(|c| steps(c).try_into().ok()))
            }
            _ => Arc::new(counts.unary::<_, Decimal128Type>(steps).with_data_type(NANOSECONDS)),
        };
        Ok(ColumnarValue::Array(steps))
    }

    fn preimage(
        &self,
        args: &[Expr],
        constant: &Expr,
        info: &SimplifyContext,
    ) -> Result<PreimageResult> {
        let steps = match constant.as_literal() {
            Some(ScalarValue::Decimal128(Some(steps), _, 0)) => *steps,
            Some(ScalarValue::Int64(Some(steps))) => i128::from(*steps),
            Some(ScalarValue::Date32(Some(steps))) => i128::from(*steps),
            _ => return Ok(PreimageResult::None),
        };
        let timestamp = info.get_data_type(&args[0])?;
        let unit = nanoseconds_per_count(&timestamp);
        let first_count =
            |steps: i128| i64::try_from(-(-steps * self.nanoseconds).div_euclid(unit));
        let (DataType::Timestamp(..), Ok(low), Ok(high)) =
            (&timestamp, first_count(steps), first_count(steps + 1))
        else {
            return Ok(PreimageResult::None);
        };
        let bound = |count: i64| ScalarValue::from(count).cast_to(&timestamp);
        let interval = Box::new(Interval::try_new(bound(low)?, bound(high)?)?);
        Ok(PreimageResult::Range { expr: args[0].clone(), interval })
    }
}
