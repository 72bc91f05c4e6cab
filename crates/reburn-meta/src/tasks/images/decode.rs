//! Turns an image file into pixels of one size.

use std::cmp::Reverse;
use std::io::Cursor;
use std::ops::Range;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult};

use super::Channels;
use super::copies::Source;

/// The image as `[channels, height, width]`, and how it was stored. The format is
/// told from the content, since extensions are often wrong.
pub(super) fn pixels(
    bytes: &[u8],
    size: [usize; 2],
    channels: Channels,
) -> ImageResult<(Box<[u8]>, Source)> {
    let format = image::guess_format(bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    if image.color().has_alpha() {
        image = on_white(image);
    }

    let from = [image.height() as usize, image.width() as usize];
    let pixels = match channels {
        Channels::Rgb => resize(&image.into_rgb8(), 3, from, size),
        Channels::Gray => resize(&image.into_luma8(), 1, from, size),
        Channels::Ink => {
            image.invert();
            resize(&image.into_luma8(), 1, from, size)
        }
    };
    Ok((pixels, Source { lossy: format == ImageFormat::Jpeg, size: Reverse(from) }))
}

fn on_white(image: DynamicImage) -> DynamicImage {
    let rgba = image.into_rgba8();
    let blended = image::RgbImage::from_fn(rgba.width(), rgba.height(), |x, y| {
        let [red, green, blue, alpha] = rgba[(x, y)].0.map(u32::from);
        [red, green, blue].map(|value| (255 - ((255 - value) * alpha + 127) / 255) as u8).into()
    });
    blended.into()
}

/// Makes each pixel the mean of the area that it covers, and splits the channels into planes. Thin
/// strokes keep their ink, and it takes a small part of the time that `image`'s filters do.
fn resize(pixels: &[u8], channels: usize, from: [usize; 2], to: [usize; 2]) -> Box<[u8]> {
    let stride = from[1] * channels;
    let mut out = vec![0; channels * to[0] * to[1]];
    let mut line = vec![0.0; stride];
    for y in 0..to[0] {
        line.fill(0.0);
        for (row, weight) in covered(y, from[0], to[0]) {
            for (sum, &pixel) in line.iter_mut().zip(&pixels[row * stride..]) {
                *sum += weight * f32::from(pixel);
            }
        }
        for channel in 0..channels {
            for x in 0..to[1] {
                let mean: f32 = covered(x, from[1], to[1])
                    .map(|(column, weight)| weight * line[column * channels + channel])
                    .sum();
                out[(channel * to[0] + y) * to[1] + x] = (mean + 0.5) as u8;
            }
        }
    }
    out.into()
}

/// The cells of an axis of `from` that cell `index` of an axis of `to` overlaps, with their shares.
fn covered(index: usize, from: usize, to: usize) -> impl Iterator<Item = (usize, f32)> {
    // In units of 1 / (from · to) of the axis, every edge is an integer.
    let Range { start, end } = index * from..(index + 1) * from;
    (start / to..end.div_ceil(to)).map(move |cell| {
        let overlap = end.min((cell + 1) * to) - start.max(cell * to);
        (cell, overlap as f32 / from as f32)
    })
}
