use console::measure_text_width;

use super::Terminal;
use crate::support::Folder;

fn many_columns() -> String {
    let columns: Vec<_> = (0..200).map(|n| format!("{} AS c{n}", 1_000_000 + n)).collect();
    format!("SELECT {}", columns.join(", "))
}

#[test]
fn no_line_is_wider_than_the_terminal() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, 80, &[]);
    let queries = [
        "SELECT repeat('漢字', 70) AS \"名前\", repeat('👍🏽e\u{301}', 50) AS b, '' AS c, 1e100 AS d",
        &many_columns(),
        "EXPLAIN SELECT value % 7, count(*) FROM range(9) GROUP BY 1",
    ];
    for setting in ["off", "on"] {
        terminal.enter(&format!("\\x {setting}\r"), "expanded display");
        for columns in [120, 1, 2, 10, 21, 33, 0] {
            terminal.resize(columns);
            let room = if columns == 0 { 80 } else { columns };
            for sql in queries {
                let lines = terminal.result(sql);
                assert!(lines.len() > 3, "{lines:?}");
                for line in lines {
                    // As in a terminal that does not join the parts of an emoji.
                    let width: usize =
                        line.chars().map(|c| measure_text_width(&c.to_string())).sum();
                    assert!(width <= room, "{columns} columns: {line:?}");
                }
            }
        }
    }
}

#[test]
fn what_is_left_out_is_marked_and_numbers_stay_whole() {
    let folder = Folder::new();
    let mut terminal = Terminal::open(&folder, 50, &[]);
    let expected = [
        "+---------+---------+---+---------+---------+",
        "| c0      | c1      | … | c198    | c199    |",
        "+---------+---------+---+---------+---------+",
        "| 1000000 | 1000001 | … | 1000198 | 1000199 |",
        "+---------+---------+---+---------+---------+",
        "196 of 200 columns hidden; \\x shows everything",
    ];
    assert_eq!(terminal.result(&many_columns()), expected);
    let sql = "SELECT 1234567890123456789 AS n, [1234567890, 1234567890, 1234567890] AS list";
    let lines = terminal.result(sql);
    assert_eq!(lines[3], "| 1234567890123456789 | [1234567890,1234567890,… |");
    assert_eq!(lines[5], "text cut at …; \\x shows everything");
    terminal.resize(47);
    assert_eq!(terminal.result(sql)[3], "| 1234567890123456789 | [1234567890,…         |");
}

#[test]
fn wrapping_loses_nothing() {
    let folder = Folder::new();
    let letters = |text: &str| text.replace(|c: char| " \n|+-↩".contains(c), "");
    let mut terminal = Terminal::open(&folder, 44, &[]);
    let plan = "EXPLAIN SELECT value % 7, count(*) FROM range(9) GROUP BY 1";
    assert_eq!(letters(&terminal.result(plan).concat()), letters(&folder.run(&["-c", plan]).out));
    terminal.enter("\\x\r", "is on");
    let expected = [
        "-[ RECORD 1 ]-------------------------------",
        "n | 123456789012345678901234567890123456789↩",
        "  | 01234567890",
    ];
    assert_eq!(terminal.result("SELECT repeat('1234567890', 5) AS n"), expected);
}

#[test]
fn a_command_fits_a_terminal_and_leaves_a_pipe_whole() {
    let (folder, sql) = (Folder::new(), "SELECT repeat('x', 300) AS a, NULL AS long");
    Terminal::open(&folder, 30, &["-c", sql]).wait_for("| xxxxxxxxxxxxxxxxxx… | NULL |");
    let (value, rule) = ("x".repeat(300), "-".repeat(187));
    assert!(folder.run(&["-c", sql]).out.contains(&format!("| {value} | NULL |")));
    let script = format!("\\x\n{sql};\n\\x\nSELECT 1 AS n;");
    let table = "+---+\n| n |\n+---+\n| 1 |\n+---+\n";
    (folder.pipe(&[], &script))
        .prints(&format!("-[ RECORD 1 ]{rule}\na    | {value}\nlong | NULL\n{table}"));
    folder.run(&["-c", "\\x maybe"]).fails("write on or off");
}
