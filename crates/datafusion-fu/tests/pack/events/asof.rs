use super::{argument, cases, line, numbers};

#[tokio::test]
async fn matches_the_closest_of_all_rows() {
    for mut case in cases() {
        let span = case.pick(&[4, 20, 150]);
        let odds = case.pick(&[2, 8]);
        let (times, sides, values) =
            (case.values(span, 0.1), case.values(odds, 0.0), case.values(3, 0.2));
        let (direction, is_strict) =
            (case.pick(&["backward", "forward", "nearest"]), case.pick(&[true, false]));
        let (tolerance, has_key) =
            (case.pick(&[None, None, Some(0), Some(4)]), case.pick(&[true, true, false]));
        let (time_type, unit) = case.time_type();
        case.register(&times, &time_type, &[("side", numbers(&sides)), ("v", numbers(&values))]);

        let keys = &case.key.ranks;
        let matched = |left: usize| {
            let candidate = |right: usize| {
                let ahead = times[right]? - times[left]?;
                let is_allowed = sides[right] == Some(0)
                    && (!has_key || keys[left]? == keys[right]?)
                    && (ahead != 0 || !is_strict)
                    && (ahead <= 0 || direction != "backward")
                    && (ahead >= 0 || direction != "forward")
                    && tolerance.is_none_or(|most| ahead.abs() <= most);
                is_allowed.then(|| (ahead.abs(), ahead, values[right].unwrap_or(i64::MAX), right))
            };
            let right = (0..case.rows()).filter_map(candidate).min().map(|own| own.3);
            line([
                Some(left as i64),
                times[left],
                right.and_then(|at| times[at]),
                right.and_then(|at| values[at]),
            ])
        };
        let sql = format!(
            "SELECT id, ts::BIGINT, ts_2::BIGINT, v FROM asof_join((SELECT id, k, ts FROM t WHERE side > 0), \
             (SELECT k, ts, v FROM t WHERE side = 0), time => ts, direction => '{direction}', \
             strict => {is_strict}{}{})",
            if has_key { ", key => k" } else { "" },
            argument("tolerance", tolerance, unit)
        );
        case.check(
            &sql,
            (0..case.rows()).filter(|row| sides[*row] > Some(0)).map(matched).collect(),
        )
        .await;
    }
}
