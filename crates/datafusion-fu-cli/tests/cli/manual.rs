//! Runs each `sql` or `sh` block of the manual that has its output in a `text` block below it.

use std::path::Path;

use crate::support::{Folder, Run};

/// The language, the code and its output.
fn examples(page: &str) -> Vec<(&str, &str, &str)> {
    let parts: Vec<_> = page.split("```").collect();
    let example = |at: usize| {
        let (language, code) = parts[at].split_once('\n')?;
        let output = parts.get(at + 2)?.strip_prefix("text\n")?;
        (["sql", "sh"].contains(&language) && parts[at + 1].trim().is_empty())
            .then_some((language, code, output))
    };
    (1..parts.len()).step_by(2).filter_map(example).collect()
}

#[test]
fn examples_print_what_the_manual_shows() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let programs = Path::new(env!("CARGO_BIN_EXE_dfu")).parent().unwrap().display();
    let lines =
        |text: &str| text.lines().map(|line| line.trim_end().to_owned()).collect::<Vec<_>>();
    let mut tested = Vec::new();
    for page in root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let (name, text) =
            (page.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&page).unwrap());
        let folder =
            Folder::new().with("PATH", &format!("{programs}:{}", std::env::var("PATH").unwrap()));
        std::os::unix::fs::symlink(root.join("examples"), folder.path("examples")).unwrap();
        for (language, code, expected) in
            examples(&text).into_iter().filter(|_| name != "functions")
        {
            let run = match language {
                "sql" => folder.run(&["-c", code]),
                _ => Run::of(folder.program("sh", &["-e", "-c", code]).spawn().unwrap()),
            };
            assert_eq!(
                (run.status, lines(&run.out)),
                (0, lines(expected)),
                "{name}: {code}{}",
                run.err
            );
            tested.push(name.to_owned());
        }
    }
    for job in [
        "getting-started",
        "dedup",
        "sessions",
        "funnels",
        "change-logs",
        "time-series",
        "sampling",
        "diff",
        "quantiles",
        "enrich",
        "incremental",
    ] {
        assert!(
            tested.iter().any(|name| name == job),
            "docs/{job}.md has no example with its output"
        );
    }
}
