//! Examples in memory, and the [`Source`] seam through which every optimizer reads them.

mod as_row;
mod batch;
mod buffer;
mod dataset;
mod features;
mod hashing;
mod mapped;
mod matrices;
mod moments;
mod more_targets;
mod row;
mod source;
mod split;
pub mod synthetic;
mod transpose;

pub use as_row::AsRow;
pub(crate) use batch::Batch;
pub(crate) use buffer::RowBuffer;
pub(crate) use dataset::check_targets;
pub use dataset::{Dataset, IntoTargets};
pub use features::{Features, IntoFeatures};
pub use hashing::{FeatureHasher, Field, HashedRow};
pub(crate) use mapped::Mapped;
pub(crate) use moments::ColumnMoments;
pub use more_targets::with_more_targets;
pub use row::Row;
pub use source::Source;
pub(crate) use source::{Visit, check_agreement, gather, scan_numbered};

/// The most features that a file or a hasher may ask for. Their `f64` weights take 512 MiB.
pub const MAX_FEATURES: usize = 1 << 26;
