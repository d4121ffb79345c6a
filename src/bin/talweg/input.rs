//! The flags that say how to read a file.

use clap::Args;
use talweg::table::Reader;

#[derive(Args, Clone)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Read the file anew on each pass, in chunks, instead of holding it in memory
    #[arg(long)]
    pub stream: bool,
    /// The target's column, by name or by number from 1 [default: the last]
    #[arg(long, value_name = "COLUMN")]
    pub target: Option<String>,
    /// A column to leave out; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub ignore: Vec<String>,
    /// A column that is a category whatever it holds, such as codes; may be repeated
    #[arg(long, value_name = "COLUMN")]
    pub categorical: Vec<String>,
    /// A column of sample weights
    #[arg(long, value_name = "COLUMN")]
    pub weights: Option<String>,
    /// A column of numbers that are added to the predictions
    #[arg(long, value_name = "COLUMN")]
    pub offset: Option<String>,
    /// A column whose logarithm is the offset, such as the years that claims were counted over
    #[arg(long, value_name = "COLUMN", conflicts_with = "offset")]
    pub exposure: Option<String>,
    /// A column of groups. For cv, each stays in one fold; standard errors go by group
    #[arg(long, value_name = "COLUMN", conflicts_with = "forward")]
    pub fold_by: Option<String>,
    /// A word that stands for a gap, in place of NA, N/A, NaN, ? and null; may be repeated
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    pub missing: Vec<String>,
    /// Skip the rows whose target is a gap
    #[arg(long)]
    pub skip_missing_targets: bool,
    /// Whether the table has a header, if that is unclear
    #[arg(long, value_name = "true|false")]
    pub header: Option<bool>,
    /// Read 1,234 as a decimal number, if that is unclear
    #[arg(long)]
    pub decimal_comma: bool,
    /// Read 1.200 as a decimal number, if that is unclear
    #[arg(long, conflicts_with = "decimal_comma")]
    pub decimal_point: bool,
    /// Read svmlight, even if the file does not look like it
    #[arg(long)]
    pub svmlight: bool,
    /// Svmlight indices count from 0
    #[arg(long)]
    pub zero_based: bool,
    /// The number of svmlight features; saves a pass with --stream
    #[arg(long, value_name = "N")]
    pub features: Option<usize>,
}

impl Reading {
    pub fn reader(&self) -> Reader {
        let mut reader = Reader::new().ignoring(&self.ignore).with_categorical(&self.categorical);
        reader = self.target.iter().fold(reader, Reader::with_target);
        reader = self.weights.iter().fold(reader, Reader::with_weights);
        reader = self.offset.iter().fold(reader, Reader::with_offset);
        reader = self.exposure.iter().fold(reader, Reader::with_exposure);
        reader = self.fold_by.iter().fold(reader, Reader::with_groups);
        reader = self.header.into_iter().fold(reader, Reader::with_header);
        reader = self.features.into_iter().fold(reader, Reader::with_features);
        reader = if self.missing.is_empty() { reader } else { reader.with_missing(&self.missing) };
        let switches = [
            (self.skip_missing_targets, Reader::skipping_missing_targets as fn(Reader) -> Reader),
            (self.stream, Reader::streamed),
            (self.decimal_comma, Reader::with_decimal_comma),
            (self.decimal_point, Reader::with_decimal_point),
            (self.svmlight, Reader::as_svmlight),
            (self.zero_based, Reader::zero_based),
        ];
        switches
            .into_iter()
            .fold(reader, |reader, (on, switch)| if on { switch(reader) } else { reader })
    }
}
