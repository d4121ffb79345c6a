//! Tables that are parsed in many pieces, and tables that a program holds as columns.

use std::fmt::Write;
use std::io::{Cursor, Read};

use talweg::prelude::*;
use talweg::table::{Columns, Family, Input, Reader, Training};
use talweg::{Error, Remedy};

use crate::support::*;

/// Gives out its text in reads of this length, so that the pieces end at other places.
struct Trickle(Cursor<String>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        (&mut self.0).take(self.1 as u64).read(buffer)
    }
}

fn input(text: &str) -> Input {
    Input::from_reader(Cursor::new(text.to_owned()))
}

type NonZeros = Vec<(usize, f64)>;

/// Each row's non-zeros and its target.
fn rows_of(data: &dyn Source) -> talweg::Result<Vec<(NonZeros, f64)>> {
    let mut rows = Vec::new();
    data.scan(&mut |chunk| {
        let non_zeros = |x: Row| x.iter().filter(|&(_, value)| value != 0.0).collect();
        rows.extend(chunk.rows().map(non_zeros).zip(chunk.targets().iter().copied()));
        Ok(())
    })?;
    Ok(rows)
}

const WORDS: [&str; 5] = ["oak", "5\" pipe", "a, b", "two\nlines", "say \"hi\""];

/// An amount that may be a gap, a word, and a target.
fn records(count: usize, n_words: usize, seed: u64) -> Vec<(Option<f64>, &'static str, f64)> {
    let mut random = Random::new(seed);
    let record = |row: usize| {
        let amount = (row % 97 != 5).then(|| 1e3 * random.normal());
        (amount, WORDS[(9.0 * random.normal()).abs() as usize % n_words], random.normal())
    };
    (0..count).map(record).collect()
}

fn columns_of(records: &[(Option<f64>, &str, f64)]) -> Columns {
    Columns::new()
        .with("amount", records.iter().map(|record| record.0))
        .with("word", records.iter().map(|record| record.1))
        .with("y", records.iter().map(|record| record.2))
}

/// Each style is a way that programs write tables. Only some are plain enough for the fast path.
fn written(records: &[(Option<f64>, &str, f64)], style: usize) -> String {
    let mut text = String::from(if style == 4 { "amount;word;y\n" } else { "amount,word,y\n" });
    for (amount, word, y) in records {
        let amount = amount.map_or(String::new(), |amount| amount.to_string());
        let quoted = format!("\"{}\"", word.replace('"', "\"\""));
        let word = if word.contains([',', '\n']) { &quoted } else { *word };
        let _ = match style {
            0 => writeln!(text, "{amount},{word},{y}"),
            1 => write!(text, "\"{amount}\",{quoted},\"{y}\"\r\n"),
            2 => writeln!(text, "{amount} ,{word}, {y:e}"),
            3 => writeln!(text, "{amount},{word},{y},\n"),
            _ => writeln!(text, "{}", format!("{amount};{quoted};{y}").replace('.', ",")),
        };
    }
    text
}

#[test]
fn every_way_to_write_and_to_read_a_table_gives_the_rows_of_its_columns() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for n_words in [1, 2, 5] {
        let records = records(30_000, n_words, n_words as u64);
        let expected = Reader::new().read(columns_of(&records), Family::Squared).unwrap();
        let expected_rows = rows_of(&expected).unwrap();
        for ((x, y), (amount, _, target)) in expected_rows.iter().zip(&records) {
            assert!(y == target && amount.is_none_or(|amount| x[0] == (0, amount)));
        }
        assert_eq!((expected_rows.len(), expected.n_features()), (30_000, 2 + n_words));
        for style in 0..5 {
            let text = written(&records, style);
            std::fs::write(&file, &text).unwrap();
            let trickle = Input::from_reader(Trickle(Cursor::new(text), 1000 + style));
            let streamed = || Reader::new().streamed();
            for (way, (reader, input)) in [
                (Reader::new(), Input::from(&file)),
                (streamed(), (&file).into()),
                (streamed(), trickle),
            ]
            .into_iter()
            .enumerate()
            {
                let data = reader.read(input, Family::Squared).unwrap();
                let mut rows = rows_of(&data).unwrap();
                if data.is_read_once() {
                    // Its gaps get the mean of the first MiB.
                    (5..rows.len())
                        .step_by(97)
                        .for_each(|gap| rows[gap].0[0] = expected_rows[gap].0[0]);
                }
                assert!(rows == expected_rows, "{n_words} words, style {style}, way {way}");
            }
        }
    }
}

