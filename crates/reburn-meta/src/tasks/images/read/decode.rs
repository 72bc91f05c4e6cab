//! Turns an image file into pixels of one size.

use std::io::Cursor;
use std::ops::Range;

use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::tasks::Channels;
use crate::tasks::error::Cause;

/// What a file shows.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Content {
    /// `[channels, height, width]`.
    pub pixels: Box<[u8]>,
    /// The height, width and checksum of the whole image, which tell apart what resizing doesn't.
    original: ([usize; 2], u32),
}

/// The format is told from the bytes, since extensions are often wrong.
pub(super) fn content(
    bytes: &[u8],
    size: [usize; 2],
    channels: Channels,
) -> Result<(Content, ImageFormat), Cause> {
    let format = image::guess_format(bytes)?;
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = match format {
        ImageFormat::Jpeg => whole_jpeg(bytes, &decoder)?,
        _ => DynamicImage::from_decoder(decoder)?,
    };
    image.apply_orientation(orientation);
    if image.color().has_alpha() {
        image = on_white(image);
    }

    let from = [image.height() as usize, image.width() as usize];
    let original = (from, crc32fast::hash(image.as_bytes()));
    let pixels = match channels {
        Channels::Rgb => resize(&image.into_rgb8(), 3, from, size),
        Channels::Gray => resize(&image.into_luma8(), 1, from, size),
        Channels::Ink => {
            image.invert();
            resize(&image.into_luma8(), 1, from, size)
        }
    };
    Ok((Content { pixels, original }, format))
}

/// `image` paints grey whatever a JPEG lacks, so this asks its decoder for strictness directly.
fn whole_jpeg(bytes: &[u8], header: &impl ImageDecoder) -> Result<DynamicImage, Cause> {
    let ((width, height), in_colour) = (header.dimensions(), header.color_type().has_color());
    let options = DecoderOptions::default()
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_out_colorspace(if in_colour { ColorSpace::RGB } else { ColorSpace::Luma });
    // Cameras leave stray bytes between headers, which harm no pixel.
    let mut decoder =
        JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers()?;
    decoder.set_options(options.set_strict_mode(true));
    let pixels = decoder.decode().map_err(|error| {
        format!("the JPEG is cut short or damaged: {}", error.to_string().trim())
    })?;
    let image = if in_colour {
        RgbImage::from_raw(width, height, pixels).map(DynamicImage::from)
    } else {
        GrayImage::from_raw(width, height, pixels).map(DynamicImage::from)
    };
    Ok(image.ok_or("the JPEG has fewer pixels than its header says")?)
}

fn on_white(image: DynamicImage) -> DynamicImage {
    let rgba = image.into_rgba8();
    let blended = RgbImage::from_fn(rgba.width(), rgba.height(), |x, y| {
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
