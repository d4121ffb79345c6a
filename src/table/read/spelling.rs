//! Recognising a level or a label that another program has spelt in its own way.

use hashbrown::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::text::parser::quoted;

/// Whole numbers from here on are not all different as `f64`.
const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The same for spellings that never mean different things: Unicode forms, and `1`, `+1` and `1.0`.
pub fn canonical(word: &str) -> String {
    let (whole, fraction) = word.split_once('.').unwrap_or((word, "0"));
    let digits = whole.strip_prefix(['+', '-']).unwrap_or(whole);
    let is_whole_number = !digits.is_empty()
        && !fraction.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && fraction.bytes().all(|byte| byte == b'0');
    if is_whole_number { whole.trim_start_matches('+').into() } else { word.nfc().collect() }
}

/// The same for spellings that usually mean one thing: any case or width, and any way to write a number.
pub fn loose(word: &str) -> String {
    match word.parse::<f64>() {
        Ok(number) if number.abs() < INEXACT => (number + 0.0).to_string(),
        _ => word.nfkc().collect::<String>().to_lowercase(),
    }
}

/// A word with one mark for each run of letters beyond ASCII, and whether it is UTF-8. Bytes that
/// are not have been spelled out, as `\xe9`.
fn skeleton(word: &str) -> Option<(String, bool)> {
    const MARK: char = char::REPLACEMENT_CHARACTER;
    let word = canonical(word);
    let mut bones = String::new();
    let mut is_utf8 = true;
    let mut rest = word.as_str();
    while let Some(first) = rest.chars().next() {
        let byte =
            rest.strip_prefix("\\x").and_then(|hex| u8::from_str_radix(hex.get(..2)?, 16).ok());
        let is_escape = byte.is_some_and(|byte| !byte.is_ascii());
        is_utf8 &= !is_escape;
        if first.is_ascii() && !is_escape {
            bones.push(first);
        } else if !bones.ends_with(MARK) {
            bones.push(MARK);
        }
        rest = &rest[if is_escape { "\\x00".len() } else { first.len_utf8() }..];
    }
    bones.contains(MARK).then_some((bones, is_utf8))
}

/// Some known words, arranged for looking others up.
#[derive(Clone, Debug, Default)]
pub struct Vocabulary {
    words: Vec<String>,
    /// Each word as it is, and in its canonical spelling.
    exact: HashMap<String, usize>,
    loose: HashMap<String, Vec<usize>>,
    skeletons: HashMap<(String, bool), usize>,
}

impl Vocabulary {
    pub fn new(words: &[String]) -> Self {
        let mut known = Self {
            words: words.into(),
            exact: words.iter().cloned().zip(0..).collect(),
            ..Self::default()
        };
        for (at, word) in words.iter().enumerate() {
            known.exact.entry(canonical(word)).or_insert(at);
            known.loose.entry(loose(word)).or_default().push(at);
            known.skeletons.extend(skeleton(word).map(|key| (key, at)));
        }
        known
    }

    /// The known word that `word` stands for, if any. It is an error if that cannot be told.
    #[inline]
    pub fn find(&self, word: &str) -> Result<Option<usize>, String> {
        match self.exact.get(word).or_else(|| self.exact.get(&canonical(word))) {
            Some(&at) => Ok(Some(at)),
            None => self.find_loosely(word),
        }
    }

    fn find_loosely(&self, word: &str) -> Result<Option<usize>, String> {
        match self.loose.get(&loose(word)).map(Vec::as_slice) {
            Some(&[only]) => Ok(Some(only)),
            Some(&[first, second, ..]) => {
                let [first, second] = [first, second].map(|at| quoted(&self.words[at]));
                Err(format!(
                    "{} may stand for {first} or for {second}; write it as one of them",
                    quoted(word)
                ))
            }
            _ => self.check_encoding(word).map(|()| None),
        }
    }

    fn check_encoding(&self, word: &str) -> Result<(), String> {
        match skeleton(word).and_then(|(bones, is_utf8)| self.skeletons.get(&(bones, !is_utf8))) {
            Some(&other) => Err(format!(
                "{} may be {} in another text encoding; save every file as UTF-8",
                quoted(word),
                quoted(&self.words[other])
            )),
            None => Ok(()),
        }
    }

    /// Refuses two known words that may well be one. Numbers such as `1.1` and `1.10` stay apart.
    pub fn check_distinct(&self) -> Result<(), String> {
        for word in self.words.iter().filter(|word| word.parse::<f64>().is_err()) {
            if let [first, second, ..] = self.loose[&loose(word)][..] {
                let [first, second] = [first, second].map(|at| quoted(&self.words[at]));
                return Err(format!("{first} and {second} differ only in case or form"));
            }
            self.check_encoding(word)?;
        }
        Ok(())
    }
}
