//! The ops that save and restore checkpoints.

use chainrt_core::kernel::{
    Args, Attrs, Context, Dim, Effect, Entry, Fact, Input, Kernel, KernelDef, KernelError, KernelResult, List, Output,
    TensorType, ensure, entry,
};
use chainrt_core::tensor::{ByteString, DType, DTypes, Tensor};

use crate::bundle::{self, Bundle};
use crate::folder::Folder;
use crate::saved::Saved;
use crate::slice_files::{self, SliceFiles};

pub(super) const KERNELS: &[Entry] = &[
    entry::<RestoreV2>(),
    entry::<Restore<false>>(),
    entry::<Restore<true>>(),
    entry::<SaveV2>(),
    entry::<Save<false>>(),
    entry::<Save<true>>(),
    entry::<MergeV2Checkpoints>(),
    entry::<ShardedFilename>(),
    entry::<ShardedFilespec>(),
];

type Types = KernelResult<List<TensorType>>;
type Tensors = KernelResult<List<Tensor>>;

const fn text(name: &'static str) -> Input {
    Input::of(name, DTypes::of(&[DType::String]))
}

const fn number(name: &'static str) -> Input {
    Input::of(name, DTypes::of(&[DType::I32]))
}

const fn on_files(name: &'static str, summary: &'static str) -> KernelDef {
    KernelDef::stateful(name, summary).effect(Effect::Reaches)
}

/// Checks that an operand has `count` elements, as far as that is known.
fn check_len(operand: &Fact<'_>, count: usize) -> KernelResult<()> {
    let len = operand.dims().ok().and_then(|dims| Dim::product(dims).get());
    ensure!(len.is_none_or(|len| len == count), "{operand} must have {count} elements");
    Ok(())
}

fn texts(tensor: &Tensor) -> KernelResult<Vec<&str>> {
    let strings = tensor.values::<ByteString>().iter();
    strings
        .map(|bytes| str::from_utf8(bytes).map_err(|_| KernelError::new(format!("{bytes:?} is not UTF-8"))))
        .collect()
}

/// The string of an operand that the shape rule has held to one element.
fn only_text(tensor: &Tensor) -> KernelResult<&str> {
    Ok(texts(tensor)?[0])
}

fn with_dtype(restored: Tensor, name: &str, wanted: DType) -> KernelResult<Tensor> {
    let found = restored.dtype();
    ensure!(found == wanted, "the checkpoint holds {name:?} as {found}, but it is restored as {wanted}");
    Ok(restored)
}

struct RestoreV2 {
    dtypes: Vec<DType>,
}

impl Kernel for RestoreV2 {
    const DEF: KernelDef =
        on_files("tf.RestoreV2", "Reads tensors, or slices of them, from a checkpoint of either format.")
            .inputs(&[text("prefix"), text("tensor_names"), text("shape_and_slices")])
            .outputs(&[Output::list("tensors", "dtypes")]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { dtypes: attrs.get("dtypes")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_len(&args[0], 1)?;
        args[1..].iter().try_for_each(|list| check_len(list, self.dtypes.len()))?;
        Ok(self.dtypes.iter().map(|&dtype| TensorType::unranked(dtype)).collect())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let prefix = Folder::for_reading(&cx.resources.access)?.resolve(only_text(&args[0])?)?;
        let restore = |read: &dyn Fn(&str, &str) -> chainrt_core::Result<Tensor>| {
            let wanted = texts(&args[1])?.into_iter().zip(texts(&args[2])?).zip(&self.dtypes);
            wanted.map(|((name, slice), &dtype)| with_dtype(read(name, slice)?, name, dtype)).collect()
        };
        if bundle::index_path(&prefix).exists() {
            let bundle = Bundle::open(&prefix)?;
            restore(&|name, slice| bundle.tensor(name, slice))
        } else {
            let files = SliceFiles::open(&prefix)?;
            restore(&|name, slice| files.tensor(name, slice))
        }
    }
}

struct Restore<const HAS_SLICE: bool> {
    dtype: DType,
}

impl<const HAS_SLICE: bool> Kernel for Restore<HAS_SLICE> {
    const DEF: KernelDef = if HAS_SLICE {
        on_files("tf.RestoreSlice", "Reads a slice of a tensor from checkpoint files of the first format.")
            .inputs(const { &[text("file_pattern"), text("tensor_name"), text("shape_and_slice")] })
    } else {
        on_files("tf.Restore", "Reads a tensor from checkpoint files of the first format.")
            .inputs(const { &[text("file_pattern"), text("tensor_name")] })
    };

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self { dtype: attrs.get("dt")? })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        args.iter().try_for_each(|operand| check_len(operand, 1))?;
        Ok(TensorType::unranked(self.dtype).into())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let files = SliceFiles::open(&Folder::for_reading(&cx.resources.access)?.resolve(only_text(&args[0])?)?)?;
        let name = only_text(&args[1])?;
        let slice = if HAS_SLICE { only_text(&args[2])? } else { "" };
        Ok(with_dtype(files.tensor(name, slice)?, name, self.dtype)?.into())
    }
}

