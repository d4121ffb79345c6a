//! Svmlight files, under any name.

use super::classes::{Labels, Origin, arrange};
use super::encoded::{Encoded, classes_of, distinct_targets};
use super::encoding::Encoding;
use super::family::Family;
use super::input::Contents;
use crate::data::{Mapped, Source};
use crate::error::{Error, Result};
use crate::table::syntax::read_start;
use crate::text::Svmlight;
use crate::text::parser::decode;
use crate::text::svmlight::stated_first_index;

/// What the first lines of a file show.
pub struct Opening {
    pub is_svmlight: bool,
    first_index: Option<usize>,
    /// Each line's target, as it is written.
    targets: Vec<String>,
}

impl Opening {
    pub fn read(text: &Contents) -> Result<Self> {
        let (bytes, name) = text.preview()?;
        let (start, complete) =
            read_start(&mut decode(bytes)).map_err(|cause| Error::io(name, cause))?;
        let start = String::from_utf8_lossy(&start);
        let whole = start.rfind('\n').filter(|_| !complete).map_or(&start[..], |end| &start[..end]);
        let mut targets = Vec::new();
        let mut pairs = 0;
        let mut fields = 0;
        for line in whole.lines() {
            let mut words = line.split('#').next().unwrap_or_default().split_ascii_whitespace();
            let Some(target) = words.next() else { continue };
            let is_pair = |word: &str| {
                word.split_once(':')
                    .is_some_and(|(index, _)| index == "qid" || index.parse::<u64>().is_ok())
            };
            fields += 1 - usize::from(target.parse::<f64>().is_ok());
            words.for_each(|word| {
                (pairs, fields) =
                    (pairs + usize::from(is_pair(word) && !word.contains([',', ';'])), fields + 1)
            });
            targets.push(target.to_owned());
        }
        let named = text
            .path()
            .and_then(|path| path.extension())
            .is_some_and(|extension| extension.eq_ignore_ascii_case("svm"));
        let first_index = whole
            .lines()
            .take_while(|line| line.starts_with('#'))
            .find_map(|line| stated_first_index(line.as_bytes()));
        // A broken field must not turn the file into a table, and nor must a column of times.
        let first_is_row = targets.first().is_some_and(|target| target.parse::<f64>().is_ok());
        Ok(Self {
            is_svmlight: named || (first_is_row && 4 * pairs > 3 * fields),
            first_index,
            targets,
        })
    }

    /// Reads the file. `known` has the first index and any classes, and gets the rest. Without a
    /// `family`, the targets are left as they are.
    pub fn encode(
        &self,
        text: Contents,
        mut known: Encoding,
        family: Option<Family>,
        width: Option<usize>,
    ) -> Result<Encoded<'static>> {
        let family = family.unwrap_or_default();
        let read_once = text.is_read_once();
        known.first_index = self.first_index.unwrap_or(known.first_index);
        let reader =
            if known.first_index == 0 { Svmlight::new().zero_based() } else { Svmlight::new() };
        let reader = width.into_iter().fold(reader, Svmlight::with_features);
        if text.is_streamed() {
            let rows = match text.path() {
                Some(path) => reader.stream(path)?,
                None => reader.stream_from(text.into_bytes()?.0)?,
            };
            self.complete(&mut known, &rows, family, read_once)?;
            return Encoded::relabelled(Mapped::owning(Box::new(rows)), known, family, read_once);
        }
        let mut rows = match text.path() {
            Some(path) => reader.read(path)?,
            None => reader.read_from(text.into_bytes()?.0)?,
        };
        self.complete(&mut known, &rows, family, read_once)?;
        if family.classifies() {
            rows.targets = classes_of(&Labels::new(&known.classes), &rows, 0)?.into();
        }
        Ok(Encoded::new(Box::new(rows), known, family, read_once, Default::default()))
    }

    fn complete(
        &self,
        known: &mut Encoding,
        rows: &dyn Source,
        family: Family,
        read_once: bool,
    ) -> Result<()> {
        known.n_features = known.n_features.max(rows.n_features());
        if family.classifies() && known.classes.is_empty() {
            let written =
                |value: f64| self.targets.iter().find(|text| text.parse() == Ok(value)).cloned();
            let spelled = |value: f64| written(value).unwrap_or_else(|| value.to_string());
            let labels = if read_once {
                let is_first_spelling =
                    |text: &&String| text.parse().map_or(true, |value| spelled(value) == **text);
                let distinct: std::collections::BTreeSet<&String> = self.targets.iter().collect();
                distinct.into_iter().filter(is_first_spelling).cloned().collect()
            } else {
                distinct_targets(rows)?.into_iter().map(spelled).collect()
            };
            known.classes = arrange(labels, family, Origin::of_rows(!read_once))?;
        }
        Ok(())
    }
}
