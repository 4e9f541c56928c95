//! From a blob to the one file in it that matters.

use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use plimsoll_core::Failure;
use ruzstd::decoding::StreamingDecoder;

use super::pull::invalid_source;
use super::{malformed, too_large};

pub(super) const PLAIN: &str = "oci-ref";
pub(super) const TAR: &str = "oci-dir";
/// A zstd window is filled before anything comes out. Twice what the largest layer can use.
const LARGEST_WINDOW: u64 = 32 << 20;

/// Whether a layer of this type is an archive.
pub(super) fn is_tar(kind: &str) -> Result<bool, Failure> {
    match kind {
        PLAIN => Ok(false),
        TAR => Ok(true),
        other => Err(invalid_source(format!("its type {other:?} is neither {PLAIN} nor {TAR}"))),
    }
}

/// The blob's content, or the first real file in it.
pub(super) fn file(blob: Vec<u8>, in_tar: bool, limit_mib: usize) -> Result<Vec<u8>, Failure> {
    let content = decompressed(blob, limit_mib)?;
    if !in_tar {
        return Ok(content);
    }
    // macOS keeps each file's attributes in a namesake that starts with `._`.
    let first = member(&content, |name| !name.starts_with("._"))?;
    first.ok_or_else(|| malformed("its archive holds no file"))
}

pub(super) fn decompressed(blob: Vec<u8>, limit_mib: usize) -> Result<Vec<u8>, Failure> {
    let (limit, mut content) = (limit_mib << 20, Vec::new());
    let mut read = |from: &mut dyn Read| from.take(limit as u64 + 1).read_to_end(&mut content);
    let length = match blob.as_slice() {
        [0x1f, 0x8b, ..] => read(&mut MultiGzDecoder::new(blob.as_slice())),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => read(&mut Frames { rest: &blob, frame: None }),
        _ => return Ok(blob),
    };
    match length {
        Ok(length) if length > limit => Err(too_large("unpacked, it is", limit_mib)),
        Ok(_) => Ok(content),
        Err(error) => Err(malformed(format!("it cannot be decompressed: {error}"))),
    }
}

/// Every frame of a zstd stream. Stopping after the first would silently lose objects.
struct Frames<'a> {
    rest: &'a [u8],
    frame: Option<StreamingDecoder<&'a [u8], ruzstd::decoding::FrameDecoder>>,
}

impl Read for Frames<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(frame) = &mut self.frame {
                match frame.read(buffer)? {
                    0 if !buffer.is_empty() => {
                        let stated = frame.decoder.get_checksum_from_data();
                        if stated.is_some() && stated != frame.decoder.get_calculated_checksum() {
                            return Err(io::Error::other("its checksum is wrong"));
                        }
                        self.rest = *frame.get_ref();
                    }
                    length => return Ok(length),
                }
            }
            if self.rest.is_empty() {
                return Ok(0);
            }
            let frame = StreamingDecoder::new_with_max_window_size(self.rest, LARGEST_WINDOW);
            self.frame = Some(frame.map_err(io::Error::other)?);
        }
    }
}

/// The first regular file whose own name is wanted. Paths and links lead nowhere.
pub(super) fn member(
    archive: &[u8],
    wanted: impl Fn(&str) -> bool,
) -> Result<Option<Vec<u8>>, Failure> {
    let search = || -> io::Result<_> {
        for entry in tar::Archive::new(archive).entries()? {
            let mut entry = entry?;
            let name =
                |path: &Path| path.file_name().is_some_and(|it| wanted(&it.to_string_lossy()));
            if entry.header().entry_type().is_file() && name(&entry.path()?) {
                let mut content = Vec::new();
                if entry.read_to_end(&mut content)? as u64 != entry.size() {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                return Ok(Some(content));
            }
        }
        Ok(None)
    };
    // The library's words quote whatever it took for a header.
    search().map_err(|_| malformed("it is not a whole tar archive"))
}
