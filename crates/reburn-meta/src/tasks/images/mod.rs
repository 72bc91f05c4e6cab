//! Classes from folders of images.

mod copies;
mod decode;
mod find;

use std::collections::BTreeMap;
use std::path::Path;

use burn::prelude::*;
use rayon::prelude::*;

use self::copies::Picture;
use self::find::ImageFile;
use super::classes::{Class, Example};
use super::error::require_nonzero;
use super::{Classes, TasksError};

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

/// Reads a folder of PNG or JPEG images for each class.
///
/// Class folders may lie at any depth, and in zip archives. Images are turned upright, laid on
/// white if they are transparent, and resized by averaging to `[channels, height, width]`.
///
/// - Hidden files, `__MACOSX` and files that are not images are skipped. So are loose images in the
///   folder that holds all the classes.
/// - Folders that hold mostly the same pictures are one class, whatever their paths: an archive and
///   its unpacked copy, or a subset shipped under another name. So is a JPEG or resized export that
///   keeps the names of the class's folder and files. A [split](Classes::split) therefore cannot put
///   a class on one side and its copy on the other.
/// - Within a class, copies of a file (`a.png`, `a.JPG`, `a copy.png`) count once.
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
    /// If `path` holds no images, or a folder, archive or image in it cannot be read. The error
    /// names the file.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Classes, TasksError> {
        let shape = self.shape()?.to_vec();
        require_nonzero(&[("the depth", self.name_depth.unwrap_or(1))])?;

        let mut files = find::images(path.as_ref())?;
        let shared = shared_depth(&files);
        if files.iter().any(|file| file.folder.len() > shared) {
            files.retain(|file| file.folder.len() > shared);
        }
        let shared = shared_depth(&files);

        // Results are gathered before errors are looked at, so the error is always the first file's.
        let pictures: Vec<_> = files.par_iter().map(|file| self.read(file)).collect();
        let mut folders = BTreeMap::<String, Vec<Picture>>::new();
        for (file, picture) in files.iter().zip(pictures) {
            let depth = self.name_depth.unwrap_or((file.folder.len() - shared).max(1));
            let name = file.folder[file.folder.len().saturating_sub(depth)..].join("/");
            folders.entry(name).or_default().push(picture?);
        }

        let class = |(name, pictures): (String, Vec<Picture>)| Class {
            name,
            examples: pictures.into_iter().map(|picture| Example::Pixels(picture.pixels)).collect(),
        };
        Ok(Classes { shape, classes: copies::merge(folders).map(class).collect() })
    }

    /// Reads single files just as [`load`](Self::load) would, for a trained model to classify. The
    /// result is `[files, channels, height, width]`.
    ///
    /// # Errors
    ///
    /// If there are no files, or one cannot be read or decoded.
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
        let (mut values, mut count) = (Vec::new(), 0);
        for path in paths {
            let path = path.as_ref();
            let bytes = std::fs::read(path)
                .map_err(|cause| TasksError::Unreadable { path: path.into(), cause })?;
            let (pixels, _) = decode::pixels(&bytes, self.size, self.channels)
                .map_err(|e| TasksError::BrokenImage { path: path.into(), cause: e.into() })?;
            Example::Pixels(pixels).append_to(&mut values, 0, 0);
            count += 1;
        }
        require_nonzero(&[("the number of images", count)])?;
        Ok(Tensor::from_data(TensorData::new(values, [count, channels, height, width]), device))
    }

    /// The shape of one image.
    fn shape(&self) -> Result<[usize; 3], TasksError> {
        let [height, width] = self.size;
        require_nonzero(&[("the height", height), ("the width", width)])?;
        Ok([if self.channels == Channels::Rgb { 3 } else { 1 }, height, width])
    }

    fn read(&self, file: &ImageFile) -> Result<Picture, TasksError> {
        let (pixels, source) = file
            .bytes()
            .and_then(|bytes| Ok(decode::pixels(&bytes, self.size, self.channels)?))
            .map_err(|cause| TasksError::BrokenImage { path: file.path.clone(), cause })?;
        Ok(Picture { stem: file.stem.to_lowercase(), source, pixels })
    }
}

/// How many leading folders all the files have in common.
fn shared_depth(files: &[ImageFile]) -> usize {
    let in_common = |file: &ImageFile| {
        files[0].folder.iter().zip(&file.folder).take_while(|(a, b)| a == b).count()
    };
    files.iter().map(in_common).min().unwrap_or(0)
}