#[test]
fn the_first_fault_is_named_by_its_line_wherever_it_is() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (n_words, good_rows) in [(1, 300), (1, 9_000), (5, 25_000)] {
        let start = written(&records(good_rows, n_words, 0), 0);
        let line = format!("line {}", start.lines().count() + 1);
        let model =
            Training::new().fit(&Reader::new().read(input(&start), Family::Squared).unwrap());
        let model = model.unwrap().model;
        for (fault, part) in [
            ("1,oak", ", column 3: the row has 2 cells"),
            ("x,oak,1", ", column 1: "),
            ("1e999,oak,1", ", column 1: "),
            ("amount,word,y", ": this line repeats the header"),
            ("1,\"oak,1", ": a quote is never closed"),
        ] {
            let rest = "2,oak,1\n".repeat(20_000);
            std::fs::write(
                &file,
                format!("{start}{fault}\n{rest}{}\n{rest}", fault.replace('"', "")),
            )
            .unwrap();
            for reader in [Reader::new(), Reader::new().streamed()] {
                assert_says(reader.read(&file, Family::Squared), &format!("{line}{part}"));
                assert_says(model.predict(&file, &reader), &format!("{line}{part}"));
            }
        }
    }
}

#[test]
fn a_decimal_mark_and_an_empty_line_count_across_pieces() {
    let text = format!("x;y\n{0}1,5;2\n{0}2.5;3\n", "1;2\n".repeat(50_000));
    assert_says(Reader::new().read(input(&text), Family::Squared), "line 100003, column 1");

    let data = Reader::new().read(input("x,y\n1,2\n2,4\n"), Family::Squared).unwrap();
    let model = Training::new().fit(&data).unwrap().model;
    // The first piece ends near here.
    for rows in 32_760..32_772 {
        let text = format!("x\n{0}\n{0}", "1.5\n".repeat(rows));
        assert_says(
            model.predict(input(&text), &Reader::new()),
            &format!("line {}: this empty", rows + 2),
        );
    }
}

#[test]
fn a_file_and_its_columns_get_the_same_predictions_in_order() {
    let training = Reader::new().read(columns_of(&records(500, 3, 0)), Family::Squared).unwrap();
    let model = Training::new().fit(&training).unwrap().model;
    let records = records(20_000, 5, 1);
    let predictions = model.predict(columns_of(&records), &Reader::new()).unwrap();
    for (prediction, (amount, word, _)) in predictions.iter().zip(&records).step_by(7) {
        let amount = amount.map_or("NA".into(), |amount| amount.to_string());
        assert_eq!(
            *prediction,
            model.predict_record([("amount", &*amount), ("word", word)]).unwrap()
        );
    }
    let lines = predictions.iter().map(|prediction| format!("{:?}\n", prediction.value));
    let expected = lines.fold(String::from("prediction\n"), |text, line| text + &line);
    let unseen = records.iter().filter(|record| WORDS[3..].contains(&record.1)).count();
    for reader in [Reader::new(), Reader::new().streamed()] {
        let mut output = Vec::new();
        let notices =
            model.write_predictions(input(&written(&records, 0)), &reader, &mut output).unwrap();
        assert!(output == expected.as_bytes());
        assert!(notices[1].to_string().ends_with(&format!(": {unseen}")), "{notices:?}");
    }
}

#[test]
fn columns_keep_their_types_and_their_errors_name_a_row() {
    let long = [u64::MAX, u64::MAX - 1];
    let columns = || {
        Columns::new()
            .with("zip", ["01", "2", "01", "2"].map(String::from))
            .with("id", long.iter().cycle().take(4))
            .with("size", [1.0_f32, f32::NAN, 3.0, 4.0].as_slice())
            .with("sold", [true, false, false, true])
    };
    let data = Reader::new().with_categorical(["id"]).read(columns(), Family::Logistic).unwrap();
    let names = Vec::from_iter(data.encoding().feature_names()).join(" ");
    assert_eq!(names, format!("zip=01 zip=2 id={} id={} size size=(missing)", long[1], long[0]));
    assert_eq!(data.encoding().classes(), ["false", "true"]);

    let read = |y: &[f64]| Reader::new().read(columns().with("y", y), Family::Squared);
    assert_says(read(&[1.0]), "column \"y\": it has 1 rows, but the first has 4");
    assert_says(read(&[1.0, 2.0, f64::INFINITY, 0.0]), "column \"y\", row 2 (counting from 0)");
    let error = read(&[1.0, f64::NAN, 2.0, 3.0]).unwrap_err();
    assert_eq!(error.remedies()[1..], [Remedy::SkipMissingTargets]);
    assert!(error.to_string().ends_with("or skip such rows (`skipping_missing_targets`)"));
    assert!(error.describe(|_| None).ends_with("missing; fill it in, or skip such rows"));
    assert_says(Reader::new().read(Columns::new(), Family::Squared), "no column");
    let empty = Columns::new().with("y", [0.0; 0]);
    assert!(matches!(Reader::new().read(empty, Family::Squared), Err(Error::Empty)));
}
