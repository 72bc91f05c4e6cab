//! The confusion matrix as a heat map.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::Picture;
use super::text::{self, LABEL};
use crate::Result;
use crate::classification::Confusion;
use crate::error::ensure;
use crate::math::ratio;

/// Above this many classes the cells are too small for their counts.
const MAX_ANNOTATED: usize = 24;
/// The most pixels that a class's name may take.
const NAME_ROOM: i32 = 400;

/// Draws a confusion matrix, each cell shaded by its share of its target class.
///
/// `names` has one name for each class, or none to use their indices.
pub fn confusion(confusion: &Confusion, names: &[&str]) -> Result<Picture> {
    let classes = confusion.counts.len();
    ensure!(
        names.is_empty() || names.len() == classes,
        Config,
        "plot::confusion: there are {} names for {classes} classes; give one each, or none",
        names.len()
    );
    let name = |class: usize| {
        names.get(class).map_or(class.to_string(), |name| text::fit(name, LABEL, NAME_ROOM))
    };
    let names: Vec<_> = (0..classes).map(name).collect();
    let longest = names.iter().map(|name| text::width(name, LABEL)).max().unwrap_or(0);
    let cell = if classes <= MAX_ANNOTATED { 52 } else { 14 };
    let (margin, side, pad) = (44 + longest, cell * classes as i32, 16);
    let size = (margin + side + pad) as u32;

    Picture::draw((size, size), |canvas| {
        let style = |align| text::style(LABEL, align);
        let upright = |align| style(align).transform(FontTransform::Rotate270);
        let middle = |class: usize| cell * class as i32 + cell / 2;
        canvas.draw_text("Target", &upright(HPos::Center), (14, pad + side / 2))?;
        canvas.draw_text(
            "Predicted",
            &style(HPos::Center),
            (margin + side / 2, size as i32 - 14),
        )?;
        for (class, name) in names.iter().enumerate() {
            canvas.draw_text(name, &style(HPos::Right), (margin - 8, pad + middle(class)))?;
            canvas.draw_text(
                name,
                &upright(HPos::Right),
                (margin + middle(class), pad + side + 8),
            )?;
        }
        for (target, counts) in confusion.counts.iter().enumerate() {
            let total = counts.iter().sum();
            for (predicted, &count) in counts.iter().enumerate() {
                let share = ratio(count, total).unwrap_or(0.0);
                let (x, y) = (margin + middle(predicted), pad + middle(target));
                if count > 0.0 {
                    let corners = [(x - cell / 2, y - cell / 2), (x + cell / 2, y + cell / 2)];
                    canvas
                        .draw(&Rectangle::new(corners, RGBColor(8, 81, 156).mix(share).filled()))?;
                }
                if classes <= MAX_ANNOTATED {
                    let ink = if share > 0.6 { &WHITE } else { &BLACK };
                    canvas.draw_text(&brief(count), &style(HPos::Center).color(ink), (x, y))?;
                }
            }
        }
        canvas.draw(&Rectangle::new([(margin, pad), (margin + side, pad + side)], BLACK))
    })
}

/// A count in at most about six characters.
fn brief(count: f64) -> String {
    match count {
        // Rounding would give the first a seventh digit, and the second none but zeros.
        999_999.5.. | f64::MIN_POSITIVE..0.005 => format!("{count:.1e}"),
        _ if count.fract() == 0.0 || count >= 100.0 => format!("{count:.0}"),
        _ => format!("{count:.2}"),
    }
}
