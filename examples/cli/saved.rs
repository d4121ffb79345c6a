//! Models as the command line saves them.

use std::path::Path;

use serde::{Deserialize, Serialize};
use talweg::{Error, LinearModel, Result, checkpoint};

use super::options::LossName;

/// What a saved model needs beside its numbers, to be used on another file.
#[derive(Default, Serialize, Deserialize)]
struct Notes {
    loss: String,
    features: Vec<String>,
}

/// A model in the file's units, with its loss and the names of its features.
pub struct Described {
    pub model: LinearModel,
    pub loss: LossName,
    pub names: Vec<String>,
}

impl Described {
    pub fn load(path: &Path) -> Result<Self> {
        let (model, notes) = checkpoint::load_model_with_notes::<_, Notes>(path)?;
        let loss =
            notes.as_ref().map_or(Ok(LossName::default()), |notes| LossName::parse(&notes.loss));
        let loss =
            loss.map_err(|reason| Error::Format { name: path.display().to_string(), reason })?;
        Ok(Self { model, loss, names: notes.unwrap_or_default().features })
    }

    pub fn save(path: &Path, model: &LinearModel, loss: &LossName, names: &[String]) -> Result<()> {
        let notes = Notes { loss: loss.text.clone(), features: names.to_vec() };
        checkpoint::save_model_with_notes(path, model, &notes)
    }
}
