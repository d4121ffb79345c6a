//! What the command prints after a fit.

use std::fmt::Write;

use serde_json::Value;
use talweg::table::{Encoded, Fit, Scores, TableModel};
use talweg::{Interval, Model, NoInterval, Result};

use crate::training::Fitted;

/// More coefficients than this are cut down to the largest.
const MAX_SHOWN: usize = 200;
const ALL_DIGITS: usize = 7;
/// A standard error is itself uncertain, so more digits would say nothing.
const ERROR_DIGITS: usize = 4;

/// One output's intervals: those of its weights, and then that of its intercept if it is not held at zero.
type Intervals = Vec<Result<Interval, NoInterval>>;

/// The text for standard output. Every worker must call this, as it sums over the data.
pub fn describe(
    Fitted { fit, seconds, validated_flag, .. }: &Fitted,
    data: &Encoded,
    json: bool,
) -> Result<String> {
    let Fit { model, report, chosen, .. } = fit;
    let passes = fit.report.passes.ceil() as u64;
    let errors = intervals(fit);
    if json {
        let linear = model.linear();
        let encoding = model.encoding();
        let mut json = serde_json::json!({
            "weights": Vec::from_iter(linear.weight_matrix().column_iter().map(|weights| weights.as_slice().to_vec())),
            "intercepts": Vec::from_iter(linear.intercepts()),
            "features": Vec::from_iter(encoding.feature_names()),
            "classes": encoding.classes(),
            "penalty": chosen.map(|chosen| chosen.penalty),
            "one_se_penalty": fit.one_se_penalty,
            "standardized": fit.standardized,
            "converged": report.converged(),
            "gap": report.gap,
            "passes": passes,
            "seconds": seconds,
        });
        if let Some(errors) = errors {
            // An intercept that is held at zero is known exactly.
            let of_each = |part: fn([f64; 3]) -> Value| {
                let numbers = |found: &Interval| [found.error, found.low, found.high];
                let of_output = |intervals: &Intervals| {
                    Value::from_iter((0..=linear.n_features()).map(|at| match intervals.get(at) {
                        Some(interval) => interval.as_ref().map(numbers).map_or(Value::Null, part),
                        None => part([0.0; 3]),
                    }))
                };
                Value::from_iter(errors.iter().map(of_output))
            };
            json["standard_errors"] = of_each(|[error, ..]| error.into());
            json["intervals"] = of_each(|[_, ends @ ..]| ends.into());
        }
        // JSON allows some control characters as they are, but a terminal would act on them.
        let escape =
            |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        let json = json.to_string();
        return Ok(if json.contains(char::is_control) {
            json.chars().map(escape).collect()
        } else {
            json
        } + "\n");
    }
    let mut text = coefficients(model, errors.as_deref(), known_digits(fit));
    let _ = writeln!(
        text,
        "\n{} (passes: {passes}, updates: {}, seconds: {seconds:.3})",
        report.stop, report.updates
    );
    if let Some(chosen) = chosen {
        let _ = writeln!(
            text,
            "penalty {}, held-out loss {} ± {}",
            number(chosen.penalty, 3),
            number(chosen.loss, 4),
            number(chosen.standard_error, 2)
        );
        let scaling = if fit.standardized { " --standardize" } else { "" };
        let _ = writeln!(
            text,
            "for the same model, use {validated_flag} {:e}{scaling}",
            chosen.penalty
        );
        if let Some(penalty) = fit.one_se_penalty {
            _ = writeln!(
                text,
                "for a simpler one within a standard error, use {validated_flag} {penalty:e}{scaling}"
            );
        }
    }
    match report.history[..] {
        [progressive] if data.is_read_once() => {
            _ = writeln!(text, "progressive loss {}", number(progressive, ALL_DIGITS))
        }
        _ => text += &quality(&model.scores(data)?, model),
    }
    Ok(text)
}

/// A relative gap leaves about half its digits in the coefficients. Without a proof, the model is
/// simply what it is.
fn known_digits(Fit { report, .. }: &Fit) -> usize {
    let relative =
        report.gap.zip(report.history.last()).map_or(0.0, |(gap, objective)| gap / objective);
    if report.stop == talweg::StopReason::Converged && relative > 0.0 {
        ((-0.5 * relative.log10()) as usize).clamp(3, ALL_DIGITS)
    } else {
        ALL_DIGITS
    }
}

