//! Saving models, and training runs to resume.
//!
//! Files are JSON with a version number, and every later release opens them. Numbers come back with
//! the same bits, so a resumed run equals the unbroken one. A save replaces the file in one step:
//! a kill or a full disk leaves the previous file whole.
//!
//! ```
//! use talweg::checkpoint;
//! use talweg::prelude::*;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("run.json");
//! let (data, _) = talweg::synthetic::regression(1000, 3, 0)?;
//! let mut model = LinearModel::new(3);
//! let mut sgd = Sgd::new(InverseSqrt::new(0.1));
//! sgd.fit(&mut model, &data, &SquaredLoss, 4)?;
//! checkpoint::save(&path, &model, &sgd)?;
//!
//! let (mut resumed, mut loaded): (LinearModel, Sgd<InverseSqrt>) = checkpoint::load(&path)?;
//! loaded.fit(&mut resumed, &data, &SquaredLoss, 6)?;
//! sgd.fit(&mut model, &data, &SquaredLoss, 6)?;
//! assert_eq!(resumed, model);
//! # Ok::<(), talweg::Error>(())
//! ```
//!
//! The loss is not stored, and closures cannot be. [`Auto`](crate::Auto) has no state of its own:
//! save its model, and fit that again.
//!
//! A model's file holds no training rows. **A checkpoint of [`Online`] holds a sample of them**, so
//! on Unix only its owner may read it.

// `shapes` declares what each format version holds. The other files convert to and from it.
pub(crate) mod convert;
mod finite;
#[cfg(feature = "online")]
mod online;
#[cfg(feature = "online")]
mod online_v2;
#[cfg(feature = "online")]
mod online_v3;
#[cfg(feature = "online")]
mod packed;
mod params;
mod parts;
#[cfg(feature = "online")]
mod posterior;
mod replace;
mod self_tuning;
pub(crate) mod shapes;
mod stochastic;
mod textbook;

use std::fs;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use self::replace::{Readers, replace_file};
use self::shapes::FileV2;
use crate::error::{Error, Result};
use crate::model::{Imprint, Model, check_params, params_of};
#[cfg(feature = "online")]
use crate::online::Online;
use crate::optimizer::{
    GradientDescent, Learner, MiniBatch, SelfTuning, Sgd, Stochastic, UpdateRule,
};
use crate::schedule::Schedule;

/// The mark that tells our files from other JSON.
const FORMAT: &str = "talweg";
/// The format version that this release writes.
const VERSION: u64 = 4;

/// An optimizer that can be saved in a checkpoint.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be saved in a checkpoint",
    note = "`Auto` has no state to save: use `save_model`",
    note = "a closure cannot be saved: give the schedule a type that derives serde's traits"
)]
pub trait Resumable: Serialize + DeserializeOwned {
    /// Says why this optimizer cannot go on with a model of `n_params` parameters, if it cannot.
    fn check_resumable(&self, n_params: usize) -> Result<(), String>;

    /// Whether its state holds rows of the training data. Only the file's owner may then read it.
    fn holds_rows(&self) -> bool {
        false
    }

    /// Shows a loaded optimizer the model that was saved with it, so that it can notice later edits.
    fn meet<M: Model>(&mut self, _model: &M) {}
}

impl<L: Learner> Resumable for Stochastic<L>
where
    Self: Serialize + DeserializeOwned,
{
    fn check_resumable(&self, n_params: usize) -> Result<(), String> {
        self.check_loaded(n_params).map_err(|error| error.to_string())
    }

    fn meet<M: Model>(&mut self, model: &M) {
        imprint_unless_stored(self, model, |_| None);
    }
}

/// A file has no checksum after plain single steps, or before version 4. The optimizer then takes the
/// parameters that its state says it has `left`. If it does not say, it takes the model's.
fn imprint_unless_stored<L: Learner, M: Model>(
    optimizer: &mut Stochastic<L>,
    model: &M,
    left: impl FnOnce(&L::State) -> Option<Vec<M::Scalar>>,
) {
    if optimizer.imprint.checksum().is_none() {
        let left = left(optimizer.state());
        optimizer.imprint = Imprint::of_params(left.as_deref().unwrap_or(params_of(model)));
    }
}

