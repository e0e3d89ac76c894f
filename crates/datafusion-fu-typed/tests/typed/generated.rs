//! Generated predicates against their own closures. `CASES=5000` runs more, and `SEED=7` others.

use std::collections::{HashMap, HashSet};

use chrono::Datelike;
use datafusion::prelude::*;
use datafusion_fu_typed::{IntoTyped, Pred, ReadTyped, Row, TypedFrame, pred, proj};
use rand::prelude::*;
use rust_decimal::Decimal;
use serde::Deserialize;

use crate::records::{Draw, Kind, Record, batch};
use crate::support::{text, write};

/// One test for each operator, of which the run picks one.
macro_rules! compared {
    ($draw:ident, |$r:ident| $left:expr, $right:expr) => {
        match $draw.one(&[0, 1, 2, 3, 4, 5]) {
            0 => pred!(move |$r: &Record| $left == $right),
            1 => pred!(move |$r: &Record| $left != $right),
            2 => pred!(move |$r: &Record| $left < $right),
            3 => pred!(move |$r: &Record| $left <= $right),
            4 => pred!(move |$r: &Record| $left > $right),
            _ => pred!(move |$r: &Record| $left >= $right),
        }
    };
}

const KINDS: usize = 111;

fn test(draw: &mut Draw, kind: usize) -> Pred<'static, Record> {
    let (n, small, x, s, b) =
        (draw.integer(), draw.small(), draw.float(), draw.text(), draw.flag());
    let (maybe, y, note) =
        (draw.maybe(Draw::integer), draw.maybe(|d| d.float() as f32), draw.maybe(Draw::text));
    let (vote, day, at, until) =
        (draw.maybe(Draw::flag), draw.day(), draw.any_time(), draw.any_time());
    let (ns, xs, texts) = (draw.list(Draw::integer), draw.list(Draw::float), draw.list(Draw::text));
    let (maybes, times) = (draw.list(|d| d.maybe(Draw::integer)), draw.list(Draw::any_time));
    let (big, divisor) = (draw.one(&[0, 1 << 63, u64::MAX]), draw.one(&[1, 2, 7]));
    let set: HashSet<String> = texts.iter().cloned().collect();
    let limits: HashMap<String, i64> = texts.iter().map(|text| (text.clone(), n)).collect();
    let (d, ds) = (draw.any_decimal(), draw.list(Draw::any_decimal));
    let (sort, was) = (draw.kind(), draw.maybe(Draw::kind));
    let sorts: HashSet<Kind> = draw.list(Draw::kind).into_iter().collect();
    match kind {
        0 => compared!(draw, |r| r.n, n),
        1 => compared!(draw, |r| n, r.user.user_id),
        2 => compared!(draw, |r| r.n, r.user.user_id),
        3 => compared!(draw, |r| r.big, big),
        4 => compared!(draw, |r| r.tiny as i64, n),
        5 => compared!(draw, |r| f64::from(r.tiny), r.x),
        6 => compared!(draw, |r| r.x, x),
        7 => compared!(draw, |r| x, r.user.score),
        8 => compared!(draw, |r| r.x, r.user.score),
        9 => compared!(draw, |r| r.y, y),
        10 => compared!(draw, |r| r.y.map(|y| y as f64), Some(r.x)),
        11 => compared!(draw, |r| maybe, r.maybe),
        12 => compared!(draw, |r| r.maybe, r.user.age.map(|age| i64::from(age) - 1)),
        13 => compared!(draw, |r| r.maybe, None),
        14 => compared!(draw, |r| r.maybe.unwrap_or(n), r.n),
        15 => compared!(draw, |r| r.user.age.unwrap_or_default(), 1),
        16 => compared!(draw, |r| r.y.unwrap_or(f32::NAN), 0.0),
        17 => compared!(draw, |r| r.vote, vote),
        18 => compared!(draw, |r| r.flag, b),
        19 => compared!(draw, |r| r.x > 0.0, r.user.is_new),
        20 => compared!(draw, |r| r.title, s),
        21 => compared!(draw, |r| s.as_str(), r.user.name.as_str()),
        22 => compared!(draw, |r| r.note.as_deref(), note.as_deref()),
        23 => compared!(draw, |r| r.title, r.user.name),
        24 => compared!(draw, |r| r.title.len(), r.tags.len()),
        25 => compared!(draw, |r| r.title.to_lowercase(), r.user.name.to_uppercase()),
        26 => compared!(draw, |r| r.day, day),
        27 => compared!(draw, |r| r.at, at),
        28 => compared!(draw, |r| at, r.user.seen),
        29 => compared!(draw, |r| r.at, r.user.seen),
        30 => compared!(draw, |r| r.local, Some(at.naive_utc())),
        31 => compared!(draw, |r| r.local.unwrap_or(until.naive_utc()), at.naive_utc()),
        32 => compared!(draw, |r| r.user.seen.date_naive(), day),
        33 => compared!(draw, |r| r.at.date_naive(), r.day),
        34 => compared!(draw, |r| r.at.timestamp(), at.timestamp()),
        35 => compared!(draw, |r| r.at.timestamp_millis(), r.n),
        36 => compared!(draw, |r| r.day.year(), day.year()),
        37 => compared!(draw, |r| r.at.month() + r.day.day(), 31),
        38 => compared!(draw, |r| r.n.wrapping_mul(r.user.user_id), n),
        39 => compared!(draw, |r| r.n.wrapping_add(n), 0),
        40 => compared!(draw, |r| r.tiny.wrapping_sub(100), 0),
        41 => compared!(draw, |r| r.big.wrapping_add(big), 1),
        42 => compared!(draw, |r| r.n / divisor, r.n % divisor),
        43 => compared!(draw, |r| -(r.tiny as i16), (r.tiny as i16).abs()),
        44 => compared!(draw, |r| r.x / r.user.score, x),
        45 => compared!(draw, |r| -r.x * x + r.x % 2.0, r.user.score.abs()),
        46 => compared!(draw, |r| if r.flag { r.n } else { n }, r.user.user_id),
        47 => compared!(draw, |r| r.user.address.as_ref().map(|a| a.zip), Some(small)),
        48 => compared!(
            draw,
            |r| r.user.address.as_ref().and_then(|a| a.geo.as_ref()).and_then(|g| g.lat),
            Some(x)
        ),
        49 => compared!(
            draw,
            |r| r.user.address.as_ref().map(|a| a.city.as_deref()),
            Some(note.as_deref())
        ),
        50 => pred!(|r: &Record| r.flag),
        51 => pred!(|r: &Record| r.user.is_new && r.vote.unwrap_or(true)),
        52 => pred!(|r: &Record| r.user.address.is_none()),
        53 => pred!(|r: &Record| r.user.address.as_ref().is_some_and(|a| a.geo.is_some())),
        54 => pred!(move |r: &Record| r.user.address.as_ref().is_none_or(|a| a.zip > small)),
        55 => pred!(move |r: &Record| r.user.score.is_nan() || r.x.is_finite() == b),
        56 => pred!(move |r: &Record| r.title.starts_with(&s)),
        57 => pred!(move |r: &Record| r.user.name.starts_with(s.as_str()) || r.title.is_empty()),
        58 => pred!(move |r: &Record| r.title.ends_with(&s) || r.user.name.contains('%')),
        59 => pred!(move |r: &Record| r.title.contains(&s) && s.contains(&r.user.name)),
        60 => pred!(|r: &Record| r.title.starts_with(&r.user.name)),
        61 => pred!(move |r: &Record| r.tags.contains(&s)),
        62 => pred!(|r: &Record| r.tags.contains(&r.title) || r.items.is_empty()),
        63 => pred!(move |r: &Record| r.tags.iter().all(|t| t.starts_with(&s))),
        64 => pred!(move |r: &Record| r.weights.contains(&x)),
        65 => pred!(|r: &Record| r.weights.iter().all(|&w| w < r.user.score)),
        66 => pred!(move |r: &Record| r.counts.as_ref().is_some_and(|c| c.contains(&maybe))),
        67 => {
            pred!(move |r: &Record| r.counts.as_ref().is_none_or(|c| c.iter().all(|n| *n > maybe)))
        }
        68 => pred!(move |r: &Record| r.items.iter().any(|i| i.quantity > small && i.sku != s)),
        69 => pred!(|r: &Record| r
            .items
            .iter()
            .any(|i| i.marks.iter().any(|m| *m < r.n) && r.tags.contains(&i.sku))),
        70 => pred!(move |r: &Record| r
            .items
            .iter()
            .all(|i| i.marks.contains(&n) || i.marks.len() > 2)),
        71 => pred!(move |r: &Record| ns.contains(&r.user.user_id)),
        72 => pred!(move |r: &Record| xs.contains(&r.x)),
        73 => pred!(move |r: &Record| set.contains(r.user.name.as_str())),
        74 => pred!(move |r: &Record| maybes.contains(&r.maybe)),
        75 => pred!(move |r: &Record| times.contains(&r.at)),
        76 => pred!(move |r: &Record| (at..until).contains(&r.user.seen)),
        77 => pred!(move |r: &Record| (0.0..=x).contains(&r.user.score)),
        78 => pred!(move |r: &Record| texts.iter().any(|t| r.title.starts_with(t))),
        79 => pred!(move |r: &Record| maybe.is_none_or(|least| r.n >= least)),
        80 => pred!(|r: &Record| matches!(r.maybe, None | Some(-1..2 | i64::MAX))),
        81 => pred!(|r: &Record| matches!(r.note.as_deref(), Some(n) if n.len() > 1)),
        82 => pred!(move |r: &Record| {
            let (user, least) = (n, small);
            let address = &r.user.address;
            if let Some(a) = address { a.zip >= least } else { r.n == user }
        }),
        83 => compared!(draw, |r| r.price, d),
        84 => compared!(draw, |r| d, r.rate),
        85 => compared!(draw, |r| r.cost, Some(d)),
        86 => compared!(draw, |r| r.price, r.rate),
        87 => compared!(draw, |r| r.cost.unwrap_or(d), r.price),
        88 => compared!(draw, |r| Decimal::from(r.n), d),
        89 => compared!(draw, |r| r.cost.unwrap_or_default(), Decimal::from(r.big)),
        90 => {
            pred!(move |r: &Record| ds.contains(&r.price) || ds.contains(&r.cost.unwrap_or(r.rate)))
        }
        91 => pred!(move |r: &Record| (-d.abs()..d.abs()).contains(&r.price)),
        92 => pred!(move |r: &Record| r.items.iter().any(|i| i.price > d || ds.contains(&i.price))),
        93 => pred!(move |r: &Record| r.kind == sort),
        94 => pred!(move |r: &Record| r.was != was),
        95 => pred!(|r: &Record| r.was == Some(r.kind)),
        96 => pred!(move |r: &Record| r.was.unwrap_or(sort) == r.kind),
        97 => pred!(|r: &Record| matches!(r.was, None | Some(Kind::Live | Kind::Unknown))),
        98 => pred!(move |r: &Record| sorts.contains(&r.kind)),
        99 => pred!(move |r: &Record| r.items.iter().all(|i| i.kind == sort || i.kind == r.kind)),
        100 => pred!(move |r: &Record| r.stock.contains_key(&s) || r.fees.is_empty()),
        101 => pred!(|r: &Record| r.stock.contains_key(&r.title) || r.fees.contains_key(&r.kind)),
        102 => compared!(draw, |r| r.stock.len(), r.fees.len()),
        103 => compared!(draw, |r| r.stock.get(&s), maybe.as_ref()),
        104 => compared!(draw, |r| r.stock.get("a").copied().unwrap_or(0), r.n),
        105 => compared!(draw, |r| r.fees.get(&sort).copied(), Some(r.cost)),
        106 => pred!(move |r: &Record| r
            .items
            .iter()
            .any(|i| r.fees.get(&i.kind).is_some_and(|f| *f < Some(d)))),
        107 => pred!(move |r: &Record| r
            .shelves
            .as_ref()
            .and_then(|m| m.get(&n))
            .is_some_and(|i| i.price <= d)),
        108 => {
            pred!(move |r: &Record| r.stock.keys().any(|k| *k > s)
                && r.stock.values().all(|v| *v != n))
        }
        109 => pred!(move |r: &Record| limits.contains_key(&r.title)),
        _ => pred!(move |r: &Record| match maybe {
            Some(n) if n > 0 => r.n < n,
            Some(_) => r.flag,
            None => b,
        }),
    }
}

