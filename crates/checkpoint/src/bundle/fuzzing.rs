//! The way into the reader for a fuzzer.

use super::{Blob, Bundle, Bytes, Path};

/// Reads every tensor of a checkpoint of one shard, whole and without its first row. Gives how many could be read.
pub fn read_bundle(index: &[u8], shard: &[u8]) -> usize {
    let Ok(mut bundle) = Bundle::with_index(Path::new(""), &Bytes::copy_from_slice(index)) else { return 0 };
    bundle.shard_count = 1;
    bundle.shards.get_mut().insert(0, Some(Blob::new(shard.to_vec())));
    let read = |name: &&str| {
        let Ok(whole) = bundle.tensor(name, "") else { return false };
        if let Some((rows @ 1.., rest)) = whole.shape().split_first() {
            let sizes: String = whole.shape().iter().map(|size| format!("{size} ")).collect();
            let part = bundle.tensor(name, &format!("{sizes}1,{}{}", rows - 1, ":-".repeat(rest.len())));
            let part = part.expect("what can be read whole can be read in part");
            assert!(part.shape()[0] == rows - 1 && whole.bytes().ends_with(part.bytes()));
        }
        true
    };
    bundle.names().filter(read).count()
}
