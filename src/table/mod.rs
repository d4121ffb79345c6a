//! From a raw table to a validated model.
//!
//! A [`Reader`] turns words, gaps and labels into numbers. [`Training`] fits them. The
//! [`TableModel`] remembers both steps, and predicts by column name, in the user's own terms.
//!
//! ```
//! use talweg::table::{Family, Input, Reader, Strength, Training};
//!
//! let text = "sex,age,fate\nmale,22,died\nfemale,38,lived\nfemale,,lived\nmale,35,died\n\
//!         male,54,died\nfemale,4,lived\nmale,NA,died\nfemale,27,lived\n";
//! let data = Reader::new()
//!     .with_target("fate")
//!     .read(Input::from_reader(text.as_bytes()), Family::Logistic)?;
//! let fit = Training::new().with_l2(Strength::Validated).fit(&data)?;
//! let guess = fit.model.predict_record([("sex", "female"), ("age", "")])?;
//! assert_eq!(guess.label, Some("lived"));
//! # Ok::<(), talweg::Error>(())
//! ```

#[cfg(feature = "auto")]
mod fit;
pub(crate) mod read;
#[cfg(feature = "serde")]
mod stored;
pub(crate) mod syntax;

#[cfg(feature = "auto")]
pub use fit::{Fit, Prediction, Scores, Strength, TableModel, Training};
pub use read::classes::MAX_CLASSES;
pub use read::encoded::Encoded;
pub use read::encoding::Encoding;
pub use read::family::Family;
pub use read::input::Input;
pub use read::notice::Notice;
pub use read::reader::Reader;
pub use read::survey::MAX_LEVELS;
pub use syntax::{Columns, Value};
