//! Compiled modules, kept between processes. Whatever goes wrong here costs only a compilation.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use siphasher::sip128::SipHasher13;

pub(super) fn digest(bytes: &[u8]) -> u128 {
    SipHasher13::new().hash(bytes).as_u128()
}

/// A folder of files, each of which is a digest and then an image. The driver trusts an image, so no damaged one may
/// reach it.
pub(super) struct DiskCache(PathBuf);

impl DiskCache {
    /// `$CHAINRT_CUDA_CACHE`, or else `chainrt/cuda` in the user's cache folder, if there is one.
    pub fn of_user() -> Option<Self> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        variable("CHAINRT_CUDA_CACHE").or_else(|| Some(caches()?.join("chainrt/cuda"))).map(Self)
    }

    pub fn read(&self, key: &str) -> Option<Vec<u8>> {
        // Reading a pipe might never end.
        let entry = fs::read(Some(self.0.join(key)).filter(|path| path.is_file())?).ok()?;
        let (expected, image) = entry.split_first_chunk()?;
        (u128::from_le_bytes(*expected) == digest(image)).then(|| image.to_vec())
    }

    pub fn write(&self, key: &str, image: &[u8]) -> io::Result<()> {
        self.write_file(key, &[&digest(image).to_le_bytes(), image])
    }

    /// Leaves a generated source beside its image, for people to read.
    pub fn write_source(&self, key: &str, text: &str) -> io::Result<()> {
        self.write_file(&format!("{key}.cu"), &[text.as_bytes()])
    }

    fn write_file(&self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.persist(self.0.join(name))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_entry_is_read_back() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache(folder.path().join("new/folder"));
        assert_eq!(cache.read("key"), None);
        cache.write("key", b"image").unwrap();
        assert_eq!(cache.read("key").unwrap(), b"image");
        let entry = fs::read(cache.0.join("key")).unwrap();
        for damaged in [&entry[..0], &entry[..7], &entry[..entry.len() - 1], &[&entry[..20], b"E"].concat()] {
            fs::write(cache.0.join("key"), damaged).unwrap();
            assert_eq!(cache.read("key"), None);
        }
    }
}