/// Implements `Resumable` for a tuple struct around a `Stochastic`.
macro_rules! resumable {
    ([$($generics:tt)*] $name:ty, $left:expr, holds_rows: $holds_rows:literal) => {
        impl<$($generics)*> Resumable for $name
        where
            Self: Serialize + DeserializeOwned,
        {
            fn check_resumable(&self, n_params: usize) -> Result<(), String> {
                self.0.check_loaded(n_params).map_err(|error| error.to_string())
            }

            fn holds_rows(&self) -> bool {
                $holds_rows
            }

            fn meet<M: Model>(&mut self, model: &M) {
                imprint_unless_stored(&mut self.0, model, $left);
            }
        }
    };
}

resumable!([S: Schedule, R: UpdateRule] GradientDescent<S, R>, textbook::average, holds_rows: false);
resumable!([S: Schedule, R: UpdateRule] Sgd<S, R>, textbook::average, holds_rows: false);
resumable!([S: Schedule, R: UpdateRule] MiniBatch<S, R>, textbook::average, holds_rows: false);
resumable!([] SelfTuning, self_tuning::average, holds_rows: false);
#[cfg(feature = "online")]
resumable!([] Online, |_| None, holds_rows: true);

/// Saves a model.
pub fn save_model<M: Model + Serialize + DeserializeOwned>(
    path: impl AsRef<Path>,
    model: &M,
) -> Result<()> {
    write::<M, (), ()>(path.as_ref(), model, None, None, Readers::Usual)
}

/// Saves a model with notes of your own, such as the names of its features.
pub fn save_model_with_notes<M, N>(path: impl AsRef<Path>, model: &M, notes: &N) -> Result<()>
where
    M: Model + Serialize + DeserializeOwned,
    N: Serialize + DeserializeOwned,
{
    write::<M, (), N>(path.as_ref(), model, None, Some(notes), Readers::Usual)
}

/// Saves a model and its optimizer.
pub fn save<M, O>(path: impl AsRef<Path>, model: &M, optimizer: &O) -> Result<()>
where
    M: Model + Serialize + DeserializeOwned,
    O: Resumable,
{
    write_run::<M, O, ()>(path.as_ref(), model, optimizer, None)
}

/// Saves a model and its optimizer with notes of your own, such as a
/// [`FeatureHasher`](crate::FeatureHasher). As they share one file, they cannot get out of step.
pub fn save_with_notes<M, O, N>(
    path: impl AsRef<Path>,
    model: &M,
    optimizer: &O,
    notes: &N,
) -> Result<()>
where
    M: Model + Serialize + DeserializeOwned,
    O: Resumable,
    N: Serialize + DeserializeOwned,
{
    write_run(path.as_ref(), model, optimizer, Some(notes))
}

/// Loads the model from any file that this module wrote.
///
/// # Errors
/// [`Error::Format`] if the file is truncated, inconsistent, of another type, or from a newer
/// release. The same goes for the other loaders.
pub fn load_model<M: Model + DeserializeOwned>(path: impl AsRef<Path>) -> Result<M> {
    read::<M, IgnoredAny, IgnoredAny>(path.as_ref()).map(|file| file.model)
}

/// Loads a model, and its notes if it has any.
pub fn load_model_with_notes<M, N>(path: impl AsRef<Path>) -> Result<(M, Option<N>)>
where
    M: Model + DeserializeOwned,
    N: DeserializeOwned,
{
    read::<M, IgnoredAny, N>(path.as_ref()).map(|file| (file.model, file.notes))
}

/// Loads a model and its optimizer, as the types that they were saved from.
pub fn load<M: Model + DeserializeOwned, O: Resumable>(path: impl AsRef<Path>) -> Result<(M, O)> {
    load_with_notes::<M, O, IgnoredAny>(path).map(|(model, optimizer, _)| (model, optimizer))
}