fn tree(draw: &mut Draw, depth: usize) -> Pred<'static, Record> {
    let kind = draw.rng.random_range(0..KINDS);
    match if depth == 0 { 0 } else { draw.one(&[0, 1, 2, 3]) } {
        0 => test(draw, kind),
        1 => !tree(draw, depth - 1),
        2 => tree(draw, depth - 1).and(tree(draw, depth - 1)),
        _ => tree(draw, depth - 1).or(tree(draw, depth - 1)),
    }
}

fn context(draw: &mut Draw, pushdown: bool) -> SessionContext {
    let config = SessionConfig::new()
        .with_target_partitions(draw.one(&[1, 3]))
        .with_batch_size(draw.one(&[5, 8192]))
        .set_bool("datafusion.execution.parquet.pushdown_filters", pushdown);
    SessionContext::new_with_config(config)
}

struct Source {
    name: &'static str,
    records: Vec<Record>,
    frame: TypedFrame<Record>,
}

async fn sources(draw: &mut Draw, folder: &std::path::Path) -> Vec<Source> {
    let new = draw.records(0..60);
    draw.old = true;
    let old = draw.records(60..90);
    draw.old = false;
    write(&folder.join("new.parquet"), &batch(&new, false), 3);
    write(&folder.join("old.parquet"), &batch(&old, true), 2);
    let both = [new.clone(), old].concat();
    let mut sources = Vec::new();
    for (name, path, pushdown, records) in [
        ("one file", folder.join("new.parquet"), false, &new),
        ("evolved files", folder.into(), false, &both),
        ("evolved files with pushdown", folder.into(), true, &both),
    ] {
        let frame = context(draw, pushdown).read_typed(text(&path)).await.unwrap();
        sources.push(Source { name, records: records.clone(), frame });
    }
    let frame =
        context(draw, false).read_batch(batch(&new, false).slice(1, 58)).unwrap().typed().unwrap();
    sources.push(Source { name: "memory", records: new[1..59].to_vec(), frame });
    sources
}

