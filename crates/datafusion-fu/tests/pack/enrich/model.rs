//! Random queries, as SQL and through a naive interpreter.

use itertools::Itertools;
use rand::Rng;
use rand::rngs::StdRng;

/// The columns `k`, `x` and `s`. `s` is text in SQL, where a negative number is `'bad'`.
pub type Row = [Option<i64>; 3];
/// The input's row, then one for each join.
type Combination = Vec<Option<Row>>;

#[derive(Debug, Clone, Copy)]
pub enum Value {
    Key(usize),
    Number(usize),
    OrZero(usize),
    /// Fails on 0.
    Quotient(usize),
    /// Fails on `'bad'`.
    Cast(usize),
}

impl Value {
    fn random(rng: &mut StdRng, tables: &[usize], may_fail: bool) -> Self {
        let table = tables[rng.random_range(0..tables.len())];
        let kinds = [Self::Key, Self::Key, Self::Number, Self::OrZero, Self::Quotient, Self::Cast];
        kinds[rng.random_range(0..if may_fail { 6 } else { 4 })](table)
    }

    fn table(self) -> usize {
        let (Self::Key(t) | Self::Number(t) | Self::OrZero(t) | Self::Quotient(t) | Self::Cast(t)) =
            self;
        t
    }

    fn sql(self) -> String {
        match self {
            Self::Key(t) => format!("t{t}.k"),
            Self::Number(t) => format!("t{t}.x"),
            Self::OrZero(t) => format!("coalesce(t{t}.k, 0)"),
            Self::Quotient(t) => format!("3 / t{t}.x"),
            Self::Cast(t) => format!("CAST(t{t}.s AS BIGINT)"),
        }
    }

    /// NULL where it fails, which also sets `failed`.
    fn of(self, rows: &Combination, failed: &mut bool) -> Option<i64> {
        let [k, x, s] = rows[self.table()].unwrap_or_default();
        let (value, fails) = match self {
            Self::Key(_) => (k, false),
            Self::Number(_) => (x, false),
            Self::OrZero(_) => (k.or(Some(0)), false),
            Self::Quotient(_) => (x.and_then(|x| 3_i64.checked_div(x)), x == Some(0)),
            Self::Cast(_) => (s.filter(|s| *s >= 0), s.is_some_and(|s| s < 0)),
        };
        *failed |= fails;
        value
    }

