//! Extra curvature for every row, which keeps steps short where the loss is straight.

#[derive(Clone, Copy, Debug)]
pub(super) struct Damping {
    /// As a part of `typical`, the loss's typical curvature.
    pub level: f64,
    pub typical: f64,
    /// What was typical at the start, before any row was fitted.
    pub first_typical: f64,
    /// Whether the loss is straight for some rows, where Newton steps overshoot.
    pub piecewise: bool,
}

impl Damping {
    pub fn new(typical: f64, piecewise: bool) -> Self {
        let level = if piecewise { 0.01 } else { 0.0 };
        Self { level, typical, first_typical: typical, piecewise }
    }

    pub fn amount(self) -> f64 {
        self.level * self.typical
    }

    /// Less after a full step, and more after a short one.
    pub fn adapt(&mut self, length: f64) {
        if length >= 1.0 {
            self.level = if self.level > 1e-12 { 0.1 * self.level } else { 0.0 };
        } else if self.piecewise && length < 0.3 {
            self.level = (10.0 * self.level).clamp(1e-3, 10.0);
        }
    }
}
