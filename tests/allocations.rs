//! Properties of the heap, seen through a counting global allocator. One test, so that no other disturbs the count.

mod common;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use chainrt::Tensor;
use common::{program, session};

struct Counting;

static IN_USE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(IN_USE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        IN_USE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_loop_runs_in_constant_memory() {
    // Nothing waits for the body's tensor op, so it must not pile up behind the loop.
    let program = program(
        r#"func.func @main(%trips: i32) -> i32 {
          %count = tfrt.constant.i32 0
          %total = tfrt.repeat.i32 %trips, %count : i32 {
            %x = const dense<1.0> : tensor<100xf32>
            %unused = exec "tf.Neg"(%x) : 1
            %one = tfrt.constant.i32 1
            %next = tfrt.add.i32 %count, %one
            tfrt.return %next : i32
          }
          tfrt.return %total : i32
        }"#,
    );
    for threads in [1, 2] {
        let session = session(&program, threads);
        let before = IN_USE.load(Relaxed);
        PEAK.store(before, Relaxed);
        assert_eq!(session.call("main", [Tensor::scalar(30_000)]).unwrap(), [Tensor::scalar(30_000)]);
        assert!(PEAK.load(Relaxed) - before < 30_000, "{} bytes", PEAK.load(Relaxed) - before);
    }
}