/// Loads a model and its optimizer, and the notes if there are any.
pub fn load_with_notes<M, O, N>(path: impl AsRef<Path>) -> Result<(M, O, Option<N>)>
where
    M: Model + DeserializeOwned,
    O: Resumable,
    N: DeserializeOwned,
{
    let path = path.as_ref();
    let FileV2 { model, optimizer, notes, .. } = read::<M, O, N>(path)?;
    let mut optimizer = optimizer
        .ok_or_else(|| bad(path, "it holds a model but no optimizer; use `load_model`"))?;
    optimizer.check_resumable(model.params().len()).map_err(|reason| bad(path, reason))?;
    optimizer.meet(&model);
    Ok((model, optimizer, notes))
}

/// The part that every version has.
#[derive(Deserialize)]
struct Preamble {
    format: String,
    version: u64,
}

fn precision<M: Model>() -> &'static str {
    if size_of::<M::Scalar>() == 4 { "f32" } else { "f64" }
}

fn bad(path: &Path, reason: impl ToString) -> Error {
    Error::Format { name: path.display().to_string(), reason: reason.to_string() }
}

fn write_run<M, O, N>(path: &Path, model: &M, optimizer: &O, notes: Option<&N>) -> Result<()>
where
    M: Model + Serialize + DeserializeOwned,
    O: Resumable,
    N: Serialize + DeserializeOwned,
{
    optimizer.check_resumable(model.params().len()).map_err(|reason| bad(path, reason))?;
    let access = if optimizer.holds_rows() { Readers::OwnerOnly } else { Readers::Usual };
    write(path, model, Some(optimizer), notes, access)
}

fn write<M, O, N>(
    path: &Path,
    model: &M,
    optimizer: Option<&O>,
    notes: Option<&N>,
    access: Readers,
) -> Result<()>
where
    M: Model + Serialize + DeserializeOwned,
    O: Serialize + DeserializeOwned,
    N: Serialize + DeserializeOwned,
{
    model.validate()?;
    check_params(params_of(model))?;
    let format = FORMAT.into();
    let precision = precision::<M>().into();
    let contents = FileV2 { format, version: VERSION, precision, model, optimizer, notes };
    let mut bytes = serde_json::to_vec(&contents).map_err(|error| bad(path, error))?;
    bytes.push(b'\n');
    // A good file must not be replaced by one that will not load as it was.
    finite::check(&contents)
        .map_err(|error| error.to_string())
        .and_then(|()| parse::<M, O, N>(&bytes))
        .map_err(|reason| bad(path, format!("not saved, as it would not load: {reason}")))?;
    replace_file(path, &bytes, access).map_err(|cause| Error::io(path.display(), cause))
}

fn read<M, O, N>(path: &Path) -> Result<FileV2<M, O, N>>
where
    M: Model + DeserializeOwned,
    O: DeserializeOwned,
    N: DeserializeOwned,
{
    let bytes = fs::read(path).map_err(|cause| Error::io(path.display(), cause))?;
    parse(&bytes).map_err(|reason| bad(path, reason))
}

fn parse<M, O, N>(bytes: &[u8]) -> Result<FileV2<M, O, N>, String>
where
    M: Model + DeserializeOwned,
    O: DeserializeOwned,
    N: DeserializeOwned,
{
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match serde_json::from_slice(bytes) {
        Err(error) if error.is_eof() => return Err("the file is truncated".into()),
        Err(error) => return Err(format!("truncated, damaged, or not a talweg file ({error})")),
        Ok(Preamble { format, version }) if format != FORMAT || version == 0 => {
            return Err("not a talweg file".into());
        }
        Ok(Preamble { version, .. }) if version > VERSION => {
            return Err(format!(
                "format version {version} is newer than this release's {VERSION}; upgrade talweg"
            ));
        }
        Ok(_) => {}
    }
    let contents: FileV2<M, O, N> = serde_json::from_slice(bytes).map_err(|error| {
        format!("inconsistent, or saved from other types than were asked for: {error}")
    })?;
    let expected = precision::<M>();
    if contents.precision != expected {
        return Err(format!("the model's precision is {:?}, not {expected:?}", contents.precision));
    }
    contents.model.validate().map_err(|error| error.to_string())?;
    Ok(contents)
}