    /// A test that drops the rows on which this fails.
    fn guard(self) -> Option<Test> {
        match self {
            Self::Quotient(t) => Some(Test::NotZero(t)),
            Self::Cast(t) => Some(Test::NotBad(t)),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Test {
    AtMost(Value, Value),
    NullOrOdd(Value),
    NotZero(usize),
    NotBad(usize),
    In { value: Value, negated: bool },
    Exists { value: Value, negated: bool },
    AtMostCount(Value),
}

impl Test {
    fn values(self) -> Vec<Value> {
        match self {
            Self::AtMost(a, b) => vec![a, b],
            Self::NotZero(t) | Self::NotBad(t) => vec![Value::Key(t)],
            Self::NullOrOdd(value)
            | Self::In { value, .. }
            | Self::Exists { value, .. }
            | Self::AtMostCount(value) => vec![value],
        }
    }

    fn sql(self) -> String {
        let not = |negated| if negated { "NOT " } else { "" };
        let v = self.values()[0].sql();
        match self {
            Self::AtMost(_, b) => format!("{v} <= {}", b.sql()),
            Self::NullOrOdd(_) => format!("({v} IS NULL OR {v} % 2 = 1)"),
            Self::NotZero(t) => format!("t{t}.x <> 0"),
            Self::NotBad(t) => format!("t{t}.s <> 'bad'"),
            Self::In { negated, .. } => format!("{v} {}IN (SELECT k FROM u)", not(negated)),
            Self::Exists { negated, .. } => {
                format!("{}EXISTS (SELECT 1 FROM u WHERE u.k = {v} AND u.x > 0)", not(negated))
            }
            Self::AtMostCount(_) => format!("(SELECT count(*) FROM u WHERE u.k = {v}) <= 1"),
        }
    }

    fn of(self, rows: &Combination, u: &[Row], failed: &mut bool) -> Option<bool> {
        let values: Vec<_> = self.values().iter().map(|value| value.of(rows, failed)).collect();
        let mut equal = u.iter().filter(|row| row[0].is_some() && row[0] == values[0]);
        match self {
            Self::AtMost(..) => Some(values[0]? <= values[1]?),
            Self::NullOrOdd(_) => Some(values[0].is_none_or(|value| value % 2 == 1)),
            Self::NotZero(t) => Some(rows[t]?[1]? != 0),
            Self::NotBad(t) => Some(rows[t]?[2]? >= 0),
            Self::In { negated, .. } if equal.next().is_some() => Some(!negated),
            Self::In { negated, .. } => {
                u.iter().all(|row| row[0].is_some() && values[0].is_some()).then_some(negated)
            }
            Self::Exists { negated, .. } => Some(equal.any(|row| row[1] > Some(0)) != negated),
            Self::AtMostCount(_) => Some(equal.count() <= 1),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Inner,
    Comma,
    Left,
    Semi,
    Anti,
}

/// On `key = k` and `limit <= x`, of which one may be absent.
#[derive(Debug)]
struct Join {
    kind: Kind,
    key: Option<Value>,
    limit: Option<Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Passed,
    Failed,
    Unknown,
    Skipped,
}

#[derive(Debug, Clone, Default)]
struct Path {
    rows: Combination,
    /// For each table, whether it needs a join that found nothing.
    is_lost: Vec<bool>,
    outcomes: Vec<Outcome>,
    has_error: bool,
    is_dropped: bool,
}

impl Path {
    fn record(&mut self, passes: Option<bool>, is_skipped: bool, has_error: bool) {
        self.outcomes.push(match passes {
            _ if is_skipped => Outcome::Skipped,
            Some(true) => Outcome::Passed,
            Some(false) => Outcome::Failed,
            None => Outcome::Unknown,
        });
        self.has_error |= has_error;
        self.is_dropped |= !is_skipped && !has_error && passes != Some(true);
    }
}

/// What `enrich` gives for one input row.
pub struct Verdict {
    pub outcomes: Vec<Outcome>,
    /// The query's item in each kept row.
    pub items: Vec<Option<i64>>,
}

#[derive(Debug)]
pub struct Query {
    joins: Vec<Join>,
    /// The order in which the tables of comma joins are written.
    commas: Vec<usize>,
    tests: Vec<Test>,
    item: Value,
}

impl Query {
    pub fn random(rng: &mut StdRng) -> Self {
        let (mut visible, mut joins, mut tests) = (vec![0], vec![], vec![]);
        let commas = rng.random_bool(0.2);
        for table in 1..=rng.random_range(0..=3) {
            let kinds = [Kind::Inner, Kind::Inner, Kind::Inner, Kind::Left, Kind::Semi, Kind::Anti];
            let kind = if commas { Kind::Comma } else { kinds[rng.random_range(0..6)] };
            let may_fail = kind != Kind::Left && rng.random_bool(0.3);
            let key =
                (commas || rng.random_bool(0.85)).then(|| Value::random(rng, &visible, may_fail));
            let limit = (key.is_none() || !commas && rng.random_bool(0.3))
                .then(|| Value::random(rng, &visible, false));
            joins.push(Join { kind, key, limit });
            visible.extend((!matches!(kind, Kind::Semi | Kind::Anti)).then_some(table));
        }
        for _ in 0..[0, 1, 2, 3, 9][rng.random_range(0..5)] {
            let (safe, any) =
                (Value::random(rng, &visible, false), Value::random(rng, &visible, true));
            tests.push(match rng.random_range(0..7) {
                0 | 1 => Test::AtMost(any, safe),
                2 | 3 => Test::NullOrOdd(safe),
                4 => Test::In { value: any, negated: rng.random() },
                5 => Test::Exists { value: any, negated: rng.random() },
                _ => Test::AtMostCount(Value::Key(safe.table())),
            });
        }
        let item = Value::random(rng, &visible, true);
        let keys = joins.iter().filter_map(|join| join.key);
        let values: Vec<_> =
            tests.iter().flat_map(|t| t.values()).chain(keys).chain([item]).collect();
        for guard in values.into_iter().filter_map(Value::guard) {
            if rng.random_bool(0.7) {
                tests.insert(rng.random_range(0..=tests.len()), guard);
            }
        }
        // Each is written anywhere that leaves it the first that can be joined at its turn.
        let is_in_order = |written: &Vec<usize>| {
            let is_ready = |table: usize, turn| joins[table - 1].key.unwrap().table() < turn;
            (1..=written.len()).all(|turn| {
                written.iter().find(|t| **t >= turn && is_ready(**t, turn)) == Some(&turn)
            })
        };
        let count = if commas { joins.len() } else { 0 };
        let commas = (1..=count).permutations(count).filter(is_in_order).last().unwrap_or_default();
        Self { joins, commas, tests, item }
    }

    /// Check number `n` is labelled `c<n>`.
    pub fn sql(&self) -> String {
        let mut step = 0;
        let mut check = |test: String| {
            step += 1;
            format!("check('c{step}', {test})")
        };
        let (mut from, mut terms) = ("t0".to_owned(), vec![]);
        for (join, t) in self.joins.iter().zip(1..) {
            let key = join.key.map(|key| format!("{} = t{t}.k", key.sql()));
            let limit = join.limit.map(|limit| format!("{} <= t{t}.x", limit.sql()));
            let on = key.into_iter().chain(limit).join(" AND ");
            from += &match join.kind {
                Kind::Inner => format!(" JOIN t{t} ON {}", check(on)),
                Kind::Left => format!(" LEFT JOIN t{t} ON {on}"),
                Kind::Semi => format!(" LEFT SEMI JOIN t{t} ON {}", check(on)),
                Kind::Anti => format!(" LEFT ANTI JOIN t{t} ON {}", check(on)),
                Kind::Comma => {
                    terms.push(check(on));
                    format!(", t{}", self.commas[t - 1])
                }
            };
        }
        terms.splice(0..0, self.tests.iter().map(|test| check(test.sql())).collect::<Vec<_>>());
        let filter = if terms.is_empty() { "" } else { " WHERE " };
        format!(
            "SELECT t0.id, {} AS item FROM {from}{filter}{}",
            self.item.sql(),
            terms.join(" AND ")
        )
    }

    pub fn check_count(&self) -> usize {
        self.tests.len() + self.joins.iter().filter(|join| join.kind != Kind::Left).count()
    }

    /// `None` if the query fails on `input`. `tables` are `t1`, `t2` and so on.
    pub fn verdict(&self, input: Row, tables: &[Vec<Row>], u: &[Row]) -> Option<Verdict> {
        let mut paths =
            vec![Path { rows: vec![Some(input)], is_lost: vec![false], ..Path::default() }];
        for (join, table) in self.joins.iter().zip(tables) {
            paths = paths.into_iter().flat_map(|path| join.extend(path, table)).collect();
        }
        let mut items = Vec::new();
        for path in &mut paths {
            for test in &self.tests {
                let mut failed = false;
                let passes = test.of(&path.rows, u, &mut failed);
                let is_skipped = test.values().iter().any(|value| path.is_lost[value.table()]);
                path.record(passes, is_skipped, failed);
            }
            if path.outcomes.iter().all(|outcome| *outcome == Outcome::Passed) {
                items.push(self.item.of(&path.rows, &mut path.has_error));
            }
            if path.has_error && !path.is_dropped {
                return None;
            }
        }
        Some(Verdict { outcomes: paths.into_iter().map(|path| path.outcomes).min()?, items })
    }
}

impl Join {
    fn extend(&self, mut path: Path, table: &[Row]) -> Vec<Path> {
        let is_skipped = self.key.iter().chain(&self.limit).any(|v| path.is_lost[v.table()]);
        let mut failed = false;
        let [key, limit] = [self.key, self.limit].map(|v| v.map(|v| v.of(&path.rows, &mut failed)));
        let matches = |row: &&Row| {
            key.is_none_or(|key| key.is_some() && key == row[0])
                && limit.is_none_or(|limit| limit.is_some() && limit <= row[1])
        };
        let mut rows: Vec<_> =
            table.iter().filter(|_| !is_skipped).filter(matches).map(Some).collect();
        let found = !rows.is_empty();
        if self.kind != Kind::Left {
            path.record(Some(found != (self.kind == Kind::Anti)), is_skipped, failed);
        }
        path.is_lost.push(is_skipped || !found && self.kind != Kind::Left);
        if !found || matches!(self.kind, Kind::Semi | Kind::Anti) {
            rows = vec![None];
        }
        let with = |row: Option<&Row>| Path {
            rows: path.rows.iter().copied().chain([row.copied()]).collect(),
            ..path.clone()
        };
        rows.into_iter().map(with).collect()
    }
}
