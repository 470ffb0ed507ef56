//! The checkpoints are made by `tools/fixtures/bundles.py`.

use chainrt_core::tensor::ByteString;
use tempfile::TempDir;

use super::*;
use crate::checksum;
use crate::proto::{Extent, Slice};

const FOLDER: &str = "tests/data/bundles";
const SHARD: &str = "dtypes.data-00000-of-00001";

fn fixture(name: &str) -> Bundle {
    Bundle::open(&Path::new(FOLDER).join(name)).unwrap()
}

fn bytes_of(file: &str) -> Vec<u8> {
    fs::read(Path::new(FOLDER).join(file)).unwrap()
}

/// A copy of all the checkpoints, in which one file is changed or left out.
fn copy_with(changed: &str, change: impl Fn(Vec<u8>) -> Option<Vec<u8>>) -> TempDir {
    let folder = TempDir::new().unwrap();
    for name in fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        if let Some(bytes) = if name == changed { change(bytes_of(&name)) } else { Some(bytes_of(&name)) } {
            fs::write(folder.path().join(name), bytes).unwrap();
        }
    }
    folder
}

fn restore(folder: &TempDir, prefix: &str, key: &str) -> Result<Tensor, String> {
    let tensor = Bundle::open(&folder.path().join(prefix)).and_then(|bundle| bundle.tensor(key, ""));
    tensor.map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

fn strings(shape: &[usize], values: &[&[u8]]) -> Tensor {
    Tensor::new(shape, &values.iter().map(|&value| ByteString::from(value)).collect::<Vec<_>>()).unwrap()
}

/// A part of the 4 x 70 matrix whose elements count from 0.
fn counting(rows: std::ops::Range<i16>, columns: std::ops::Range<i16>) -> Tensor {
    let values: Vec<i16> = rows.clone().flat_map(|row| columns.clone().map(move |column| row * 70 + column)).collect();
    Tensor::new(&[rows.len(), columns.len()], &values).unwrap()
}

#[test]
fn every_dtype_is_restored() {
    let bundle = fixture("dtypes");
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.size().is_some()) {
        let found = bundle.tensor(dtype.name(), "").unwrap();
        let wanted = Tensor::new(&[2, 3], &[0, 1, 2, 3, 4, 5]).unwrap().cast(dtype.stored_as()).unwrap();
        assert_eq!((found.dtype(), found.shape(), found.bytes()), (dtype, wanted.shape(), wanted.bytes()));
    }
    assert_eq!(bundle.tensor("string", "").unwrap(), strings(&[3], &[b"", b"\0\xFF", &[b'x'; 200]]));
    assert_eq!(bundle.tensor("scalar", "").unwrap(), Tensor::scalar(2.5_f32));
    assert_eq!(bundle.tensor("empty", "").unwrap(), Tensor::zeros(DType::String, &[0, 3]).unwrap());
    assert!(bundle.contains("scalar") && !bundle.contains("") && !bundle.contains("scala"));
}

#[test]
fn any_slice_is_read_from_any_partition() {
    let bundle = fixture("sharded");
    for key in ["whole", "rows", "columns"] {
        assert_eq!(bundle.tensor(key, "").unwrap(), counting(0..4, 0..70), "{key}");
        for (spec, wanted) in [
            ("4 70 -:-", counting(0..4, 0..70)),
            ("4 70 1,3:-", counting(1..4, 0..70)),
            ("4 70 -:65,5", counting(0..4, 65..70)),
            ("4 70 0,2:60,8", counting(0..2, 60..68)),
            ("4 70 2,1:3,40", counting(2..3, 3..43)),
            ("4 70 2,0:-", counting(2..2, 0..70)),
        ] {
            assert_eq!(bundle.tensor(key, spec).unwrap(), wanted, "{key} {spec}");
        }
    }
    assert_eq!(bundle.tensor("words", "3 1,2").unwrap(), strings(&[2], &[b"bb", b"c"]));
}