/// The shape rule of a saving op, whose tensors are the operands from `first_tensor` on.
fn check_saved(args: &[Fact<'_>], first_tensor: usize) -> Types {
    check_len(&args[0], 1)?;
    args[1..first_tensor].iter().try_for_each(|list| check_len(list, args.len() - first_tensor))?;
    Ok(List::default())
}

/// Gathers the operands of a saving op, which has slices if three come before its tensors.
fn gather<'a>(args: &'a Args<'_>, first_tensor: usize) -> KernelResult<Saved<'a>> {
    let names = texts(&args[1])?;
    let slices = if first_tensor == 3 { texts(&args[2])? } else { vec![""; names.len()] };
    let mut saved = Saved::default();
    for ((name, slice), tensor) in names.into_iter().zip(slices).zip(args.iter().skip(first_tensor)) {
        saved.add(name, slice, tensor)?;
    }
    Ok(saved)
}

struct SaveV2;

impl Kernel for SaveV2 {
    const DEF: KernelDef = on_files("tf.SaveV2", "Writes tensors, or slices of them, as a checkpoint.")
        .inputs(&[
            text("prefix"),
            text("tensor_names"),
            text("shape_and_slices"),
            Input::of("tensors", DTypes::ANY).list(),
        ])
        .outputs(&[]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_saved(args, 3)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let folder = Folder::for_writing(&cx.resources.access)?;
        bundle::write(&folder, &folder.resolve(only_text(&args[0])?)?, &gather(&args, 3)?)?;
        Ok(List::default())
    }
}

struct Save<const HAS_SLICES: bool>;

impl<const HAS_SLICES: bool> Save<HAS_SLICES> {
    const FIRST_TENSOR: usize = if HAS_SLICES { 3 } else { 2 };
}

impl<const HAS_SLICES: bool> Kernel for Save<HAS_SLICES> {
    const DEF: KernelDef = {
        const DATA: Input = Input::of("data", DTypes::ANY).list();
        let def = if HAS_SLICES {
            on_files("tf.SaveSlices", "Writes slices of tensors as a checkpoint file of the first format.")
                .inputs(const { &[text("filename"), text("tensor_names"), text("shapes_and_slices"), DATA] })
        } else {
            on_files("tf.Save", "Writes tensors as a checkpoint file of the first format.")
                .inputs(const { &[text("filename"), text("tensor_names"), DATA] })
        };
        def.outputs(&[])
    };

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_saved(args, Self::FIRST_TENSOR)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let folder = Folder::for_writing(&cx.resources.access)?;
        slice_files::write(&folder, folder.resolve(only_text(&args[0])?)?, &gather(&args, Self::FIRST_TENSOR)?)?;
        Ok(List::default())
    }
}

struct MergeV2Checkpoints {
    deletes_old_folders: bool,
    allows_missing_files: bool,
}

impl Kernel for MergeV2Checkpoints {
    const DEF: KernelDef =
        on_files("tf.MergeV2Checkpoints", "Makes one checkpoint of several, which become its shards.")
            .inputs(&[text("checkpoint_prefixes"), text("destination_prefix")])
            .outputs(&[]);

    fn create(attrs: &Attrs) -> KernelResult<Self> {
        Ok(Self {
            deletes_old_folders: attrs.get_or("delete_old_dirs", true)?,
            allows_missing_files: attrs.get_or("allow_missing_files", false)?,
        })
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        check_len(&args[1], 1)?;
        Ok(List::default())
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        let folder = Folder::for_writing(&cx.resources.access)?;
        let mut sources =
            texts(&args[0])?.into_iter().map(|name| folder.resolve(name)).collect::<KernelResult<Vec<_>>>()?;
        sources.retain(|source| !self.allows_missing_files || bundle::index_path(source).exists());
        ensure!(!sources.is_empty(), "there is no checkpoint to merge");
        bundle::merge(&folder, &sources, &folder.resolve(only_text(&args[1])?)?)?;
        if self.deletes_old_folders {
            sources.iter().for_each(|source| folder.remove_parent_if_empty(source));
        }
        Ok(List::default())
    }
}

/// The shape rule of an op that makes a name from scalars.
fn name_of_scalars(args: &[Fact<'_>]) -> Types {
    args.iter().try_for_each(Fact::check_scalar)?;
    Ok(TensorType::new(DType::String, []).into())
}

/// `BASE-SHARD-of-COUNT`, whose base is the first operand and whose count is the last.
fn sharded_name(cx: &Context<'_>, args: &Args<'_>, shard: &str) -> Tensors {
    let suffix = format!("-{shard}-of-{:05}", args[args.len() - 1].values::<i32>()[0]);
    Ok(cx.scalar(ByteString::from([&args[0].values::<ByteString>()[0], suffix.as_bytes()].concat()))?.into())
}

struct ShardedFilename;

impl Kernel for ShardedFilename {
    const DEF: KernelDef = KernelDef::pure("tf.ShardedFilename", "The name of one shard's file.").inputs(&[
        text("basename"),
        number("shard"),
        number("num_shards"),
    ]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        name_of_scalars(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        sharded_name(cx, &args, &format!("{:05}", args[1].values::<i32>()[0]))
    }
}

struct ShardedFilespec;

impl Kernel for ShardedFilespec {
    const DEF: KernelDef = KernelDef::pure("tf.ShardedFilespec", "The pattern that matches the files of all shards.")
        .inputs(&[text("basename"), number("num_shards")]);

    fn create(_: &Attrs) -> KernelResult<Self> {
        Ok(Self)
    }

    fn shapes(&self, args: &[Fact<'_>]) -> Types {
        name_of_scalars(args)
    }

    fn cpu(&self, cx: &Context<'_>, args: Args<'_>) -> Tensors {
        sharded_name(cx, &args, "?????")
    }
}
