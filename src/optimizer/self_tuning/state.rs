//! All that `SelfTuning` remembers between calls.

use super::prodigy::Prodigy;
use super::retreat::{Course, Retreat, Standings};
use super::screen::Screen;

#[derive(Clone, Debug, Default)]
pub struct TuningState {
    pub batches: u64,
    pub prodigy: Prodigy,
    pub screen: Screen,
    pub retreat: Retreat,
}

impl TuningState {
    /// Acts on the result of a check.
    pub fn follow(&mut self, course: Course, standings: Standings) {
        let Self { prodigy, screen, retreat, .. } = self;
        retreat.note(course, standings);
        match course {
            Course::GoOn => {}
            Course::Advance | Course::Rescale => retreat.best.clone_from(&prodigy.average),
            Course::CatchUp => retreat.best = prodigy.probe().collect(),
            Course::GoBack => {
                // The step size and the gradients of a run that has gone astray are no guide.
                prodigy.distance = 0.0;
                screen.largest.clear();
            }
        }
        if course.restarts() {
            prodigy.restart(retreat.best.clone());
        }
    }
}
