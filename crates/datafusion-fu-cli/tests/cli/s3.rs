//! `s3://` paths. The tests that are ignored need the server that `.ci/with-s3` starts.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use object_store::ObjectStoreExt;
use object_store::aws::AmazonS3Builder;

use crate::support::{Folder, Run};

const SECRET: &str = "wJalr/XUtnFEMI+K7MDENG";
const TOKEN: &str = "FQoGZXIvYXdzEBYaD";

fn at(endpoint: &str, key_id: &str, secret: &str) -> Folder {
    let folder = Folder::new().with("AWS_ENDPOINT_URL", endpoint);
    folder.with("AWS_ACCESS_KEY_ID", key_id).with("AWS_SECRET_ACCESS_KEY", secret)
}

fn given(name: &str) -> String {
    std::env::var(format!("DFU_TEST_S3_{name}")).expect("run under .ci/with-s3")
}

fn server() -> Folder {
    at(&given("ENDPOINT"), &given("KEY_ID"), &given("SECRET"))
}

/// Refuses each request and, as S3 does, quotes it in the answer.
fn refusing_server() -> Folder {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut peer in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&peer).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let body = format!("<Error><Code>SignatureDoesNotMatch</Code>{request}</Error>");
            write!(
                peer,
                "HTTP/1.1 403 Forbidden\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .ok();
        }
    });
    at(&endpoint, "AKIAEXAMPLE", SECRET).with("AWS_SESSION_TOKEN", TOKEN)
}

impl Run {
    #[track_caller]
    fn hides(&self, secret: &str) -> &Self {
        assert!(
            !self.out.contains(secret) && !self.err.contains(secret),
            "{}{}",
            self.out,
            self.err
        );
        self
    }
}

#[test]
fn no_secret_is_shown_in_an_error_or_a_plan() {
    let folder = refusing_server();
    let refusal = folder.sql("SELECT * FROM 's3://bucket/events/'");
    refusal
        .fails("SignatureDoesNotMatch: check AWS_ACCESS_KEY_ID")
        .hides(SECRET)
        .hides(TOKEN)
        .hides("AKIA");

    let typed = "typed/Secret123";
    for sql in [
        format!("SELECT * FROM 's3://id:{typed}@bucket/a.csv'"),
        format!("EXPLAIN COPY (SELECT 1) TO 's3://id:{typed}@bucket/a.csv'"),
        format!(
            "EXPLAIN COPY (SELECT 1) TO 's3://bucket/a.csv' OPTIONS ('aws.secret_access_key' '{typed}')"
        ),
        format!(
            "CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 's3://bucket/a' OPTIONS ('aws.session_token' '{typed}')"
        ),
    ] {
        folder.sql(&sql).fails("keys are not taken from SQL or URLs").hides("Secret123");
    }
    folder.sql(&format!("SET s3_secret_access_key = '{typed}'")).fails("error").hides("Secret123");
    folder.sql("SET AWS_SECRET_ACCESS_KEY=Secret123 Secret123").fails("error").hides("Secret123");
    folder
        .sql(&format!("SELECT * FROM 's3://bucket/a.csv?s3_secret_access_key={typed}'"))
        .fails("error")
        .hides("Secret123");
    folder.run(&["--table", &format!("s3://id:{typed}@bucket/a")]).hides("Secret123");
}

#[test]
fn mistakes_in_the_variables_are_named_before_any_request() {
    for (variable, value, message) in [
        ("AWS_SECRET_ACCESS_KEY", "", "AWS_SECRET_ACCESS_KEY is not; set both"),
        (
            "AWS_SECRET_ACCESS_KEY",
            &format!("{SECRET}\r"),
            "AWS_SECRET_ACCESS_KEY holds a space, a line ending",
        ),
        ("AWS_ENDPOINT_URL", "localhost:9000", "AWS_ENDPOINT_URL must be a URL"),
    ] {
        refusing_server()
            .with(variable, value)
            .sql("SELECT * FROM 's3://bucket/a.csv'")
            .fails(message)
            .hides(SECRET);
    }
}

/// Finds no object, and passes on the head of each request.
fn recording_server() -> (String, mpsc::Receiver<String>) {
    let (listener, (heard, requests)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut peer in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&peer).lines().map_while(Result::ok);
            heard.send(lines.take_while(|line| !line.is_empty()).collect()).ok();
            write!(peer, "HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\n").ok();
        }
    });
    (endpoint, requests)
}

