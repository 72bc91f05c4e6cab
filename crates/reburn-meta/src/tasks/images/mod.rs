//! Classes from folders of images.

#[cfg(feature = "images")]
mod read;

use std::path::Path;

use burn::prelude::*;

use super::classes::{Class, Example};
use super::error::{require_nonzero, require_room};
use super::{Classes, TasksError};

/// One image, as `[channels, height, width]`.
type Pixels = Box<[u8]>;

/// The interface stays without the feature, so that every program still builds.
#[cfg(not(feature = "images"))]
mod read {
    use super::{ImageFolderConfig, Path, Pixels, TasksError};

    pub fn classes(
        _: &ImageFolderConfig,
        _: &[usize],
        path: &Path,
    ) -> Result<Vec<(String, Vec<Pixels>)>, TasksError> {
        Err(TasksError::needs_feature(path, "images"))
    }

    pub fn image(_: &ImageFolderConfig, path: &Path) -> Result<Pixels, TasksError> {
        Err(TasksError::needs_feature(path, "images"))
    }
}

/// The channels of a loaded image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Channels {
    /// Red, green and blue, from 0 to 1.
    #[default]
    Rgb,
    /// One channel: black is 0 and white is 1.
    Gray,
    /// One channel: white is 0 and black is 1, so that zero padding is blank paper.
    Ink,
}

/// Reads a folder of PNG or JPEG images for each class. Without the default feature `images`, or for
/// an archive `zip`, reading is an error.
///
/// Class folders may lie at any depth, and in zip archives. Images are turned upright, laid on
/// white if they are transparent, and resized by averaging to `[channels, height, width]`.
///
/// - Hidden files, `__MACOSX` and files that are not images are skipped. So is a stray image in the
///   folder that holds all the classes. An image or an archive that can't be read is an error.
/// - Exact copies count once: a folder with the same name and files as another, as an archive and
///   its unpacked copy have, and within a class `a.png` and `a copy.png`.
/// - Nothing is merged for looking alike. A folder is an error if over half of its pictures are in
///   another class, or have a namesake of another format in a folder of the same name, since a
///   [split](Classes::split) could put a class on one side and its copy on the other. Any other
///   edited copy, such as a resized one, is a class of its own.
///
/// # Examples
///
/// ```
/// use reburn_meta::tasks::{Channels, ImageFolderConfig};
///
/// # let folder = tempfile::tempdir()?;
/// # let photos = folder.path();
/// # for (class, shade) in [("cat", 60), ("dog", 200)] {
/// #     std::fs::create_dir(photos.join(class))?;
/// #     image::GrayImage::from_pixel(40, 30, [shade].into()).save(photos.join(class).join("1.png"))?;
/// # }
/// let classes = ImageFolderConfig::new([28, 28]).with_channels(Channels::Gray).load(photos)?;
/// assert_eq!(classes.shape(), [1, 28, 28]);
/// assert_eq!(classes.iter().collect::<Vec<_>>(), [("cat", 1), ("dog", 1)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct ImageFolderConfig {
    size: [usize; 2],
    channels: Channels,
    name_depth: Option<usize>,
}

impl ImageFolderConfig {
    /// Loads colour images at `[height, width]`.
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, channels: Channels::default(), name_depth: None }
    }

    /// Sets the channels.
    #[must_use]
    pub fn with_channels(self, channels: Channels) -> Self {
        Self { channels, ..self }
    }

    /// Names a class by the last `depth` folders of its path, and pools folders of one name. A depth
    /// of 1 pools `train/cat` with `test/cat`; Omniglot's `ALPHABET/CHARACTER` needs 2.
    ///
    /// By default the name is the whole path, less the part that all classes share.
    #[must_use]
    pub fn with_name_depth(self, depth: usize) -> Self {
        Self { name_depth: Some(depth), ..self }
    }

    /// Reads every class under `path`, a folder or a zip archive. Classes are ordered by name.
    ///
    /// # Errors
    ///
    /// If `path` holds no images, a folder, archive or image in it cannot be read, or it is in doubt
    /// what the classes are. The error names the file. Also if they would be past the memory limit.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Classes, TasksError> {
        let shape = self.shape()?.to_vec();
        require_nonzero(&[("the depth", self.name_depth.unwrap_or(1))])?;
        let classes = read::classes(self, &shape, path.as_ref())?;
        let class = |(name, images): (String, Vec<Pixels>)| Class {
            name,
            examples: images.into_iter().map(Example::Pixels).collect(),
        };
        Ok(Classes { shape, classes: classes.into_iter().map(class).collect() })
    }

    /// Reads single files just as [`load`](Self::load) would, for a trained model to classify. The
    /// result is `[files, channels, height, width]`.
    ///
    /// # Errors
    ///
    /// If there are no files, one cannot be read or decoded, or they are past the memory limit.
    ///
    /// # Examples
    ///
    /// ```
    /// # use burn::prelude::*;
    /// # use reburn_meta::tasks::ImageFolderConfig;
    /// # let folder = tempfile::tempdir()?;
    /// # let photo = folder.path().join("white.png");
    /// # image::GrayImage::from_pixel(40, 30, [255].into()).save(&photo)?;
    /// let images = ImageFolderConfig::new([28, 20]).load_images([photo], &Device::flex())?;
    /// assert_eq!(images.dims(), [1, 3, 28, 20]);
    /// assert_eq!(images.min().into_scalar::<f32>(), 1.0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn load_images(
        &self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
        device: &Device,
    ) -> Result<Tensor<4>, TasksError> {
        let [channels, height, width] = self.shape()?;
        let paths: Vec<_> = paths.into_iter().collect();
        let (mut values, count) = (Vec::new(), paths.len());
        require_nonzero(&[("the number of images", count)])?;
        require_room("images", count, &[channels, height, width], size_of::<f32>())?;
        for path in paths {
            Example::Pixels(read::image(self, path.as_ref())?).append_to(&mut values, 0, 0);
        }
        Ok(Tensor::from_data(TensorData::new(values, [count, channels, height, width]), device))
    }

    /// The shape of one image.
    fn shape(&self) -> Result<[usize; 3], TasksError> {
        let [height, width] = self.size;
        require_nonzero(&[("the height", height), ("the width", width)])?;
        Ok([if self.channels == Channels::Rgb { 3 } else { 1 }, height, width])
    }
}