async fn check(pred: &Pred<'_, Record>, source: &Source, as_expr: bool, case: &str) {
    let wanted: Vec<_> = source.records.iter().filter(|r| pred.eval(r)).map(|r| r.id).collect();
    let run = async {
        let frame = source.frame.clone();
        // A bare expression has no defence against a decoder that drops it.
        let frame = match as_expr && !source.name.ends_with("pushdown") {
            true => frame.transform(|frame| frame.filter(pred.expr()))?,
            false => frame.filter(pred.clone())?,
        };
        frame.select(proj!(|r: &Record| r.id))?.collect().await
    };
    let mut got = run.await.unwrap_or_else(|e| panic!("{case} on {}: {pred:?}: {e}", source.name));
    got.sort();
    assert_eq!(got, wanted, "{case} on {}: {pred:?}", source.name);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_engine_keeps_the_rows_that_the_closure_accepts() {
    let cases = std::env::var("CASES").map_or(2 * KINDS, |cases| cases.parse().unwrap());
    let seed = std::env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
    for round in seed..seed + cases.div_ceil(KINDS) {
        let mut draw = Draw { rng: StdRng::seed_from_u64(round as u64), old: false };
        let folder = tempfile::tempdir().unwrap();
        let sources = sources(&mut draw, folder.path()).await;
        for kind in 0..KINDS {
            let single = test(&mut draw, kind);
            let case = format!("round {round}, kind {kind}");
            for pred in [single.clone(), !single, tree(&mut draw, 3)] {
                check(
                    &pred,
                    &sources[(round + kind) % sources.len()],
                    draw.one(&[true, false, false]),
                    &case,
                )
                .await;
            }
        }
    }
}

#[derive(Row, Deserialize, Debug, PartialEq)]
struct Summary {
    id: i64,
    #[serde(rename = "where")]
    place: Option<(i32, Option<String>)>,
    user: crate::records::User,
    is_live: bool,
    last: chrono::NaiveDateTime,
    source: String,
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_and_projections_decode_to_what_was_written() {
    // As text, so that NaN equals itself, and with no zeros at the end of a fraction.
    fn shown<T: std::fmt::Debug>(rows: impl IntoIterator<Item = T>) -> Vec<String> {
        fn trimmed(word: &str) -> &str {
            if word.contains('.') { word.trim_end_matches('0').trim_end_matches('.') } else { word }
        }
        let show = |row| {
            Vec::from_iter(format!("{row:?}").split([',', ' ', ')', '}', ']']).map(trimmed))
                .join(" ")
        };
        let mut rows: Vec<_> = rows.into_iter().map(show).collect();
        rows.sort();
        rows
    }
    let mut draw = Draw { rng: StdRng::seed_from_u64(7), old: false };
    let folder = tempfile::tempdir().unwrap();
    for Source { name, records, frame } in sources(&mut draw, folder.path()).await {
        assert_eq!(shown(frame.clone().collect().await.unwrap()), shown(&records), "{name}");
        macro_rules! same {
            (|$r:ident| $body:expr) => {
                let got = frame.clone().select(proj!(|$r: &Record| $body)).unwrap().collect().await;
                let wanted = records.iter().map(|$r| $body);
                assert_eq!(shown(got.unwrap()), shown(wanted), "{name}: {}", stringify!($body));
            };
        }
        let epoch = chrono::DateTime::UNIX_EPOCH.naive_utc();
        same!(|r| r.user.clone());
        same!(|r| r.user.address.clone());
        same!(|r| (r.id, r.id, 1, r.items.clone(), r.counts.clone()));
        same!(|r| (
            r.n.wrapping_mul(3),
            r.tags.len(),
            r.y.map(|y| y as f64 * 2.0),
            r.y > Some(0.0)
        ));
        same!(|r| r.user.address.as_ref().and_then(|a| a.geo.clone()));
        same!(|r| (
            r.at.date_naive(),
            r.note.clone().unwrap_or(r.title.clone()),
            r.maybe.is_none()
        ));
        let tiny = Decimal::new(1, 28);
        same!(|r| (r.price, r.cost.unwrap_or(tiny), if r.flag { r.price } else { r.rate }, tiny));
        same!(|r| if r.flag { Some((r.id, r.price)) } else { r.cost.map(|_| (r.n, r.rate)) });
        same!(|r| (r.kind, r.was.unwrap_or(Kind::Unknown), Kind::Single));
        same!(|r| (r.fees.clone(), r.stock.len(), r.stock.get(&r.title).copied()));
        same!(|r| r.shelves.as_ref().and_then(|m| m.get(&r.n).cloned()));
        same!(|r| Summary {
            id: r.id,
            place: r.user.address.as_ref().map(|a| (a.zip, a.city.clone())),
            user: r.user.clone(),
            is_live: r.tags.iter().any(|tag| tag.len() == 1),
            last: r.local.unwrap_or(epoch),
            source: "plays".to_owned(),
        });
    }
}
