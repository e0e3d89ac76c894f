//! What a refusal says.

use datafusion_fu_opennlp::{MAX_MODEL_BYTES, Model};

use crate::common::{Entries, bytes, classifier};

#[track_caller]
fn assert_refused(bytes: &[u8], words: &str) {
    let message = Model::read(bytes).unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}

#[test]
fn other_files() {
    assert_refused(b"", "is a zip file, but this is empty");
    assert_refused(b"<html>", "starts with \"<html>\"");
    assert_refused(&Entries([("a.bin".into(), bytes("tagger"))].into()).zip(), "not a jar");
    assert_refused(&bytes("tagger")[..1000], "damaged");
    let mut changed = Entries::of("tagger").zip();
    changed[100_000] ^= 1;
    assert_refused(&changed, "damaged: pos.model: Invalid checksum");
}

#[test]
fn oversized_files_and_entries() {
    assert_refused(
        &vec![0; MAX_MODEL_BYTES + 1],
        "at most 134217728 bytes, but this has 134217729",
    );
    let stating = |size: u32| {
        let mut file = bytes("tagger");
        // The directory has an entry's size 22 bytes before its name.
        let at = file.windows(9).rposition(|name| name == b"pos.model").unwrap() - 22;
        file[at..at + 4].copy_from_slice(&size.to_le_bytes());
        file
    };
    assert_refused(&stating(1 << 30), "bytes in pos.model, but this has 1073741824");
    assert_refused(&stating(10), "damaged: pos.model");
}

#[test]
fn settings() {
    for (name, line, words) in [
        ("tagger", "Component-Name=NameFinderME", "not 'NameFinderME'"),
        ("tagger", "factory=com.example.Tags", "not 'com.example.Tags'"),
        ("tokenizer", "factory=com.example.Tokens", "not 'com.example.Tokens'"),
        ("sentences", "factory=com.example.Ends", "not 'com.example.Ends'"),
        ("tagger", "BeamSize=0", "1 to 100, not '0'"),
        ("tagger", "OpenNLP-Version=new", "'new' is no version"),
        ("tagger-old", "Component-Name=TokenizerME", "has no useAlphaNumericOptimization"),
        ("tokenizer", "alphaNumericPattern=(?i)a", "not '(?i)a'"),
        ("tokenizer", "alphaNumericPattern=((a{99}){99}){99}", "plainer pattern"),
        ("sentences", r"eosCharacters=\ud83d\ude00", "not '😀'"),
    ] {
        assert_refused(&Entries::of(name).set(line).zip(), words);
    }
}

#[test]
fn feature_generators() {
    let window = r#"<window prevLength="64" nextLength="64">"#;
    for (descriptor, words) in [
        ("<generators><wordcluster dict='a'/></generators>", "'wordcluster' is not supported"),
        ("<custom class='com.example.A'/>", "'com.example.A' is not supported"),
        (
            "<featureGenerators><generator class='b.C'/></featureGenerators>",
            "'b.C' is not supported",
        ),
        ("<suffix length='-1'/>", "length must be 0 to 64, not '-1'"),
        ("<generators/>", "describes no features"),
        (&format!("{window}<postagger/></window>"), "'postagger' may not be inside a window"),
        (&format!("{window}{window}<token/></window></window>"), "at most 1000 features"),
        (&(window.repeat(9) + &"</window>".repeat(9)), "at most 10000 feature generators"),
        (&"<cache>".repeat(10_000), "at most 32 levels"),
    ] {
        assert_refused(
            &Entries::of("tagger").with("generator.featuregen", descriptor).zip(),
            words,
        );
    }
}

#[test]
fn classifiers() {
    for (classifier, words) in [
        (b"\0\x03SVM".to_vec(), "not 'SVM'"),
        (b"\0\x02QN\x7f\xff\xff\xff".to_vec(), "ends too soon"),
        (classifier(["T", "F"], &[("cc", [0.0, f64::NAN])]), "a weight of NaN"),
        (classifier(["s", "n"], &[]), "outcomes T and F, not 's n'"),
    ] {
        assert_refused(&Entries::of("tokenizer").with("token.model", classifier).zip(), words);
    }
}
