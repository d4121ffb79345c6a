//! From the flags to a fit, with a progress bar and saves along the way.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use talweg::prelude::*;
use talweg::table::{Encoded, Fit, Strength, TableModel, Training};

use crate::messages::Outcome;
use crate::options::{Bounds, Errors, Method, Options};
use crate::saving;

const SAVE_EVERY: Duration = Duration::from_secs(5);
/// Progress is shown after this many rows, or after more if each pause has a wide model to update.
const PROGRESS_ROWS: usize = 1 << 15;
const TEXTBOOK_EPOCHS: usize = 20;

pub struct Fitted {
    pub fit: Fit,
    pub seconds: f64,
    /// The flag of the penalty that cross-validation chose, if it chose one.
    pub validated_flag: &'static str,
    /// Lines for standard error.
    pub notes: Vec<String>,
}

/// Only the process that `leads` shows progress and saves.
pub fn train(
    options: &Options,
    data: &Encoded,
    start: Option<&TableModel>,
    leads: bool,
) -> Outcome<Fitted> {
    let started = Instant::now();
    let mut notes = Vec::new();
    options.save.iter().filter(|_| leads).try_for_each(|path| saving::check_writable(path))?;
    let method = match options.optimizer {
        None if !data.is_read_once() => Method::Auto,
        None | Some(Method::Sgd) if options.step.is_none() => {
            notes.push("with no --step, the optimizer is online".into());
            Method::Online
        }
        method => method.unwrap_or(Method::Sgd),
    };
    let mut training = Training::new()
        .with_l1(options.l1)
        .with_l2(options.l2)
        .with_folds(options.folds)
        .with_seed(options.seed);
    for Bounds { column, range } in &options.bounds {
        training = training.with_bounds(column, range.clone());
    }
    for column in &options.unpenalized {
        training = training.with_penalty_factor(column, 0.0);
    }
    training = start.into_iter().fold(training, Training::starting_from);
    training = if options.no_intercept { training.without_intercept() } else { training };
    training = if options.standardize { training.standardized() } else { training };
    training = if options.forward { training.forward_in_time() } else { training };
    training = match options.errors {
        Some(Errors::Robust) => training.with_robust_errors(),
        Some(Errors::Hc0) => training.with_hc0_errors(),
        Some(Errors::Model) => training.with_model_errors(),
        None => training,
    };
    let (optimizer, usual_epochs) = optimizer(method, options)?;
    let epochs = options.epochs.unwrap_or(if data.is_read_once() { 1 } else { usual_epochs });
    let validated = [options.l1, options.l2].contains(&Strength::Validated);
    if !validated || method != Method::Auto {
        training = training.with_optimizer(optimizer, epochs);
    }

    let bar = if leads { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{spinner} epoch {pos}, {elapsed}: {msg}")?);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    let progress_file = options.progress_file().filter(|_| leads);
    let mut last_save = Instant::now();
    let mut saved = None;
    let mut lowest = f64::INFINITY;
    let batch_size = if let Method::MiniBatch(size) = method { size.max(1) } else { 1 };
    let every = PROGRESS_ROWS.max(data.n_features() / 4).div_ceil(batch_size) as u64;
    bar.inc(1);
    let fit = training.fit_with_progress(data, every, &mut |model, progress| {
        match progress.epoch {
            Some(epoch) => {
                bar.inc(1);
                bar.set_message(format!("objective {:.6e}", epoch.loss));
            }
            None => bar
                .set_message(format!("{} rows, recent loss {:.6e}", progress.rows, progress.loss)),
        }
        // A run that is blowing up is not worth going on from. Online takes no step that could.
        let loss = progress.epoch.map_or(progress.loss, |epoch| epoch.loss);
        let is_sound = method == Method::Online || loss <= lowest + lowest.abs();
        lowest = lowest.min(loss);
        if let Some((path, destination)) = progress_file.as_ref().zip(options.save.as_ref())
            && is_sound
            && last_save.elapsed() >= SAVE_EVERY
        {
            saved = Some(saving::save_progress(&model(), path, destination).map(|()| path));
            last_save = Instant::now();
        }
        saved.as_ref().is_none_or(Result::is_ok)
    });
    bar.finish_and_clear();
    let written = saved.transpose()?;
    let fit = fit?;
    let seconds = started.elapsed().as_secs_f64();
    if method == Method::Auto && options.epochs.is_none() {
        fit.report.require_convergence()?;
    }
    notes.extend(data.notices().iter().map(ToString::to_string));
    if fit.report.limited_rows > 0 {
        notes.push(format!("rows left out for a wild value: {}", fit.report.limited_rows));
    }
    if let Some(path) = options.save.as_ref().filter(|_| leads) {
        fit.model.save(path)?;
        written.map_or(Ok(()), std::fs::remove_file)?;
    }
    let validated_flag = if options.l1 == Strength::Validated { "--l1" } else { "--l2" };
    Ok(Fitted { fit, seconds, validated_flag, notes })
}

/// The optimizer, and its usual number of epochs.
fn optimizer(
    method: Method,
    options: &Options,
) -> Outcome<(Box<dyn Optimizer<LinearModel>>, usize)> {
    let Options { seed, in_order, .. } = *options;
    macro_rules! ordered {
        ($optimizer:expr) => {
            if in_order { $optimizer.in_order() } else { $optimizer.with_seed(seed) }
        };
    }
    macro_rules! textbook {
        ($optimizer:expr) => {{
            let optimizer = $optimizer.with_rule(options.rule.unwrap_or_default());
            (
                if options.average { optimizer.with_averaging() } else { optimizer }.boxed(),
                TEXTBOOK_EPOCHS,
            )
        }};
    }
    if options.half_life.is_some() && method != Method::Online {
        return Err("--half-life needs --optimizer online".into());
    }
    Ok(match (method, options.step) {
        (Method::Auto, None) => (
            options
                .tolerance
                .into_iter()
                .fold(Auto::new().with_seed(seed), Auto::with_tolerance)
                .boxed(),
            Auto::MAX_EPOCHS,
        ),
        (Method::Online, None) => (
            ordered!(options.half_life.into_iter().fold(Online::new(), Online::with_half_life))
                .boxed(),
            1,
        ),
        (Method::Auto | Method::Online, Some(_)) => {
            return Err("--step needs --optimizer gd, sgd or minibatch:B".into());
        }
        (_, None) => return Err("gd and minibatch need --step; auto and online need none".into()),
        (Method::GradientDescent, Some(step)) => textbook!(GradientDescent::new(step)),
        (Method::Sgd, Some(step)) => textbook!(ordered!(Sgd::new(step))),
        (Method::MiniBatch(size), Some(step)) => textbook!(ordered!(MiniBatch::new(size, step))),
    })
}