/// The intervals of each output, if they were asked for.
fn intervals(Fit { model, intervals, .. }: &Fit) -> Option<Vec<Intervals>> {
    let intervals = intervals.as_ref()?;
    let (width, outputs) = model.linear().weight_matrix().shape();
    let of_output = |k: usize| {
        let places = (k * width..(k + 1) * width).chain([outputs * width + k]);
        places.filter_map(|at| intervals.get(at).copied()).collect()
    };
    Some((0..outputs).map(of_output).collect())
}

fn coefficients(model: &TableModel, errors: Option<&[Intervals]>, digits: usize) -> String {
    let weights = model.linear().weight_matrix();
    let encoding = model.encoding();
    let many = weights.nrows() > MAX_SHOWN;
    let mut shown: Vec<usize> = (0..weights.nrows())
        .filter(|&j| !many || weights.row(j).iter().any(|&w| w != 0.0))
        .collect();
    if shown.len() > MAX_SHOWN {
        shown.select_nth_unstable_by(MAX_SHOWN, |&a, &b| {
            weights.row(b).amax().total_cmp(&weights.row(a).amax())
        });
        shown.truncate(MAX_SHOWN);
        shown.sort_unstable();
    }
    // Text from a file must not act on the terminal.
    let harmless = |text: &str| text.replace(char::is_control, " ");
    let mut names = Vec::from_iter(shown.iter().map(|&j| harmless(&encoding.feature_name(j))));
    names.push("(intercept)".into());
    let intercepts = Vec::from_iter(model.linear().intercepts());
    let coefficient = |j: usize, k: usize| *weights.get((j, k)).unwrap_or(&intercepts[k]);
    let title = |k: usize| {
        if weights.ncols() == 1 { "coefficient".into() } else { harmless(&encoding.classes()[k]) }
    };

    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(60);
    let table = |titles: Vec<String>, cells: &dyn Fn(usize) -> Vec<String>| {
        let line = |name: &str, cells: Vec<String>| {
            cells.iter().fold(format!("{name:width$}"), |line, cell| format!("{line} {cell:>15}"))
        };
        let rows = names.iter().zip(shown.iter().copied().chain([weights.nrows()]));
        rows.fold(line("feature", titles), |text, (name, j)| text + "\n" + &line(name, cells(j)))
    };
    let with_errors = |(k, errors): (usize, &Intervals)| {
        let titles = vec![title(k), "std. error".into(), "95% from".into(), "to".into()];
        table(titles, &|j| {
            let mut cells = vec![number(coefficient(j, k), digits)];
            match errors.get(j) {
                Some(Ok(Interval { error, low, high, .. })) => {
                    cells.extend([
                        number(*error, ERROR_DIGITS),
                        number(*low, digits),
                        number(*high, digits),
                    ]);
                }
                Some(Err(reason)) => cells.extend(["none".into(), format!("({reason})")]),
                None => {}
            }
            cells
        })
    };
    let outputs = || 0..weights.ncols();
    let mut text = match errors {
        Some(errors) => Vec::from_iter(errors.iter().enumerate().map(with_errors)).join("\n\n"),
        None => table(outputs().map(title).collect(), &|j| {
            outputs().map(|k| number(coefficient(j, k), digits)).collect()
        }),
    };
    if many {
        let _ =
            write!(text, "\n(the {} largest of {}; --json has all)", shown.len(), weights.nrows());
    }
    text + "\n"
}

/// So many significant digits.
fn number(value: f64, digits: usize) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size if (1e-3..10_f64.powi(digits as i32)).contains(&size) => {
            format!("{value:.*}", (digits as f64 - 1.0 - size.log10().floor()) as usize)
        }
        _ => format!("{value:.*e}", digits - 1),
    }
}

fn quality(Scores { rows, loss, tally, auc, .. }: &Scores, model: &TableModel) -> String {
    let scores = match auc {
        Some(auc) => format!("accuracy {:.4}, AUC {auc:.4}", tally.accuracy()),
        None if model.family().classifies() => format!("accuracy {:.4}", tally.accuracy()),
        None => {
            let [square, absolute] = [tally.mean_squared_error(), tally.mean_absolute_error()]
                .map(|error| number(error, ALL_DIGITS));
            format!("MSE {square}, MAE {absolute}, R² {:.4}", tally.r_squared())
        }
    };
    format!("mean loss {}, {scores}, on {rows} rows\n", number(*loss, ALL_DIGITS))
}
