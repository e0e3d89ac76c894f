//! Chooses the columns that a terminal has room for, and their widths.

use super::lines::is_in_number;

/// Text is not cut shorter than this to make room for more columns.
const NARROWEST: usize = 16;
/// The widest decimal has 76 digits, a sign and a point.
const WIDEST_NUMBER: usize = 80;
/// A column's padding and its left border.
const FRAME: usize = 3;
const GAP: Slot = Slot { column: None, width: 1 };

/// The width that a column asks for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Need {
    /// To show everything.
    pub whole: usize,
    /// To be worth showing.
    least: usize,
}

impl Need {
    /// Makes room for one more line of a cell. Numbers, dates and times are never cut.
    pub fn add(&mut self, line: &str, width: usize) {
        self.whole = self.whole.max(width);
        if width > self.least {
            let is_figure = width <= WIDEST_NUMBER
                && line.chars().all(|c| is_in_number(c) || ":TZ".contains(c));
            self.least = if is_figure { width } else { self.least.max(width.min(NARROWEST)) };
        }
    }
}

/// A column on the screen.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slot {
    /// `None` marks the place of the hidden columns.
    pub column: Option<usize>,
    pub width: usize,
}

impl Slot {
    pub fn of(column: usize, width: usize) -> Self {
        Self { column: Some(column), width }
    }
}

/// Cuts long text first, and then hides columns from the middle. `None` if no column fits.
pub fn fit(needs: &[Need], room: usize) -> Option<Vec<Slot>> {
    let total = |slots: &[Slot]| slots.iter().map(|slot| slot.width + FRAME).sum::<usize>() + 1;
    let mut slots: Vec<_> =
        needs.iter().enumerate().map(|(column, need)| Slot::of(column, need.least)).collect();
    if total(&slots) > room {
        slots = outermost(&slots, room.checked_sub(total(&[GAP]))?)?;
    }
    let mut spare = room - total(&slots);
    let is_cut = |slot: &&mut Slot| slot.column.is_some_and(|at| slot.width < needs[at].whole);
    while spare > 0
        && let Some(narrowest) = slots.iter_mut().filter(is_cut).min_by_key(|slot| slot.width)
    {
        narrowest.width += 1;
        spare -= 1;
    }
    Some(slots)
}

/// Takes slots from both ends in turn while they fit, and puts a gap between them.
fn outermost(mut slots: &[Slot], mut room: usize) -> Option<Vec<Slot>> {
    let (mut left, mut right) = (Vec::new(), Vec::new());
    loop {
        let fits = |(slot, _): &(&Slot, _)| slot.width + FRAME <= room;
        let ends = (slots.split_first().filter(fits), slots.split_last().filter(fits));
        let (side, (slot, rest)) = match ends {
            (Some(first), last) if left.len() <= right.len() || last.is_none() => {
                (&mut left, first)
            }
            (_, Some(last)) => (&mut right, last),
            _ => break,
        };
        side.push(*slot);
        (slots, room) = (rest, room - slot.width - FRAME);
    }
    let has_columns = !left.is_empty() || !right.is_empty();
    has_columns.then(|| left.into_iter().chain([GAP]).chain(right.into_iter().rev()).collect())
}
