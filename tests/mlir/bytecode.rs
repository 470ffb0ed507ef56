//! Reading and writing bytecode.

use chainrt::Module;
use melior::ir::operation::{OperationLike, OperationPrintingFlags};

use crate::common::chainrt;
use crate::{from_bytes, generic, lenient, mlir_opt, mlir_opt_with, valid_programs};

/// The text of the ops. MLIR's bytecode drops the resources of tools that are not there.
fn ops_of(module: &Module, locations: bool) -> String {
    generic(module, locations).split("{-#").next().unwrap().to_owned()
}

#[test]
fn a_round_trip_keeps_ops_and_locations() {
    for path in valid_programs() {
        let module = Module::read(&path, &lenient()).unwrap();
        let again = from_bytes(module.to_bytecode().unwrap()).unwrap();
        assert_eq!(ops_of(&again, true), ops_of(&module, true), "{path:?}");
    }
}

#[test]
fn mlir_opt_reads_ours_and_we_read_its() {
    for path in valid_programs() {
        // TFRT spells a type `!test.atomic.i32`, and `mlir-opt` has a dialect of its own by that name.
        let module = from_bytes(std::fs::read_to_string(&path).unwrap().replace("!test.", "!other.").into()).unwrap();
        let read_by_mlir = mlir_opt("--mlir-print-op-generic", module.to_bytecode().unwrap());
        let written_by_mlir = mlir_opt("--emit-bytecode", generic(&module, false));
        for bytes in [read_by_mlir, written_by_mlir] {
            assert_eq!(ops_of(&from_bytes(bytes).unwrap(), false), ops_of(&module, false), "{path:?}");
        }
    }
}

/// Each version of the container, read by us and by MLIR's own reader.
#[test]
fn we_read_what_melior_reads() {
    let registry = melior::dialect::DialectRegistry::new();
    melior::utility::register_all_dialects(&registry);
    for (path, version) in valid_programs().into_iter().zip((0..=6).cycle()) {
        let module = from_bytes(std::fs::read_to_string(&path).unwrap().replace("!test.", "!other.").into()).unwrap();
        let generic = generic(&module, true);
        // Before version 5, `mlir-opt` leaves out the properties of an op that it does not know.
        let has_such_properties = generic.lines().any(|line| line.contains(" <{") && !line.contains("\"func."));
        let version = if has_such_properties { version.max(5) } else { version };
        let bytecode = mlir_opt_with(&["--emit-bytecode", &format!("--emit-bytecode-version={version}")], generic);
        let mut aligned = chainrt_dialect::AlignedBytes::zeroed(bytecode.len() + 1).unwrap();
        aligned[..bytecode.len()].copy_from_slice(&bytecode);
        let context = melior::Context::new_with_registry(&registry, false);
        context.set_allow_unregistered_dialects(true);
        let input = mlir_sys::MlirStringRef { data: aligned.as_ptr().cast(), length: bytecode.len() };
        // SAFETY: `input` lies in `aligned`, which outlives the module, and nothing else owns the result.
        let theirs =
            unsafe { melior::ir::Module::from_option_raw(mlir_sys::mlirModuleCreateParse(context.to_raw(), input)) };
        let flags = OperationPrintingFlags::new().print_generic_operation_form().enable_debug_info(true, false);
        let text = theirs.unwrap().as_operation().to_string_with_flags(flags).unwrap();
        let [ours, theirs] = [bytecode, text.into_bytes()].map(|bytes| ops_of(&from_bytes(bytes).unwrap(), true));
        assert_eq!(ours, theirs, "{path:?}, version {version}");
    }
}

#[test]
fn blobs_and_nul_bytes_survive() {
    let text = r#""t.a"() {blob = dense_resource<b> : tensor<2xi8>, text = "a\00b"} : () -> ()
        {-# dialect_resources: { builtin: { b: "0x400000000102" } } #-}"#;
    let module = from_bytes(text.into()).unwrap();
    let again = from_bytes(module.to_bytecode().unwrap()).unwrap().to_string();
    assert!(again.contains("0x400000000102") && again.contains(r"a\00b"), "{again}");
}

#[test]
fn the_command_writes_and_runs_bytecode() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("no_extension");
    let (text, bytecode) = ("examples/executeop.mlir", path.to_str().unwrap());
    chainrt(&["opt", text, "--emit-bytecode", "-o", bytecode], "").success();
    let bytes = std::fs::read(&path).unwrap();
    assert!(bytes.starts_with(b"ML\xEFR"));
    let from_text = chainrt(&["run", text, "--input", "a=[3,5]", "--input", "b=[4,12]"], "").success();
    assert_eq!(chainrt(&["run", bytecode, "--input", "arg0=[3,5]", "--input", "arg1=[4,12]"], "").success(), from_text);
    chainrt(&["check", "--with-mlir", "-"], bytes).success();
}

#[test]
fn damaged_bytecode_is_an_error_or_another_program() {
    let whole = Module::read("tests/files/round_trip/fallback.mlir", &lenient()).unwrap().to_bytecode().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for length in (4..whole.len()).step_by(97) {
        let error = from_bytes(whole[..length].to_vec()).unwrap_err().to_string();
        assert!(error.starts_with("test.mlir: error: cannot read the bytecode: "), "{error}");
    }
    let is_refused = |_: &usize| {
        let mut damaged = whole.clone();
        (0..3).for_each(|_| damaged[random.usize(4..whole.len())] = random.u8(..));
        from_bytes(damaged).is_err()
    };
    assert!((0..300).filter(is_refused).count() > 150);
}
