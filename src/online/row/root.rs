//! Finding the root of a rising function. Implicit steps and line searches both need it.

/// The search for a point past the root goes this many times further on each try.
const EXPANSION: f64 = 4.0;
/// A bracket this narrow, relative to its position, holds few other numbers.
const RESOLUTION: f64 = 1e-14;
/// Each of the two phases gives up after this many tries. That spans 60 orders of magnitude.
const MAX_TRIES: usize = 200;

/// The positive root of a rising `function` whose value at 0 is `at_zero`, which is negative.
///
/// The search starts at `guess`, and ends when `is_close` accepts a point and its value. The result
/// is always the last point at which `function` was called. NaN counts as an overflow past the root.
///
/// It is the Illinois variant of false position (Dowell and Jarratt, 1971), with a bisection
/// whenever that is slow.
pub fn root(
    at_zero: f64,
    guess: f64,
    mut function: impl FnMut(f64) -> f64,
    is_close: impl Fn(f64, f64) -> bool,
) -> f64 {
    let mut low = 0.0;
    let mut low_value = at_zero;
    let mut point = guess;
    let mut value = function(point);
    for _ in 0..MAX_TRIES {
        if is_close(point, value) || value >= 0.0 || value.is_nan() {
            break;
        }
        low = point;
        low_value = value;
        point *= EXPANSION;
        value = function(point);
    }

    let mut high = point;
    let mut high_value = value;
    // The bracket's widths before the last two tries.
    let mut earlier = [f64::INFINITY; 2];
    for _ in 0..MAX_TRIES {
        let width = high - low;
        if is_close(point, value) || value == 0.0 || width <= RESOLUTION * high {
            break;
        }
        let secant = low + width * (low_value / (low_value - high_value));
        let is_shrinking = width < 0.5 * earlier[0];
        point =
            if is_shrinking && low < secant && secant < high { secant } else { low + 0.5 * width };
        earlier = [earlier[1], width];

        let was_below = value < 0.0;
        value = function(point);
        // An end that stays put twice has its value halved, which draws the next secant towards it.
        if value < 0.0 {
            low = point;
            low_value = value;
            high_value *= if was_below { 0.5 } else { 1.0 };
        } else {
            high = point;
            high_value = value;
            low_value *= if was_below { 1.0 } else { 0.5 };
        }
    }
    point
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_root_of_a_steep_or_a_broken_function_from_any_guess() {
        for guess in [1e-9, 1.0, 1e9] {
            let steep = root(-9.0, guess, |t| t.exp() - 10.0, |_, value| value.abs() < 1e-12);
            assert!((steep - 10.0_f64.ln()).abs() < 1e-12, "{guess}");
            let jump = root(-1.0, guess, |t| if t < 7.0 { -1.0 } else { 0.01 }, |_, _| false);
            assert!((jump - 7.0).abs() < 1e-12, "{guess}");
        }
    }
}
