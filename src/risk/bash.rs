use super::Level;
use super::line::Line;

pub(super) fn parse(_: &str) -> Line {
    Line { findings: vec![Level::High.because("Belayer has not analysed what this does.")], ..Line::default() }
}