#[test]
fn a_profile_gives_keys_a_region_and_an_endpoint() {
    let (endpoint, requests) = recording_server();
    let config = format!(
        "\u{feff}[default]\r\nregion = eu-north-1\r\nendpoint_url = {endpoint}/one\r\n\r\n\
         # a comment\n[profile \"Team\"]\nregion=us-west-2\nservices = own\naws_access_key_id = LOSES\n\
         [services own]\ns3 =\n  endpoint_url = {endpoint}/two\n\
         [profile admin]\nrole_arn = arn:aws:iam::1:role/admin\nsource_profile = default\n"
    );
    let keys = format!(
        "[default]\naws_access_key_id = FIRST\naws_secret_access_key = {SECRET}\n\
         [Team]\nAWS_ACCESS_KEY_ID = SECOND\naws_secret_access_key = {SECRET}\naws_session_token = {TOKEN}==\n"
    );
    let read = |variables: &[(&'static str, &str)]| {
        let folder =
            variables.iter().fold(Folder::new(), |own, (name, value)| own.with(name, value));
        folder.file("aws-config", &config).file("aws-keys", &keys);
        folder.sql("SELECT * FROM 's3://bucket/a.csv'")
    };
    let own = [
        ("AWS_ACCESS_KEY_ID", "THIRD"),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("AWS_ENDPOINT_URL", &format!("{endpoint}/three")),
    ];
    for (variables, parts, has_token) in [
        (&[("AWS_SESSION_TOKEN", TOKEN)][..], ["/one/bucket", "=FIRST/", "/eu-north-1/"], false),
        (&[("AWS_PROFILE", "Team")], ["/two/bucket", "=SECOND/", "/us-west-2/"], true),
        (
            &[("AWS_REGION", "ap-east-1"), own[2]],
            ["/three/bucket", "=FIRST/", "/ap-east-1/"],
            false,
        ),
        (
            &[own[0], own[1], ("AWS_PROFILE", "Team")],
            ["/two/bucket", "=THIRD/", "/us-west-2/"],
            false,
        ),
        (&own, ["/three/bucket", "=THIRD/", "/us-east-1/"], false),
    ] {
        read(variables).fails("check AWS_ACCESS_KEY_ID").hides(SECRET).hides(TOKEN);
        let request = requests.try_iter().last().unwrap();
        assert!(parts.iter().all(|part| request.contains(part)), "{request}");
        assert_eq!(request.contains(&format!("token: {TOKEN}")), has_token, "{request}");
    }
    read(&[("AWS_PROFILE", "admin")]).fails("admin has role_arn");
    read(&[("AWS_PROFILE", "team")]).fails("AWS_PROFILE is team, but no such profile");
    assert_eq!(requests.try_iter().count(), 0);
}

#[test]
#[ignore = "needs .ci/with-s3"]
fn files_globs_and_folders_read_as_local_ones_do() {
    let folder = server();
    for name in ["a.parquet", "a.csv", "a.json", "b c.parquet"] {
        let path = format!("'s3://tests/paths/{name}'");
        let copy =
            format!("COPY (SELECT value AS x, 'row ' || value AS s FROM range(50000)) TO {path}");
        folder
            .sql(&format!("{copy}; SELECT sum(x) AS x, max(s) AS s FROM {path}"))
            .prints("x,s\n1249975000,row 9999\n");
    }
    folder.sql("SELECT count(*) AS n FROM 's3a://tests/paths/*.parquet'").prints("n\n100000\n");
    folder.sql("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION 's3://tests/paths/a.csv'; SELECT count(*) AS n FROM t").prints("n\n50000\n");
    folder.sql("SELECT * FROM 's3://tests/path'").fails("no data file in the bucket");

    let rewrite = |x: u8| {
        format!(
            "COPY (SELECT {x} AS x) TO 's3://tests/same.parquet'; SELECT x FROM 's3://tests/same.parquet';"
        )
    };
    folder.sql(&[1, 2].map(rewrite).concat()).prints("x\n1\nx\n2\n");

    folder
        .sql("COPY (SELECT * FROM 's3://tests/paths/a.csv' WHERE x > 1) TO 'new.parquet'")
        .prints("");
    let output = "s3://tests/out/differences.parquet";
    let diff =
        folder.run(&["diff", "s3://tests/paths/a.parquet", "new.parquet", "-k", "x", "-o", output]);
    assert_eq!(diff.status, 1, "{}", diff.err);
    folder.sql(&format!("SELECT x FROM '{output}' ORDER BY x")).prints("x\n0\n1\n");
}

#[tokio::test]
#[ignore = "needs .ci/with-s3"]
async fn the_markers_that_hadoop_leaves_are_not_data() {
    let folder = server();
    folder.sql("COPY (SELECT 7 AS x) TO 's3://tests/marked/day=1/a.parquet'").prints("");
    let store = AmazonS3Builder::new()
        .with_endpoint(given("ENDPOINT"))
        .with_access_key_id(given("KEY_ID"))
        .with_secret_access_key(given("SECRET"))
        .with_bucket_name("tests")
        .with_allow_http(true)
        .build()
        .unwrap();
    for marker in ["marked/day=1_$folder$", "marked/_SUCCESS"] {
        store.put(&marker.into(), "".into()).await.unwrap();
    }
    folder.sql("SELECT * FROM 's3://tests/marked/'").prints("x,day\n7,1\n");
}

#[test]
#[ignore = "needs .ci/with-s3"]
fn a_listing_goes_on_past_its_first_thousand_objects() {
    let folder = server();
    let rows = "SELECT value AS x, CAST(DATE '2023-01-01' + CAST(value AS INT) AS VARCHAR) AS day FROM range(1100)";
    folder
        .sql(&format!("COPY ({rows}) TO 's3://tests/many/' STORED AS PARQUET PARTITIONED BY (day)"))
        .prints("");
    let totals = "SELECT count(DISTINCT day) AS days, sum(x) AS x FROM 's3://tests/many'";
    folder.sql(totals).prints("days,x\n1100,604450\n");
    let newest =
        ["incremental", "run", totals, "--state=state", "--window=last 2 days", "--format=csv"];
    assert_eq!(folder.run(&newest).out, "days,x\n2,2197\n");
}

#[test]
#[ignore = "needs .ci/with-s3"]
fn state_is_reused_and_rival_publishers_each_get_a_commit() {
    let folder = server();
    let write = |day: u8| {
        folder
            .sql(&format!(
                "COPY (SELECT {day} AS x) TO 's3://tests/daily/day=2026-01-0{day}/a.parquet'"
            ))
            .prints("")
    };
    let job = [
        "incremental",
        "run",
        "SELECT sum(x) AS x FROM t",
        "-t",
        "t=s3://tests/daily",
        "--state=s3://tests/state",
    ];
    let publish = [&job[..], &["--publish=s3://tests/published"]].concat();
    (1..=3).for_each(write);
    assert!(folder.run(&publish).err.contains("0 days reused, 3 days read"));
    write(4);
    assert!(folder.run(&job).err.contains("3 days reused, 1 day read"));

    // Without a conditional put, two of them would both claim a number.
    let rivals = [(); 6].map(|()| folder.command(&publish).spawn().unwrap());
    let reports =
        rivals.map(|rival| String::from_utf8(rival.wait_with_output().unwrap().stderr).unwrap());
    let number =
        |report: &String| report.split_once("published result ").expect(report).1[..1].to_owned();
    let mut numbers = reports.each_ref().map(number);
    numbers.sort();
    assert_eq!(numbers, ["2", "3", "4", "5", "6", "7"]);

    let gc = folder.run(&[
        "incremental",
        "gc",
        "--state=s3://tests/published",
        "--keep-results=1",
        "--grace-minutes=0",
    ]);
    assert!(gc.status == 0 && !gc.err.starts_with("deleted 0 "), "{}", gc.err);
    assert_eq!(
        folder.run(&["incremental", "show", "s3://tests/published", "--format=csv"]).out,
        "x\n10\n"
    );
}

#[test]
#[ignore = "needs .ci/with-s3"]
fn wrong_keys_and_a_missing_bucket_are_told_apart() {
    for path in ["a.parquet", "events/", "*.csv"] {
        let read = |folder: Folder, bucket: &str| {
            folder.sql(&format!("SELECT * FROM 's3://{bucket}/{path}'"))
        };
        for variable in ["AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"] {
            read(server().with(variable, "wrong-value"), "tests")
                .fails("check AWS_ACCESS_KEY_ID")
                .hides("wrong-value");
        }
        read(server(), "no-such-bucket").fails("the bucket does not exist");
    }
    let write = "COPY (SELECT 1) TO 's3://tests/refused.parquet'";
    server()
        .with("AWS_SECRET_ACCESS_KEY", SECRET)
        .sql(write)
        .fails("check AWS_ACCESS_KEY_ID")
        .hides(SECRET);
}

#[test]
#[ignore = "needs .ci/with-s3"]
fn a_write_to_a_bucket_is_all_or_nothing() {
    let folder = server();
    let wide = "repeat(md5(value::TEXT), 30) AS s";
    for (name, rest) in
        [("a b%25#.csv", ""), ("d/", "STORED AS CSV PARTITIONED BY (p) OPTIONS (mode 'overwrite')")]
    {
        let path = format!("'s3://tests/whole/{name}'");
        let copy = |v: &str| {
            format!(
                "COPY (SELECT {v} AS v, value / 30000 AS p, {wide} FROM range(40000)) TO {path} {rest}"
            )
        };
        let count = format!("SELECT count(*) AS n, sum(v) AS v FROM {path}");
        folder.sql(&format!("{}; {}; {count}", copy("1"), copy("2"))).prints("n,v\n40000,80000\n");
        folder
            .run(&["--memory-limit", "16m", "-c", &copy("1 / (value - 39000)")])
            .fails("division by zero");
        folder.sql(&count).prints("n,v\n40000,80000\n");
    }
    let signed = [
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "--user",
        &format!("{}:{}", given("KEY_ID"), given("SECRET")),
    ];
    let ask = |query: &str| {
        let url = format!("{}/tests?{query}", given("ENDPOINT"));
        let mut curl = std::process::Command::new("curl");
        curl.args([
            "--silent",
            "--fail",
            "--noproxy",
            "*",
            "--header",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
            &url,
        ]);
        String::from_utf8(curl.args(signed).output().unwrap().stdout).unwrap()
    };
    let (objects, uploads) = (ask("list-type=2&prefix=whole%2F"), ask("uploads="));
    assert_eq!(objects.matches("<Key>").count(), 3, "{objects}");
    assert!(
        uploads.contains("ListMultipartUploadsResult") && !uploads.contains("whole/"),
        "{uploads}"
    );
}
