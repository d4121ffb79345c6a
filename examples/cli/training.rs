//! From a source and options to a fitted model.

use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde::{Deserialize, Serialize};
use talweg::basis::{Basis, Standardize};
use talweg::prelude::*;
use talweg::{Error, Report, Result, checkpoint};

use super::options::{LossKind, LossName, Method, Options, Step};

const MAX_CLASSES: usize = 1024;
const SAVE_EVERY: Duration = Duration::from_secs(5);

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
}

pub struct Fitted {
    pub result: Described,
    pub report: Report,
    pub seconds: f64,
}

pub struct Job<'a> {
    pub options: &'a Options,
    pub data: &'a dyn Source,
    pub names: &'a [String],
    /// Whether the data can be read only once.
    pub one_pass: bool,
    /// Whether this process shows progress and saves.
    pub leads: bool,
}

impl Job<'_> {
    pub fn run(&self) -> Result<Fitted> {
        let (started, options) = (Instant::now(), self.options);
        let Described { model, loss, names } = self.starting_point()?;
        let save = |model: &LinearModel| match options.save.as_ref().filter(|_| self.leads) {
            Some(path) => checkpoint::save_model_with_notes(
                path,
                model,
                &Notes { loss: loss.text.clone(), features: names.clone() },
            ),
            None => Ok(()),
        };
        let (model, report) = if options.standardize {
            let scaled = LinearModel::with_basis(Standardize::fit(self.data)?)
                .with_outputs(model.n_outputs());
            self.train(scaled, loss.kind, in_raw_units, &save)?
        } else {
            self.train(model, loss.kind, |model| Ok(model.clone()), &save)?
        };
        let seconds = started.elapsed().as_secs_f64();
        let cut_short = report.stop == StopReason::EpochLimit && options.epochs.is_some();
        if options.optimizer == Method::Auto && !report.converged() && !cut_short {
            return Err(Error::NotConverged(report.stop));
        }
        save(&model)?;
        Ok(Fitted { result: Described { model, loss, names }, report, seconds })
    }

    fn starting_point(&self) -> Result<Described> {
        let (options, names) = (self.options, self.names.to_vec());
        let mut start = match &options.start {
            Some(path) => {
                let saved = Described::load(path)?;
                if !saved.names.is_empty() && !names.is_empty() && saved.names != names {
                    let reason = "it was trained on other columns than this file has".into();
                    return Err(Error::Format { name: path.display().to_string(), reason });
                }
                Described {
                    loss: options.loss.clone().unwrap_or(saved.loss),
                    model: saved.model,
                    names,
                }
            }
            None => {
                let loss = options.loss.clone().unwrap_or_default();
                let outputs = if loss.kind == LossKind::Softmax {
                    options.classes.map_or_else(|| self.count_classes(), Ok)?
                } else {
                    1
                };
                Described {
                    model: LinearModel::new(self.data.n_features()).with_outputs(outputs),
                    loss,
                    names,
                }
            }
        };
        if options.no_intercept {
            start.model = start.model.without_intercept();
        }
        Ok(start)
    }

    fn count_classes(&self) -> Result<usize> {
        let (mut seen, mut row) = ([0.0; MAX_CLASSES], 0);
        self.data.scan(&mut |chunk| {
            for (i, &value) in chunk.targets().iter().enumerate() {
                let expected = "a class from 0 to 1023; for more, pass --classes";
                if chunk.weights().is_none_or(|weights| weights[i] > 0.0) {
                    *seen.get_mut(value as usize).ok_or(Error::Target {
                        row: row + i,
                        value,
                        expected,
                    })? = 1.0;
                }
            }
            row += chunk.n_rows();
            Ok(())
        })?;
        self.data.all_reduce(&mut seen)?;
        Ok(seen.iter().rposition(|&seen| seen > 0.0).map_or(2, |last| (last + 1).max(2)))
    }

    fn train<B: Basis + Clone>(
        &self,
        mut model: LinearModel<f64, B>,
        loss: LossKind,
        to_raw: impl Fn(&LinearModel<f64, B>) -> Result<LinearModel>,
        save: &dyn Fn(&LinearModel) -> Result<()>,
    ) -> Result<(LinearModel, Report)> {
        let options = self.options;
        let objective = loss.objective(model.n_outputs()).with_l1(options.l1).with_l2(options.l2);
        let known_epochs = options
            .epochs
            .or((options.optimizer != Method::Auto).then_some(if self.one_pass { 1 } else { 20 }));
        let bar = if self.leads { progress_bar(known_epochs) } else { ProgressBar::hidden() };
        let (mut last_save, mut saved, mut lowest) = (Instant::now(), Ok(()), f64::INFINITY);
        let report = self.optimizer()?.fit_while(
            &mut model,
            self.data,
            &objective,
            known_epochs.unwrap_or(Auto::MAX_EPOCHS),
            &mut |model, epoch| {
                bar.inc(1);
                bar.set_message(format!("objective {:.6e}", epoch.loss));
                // A run that is blowing up must not overwrite a good model.
                if last_save.elapsed() >= SAVE_EVERY && epoch.loss < lowest && lowest.is_finite() {
                    (saved, last_save) =
                        (to_raw(model).and_then(|model| save(&model)), Instant::now());
                }
                lowest = lowest.min(epoch.loss);
                saved.is_ok()
            },
        );
        bar.finish_and_clear();
        saved?;
        report.and_then(|report| Ok((to_raw(&model)?, report)))
    }

    fn optimizer<B: Basis + Clone>(&self) -> Result<Box<dyn Optimizer<LinearModel<f64, B>>>> {
        let Options { optimizer, step, seed, in_order, tolerance, .. } = *self.options;
        if let (Method::Auto, Some(step)) = (optimizer, step) {
            let expected = "left out, unless --optimizer is gd, sgd or minibatch:B";
            return Err(Error::Setting { name: "--step", value: step.rate(0), expected });
        }
        let step = step.unwrap_or(Step::InverseSqrt(InverseSqrt::new(0.01)));
        let auto = Auto::new().with_seed(seed);
        Ok(match optimizer {
            Method::Auto => {
                tolerance.map_or(auto, |tolerance| auto.with_tolerance(tolerance)).boxed()
            }
            Method::GradientDescent => GradientDescent::new(step).boxed(),
            Method::Sgd if in_order => Sgd::new(step).in_order().boxed(),
            Method::Sgd => Sgd::new(step).with_seed(seed).boxed(),
            Method::MiniBatch(size) if in_order => MiniBatch::new(size, step).in_order().boxed(),
            Method::MiniBatch(size) => MiniBatch::new(size, step).with_seed(seed).boxed(),
        })
    }
}

/// It appears only on a terminal.
fn progress_bar(epochs: Option<usize>) -> ProgressBar {
    let (bar, template) = match epochs {
        Some(epochs) => {
            (ProgressBar::new(epochs as u64), "{spinner} epoch {pos}/{len} {wide_bar} {msg}")
        }
        None => (ProgressBar::new_spinner(), "{spinner} epoch {pos}, {elapsed}: {msg}"),
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}

fn in_raw_units(model: &LinearModel<f64, Standardize>) -> Result<LinearModel> {
    let (means, deviations) = (model.basis().means(), model.basis().deviations());
    let (mut weights, mut intercepts) = (Vec::new(), Vec::new());
    for (scaled, intercept) in model.weight_matrix().column_iter().zip(model.intercepts()) {
        let raw: Vec<f64> =
            scaled.iter().zip(deviations).map(|(w, deviation)| w / deviation).collect();
        intercepts.push(intercept - Row::dense(means).dot(&raw));
        weights.extend(raw);
    }
    LinearModel::new(means.len())
        .with_outputs(intercepts.len())
        .with_params(&[weights, intercepts].concat())
}
