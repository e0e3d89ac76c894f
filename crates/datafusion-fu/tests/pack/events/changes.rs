use std::collections::BTreeMap;

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;

use super::{cases, line, numbers};

#[tokio::test]
async fn replay_as_a_naive_model_does() {
    for mut case in cases() {
        let span = case.pick(&[3, 10, 60]);
        let (times, parts, ops) =
            (case.values(span, 0.0), case.values(2, 0.0), case.values(5, 0.1));
        let (a, b) = (case.values(2, 0.3), case.values(3, 0.3));
        let (is_partial, has_parts) = (case.pick(&[true, false]), case.pick(&[true, false]));
        let (tracks, tracked) = case.pick(&[
            ("", [true, true]),
            (", track => a", [true, false]),
            (", ignore => a", [false, true]),
        ]);
        let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        let b_type = case.pick(&[DataType::Float64, DataType::Utf8View, coded]);
        let b_values = cast(&cast(&numbers(&b), &DataType::Utf8).unwrap(), &b_type).unwrap();
        let time_type = case.time_type().0;
        let columns =
            [("part", numbers(&parts)), ("op", numbers(&ops)), ("a", numbers(&a)), ("b", b_values)];
        case.register(&times, &time_type, &columns);

        let (mut current, mut history) = (Vec::new(), Vec::new());
        for rows in case.groups() {
            let mut changes = BTreeMap::<_, Vec<usize>>::new();
            for row in rows {
                changes
                    .entry((times[row], parts[row].filter(|_| has_parts)))
                    .or_default()
                    .push(row);
            }
            // The start and the values of the open version.
            let mut open = None::<(Option<i64>, [Option<i64>; 2])>;
            for ((time, _), tied) in changes {
                let rank = |row: &usize| {
                    (
                        ops[*row] != Some(0),
                        [ops[*row], a[*row], b[*row]].map(|own| own.unwrap_or(i64::MAX)),
                    )
                };
                let row = tied.into_iter().min_by_key(rank).unwrap();
                let old = open.filter(|_| is_partial).map_or([None; 2], |(_, values)| values);
                let new = (ops[row] != Some(0)).then(|| [a[row].or(old[0]), b[row].or(old[1])]);
                open = match (open, new) {
                    (Some((start, old)), Some(new))
                        if (0..2).all(|at| !tracked[at] || old[at] == new[at]) =>
                    {
                        Some((start, new))
                    }
                    _ => {
                        history
                            .extend(open.map(|(start, [a, b])| line([a, b, start, time, Some(0)])));
                        new.map(|new| (time, new))
                    }
                };
            }
            history.extend(open.map(|(start, [a, b])| line([a, b, start, None, Some(1)])));
            current.extend(open.map(|(_, values)| line(values)));
        }
        let (part, sequence, field) =
            if has_parts { (", part", "(ts, part)", "['ts']") } else { ("", "ts", "") };
        let call = format!(
            "((SELECT k, ts{part}, op, a, b FROM t), key => k, sequence => {sequence}, delete => op = 0, \
             partial => {is_partial}"
        );
        case.check(&format!("SELECT a, b::BIGINT FROM apply_changes{call})"), current).await;
        let bounds = format!("valid_from{field}::BIGINT, valid_to{field}::BIGINT, is_current::INT");
        case.check(
            &format!("SELECT a, b::BIGINT, {bounds} FROM change_history{call}{tracks})"),
            history,
        )
        .await;
    }
}