#[test]
fn a_wrong_request_is_answered_by_name() {
    let refusal = |key, spec| fixture("sharded").tensor(key, spec).unwrap_err().to_string();
    assert!(refusal("colums", "").contains(r#"sharded.index: the checkpoint has no variable "colums"; did you"#));
    assert!(refusal("rows", "5 70 -:-").ends_with(r#""rows" has the shape [4,70], but the model expects [5,70]"#));
    assert!(refusal("gap", "").ends_with(r#""gap" is stored in slices that overlap or leave a gap"#));
    assert!(refusal("overlap", "").ends_with(r#""overlap" is stored in slices that overlap or leave a gap"#));
    for spec in ["4 70", "4 70 -", "4 70 3,2:-", "4 70 -1,2:-", "4 x -:-"] {
        assert!(refusal("rows", spec).contains("is not a shape and a slice of it"), "{spec}");
    }
}

#[test]
fn an_aligned_tensor_is_a_view_of_its_mapped_shard() {
    // Only a large shard is mapped.
    let folder = copy_with("aligned.data-00000-of-00001", |bytes| Some([bytes, vec![0; 1 << 20]].concat()));
    let bundle = Bundle::open(&folder.path().join("aligned")).unwrap().may_map(true);
    let is_view = |key, spec| {
        let tensor = bundle.tensor(key, spec).unwrap();
        assert_eq!(tensor.values::<f32>().last(), Some(&39.0));
        bundle.shards.borrow()[&0].as_ref().is_some_and(|shard| shard.as_ptr_range().contains(&tensor.bytes().as_ptr()))
    };
    let views = [is_view("b_at_4", ""), is_view("b_at_4", "4 10 1,3:-")];
    // Where no file can be leased, every tensor is a copy.
    assert_eq!(views, [bundle.shards.borrow()[&0].is_some(); 2]);
    assert!(!is_view("d_at_165", ""));
}

#[test]
fn a_shard_is_missed_only_when_it_is_needed() {
    let folder = copy_with("sharded.data-00001-of-00002", |_| None);
    assert_eq!(restore(&folder, "sharded", "whole").unwrap(), counting(0..4, 0..70));
    assert!(restore(&folder, "sharded", "rows").unwrap_err().starts_with("cannot read sharded.data-00001-of-00002"));
}

#[cfg(unix)]
#[test]
fn links_are_followed() {
    let folder = TempDir::new().unwrap();
    for name in ["dtypes.index", SHARD] {
        let target = Path::new(FOLDER).join(name).canonicalize().unwrap();
        std::os::unix::fs::symlink(target, folder.path().join(name)).unwrap();
    }
    assert_eq!(restore(&folder, "dtypes", "scalar").unwrap(), Tensor::scalar(2.5_f32));
}

#[test]
fn damage_is_reported_with_its_file() {
    let inverted = |bytes: Vec<u8>| Some(bytes.iter().map(|byte| byte ^ 1).collect());
    let refusal = |folder, key| restore(&folder, "dtypes", key).unwrap_err();
    assert_eq!(
        refusal(copy_with(SHARD, inverted), "f32"),
        format!("{SHARD}: the variable \"f32\" has a wrong checksum, so the file is damaged")
    );
    let renamed = |bytes: Vec<u8>| Some(bytes.iter().map(|&byte| if byte == b'x' { b'y' } else { byte }).collect());
    assert!(refusal(copy_with(SHARD, renamed), "string").contains("\"string\" has a wrong checksum"));
    assert!(refusal(copy_with("dtypes.index", renamed), "f32").contains("block at byte 0 has a wrong checksum"));
    for (file, len) in [(SHARD, 0), (SHARD, 9), ("dtypes.index", 0), ("dtypes.index", 300)] {
        let message = refusal(copy_with(file, |bytes| Some(bytes[..len].to_vec())), "f32");
        assert!(message.starts_with(&format!("{file}: the file is truncated")), "{message}");
    }
}

/// The only data block of an index.
fn block_of(index: &[u8]) -> Vec<u8> {
    let [handle] = table::data_blocks(&Bytes::copy_from_slice(index)).unwrap()[..] else { panic!("several blocks") };
    index[handle.offset..][..handle.len].to_vec()
}

fn varints(numbers: &[usize]) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.iter().for_each(|&number| prost::encoding::encode_varint(number as u64, &mut bytes));
    bytes
}

fn block_with(entries: &[(&[u8], Vec<u8>)]) -> Vec<u8> {
    let entry = |(key, value): &(&[u8], Vec<u8>)| [&varints(&[0, key.len(), value.len()]), *key, value].concat();
    entries.iter().flat_map(entry).chain([0, 0, 0, 0, 1, 0, 0, 0]).collect()
}

/// An index of one block, with right checksums.
fn index_of(block: &[u8], compression: u8) -> Vec<u8> {
    let sealed = |block: &[u8], compression| {
        let checked = [block, &[compression]].concat();
        [&checked[..], &checksum::masked(crc32c::crc32c(&checked)).to_le_bytes()].concat()
    };
    let listing = block_with(&[(b"~", varints(&[0, block.len()]))]);
    let mut footer = varints(&[0, 0, block.len() + 5, listing.len()]);
    footer.resize(40, 0);
    footer.extend(bytes_of("dtypes.index").last_chunk::<8>().unwrap());
    [sealed(block, compression), sealed(&listing, 0), footer].concat()
}

#[test]
fn a_block_may_be_compressed() {
    let compressed = snap::raw::Encoder::new().compress_vec(&block_of(&bytes_of("dtypes.index"))).unwrap();
    let read = |block: &[u8], method| {
        restore(&copy_with("dtypes.index", |_| Some(index_of(block, method))), "dtypes", "scalar")
    };
    assert_eq!(read(&compressed, 1).unwrap(), Tensor::scalar(2.5_f32));
    assert!(read(&compressed, 2).unwrap_err().ends_with("compressed by the unknown method 2"));
    assert!(read(&varints(&[u32::MAX as usize]), 1).unwrap_err().ends_with("damaged in the block at byte 0"));
}

#[test]
fn a_big_endian_checkpoint_is_refused() {
    let header = Header { num_shards: 1, endianness: 1, version: None }.encode_to_vec();
    let folder = copy_with("dtypes.index", |_| Some(index_of(&block_with(&[(b"", header.clone())]), 0)));
    assert!(restore(&folder, "dtypes", "f32").unwrap_err().starts_with("dtypes.index: the checkpoint is big-endian"));
}

#[test]
fn long_numbers_in_a_key_are_written_as_tensorflow_does() {
    let slice = Slice { extents: vec![Extent { start: 8191, length: Some(8192) }, Extent::default()] };
    assert_eq!(slices::key("w", &slice), b"\0w\0\x01\x01\x02\xDF\xFF\xE0\x20\x00\x80\x7F");
    assert_eq!(fixture("sharded").tensor("far", "3000000000 2999999999,1").unwrap().values::<i16>(), [7]);
}

#[test]
fn no_change_to_one_byte_of_an_index_panics() {
    for (prefix, shard, readable) in [("dtypes", SHARD, 23), ("sharded", "sharded.data-00000-of-00002", 1)] {
        let block = block_of(&bytes_of(&format!("{prefix}.index")));
        let shard = bytes_of(shard);
        assert_eq!(fuzzing::read_bundle(&index_of(&block, 0), &shard), readable);
        for (at, byte) in (0..block.len()).flat_map(|at| [(at, 0), (at, 0x7F), (at, 0xFF)]) {
            let mut block = block.clone();
            block[at] = byte;
            fuzzing::read_bundle(&index_of(&block, 0), &shard);
        }
    }
}
