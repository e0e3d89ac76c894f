//! Distances on the Earth.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use itertools::{Itertools, izip};

use crate::common::kernels::doubles;
use crate::planner::registry::Registry;
use crate::udf::{Call, Doc, FunctionSpec, Parameter, Row, Scalar};

/// DataFu's radius.
const EARTH_MILES: f64 = 3958.75;
const KM_PER_MILE: f64 = 1.609_344;

const POINTS: &[Parameter] = &[Row("lat1"), Row("lon1"), Row("lat2"), Row("lon2")];

static MILES: Scalar = Scalar::new(
    FunctionSpec {
        name: "haversine_miles",
        usage: "haversine_miles(lat1, lon1, lat2, lon2)",
        parameters: POINTS,
        counts: 4..=4,
        doc: Some(Doc {
            syntax: "haversine_miles(lat1, lon1, lat2, lon2)",
            description: "Gives the great-circle distance between two points in degrees, on a \
                sphere with a radius of 3,958.75 miles. A latitude past ±90 is an error.",
            example: "SELECT round(haversine_miles(40.716, -73.995, 48.858, 2.342)) AS miles",
            result: "miles\n3626.0",
        }),
    },
    returns,
    |call, points| distances(call, points, EARTH_MILES),
);

static KM: Scalar = Scalar::new(
    FunctionSpec {
        name: "haversine_km",
        usage: "haversine_km(lat1, lon1, lat2, lon2)",
        parameters: POINTS,
        counts: 4..=4,
        doc: Some(Doc {
            syntax: "haversine_km(lat1, lon1, lat2, lon2)",
            description: "Gives `haversine_miles` in kilometres.",
            example: "SELECT round(haversine_km(0, 0, 0, 180)) AS km",
            result: "km\n20015.0",
        }),
    },
    returns,
    |call, points| distances(call, points, EARTH_MILES * KM_PER_MILE),
);

pub(crate) fn add_to(registry: &mut Registry) {
    registry.add(&MILES);
    registry.add(&KM);
}

fn returns(call: &Call) -> Result<DataType> {
    (0..POINTS.len()).try_for_each(|index| call.expect_number(index))?;
    Ok(DataType::Float64)
}

fn distances(call: &Call, points: &[ArrayRef], radius: f64) -> Result<ArrayRef> {
    let degrees: Vec<_> = points.iter().map(doubles).try_collect()?;
    for index in [0, 2] {
        if let Some(got) = degrees[index].iter().flatten().find(|latitude| latitude.abs() > 90.0) {
            return Err(call.bad_row(index, "be from -90 to 90", got, "put each latitude first"));
        }
    }
    let rows = izip!(&degrees[0], &degrees[1], &degrees[2], &degrees[3]);
    let distances = rows.map(|(a, b, c, d)| Some(radius * angle([a?, b?, c?, d?])));
    Ok(Arc::new(distances.collect::<Float64Array>()))
}

fn angle(degrees: [f64; 4]) -> f64 {
    let [lat1, lon1, lat2, lon2] = degrees.map(f64::to_radians);
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let a = haversine(lat2 - lat1) + lat1.cos() * lat2.cos() * haversine(lon2 - lon1);
    // Rounding takes `a` past 1 at antipodes.
    2.0 * a.clamp(0.0, 1.0).sqrt().asin()
}
